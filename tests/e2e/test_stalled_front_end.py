"""A file that stalls under the front end is named, and neither time limits nor signals wait for it."""

import json
import os
import signal

import pytest

from cluster import wait_until
from harness.looking import RANKCTL
from harness.stalls import stall


def stalled_log(site):
    site.write("log", "old\n")
    return stall(site, "log")


def stalled_report(site):
    """A file with a second name is written in place, and so must be opened."""
    site.run("touch r.json; ln r.json other")
    return stall(site, "r.json")


@pytest.mark.release_only
def test_a_stalled_output_file_is_named_and_waited_for_and_no_host_is_lost(head):
    holder = stalled_log(head)
    job = head.start("rankrun --hosts n1,n2 --lost-timeout 2 --output log echo new")
    job.wait_for_message("waiting for the file 'log'")
    holder.close_input()
    job.finish()
    assert head.read("log") == "new\nnew\n"


@pytest.mark.parametrize("option", ["--output", "--error"])
def test_the_time_limit_ends_the_wait_and_no_file_is_emptied(local, option):
    holder = stalled_log(local)
    result = local.run(f"rankrun -n 1 --timeout 2 {option} log touch ran", 124)
    assert result.says("time limit", "gave up waiting for the file 'log'")
    holder.close_input()
    assert local.read("log") == "old\n" and not (local.directory / "ran").exists()


def test_term_ends_the_wait(local):
    holder = stalled_log(local)
    job = local.start("rankrun -n 1 --output log true")
    holder.wait_for("wanted")
    job.send(signal.SIGTERM)
    assert job.finish(143).says("SIGTERM", "'log'")
    holder.close_input()


def test_ctrl_c_ends_the_wait(local):
    holder = stalled_log(local)
    job = local.start_on_terminal("rankrun -n 1 --output log true")
    holder.wait_for("wanted")
    job.type("\x03")
    assert "'log'" in job.finish(-signal.SIGINT).out
    holder.close_input()


def test_a_stalled_write_obeys_the_time_limit_and_holds_up_no_message(local):
    """The rank's output is more than the FIFO takes, and less than rankrun queues, so the rank ends."""
    result = local.run("mkfifo log; exec 3<>log; "
                       "rankrun -n 1 --timeout 2 --grace 0 --output log seq 50000 2>&1 3>&-", 124)
    assert "gave up waiting for the file 'log'" in result.out and "time limit" in result.out


def test_a_stalled_report_obeys_the_time_limit(local):
    holder = stalled_report(local)
    result = local.run("rankrun -n 1 --timeout 2 --grace 0 --report r.json true", 124)
    assert result.says("time limit", "gave up waiting for the file 'r.json'")
    holder.close_input()


@pytest.mark.parametrize("program, status", [("true", 143), ("false", 1)])
def test_term_ends_the_wait_for_a_report_and_hides_no_failure(local, program, status):
    holder = stalled_report(local)
    job = local.start(f"rankrun -n 1 --grace 0 --report r.json {program}")
    holder.wait_for("wanted")
    job.send(signal.SIGTERM)
    assert job.finish(status).says("gave up waiting for the file 'r.json'")
    holder.close_input()


def test_so_does_rankctl_kill(local):
    holder = stalled_report(local)
    job = local.start("rankrun -n 1 --grace 0 --report r.json true")
    holder.wait_for("wanted")
    local.run(f"{RANKCTL} kill")
    assert job.finish(143).says("gave up waiting for the file 'r.json'")
    holder.close_input()


@pytest.mark.parametrize("command", [
    "rankrun {} --hostfile stalled",
    "rankrun {} --policy stalled",
    "HWLOC_XMLFILE=stalled rankrun --dialect mpirun {} --map-by ppr:1:core",
], ids=["host_file", "policy", "hwloc"])
def test_the_time_limit_covers_planning(local, command):
    os.mkfifo(local.directory / "stalled")
    result = local.run(command.format("--timeout 0.3 --report r.json") + " true", 124)
    assert result.says("time limit", "still being planned")
    assert json.loads(local.read("r.json"))["first_cause"]["kind"] == "timeout"


def test_term_ends_planning(local):
    local.write("hosts", "localhost\n")
    holder = stall(local, "hosts")
    job = local.start("rankrun --timeout 1000 --hostfile hosts true")
    holder.wait_for("wanted")
    job.send(signal.SIGTERM)
    job.finish(-signal.SIGTERM)
    holder.close_input()


@pytest.mark.parametrize("options", ["", "--timeout 1000 --report r.json"])
def test_a_quiet_launch_keeps_no_thread(local, options):
    local.script("touch started; await test -e go")
    job = local.start(f"rankrun -n 1 {options} ./app")
    wait_until((local.directory / "started").exists, "the rank")
    wait_until(lambda: len(os.listdir(f"/proc/{job.pid}/task")) == 1, "one thread")
    local.touch("go")
    job.finish()
