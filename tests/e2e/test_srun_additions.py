"""What rankrun adds to a step of Slurm's: wire-up, an end to a broken job, the policy, and rankctl."""

import pytest

from harness.batch import SlurmJob
from harness.looking import RANKCTL, ask, stuck_program, wait_for_states
from harness.manual import documented
from harness.policy import site_policy
from harness.srun import probe, with_our_srun
from programs import MPI_BUILDS

one_of_each_family = pytest.mark.parametrize("name", ["openmpi4", "mpich5"])


@pytest.fixture
def site(shared_slurm):
    return with_our_srun(shared_slurm)


def world(*sharing):
    size = len(sharing)
    return [f"rank {rank} of {size}: sum {sum(range(size))}, {count} share memory"
            for rank, count in enumerate(sharing)]


def reports(text):
    return sorted(line for line in text.splitlines() if line.startswith("rank "))


def test_the_documented_line_runs(site):
    site.script('echo "$RANKRUN_RANK"')
    assert site.run(documented("with no --mpi").text).lines == list("01234567")


@pytest.mark.parametrize("name", MPI_BUILDS)
def test_any_mpi_is_one_world_without_an_mpi_option(site, name):
    # Across hosts, Debian's MPICH may never finalize, under any launcher.
    nodes, sharing = (1, (3, 3, 3)) if name == "mpich4" else (2, (2, 1, 2))
    assert reports(site.run(f"srun -N{nodes} -n3 -m cyclic {probe(site, name)}").out) == world(*sharing)


@pytest.mark.parametrize("name, plugin", [("openmpi4", "pmi2"), ("mpich5", "pmix")])
def test_the_other_librarys_mpi_option_does_no_harm(site, name, plugin):
    assert reports(site.run(f"srun -N2 --mpi={plugin} {probe(site, name)}").out) == world(1, 1)


def test_mpi_none_is_obeyed(site):
    assert reports(site.run(f"srun -N2 --mpi=none {probe(site, 'mpich5')}").out) == world(1) * 2


@one_of_each_family
def test_several_programs_are_one_world(site, name):
    program = probe(site, name)
    site.write("rules", f"0 {program}\n1-2 env {program} hello\n")
    job = SlurmJob(site, "-w n1 -n3 : -w n2 -n1", f"""
        srun --multi-prog rules >multi
        srun -n2 {program} : {program} hello >parts
    """).finish()
    assert reports(site.read("multi")) == world(3, 3, 3), job.out
    assert reports(site.read("parts")) == world(2, 2, 1), job.out


@one_of_each_family
@pytest.mark.parametrize("ending, status, fact", [
    ("abort 2 7", 7, "aborted"), ("abort 0 0", 0, None), ("crash 2", 139, "SIGSEGV"),
    ("exit 1 3", 3, "status 3"),
])
def test_a_step_ends_with_the_rank_that_has_ended_it(site, name, ending, status, fact):
    result = site.run(f"srun -N2 -n3 {probe(site, name)} {ending}", status)
    assert "last words" in result.out
    assert result.says(f"rank {ending.split()[1]}", fact) if fact else "srun: error" not in result.err


def test_a_rank_that_exits_0_too_soon_fails_the_others(site):
    assert site.run(f"srun -N2 --grace 0.2 {probe(site, 'openmpi4')} exit 1 0", 1).says("rank 1", "finalize")


@one_of_each_family
@pytest.mark.parametrize("code, status", [(0, 1), (5, 5)])
def test_a_task_that_ends_before_init_ends_the_ranks_that_wait(site, name, code, status):
    site.script(f"((SLURM_PROCID == 1)) && exit {code}; exec {probe(site, name)}")
    assert site.run("srun -N2 ./app", status).says("rank 1", "n2")


def test_a_failed_task_prolog_ends_the_ranks_that_wait(site):
    site.script("((SLURM_PROCID != 2))", "prolog")
    result = site.run(f"TASK_PROLOG=$PWD/prolog srun -N2 -n4 {probe(site, 'mpich5')}", 1)
    assert result.says("rank 2", "n2")


def test_ranks_do_not_wait_for_a_front_end_that_has_gone(site):
    site.script(f"echo ready; await test -e go; exec {probe(site, 'mpich5')}")
    job = site.start("srun -N2 ./app")
    job.wait_for("ready", 2)
    [front_end] = [process for process in site.processes("rankrun") if process.host == "head"]
    site.run(f"kill -KILL {front_end.pid}; touch go")
    assert job.finish(125).says("has gone")


def test_a_cancelled_mpi_step_leaves_nothing(site):
    job = SlurmJob(site, "-N2 -n4", f"srun {probe(site, 'openmpi4')} hang")
    job.wait_for("ready", 4)
    site.run(f"scancel {job.id}")
    job.finish("CANCELLED")


def test_a_time_limit_of_rankruns(site):
    assert site.run("srun -N2 --timeout 0.5 sleep infinity", 124).says("time limit")


@one_of_each_family
def test_a_rank_spawns(site, name):
    site.load(MPI_BUILDS[name])
    program = MPI_BUILDS[name].dynamic_probe()
    assert "spawned 2" in site.run(f"srun -N2 {program} spawn 2 {program} child").out


