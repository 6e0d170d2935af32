"""MPI programs that go on without a dead rank or a lost host: ULFM, and Hydra's -disable-auto-cleanup."""

import json
import signal

import pytest

from cluster import wait_until
from harness.batch import SlurmJob
from harness.manual import documented
from programs import MPI_BUILDS

OPEN_MPI = MPI_BUILDS["openmpi5"]
TOLERANT = "--fault-tolerant --fast-start"


def sums(before, after, replaced=0):
    return [f"after: {after}"] * after + [f"before: {before}"] * before + [f"replaced: {replaced}"] * replaced


@pytest.mark.parametrize("how", ["kill 1", "exit 2,3"])
def test_the_survivors_shrink_agree_and_finalize(site, how):
    site.load(OPEN_MPI)
    dead = [int(rank) for rank in how.split()[1].split(",")]
    result = site.run(f"rankrun -n 4 {TOLERANT} --report report.json {OPEN_MPI.ulfm_probe()} {how}")
    assert result.lines == sums(4, 4 - len(dead))
    assert result.says(*(f"goes on without rank {rank}" for rank in dead))
    report = json.loads(site.read("report.json"))
    assert (report["first_cause"], sorted(each["rank"] for each in report["dead_ranks"])) == (None, dead)


@pytest.mark.release_only
def test_the_survivors_spawn_a_replacement(site):
    site.load(OPEN_MPI)
    assert site.run(f"rankrun -n 4 {TOLERANT} {OPEN_MPI.ulfm_probe()} kill 1 spawn").lines == sums(4, 3, 4)


@pytest.mark.release_only
def test_with_ft_does_what_open_mpis_own_mpirun_does(head):
    head.load(OPEN_MPI)
    line = f"--with-ft ulfm --oversubscribe -n 4 {OPEN_MPI.ulfm_probe()} kill 1"
    # Its own last fence sometimes hangs after a death.
    theirs = head.run(f"OMPI_MCA_async_mpi_finalize=1 {OPEN_MPI.launcher} --allow-run-as-root {line}")
    assert head.run(f"rankrun --dialect mpirun {line}").lines == theirs.lines == sums(4, 3)


@pytest.mark.release_only
@pytest.mark.parametrize("loss", ["cut", "killed"])
def test_the_survivors_outlive_a_host(head, cluster, loss):
    head.load(OPEN_MPI)
    job = head.start(f"rankrun --hosts n[1-3]:2 {TOLERANT} --lost-timeout 2 "
                     f"{OPEN_MPI.ulfm_probe()} wait 0,1 spawn")
    job.wait_for("before", 6)
    if loss == "cut":
        cluster.cut("n1")
    else:
        head.agents()["n1"].send(signal.SIGKILL)
    result = job.finish()
    assert result.lines == sums(6, 4, 6)
    assert result.says("lost host n1", "goes on without ranks 0-1")


def start_and_kill_helper(head, name):
    head.load(OPEN_MPI)
    head.script(f"{OPEN_MPI.ulfm_probe()} wait 0,1 && await test -e end")
    job = head.start(f"rankrun --hosts n[1-2]:2 {TOLERANT} ./app")
    job.wait_for("before", 4)
    agent = head.agents()["n1"]
    (helper,) = [each for each in head.processes(name) if each.host == "n1"]
    helper.send(signal.SIGKILL)
    wait_until(lambda: helper.parent() is None, "the agent to reap it")
    return job, agent


@pytest.mark.release_only
@pytest.mark.parametrize("first", ["rank-pmix", "rank-keeper"])
def test_they_outlive_a_host_whose_processes_are_killed_one_by_one(head, first):
    job, agent = start_and_kill_helper(head, first)
    agent.send(signal.SIGKILL)
    job.wait_for_message("lost host n1")
    head.touch("end")
    result = job.finish()
    assert result.lines == sums(4, 2)
    wait_until(lambda: not head.processes(), "the host's last processes to end")
    head.run("rankrun pmix_client", host="n1")  # With the keeper and the agent gone, the next job cleans up.


