"""rankrun makes of a Slurm job what Slurm's own srun does: its GPUs, order of tasks and remaining nodes."""

import pytest

from harness.batch import SlurmJob
from harness.looking import RANKCTL
from harness.policy import site_policy
from programs import BUILD, CHECKOUT

COMPAT = BUILD / "libexec/rankrun/compat"


@pytest.fixture
def site(shared_slurm):
    shared_slurm.script('echo "$SLURM_PROCID $SLURMD_NODENAME $CUDA_VISIBLE_DEVICES"')
    shared_slurm.script('echo "$SLURM_PROCID $SLURMD_NODENAME"', "where")
    return shared_slurm


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.release_only)


def ours_and_sruns(site, options, program):
    site.script(f"rankrun {program} | sort -n >ours; srun {program} | sort -n >theirs", "both")
    site.run(f"salloc -Q {options} ./both")
    return site.read("ours").splitlines(), site.read("theirs").splitlines()


# --- GPUs ----------------------------------------------------------------------------------------


@pytest.mark.parametrize("options", [
    "-N2 -n4 --gpus-per-task=1",
    slow("-N2 -n3 --gpus-per-task=2"),
    slow("-N2 -n3 --exclusive --gpus-per-task=1"),
    "-N2 -n4 --gpus=6",
    "-N2 -n5 --gpus-per-node=3 --gpu-bind=map_gpu:2,0*2",
    slow("-n3 --gres=gpu:4 --gpu-bind=mask_gpu:0x3,0xc"),
    slow("-n4 --gres=gpu:2 --gpu-bind=single:2"),
    slow("-N2 -n3 --gpus-per-task=1 --cpus-per-gpu=2 --mem-per-gpu=100"),
    slow("-N2 --ntasks-per-node=2 --gres=gpu:4 --gpus-per-task=2"),
    slow("-N1 --gpus=2 --ntasks-per-gpu=2"),
])
def test_each_rank_has_the_gpus_that_srun_gives_it(site, options):
    ours, theirs = ours_and_sruns(site, options, "./app")
    assert all(len(line.split()) == 3 for line in theirs)
    assert ours == theirs


def test_all_the_jobs_gpus_are_within_reach(site):
    job = SlurmJob(site, "-N2 -n4 --gpus-per-task=1", f"""
        srun sh -c 'touch holding; until test -e done; do sleep 0.05; done' &
        await test -e holding
        SLURM_GPU_BIND=none rankrun ./app | sed 's/^/unbound /'
        {COMPAT}/mpiexec ./app | sed 's/^/hydra /'
        rankrun --hosts n1:1 --gpus-per-rank 3 ./app | sed 's/^/own /'
        rankrun --hosts n2:1 --env CUDA_VISIBLE_DEVICES=7 ./app | sed 's/^/given /'
        rankrun --hosts n2:2 --oversubscribe ./app | sed 's/^/shared /'
        touch done; wait
    """).finish()
    everything = ["0 n1 0,1,2", "1 n1 0,1,2", "2 n1 0,1,2", "3 n2 0"]
    for name in ("unbound", "hydra"):
        assert job.lines_with(name) == [f"{name} {line}" for line in everything]
    assert job.lines_with("own") == ["own 0 n1 0,1,2"]
    assert job.lines_with("given") == ["given 0 n2 7"]
    assert job.lines_with("shared") == ["shared 0 n2 0", "shared 1 n2 0"]


def test_an_exclusive_job_has_more_gpus_than_it_asked_for(site):
    result = site.run("salloc -Q -N2 --ntasks-per-node=1 --gpus-per-node=2 --exclusive rankrun ./app")
    assert result.lines == ["0 n1 0,1,2,3", "1 n2 0,1,2,3"]


