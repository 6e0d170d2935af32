"""Slurm's warnings reach each rank once, and its cancellations leave the ranks their grace."""

import pytest

from cluster import wait_until
from harness.batch import SlurmJob

SAVES_ON_TERM = """
    trap 'sleep 0.7; echo "saved $rank" >>saved; exit' TERM
    echo ready
    while true; do sleep 0.05; done
"""


@pytest.fixture
def site(shared_slurm):
    return shared_slurm


def running(site, script, options="-N2", name="job"):
    job = SlurmJob(site, options, script, name)
    job.wait_for("ready", 2)
    return job


def each_got(*names):
    return sorted(f"rank {rank} got {name}" for rank in range(2) for name in names)


def let_echoes_arrive(site, job):
    """Sends a signal by the slowest path. A repeat of an earlier one would come before it."""
    agents = site.agents()
    assert len(agents) == 2
    for agent in agents.values():
        site.run(f"kill -USR2 {agent.pid}")
    job.wait_for("got USR2", 2)


@pytest.mark.parametrize("whom", ["", "--batch", "--full"])
def test_a_warning_reaches_each_rank_once(site, whom):
    job = running(site, "exec rankrun --fanout 1 signal_reporter")
    site.run(f"scancel {whom} --signal=USR1 {job.id}")
    job.wait_for("got USR1", 2)
    let_echoes_arrive(site, job)
    site.run(f"scancel {job.id}")
    assert job.finish("CANCELLED").lines_with(" got USR") == each_got("USR1", "USR2")


@pytest.mark.parametrize("name", ["TERM", "ALRM"])
def test_any_signal_may_be_a_warning_that_the_ranks_outlive(site, name):
    site.script(f"""
        exec python3 -c 'if True:
            import os, signal, time
            signal.signal(signal.SIG{name}, lambda *_: os.write(1, b"warned\\n"))
            os.write(1, b"ready\\n")
            while not os.path.exists("go"): time.sleep(0.01)'
    """)
    job = running(site, "rankrun --grace 0 ./app")
    site.run(f"scancel --signal={name} {job.id}")
    job.wait_for("warned", 2)
    site.run("sleep 1; touch go")  # Past the moment at which an agent would repeat it.
    assert job.finish().lines_with("warned") == ["warned"] * 2


def test_scancel_sends_term_once_and_then_kills_stubborn_ranks(site):
    job = running(site, "exec rankrun --grace 1 signal_reporter stubborn")
    site.run(f"scancel {job.id}")
    assert job.finish("CANCELLED").lines_with("got TERM") == each_got("TERM")
    assert "rankrun: " in job.out


def test_scancel_ends_a_launch_from_outside_the_nodes(site):
    job = site.start("salloc -Q -N2 --job-name=outside rankrun signal_reporter")
    job.wait_for("ready", 2)
    site.run("scancel --name=outside")
    result = job.finish(143)
    assert [line for line in result.lines if "got TERM" in line] == each_got("TERM")


def test_ranks_keep_their_grace_when_the_front_end_is_killed_with_the_script(site):
    """Where Slurm tracks processes by cgroup, it does what this script's trap does."""
    site.script(SAVES_ON_TERM)
    job = running(site, "rankrun ./app & trap 'sleep 0.1; kill -KILL $!' TERM; wait")
    site.run(f"scancel {job.id}")
    job.finish("CANCELLED")
    assert sorted(site.read("saved").splitlines()) == ["saved 0", "saved 1"]


def test_a_killed_front_end_leaves_nothing_on_the_nodes(site):
    """The script lives on, because at its end Slurm kills all that could clean up."""
    job = running(site, "rankrun pmix_client hang; await test -e end")
    assert site.machine.litter()
    next(process for process in site.processes("rankrun") if not process.is_agent).send()
    wait_until(lambda: not site.processes("srun") and not site.processes("rank-keeper"), "the step's end")
    assert not site.machine.litter() and not site.processes("pmix_client")
    site.touch("end")
    job.finish()


@pytest.mark.release_only
def test_the_time_limit_and_its_warnings(site):
    """One test, because Slurm looks at its clock only every 30 seconds."""
    site.script(SAVES_ON_TERM)
    limited = running(site, "rankrun ./app", "-N2 --time=5", "limited")
    site.run(f"scontrol update jobid={limited.id} EndTime=now+1")
    warned = [running(site, "exec rankrun signal_reporter", f"-N2 --time=5 --signal={whom}USR1@298", name)
              for whom, name in [("", "steps"), ("B:", "script")]]
    for job in warned:
        job.wait_for("got USR1", 2)
    limited.wait_for("TIME LIMIT")
    limited.finish("TIMEOUT")
    assert set(site.read("saved").splitlines()) == {"saved 0", "saved 1"}  # Slurm sends this TERM twice.
    for job in warned:
        site.run(f"scancel {job.id}")
        assert job.finish("CANCELLED").lines_with("got USR1") == each_got("USR1")