def test_the_sites_policy_applies(site):
    site.script('echo "export NODE=$SLURMD_NODENAME"; echo once >>prologs', "prolog")
    site.script('echo "$RANKRUN_RANK $RANKRUN_EXIT_STATUS" >>epilogs', "epilog")
    site_policy(site, f"""
        [[rule]]
        compute.SHARE = "rank.local_id .. '/' .. job.local_ranks .. '/' .. job.size"
        limits.nofile = 123
        node_prolog = "{site.directory}/prolog"
        rank_epilog = "{site.directory}/epilog"
    """)
    site.script('echo "$SHARE $NODE $(ulimit -n) $MINE"; exit $rank')
    assert site.run("srun -N2 -n3 --env MINE=yes ./app", 2).lines == [
        "0/1/3 n2 123 yes", "0/2/3 n1 123 yes", "1/2/3 n1 123 yes"]
    assert site.read("prologs") == "once\n" * 2
    assert sorted(site.read("epilogs").splitlines()) == ["0 0", "1 1", "2 2"]


def test_the_sites_script_may_refuse_a_step(site):
    site_policy(site, """
        function slurm_job_submit(job_desc)
          if job_desc.num_tasks <= 2 then return slurm.SUCCESS end
          slurm.log_user("%d tasks are too many", job_desc.num_tasks)
          return slurm.ERROR
        end
    """, "job_submit.lua")
    site.run("srun -N2 true")
    assert site.run("srun -N2 -n3 touch ran", 125).says("3 tasks are too many")
    assert not (site.directory / "ran").exists()


@pytest.mark.release_only
def test_rankctl_sees_the_step_and_ends_it(site):
    job = site.start(f"srun -N2 -n3 {stuck_program(site, 'mpich5')} 1")
    job.wait_for("ready", 3)
    wait_for_states(site, running="0-2")
    assert len(ask(site, "ps")["jobs"]) == 1
    assert "rank 1 on n1:" in site.run(f"{RANKCTL} stacks").out
    site.run(f"{RANKCTL} kill")
    job.finish(143)


def test_rankctl_signals_chosen_tasks(site):
    job = site.start("srun -N2 signal_reporter")
    job.wait_for("ready", 2)
    wait_for_states(site, before_init="0-1")
    site.run(f"{RANKCTL} signal USR1 --ranks 1")
    job.wait_for("rank 1 got USR1")
    site.run(f"{RANKCTL} signal TERM")
    assert "rank 0 got USR1" not in job.finish().out


def test_under_a_pool_and_for_a_dry_run_no_step_is_made(site):
    site.script('echo "$SLURMD_NODENAME ${SLURM_STEP_ID-none}"')
    site.script("srun -N2 -n2 --exclusive ./app; srun -N2 -n2 ./app; srun --dry-run -n2 ./app >plan", "farm")
    lines = site.run(f"salloc -Q -N2 {RANKCTL} pool ./farm").lines
    assert [line.split()[0] for line in lines] == ["n1", "n1", "n2", "n2"]
    assert all(int(line.split()[1]) >= 1 << 30 for line in lines)  # The pool's own ids, and none of Slurm's.
    assert "n2" in site.read("plan")


def test_ranks_learn_where_slurm_has_bound_them(site):
    site.script("taskset -pc $SLURM_LOCALID $SLURM_TASK_PID >/dev/null", "prolog")
    site.write("keys", "pmix.cpuset")
    site.run("TASK_PROLOG=$PWD/prolog srun -N1 -n2 pmix_keys keys told")
    assert "PMIX_STRING:1" in site.read("told.0")


@one_of_each_family
def test_a_task_may_run_another_launcher(site, name):
    options = "--allow-run-as-root --oversubscribe" if name == "openmpi4" else "-launcher fork"
    result = site.run(f"srun -n1 {MPI_BUILDS[name].launcher} {options} -n 2 {probe(site, name)}")
    assert reports(result.out) == world(2, 2)


@pytest.mark.slurm
@pytest.mark.parametrize("default, name", [("pmix", "mpich5"), ("pmi2", "openmpi4")])
def test_a_site_with_a_default_plugin_and_a_firewall(cluster, head, default, name):
    cluster.start_slurm({"extra.conf": f"MpiDefault={default}\nSrunPortRange=60001-60020\n"})
    site = with_our_srun(head)
    cluster.filter_input("head", "tcp dport { 6817, 60001-60020 } accept", "reject")
    assert reports(site.run(f"srun -N2 {probe(site, name)}").out) == world(1, 1)
    site.run(f"srun -N2 {probe(site, name)} abort 1 7", 7)


def test_a_step_that_a_task_starts_is_not_that_task(site):
    site.script(f"echo ${{OMPI_COMM_WORLD_RANK-none}}; {probe(site, 'mpich5')}")
    result = site.run("salloc -Q -n2 srun -n1 srun --overlap --mpi=none -n1 ./app")
    assert result.lines == ["none", *world(1)]