@pytest.mark.release_only
@pytest.mark.parametrize("options", [
    "-n5 -c2 --mem-per-cpu=10", "-n4 -c2 --gres=gpu:2", "-n4 -c2 --gpus-per-task=1",
])
def test_the_agents_step_has_all_the_jobs_cpus(site, options):
    site.script("rankrun --ppn 1 printenv SLURM_CPUS_ON_NODE; echo $SLURM_JOB_CPUS_PER_NODE >held")
    seen = site.run(f"salloc -Q -N2 {options} ./app").lines
    assert seen == sorted(site.read("held").strip().split(","))


def test_each_component_has_its_own_rule_for_gpus(site):
    job = SlurmJob(site, "-w n1 -n2 --gpus-per-task=2 : -w n2 -n2 --gres=gpu:2", "rankrun ./app").finish()
    assert job.lines_with(" n") == ["0 n1 0,1", "1 n1 2,3", "2 n2 0,1", "3 n2 0,1"]


def test_jobs_of_a_pool_have_the_gpus_of_their_slots(site):
    site.script('echo $CUDA_VISIBLE_DEVICES; touch "up.$1"; await test -e up.1 -a -e up.2 -a -e up.3')
    pool = f"salloc -Q -N1 -n3 --gpus-per-task=1 {RANKCTL} pool"
    assert site.run(f"seq 3 | {pool} -- xargs -P 3 -n 1 rankrun -n 1 ./app").lines == ["0", "1", "2"]


def test_closest_gives_each_rank_the_gpus_of_its_socket(site):
    topology = CHECKOUT / "tests/topologies/uneven-nvidia.xml"
    result = site.run("salloc -Q -n2 --gres=gpu:4 --gpu-bind=closest "
                      f"env HWLOC_XMLFILE={topology} rankrun --dry-run true")
    gpus = [line.split("GPUs ")[1] for line in result.out.splitlines() if "local rank" in line]
    assert gpus == ["0,1,2", "3"]


# --- The order of ranks --------------------------------------------------------------------------


@pytest.mark.parametrize("options", [
    "-N3 -n7 -m cyclic",
    slow("-N2 --ntasks-per-node=3 -m cyclic:block"),
    "-N3 -n8 --exclusive -m plane=2",
    slow("-N2 -n10 --exclusive -m block,pack"),
])
def test_ranks_lie_as_the_jobs_distribution_says(site, options):
    ours, theirs = ours_and_sruns(site, options, "./where")
    assert ours == theirs != []


def test_an_arbitrary_distribution_follows_its_file(site):
    site.write("nodes", "n2\nn1*2\nn2\n")
    site.environment["SLURM_HOSTFILE"] = "nodes"
    SlurmJob(site, "-n4 -m arbitrary", "rankrun ./where | sort >ours; srun ./where | sort >theirs").finish()
    assert site.read("ours") == site.read("theirs") == "0 n2\n1 n1\n2 n1\n3 n2\n"


def test_map_and_the_other_launchers_names_do_not_follow_the_distribution(site):
    site.script(f"rankrun --map block ./where | sort; {COMPAT}/mpiexec ./where | sort", "both")
    result = site.run("salloc -Q -N2 --ntasks-per-node=2 -m cyclic ./both")
    assert result.out.splitlines() == ["0 n1", "1 n1", "2 n2", "3 n2"] * 2


# --- The job's counts, beside a step's -----------------------------------------------------------


def test_sallocs_interactive_step_has_the_jobs_tasks(site):
    """This is the command that salloc runs at a site with use_interactive_step."""
    result = site.run("salloc -Q -N2 -n4 --exclusive srun --interactive --preserve-env rankrun ./where")
    assert result.lines == ["0 n1", "1 n1", "2 n2", "3 n2"]


def test_a_job_that_was_submitted_from_a_step_has_its_own_tasks(site):
    site.script("rankrun ./where", "job")
    site.run("srun -w n4 sbatch --wait -N2 -n4 --exclusive -o out job")
    assert len(site.read("out").splitlines()) == 4


# --- A node that fails ---------------------------------------------------------------------------


