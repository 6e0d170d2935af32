"""What rankrun says unasked about a job that is stuck or split, and the options that tame output."""

import re
import signal

import pytest

from harness.looking import stuck_program
from harness.manual import documented
from programs import MPI_BUILDS


@pytest.mark.release_only
def test_a_stalled_start_names_the_missing_ranks_and_goes_on(head):
    head.load(MPI_BUILDS["openmpi4"])
    head.script(f"((rank == 1)) && read < fifo; exec {MPI_BUILDS['openmpi4'].mpi_probe()}")
    head.run("mkfifo fifo")
    job = head.start("rankrun --hosts n1:2,n2:1 ./app")
    job.wait_for_message("start-up is still waiting for rank 1 on n1")
    head.run("echo > fifo")
    (notice,) = re.findall(r".*still waiting.*\n", job.finish().err)
    assert documented("is still waiting").shows(
        notice, lambda text: re.sub(r"\d:\d\d|[0-9a-f]{8}", "N", text)), notice


@pytest.mark.release_only
def test_a_silent_mpi_job_ends_with_status_and_stacks(head):
    # The chatter lasts until the ranks are stuck, so that a slow start is not taken for the silence.
    head.script(f"""
        {stuck_program(head, 'mpich5')} 1 > out.$rank &
        until grep -qs ready out.$rank; do echo starting; sleep 0.1; done
        wait
    """)
    result = head.run("rankrun --hosts n1,n2 --silence-limit 1 ./app", 124)
    assert result.says("no rank has written for 1 s", "running: ranks 0-1 on n[1-2]")
    assert result.says("MPI_Barrier", "read_input")


def test_a_silence_may_only_warn(local):
    local.script("await test -e go; echo awake")
    job = local.start("rankrun -n 1 --silence-limit 0.1 --silence-warn ./app")
    job.wait_for_message("warning: no rank has written")
    local.touch("go")
    job.wait_for("awake")
    assert job.finish().says("stacks:")


def test_a_time_limit_shows_status_and_stacks(local):
    result = local.run("rankrun -n 2 --timeout 1 signal_reporter", 124)
    assert result.says("running: ranks 0-1", "2 ranks (0-1)", "sigwait")


@pytest.mark.release_only
def test_separate_one_rank_jobs_are_pointed_out(site):
    site.load(MPI_BUILDS["mpich5"])
    result = site.run(f"rankrun -n 2 env -i {MPI_BUILDS['mpich5'].mpi_probe()}")
    assert result.out.count("rank 0 of 1") == 2
    assert result.says(documented("separate one-rank jobs").text, "libmpi.so", "wrapper", "PMI_")


def test_fold_prints_a_shared_line_once_and_before_the_job_ends(site):
    # A line is held only briefly, so the ranks write together, and try again if they were parted.
    site.script("touch up.$rank; await test -e up.0 -a -e up.1 -a -e up.2; echo odd $rank; "
                "while :; do echo same; sleep 0.1; done")
    job = site.start("rankrun -n 3 --fold ./app")
    job.wait_for("0-2: same\n")
    job.send(signal.SIGTERM)
    assert [line for line in job.finish(143).lines if "odd" in line] == ["0: odd 0", "1: odd 1", "2: odd 2"]


def test_only_hides_the_other_ranks_but_not_their_failure(site):
    site.script("echo out $rank; echo err $rank >&2")
    result = site.run("rankrun -n 4 --only 0,3 ./app")
    assert (result.lines, sorted(result.err.splitlines())) == (["out 0", "out 3"], ["err 0", "err 3"])
    site.script("exit $((rank * 3))")
    assert site.run("rankrun -n 2 --only 0 ./app", 3).says("rank 1")
    assert site.run("rankrun -n 2 --only 2 ./app", 125).says("--only", "rank 2")


def test_timestamp_dates_each_line(local):
    out = local.run("rankrun -n 2 --timestamp printf 'a\\nb\\n'").out
    assert re.fullmatch(r"(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3} [ab]\n){4}", out)


def test_ranks_that_are_ended_before_their_init_are_not_called_one_rank_jobs(head):
    head.load(MPI_BUILDS["mpich5"])
    head.run("mkfifo stalled")
    probe = MPI_BUILDS["mpich5"].mpi_probe()
    result = head.run(f"rankrun -n 2 --timeout 1 env LD_PRELOAD=./stalled {probe}", 124)
    assert "one-rank jobs" not in result.err
