"""Launches inside the jobs of a real Grid Engine."""

import pytest

from harness.batch import BatchJob, documented_script
from programs import MPI_BUILDS, RANKRUN

pytestmark = pytest.mark.release_only  # Each job waits a second or two for the scheduler.

QSUB = "qsub -terse -cwd -v PATH,HOME -j y -o job.out"


def finished(site, options, script):
    return BatchJob(site, f"{QSUB} -sync y {options}", script + "\ntrue")


def test_the_documented_script_runs(grid_engine):
    grid_engine.script("echo $rank $(hostname)")
    grid_engine.write("job", documented_script("#$"))
    grid_engine.run("qsub -sync y -o out job")
    ranks, hosts = zip(*(line.split() for line in sorted(grid_engine.read("out").splitlines())))
    assert ranks == tuple("01234567")
    assert sorted(hosts) == ["n1", "n1", "n2", "n2", "n3", "n3", "n4", "n4"]


def test_agents_are_tasks_of_the_job_whatever_the_path_and_the_tree(grid_engine):
    odd = grid_engine.directory / "it's $a \"dir\"; (x)"
    odd.mkdir()
    (odd / "agent").symlink_to(RANKRUN)
    grid_engine.script('echo "has $MINE ${SGE_JOB_SPOOL_DIR/*nodes\\/$(hostname)\\/*/its own spool}"')
    job = finished(grid_engine, "-pe mpi 6", """
        app=$PWD/app; cd it*; MINE='a  b' rankrun --fanout 1 --agent-path "$PWD/agent" "$app"
    """)
    assert job.out.splitlines() == ["has a  b its own spool"] * 6
    assert not list(odd.glob(".rankrun*"))


def test_launches_follow_one_another_and_one_is_mpi(grid_engine):
    job = finished(grid_engine, "-pe mpi 4", f"""
        rankrun echo first
        rankrun {MPI_BUILDS["openmpi4"].mpi_probe()}
    """)
    assert len(job.lines_with("first")) == 4, job.out
    assert job.lines_with("rank ") == [f"rank {rank} of 4: sum 6, 2 share memory" for rank in range(4)]


def test_an_environment_without_control_slaves_is_named_as_the_cause(grid_engine):
    job = finished(grid_engine, "-pe loose 4", 'rankrun true; echo "status $?"')
    for text in ["qrsh exited", "control_slaves TRUE", "status 125"]:
        assert text in job.out


def test_qdel_warns_each_rank_once_and_ends_everything(grid_engine):
    job = BatchJob(grid_engine, f"{QSUB} -notify -pe mpi 4", "exec rankrun signal_reporter")
    job.wait_for("ready", 4)
    grid_engine.run(f"qdel {job.id}")
    grid_engine.wait_until_clean()
    # The hosts are killed one by one, so a rank may also get TERM for the loss of another host.
    assert job.lines_with(" got USR2") == [f"rank {rank} got USR2" for rank in range(4)]
