"""Launches inside the allocations of a real Slurm."""

import random

import pytest

from harness.batch import SlurmJob
from harness.manual import documented
from programs import MPI_BUILDS, RANKRUN

WHERE = 'echo "rank $rank on $(hostname)"'


@pytest.fixture
def site(shared_slurm):
    shared_slurm.script(WHERE)
    return shared_slurm


def placed(*hosts):
    return [f"rank {rank} on {host}" for rank, host in enumerate(hosts)]


def test_the_documented_script_runs(site):
    site.write("job", documented("#SBATCH --time").text)
    site.run("sbatch --wait -o out job")
    assert sorted(site.read("out").splitlines()) == placed(*["n1"] * 4, *["n2"] * 4)


def test_a_caller_outside_the_nodes_fills_uneven_task_counts_in_one_step(site):
    result = site.run("salloc -Q -N3 -n5 rankrun -v ./app")
    assert result.lines == placed("n1", "n1", "n1", "n2", "n3")
    assert result.says("starter slurm (priority 60): chosen", "starter lsf (priority 50): passed over")
    assert result.err.count("running /usr/bin/srun") == 1


def test_input_goes_to_rank_0_and_not_to_srun(site):
    assert site.run("echo hello | salloc -Q -N2 rankrun cat").out == "hello\n"


def test_cpus_per_task_does_not_multiply_the_ranks(site):
    site.script('echo "$SLURM_CPUS_PER_TASK of $SLURM_CPUS_ON_NODE"')
    assert site.run("salloc -Q -N2 --ntasks-per-node=2 -c3 rankrun ./app").lines == ["3 of 6"] * 4


def test_the_scripts_variables_reach_the_ranks_under_export_none(site):
    site.script('echo "has $MINE"')
    job = SlurmJob(site, "-N2 --export=NONE", f"MINE=it {RANKRUN} ./app").finish()
    assert job.lines_with("has") == ["has it"] * 2


def test_option_variables_do_not_distort_the_agents_step_and_still_reach_the_ranks(site):
    site.script(f'{WHERE} "$SLURM_LABELIO $SLURM_STDINMODE"')
    options = ("SLURM_LABELIO=1 SLURM_STDINMODE=none SLURM_NTASKS_PER_GPU=1 SRUN_CPUS_PER_TASK=99 "
               "SLURM_DISTRIBUTION=plane=2 SLURM_HOSTFILE=/none SLURM_MPI_TYPE=nothing SLURM_EXACT=1 "
               "SLURM_MEM_PER_NODE=9999999 SLURM_GRES=gpu:9 SLURM_HINT=nomultithread SLURM_EXPORT_ENV=NONE")
    result = site.run(f"salloc -Q -N2 env {options} rankrun ./app")
    assert result.lines == [f"{line} 1 none" for line in placed("n1", "n2")]


def test_ranks_see_what_they_would_under_srun(site):
    names = ("PROCID LOCALID NODEID GTIDS NTASKS NPROCS NNODES TASKS_PER_NODE NTASKS_PER_NODE JOB_NUM_NODES "
             "JOB_ID JOB_NAME NODELIST STEP_NODELIST STEP_NUM_TASKS STEP_NUM_NODES STEP_TASKS_PER_NODE")
    site.script("echo $SLURMD_NODENAME " + " ".join(f"{name}=$SLURM_{name}" for name in names.split()))
    SlurmJob(site, "-N3 -n5", "rankrun ./app | sort >ours; srun ./app | sort >theirs").finish()
    assert site.read("ours").count("PROCID") == 5
    assert site.read("ours") == site.read("theirs")


def test_what_a_prolog_sets_or_removes_stays_that_nodes_own(site):
    site.script("""
        echo "export CUDA_VISIBLE_DEVICES=${SLURMD_NODENAME#n}"
        echo "export TMPDIR=$HOME/$SLURMD_NODENAME"
        [[ $SLURMD_NODENAME == n1 ]] && echo "export FIRST=yes" || echo "unset FIRST"
    """, "prolog")
    site.environment["TASK_PROLOG"] = str(site.directory / "prolog")
    site.script('echo "got $CUDA_VISIBLE_DEVICES ${TMPDIR##*/} ${FIRST-no}"')
    job = SlurmJob(site, "-N2", "rankrun ./app; rankrun --env CUDA_VISIBLE_DEVICES=7 ./app").finish()
    assert job.lines_with("got") == ["got 1 n1 yes", "got 2 n2 no", "got 7 n1 yes", "got 7 n2 no"]


def test_a_heterogeneous_job_is_one_world_and_a_component_may_be_left_out(site):
    site.script('echo "$1 $rank $(hostname) $SLURM_NTASKS $SLURM_NODELIST $((SLURM_JOB_ID - LEADER))"')
    job = SlurmJob(site, "-w n1 -n2 : -w n2 -n1 : -w n3 -n1", """
        export LEADER=$SLURM_JOB_ID
        rankrun ./app all && rankrun --fanout 1 --hosts n3,n1:1 ./app some
    """).finish()
    assert job.lines_with("all") == [f"all {rank} n{node} 4 n[1-3] 0"
                                     for rank, node in enumerate([1, 1, 2, 3])]
    assert job.lines_with("some") == ["some 0 n3 2 n[3,1] 0", "some 1 n1 2 n[3,1] 0"]