def test_a_failed_node_takes_only_its_own_ranks_and_is_not_asked_for_again(site, cluster):
    site.script('echo ready; await test -e go; echo "outlived $SLURMD_NODENAME"', "patient")
    job = SlurmJob(site, "--no-kill -N3 --ntasks-per-node=1 --gres=gpu:1", f"""
        {RANKCTL} pool -- sh -c 'rankrun --hosts n1 ./patient & rankrun --hosts n3 ./patient &
                                 rankrun --hosts n2 ./patient; echo "lost with $?"; wait'
        rankrun ./where
        rankrun --hosts n2 ./where; true
    """)
    job.wait_for("ready", 3)
    cluster.run("head", "scontrol update node=n2 state=down reason=test")
    job.wait_for("lost with")
    site.touch("go")
    job.wait_for("n2 is not in this job's allocation")
    site.run(f"while squeue -h -j {job.id} | grep -q .; do sleep 0.05; done")
    assert job.lines_with("outlived") == ["outlived n1", "outlived n3"], job.out
    assert {"0 n1", "1 n3"} <= set(job.out.splitlines())
    assert "no longer has n2" in job.out


# --- With the compat folder on PATH --------------------------------------------------------------


def test_a_pool_starts_its_agents_with_slurms_srun(site):
    site.environment["PATH"] = f"{COMPAT}:{site.environment['PATH']}"
    result = site.run(f"salloc -Q -N2 {RANKCTL} pool -v -- rankrun ./where")
    assert result.lines == ["0 n1", "1 n2"]
    assert result.says("running /usr/bin/srun")


def test_diff_runs_the_real_launchers_or_says_that_it_does_not(site):
    site.environment["PATH"] = f"{COMPAT}:{site.environment['PATH']}"
    result = site.run(f"salloc -Q -n1 {RANKCTL} diff srun 'env srun' --all", status=1)
    assert "RANKRUN_" not in result.out and "wire-up" not in result.out
    assert result.says("running /usr/bin/srun, and not rankrun's srun")
    assert "wire-up" in site.run(f"salloc -Q -n1 {RANKCTL} diff srun rankrun", status=1).out
    assert site.run(f"PATH={COMPAT} {RANKCTL} probe 'mpirun -n 1'").says("mpirun is rankrun itself")


# --- job_submit.lua ------------------------------------------------------------------------------

TELLS_WHAT_IT_SEES = """
    function slurm_job_submit(job_desc, part_list, uid)
        for key in ([[name time_limit time_min min_nodes num_tasks cpus_per_task ntasks_per_node comment
                      partition gres tres_per_node tres_per_task tres_per_job min_mem_per_node min_mem_per_cpu
                      pn_min_memory shared work_dir script]]):gmatch("%S+") do
            local value = job_desc[key]
            value = type(value) == "number" and ("%.0f"):format(value) or tostring(value):gsub("%s+$", "")
            slurm.log_user("sees %s=%s", key, (value:gsub("\\n", " ")))
        end
        slurm.log_user("sees %.0f %.0f", part_list.short.max_time, part_list.all.flag_default)
        return slurm.SUCCESS
    end
    function slurm_job_modify() return slurm.SUCCESS end
"""


@pytest.mark.slurm
def test_job_submit_sees_what_it_saw_in_the_controller(head, cluster):
    cluster.start_slurm({"job_submit.lua": TELLS_WHAT_IT_SEES,
                         "extra.conf": "PartitionName=short Nodes=ALL MaxTime=2-00:00:00\n"})
    site_policy(head, TELLS_WHAT_IT_SEES, "job_submit.lua")
    head.write("job", "#!/bin/sh\nrankrun -n 1 true\n")
    for options in ["-t 1-02:03 --gres=gpu:2 --mem=600 --exclusive",
                    "-t 5 --time-min=5 --gpus-per-task=1 --mem-per-cpu=9"]:
        submitted = head.run(f"sbatch --wait -o out -J 'a name' --comment='x y=z' -p short -N2 -n4 -c2 "
                             f"--ntasks-per-node=2 {options} job")
        theirs, ours = ([line.split("sees ")[1] for line in text.splitlines() if "sees " in line]
                        for text in (submitted.err, head.read("out")))
        assert ours == theirs != []