@pytest.mark.release_only
def test_rankruns_own_failure_ends_the_job_if_the_host_stays(head):
    job, _ = start_and_kill_helper(head, "rank-pmix")
    assert job.finish(125).says("n1: rank-pmix")


def test_a_write_to_a_closed_socket_fails_and_kills_no_survivor(site):
    site.script("""
        exec perl -MSocket -e 'socketpair(my $own, my $peer, AF_UNIX, SOCK_STREAM, 0); close $peer;
                               syswrite($own, "x") or print "$!\\n"'
    """)
    assert site.run("rankrun -n 2 --fault-tolerant ./app").lines == ["Broken pipe"] * 2
    site.run("rankrun -n 2 ./app", status=128 + signal.SIGPIPE)


def test_a_job_whose_ranks_all_die_has_failed(head):
    head.load(OPEN_MPI)
    result = head.run(f"rankrun -n 2 {TOLERANT} {OPEN_MPI.ulfm_probe()} kill 0,1", status=137)
    assert result.says("every rank")


def test_a_survivor_that_fails_gives_the_status(head):
    head.load(OPEN_MPI)
    probe = f"{OPEN_MPI.ulfm_probe()} kill 1"
    head.script(f"((rank == 1)) && exec {probe}; {probe}; exit 4")
    head.run(f"rankrun -n 2 {TOLERANT} ./app", status=4)


def test_a_death_before_init_ends_the_job(local):
    local.run("rankrun -n 2 --fault-tolerant sh -c 'test $RANKRUN_RANK = 0 && exec sleep infinity'", status=1)


@pytest.mark.parametrize("name", [name for name in MPI_BUILDS if name != "openmpi5"])
def test_a_library_without_ulfm_is_refused_and_not_restarted(head, name):
    head.load(MPI_BUILDS[name])
    head.script(f"{MPI_BUILDS[name].mpi_probe()} hang; exit")
    result = head.run(f"rankrun --hosts n[1-2]:2 {TOLERANT} --restarts 2 ./app", status=126)
    assert result.says("MPI library", "Open MPI 5") and result.err.count("rankrun: ") == 1


def test_a_transport_without_fault_tolerance_is_refused(local):
    assert local.run("rankrun --fault-tolerant --transport ofi true", status=125).says("ob1")


@pytest.mark.release_only
def test_the_documented_script_outlives_a_node(slurm, cluster):
    slurm.load(OPEN_MPI)
    slurm.script(f"exec {OPEN_MPI.ulfm_probe()} wait 2,3", "solver")
    job = SlurmJob(slurm, "", documented("--fault-tolerant ./solver").text)
    job.wait_for("before", 6)
    cluster.run("head", "scontrol update node=n2 state=down reason=test")
    job.wait_for("after: 4", 4)
    slurm.run(f"while squeue -h -j {job.id} | grep -q .; do sleep 0.05; done")
    slurm.run("rankrun pmix_client", host="n2")  # Slurm has killed the keeper too, so the next job cleans up.


def test_hydras_option_lists_the_dead_signals_the_others_and_completes_barriers(site):
    site.script("""
        ask() { echo "$1" >&$PMI_FD; until read -r answer <&$PMI_FD; do :; done; }
        trap 'signalled=yes' USR1
        ask "cmd=init pmi_version=1 pmi_subversion=1"
        ask cmd=barrier_in
        ((rank % 2)) && exit 7
        until [[ $signalled && $answer == *value=1,3* ]]; do
            ask "cmd=get kvsname=any key=PMI_dead_processes"
        done
        ask cmd=barrier_in
        echo "$rank ${answer%% *}"
        ask cmd=finalize
    """)
    hosts = "-hosts n1,n2" if site.across_hosts else ""
    result = site.run(f"rankrun --dialect mpiexec {hosts} -disable-auto-cleanup -n 4 ./app", status=7)
    assert result.lines == ["0 cmd=barrier_out", "2 cmd=barrier_out"]