def test_several_launches_share_an_allocation_with_each_other_and_with_srun(site):
    site.script('touch "up.$1.$SLURM_PROCID"; await test -e up.a.1 -a -e up.b.1 -a -e up.c.1; echo "met $1"')
    job = SlurmJob(site, "-N2 --mem=500", "rankrun ./app a & rankrun ./app b & srun ./app c; wait").finish()
    assert job.lines_with("met") == ["met a", "met a", "met b", "met b", "met c", "met c"]


@pytest.mark.parametrize("launch", ["rankrun -n 1 srun -n2", "rankrun -n 1 rankrun", "srun -N1 -n1 rankrun"])
def test_launches_nest(site, launch):
    assert site.run(f"salloc -Q -N2 {launch} hostname").lines == ["n1", "n2"]


def test_hosts_selects_from_the_allocation_and_may_not_exceed_it(site):
    job = SlurmJob(site, "-N2 --ntasks-per-node=2", """
        rankrun --hosts n2 ./app
        rankrun --hosts n2,n4 ./app; echo "outside $?"
        rankrun -n 5 ./app; echo "too many $?"
        rankrun -n 5 --oversubscribe echo squeezed
    """).finish()
    assert job.lines_with(" on n2") == placed("n2", "n2")
    for text in ["n4 is not in this job's allocation", "outside 125", "has 4 slots", "too many 125"]:
        assert text in job.out
    assert len(job.lines_with("squeezed")) == 5


@pytest.mark.parametrize("fanout", [1, 2])
def test_agents_of_one_step_form_a_tree(site, fanout):
    site.script(f"{WHERE}; await test -e go")
    job = site.start(f"salloc -Q -N4 rankrun --fanout {fanout} ./app")
    job.wait_for("rank", 4)
    sockets = site.run("ss -Htnp state established").out
    site.touch("go")
    assert job.finish().lines == placed("n1", "n2", "n3", "n4")
    assert sockets.count('"rankrun"') == fanout


@pytest.mark.release_only
def test_the_front_end_takes_agents_that_cannot_reach_their_parent(site, cluster):
    cluster.filter_input("n1", "tcp dport 40000-40010 reject")
    result = site.run("salloc -Q -N3 rankrun --fanout 1 --port-range 40000-40010 --start-timeout 9 ./app")
    assert result.lines == placed("n1", "n2", "n3")


@pytest.mark.parametrize("fanout", [pytest.param(1, marks=pytest.mark.release_only), 16])
def test_an_agent_missing_on_one_node_is_reported_without_waiting(site, cluster, fanout):
    for host in ("n1", "n3"):
        cluster.path(host, "/tmp/agent").symlink_to(RANKRUN)
    options = f"--fanout {fanout} --start-timeout 600 --agent-path /tmp/agent"
    result = site.run(f"salloc -Q -N3 rankrun {options} ./app", status=125)
    assert result.says("cannot start on n2: srun", "No such file")
    for host in ("n1", "n3"):
        cluster.path(host, "/tmp/agent").unlink()


def test_an_allocation_that_has_ended_is_reported_in_sruns_words(site):
    result = site.run("SLURM_JOB_ID=999999 SLURM_JOB_NODELIST=n[1-2] rankrun ./app", status=125)
    assert result.says("cannot start on n[1-2]: srun exited", "999999")


@pytest.mark.parametrize("code, state", [(0, "COMPLETED"), (3, "FAILED")])
def test_an_abort_decides_how_the_job_is_recorded(site, code, state):
    job = SlurmJob(site, "-N2 -n4", f"rankrun pmi1_client abort 3 {code}").finish(state)
    assert f"ExitCode={code}:0" in site.run(f"scontrol show job {job.id}").out


# Across hosts, MPICH 4.0 often hangs in MPI_Finalize, under its own launcher too.
@pytest.mark.release_only
@pytest.mark.parametrize("name", [name for name in MPI_BUILDS if name != "mpich4"])
def test_mpi_programs_form_one_world(site, name):
    build = MPI_BUILDS[name]
    site.load(build)
    job = SlurmJob(site, "-N2 --ntasks-per-node=2", f"rankrun {build.mpi_probe()}").finish()
    assert job.lines_with("rank ") == [f"rank {rank} of 4: sum 6, 2 share memory" for rank in range(4)]


def generated_host_list(chance):
    def numbers():
        low = chance.choice([0, 1, 8, 98, chance.randrange(1000)])
        first = f"{low:0{chance.randint(1, 4)}}"
        return chance.choice([first, f"{first}-{low + chance.randrange(3):0{len(first)}}"])

    def item(letter):
        groups = [f"{name}[{','.join(numbers() for _ in range(chance.randint(1, 2)))}]"
                  for name in chance.sample(["r", "-c", "n", "x0y"], chance.randrange(4))]
        return letter + "".join(groups)

    return ",".join(item(letter) for letter in "abc"[:chance.randint(1, 3)])


def test_host_lists_expand_as_scontrol_does(site):
    """A stand-in srun records the list that rankrun folds again from the names that it has read."""
    site.script('[[ $1 == --version ]] && echo slurm 22.05.8 || printf "%s\\n" "$@" >arguments', "srun")
    chance = random.Random(1)
    for _ in range(25):
        nodes = generated_host_list(chance)
        expected = list(dict.fromkeys(site.run(f"scontrol show hostnames '{nodes}'").out.split()))
        site.run(f"PATH=.:$PATH SLURM_JOB_ID=1 SLURM_JOB_NODELIST='{nodes}' rankrun true", status=125)
        shown = site.run('scontrol show hostnames "$(sed -n s/^--nodelist=//p arguments)"')
        assert shown.out.split() == expected, nodes
