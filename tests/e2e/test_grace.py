"""A checkpoint gets the time that the site gives it."""

import signal

import pytest

from harness.batch import SlurmJob
from programs import RANKRUN

# It takes 4.5 s, where a failure allows 3.
CHECKPOINTS = """
    trap 'trap "" TERM; for part in 1 2 3; do sleep 1.5; echo "part $part of $rank"; done; exit' TERM
    echo ready
    while true; do sleep 0.05; done 2>/dev/null
"""
ALL_PARTS = sorted(f"part {part} of {rank}" for part in (1, 2, 3) for rank in (0, 1))


def parts(text):
    return sorted(line for line in text.splitlines() if line.startswith("part"))


def checkpointing(site, command):
    site.script(CHECKPOINTS)
    job = site.start(command)
    job.wait_for("ready", 2)
    return job


def test_term_from_outside_allows_a_checkpoint(site):
    job = checkpointing(site, "rankrun -n 2 ./app")
    job.send(signal.SIGTERM)
    assert parts(job.finish(143).out) == ALL_PARTS


def test_so_does_hup_to_an_agent(head):
    job = checkpointing(head, "rankrun --hosts n1:1,n2:1 ./app")
    head.agents()["n2"].send(signal.SIGHUP)
    assert parts(job.finish(129).out) == ALL_PARTS


@pytest.mark.parametrize("options, number", [("", signal.SIGINT), ("--grace 0.2", signal.SIGTERM)])
def test_ctrl_c_and_the_option_cut_it_short_and_say_so(local, options, number):
    local.script("trap '' TERM; echo ready; exec sleep infinity")
    job = local.start(f"rankrun -n 2 {options} ./app")
    job.wait_for("ready", 2)
    job.send(number)
    result = job.finish(128 + number)
    [line] = [line for line in result.err.splitlines() if "--grace" in line]
    assert "killed ranks 0-1 (sleep) on" in line and ("running 0." if options else "running 3") in line


def test_the_cause_is_told_while_other_ranks_take_their_time(site):
    site.script("trap '' TERM; ((rank == 0)) && { await test -e deaf; exit 3; }; "
                "touch deaf; await test -e end")
    job = site.start("rankrun -n 2 --grace 1000 ./app")
    job.wait_for_message("exited with status 3")
    job.wait_for_message("waiting for the job's processes to end")
    site.touch("end")
    assert job.finish(3).err.count("exited with status 3") == 1


@pytest.mark.parametrize("script", [
    "exec rankrun ./app",
    "rankrun ./app",
    # Where Slurm tracks processes by cgroup, it does what this trap does.
    "rankrun --fanout 1 ./app & trap 'sleep 0.1; kill -KILL $!' TERM; wait",
    f"{RANKRUN.with_name('rankctl')} pool -- rankrun ./app",
], ids=["exec", "script", "front_end_killed", "pool"])
def test_after_scancel_the_checkpoint_is_whole_and_its_output_arrives(shared_slurm, script):
    shared_slurm.script(CHECKPOINTS)
    job = SlurmJob(shared_slurm, "-N2", script)
    job.wait_for("ready", 2)
    shared_slurm.run(f"scancel {job.id}")
    assert parts(job.finish("CANCELLED").out) == ALL_PARTS


def test_a_rank_that_dies_of_the_schedulers_term_does_not_cut_anothers_checkpoint(shared_slurm):
    shared_slurm.script("((rank == 0)) && { echo ready; exec sleep infinity; }" + CHECKPOINTS)
    job = SlurmJob(shared_slurm, "-N2", "rankrun ./app")
    job.wait_for("ready", 2)
    shared_slurm.run(f"scancel --signal=TERM {job.id}")
    assert parts(job.finish("FAILED").out) == [part for part in ALL_PARTS if part.endswith("1")]


def test_output_files_are_finished_by_the_agents_of_a_killed_front_end(shared_slurm):
    shared_slurm.script("trap 'await test -e killed; echo saved; exit' TERM; echo ready >&2; await false")
    job = SlurmJob(shared_slurm, "-N2", "rankrun --label --output out.%r ./app & "
                   "trap 'kill -KILL $!; wait $!; touch killed' TERM; wait")
    job.wait_for("ready", 2)
    shared_slurm.run(f"scancel {job.id}")
    job.finish("CANCELLED")
    assert [shared_slurm.read(f"out.{rank}") for rank in range(2)] == ["0: saved\n", "1: saved\n"]


def test_a_checkpoint_outlives_the_filter_that_slurms_term_kills(shared_slurm):
    shared_slurm.script("trap 'sleep 0.5; echo saving; touch saved; exit' TERM; echo ready; "
                        "await false 2>/dev/null")
    job = SlurmJob(shared_slurm, "-N1", "exec rankrun -n 1 sh -c './app | tee log'")
    job.wait_for("ready")
    shared_slurm.run(f"scancel {job.id}")
    assert job.finish("CANCELLED").lines_with("saving") == ["saving"]
    assert (shared_slurm.directory / "saved").exists()
