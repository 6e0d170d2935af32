"""What a failure's message tells: --backtrace, the rank's last words, a lack of memory, and a prompt."""

import json
import os
import platform
import signal
from pathlib import Path

import pytest

from cluster import wait_until
from harness.looking import RANKCTL, stuck_program
from harness.policy import site_policy
from programs import MPI_BUILDS, SOURCES, Unavailable
from programs.compiler import compile_program

FAULT_LINE = next(number for number, line in enumerate((SOURCES / "crasher.c").read_text().splitlines(), 1)
                  if "// the fault" in line)
FAULT = f"fault at crasher.c:{FAULT_LINE}"


def crasher(*flags):
    return compile_program("crasher", "debug" + "".join(flags), ["cc", "-g", "-O0", "-pthread", *flags])


def last_line(result):
    return result.err.splitlines()[-1].strip()


@pytest.mark.parametrize("way", ["plain", "thread", "handler"])
def test_a_crash_is_placed_and_so_are_the_other_ranks(site, way):
    result = site.run(f"rankrun -n 2 --backtrace --report report.json {crasher()} {way}", status=139)
    assert last_line(result) == FAULT
    assert result.says("rank 0 on", "wait_for_ever at crasher.c")
    assert FAULT in json.loads(site.read("report.json"))["first_cause"]["detail"]


@pytest.mark.parametrize("wrapper", ["", "timeout 600"])
def test_a_static_program_behind_a_script_is_placed(local, wrapper):
    local.script(f"yes | head -1; grep -q nothing /dev/null; {wrapper} {crasher('-static')} plain; exit")
    result = local.run("rankrun -n 2 --backtrace ./app", status=139)
    assert last_line(result) == FAULT and result.says("Its process 'crasher'")


def test_an_overflow_is_one_line(local):
    result = local.run(f"ulimit -s 1024; rankrun -n 2 --backtrace {crasher()} overflow", status=139)
    assert result.says("recurse at crasher.c", "times)") and len(result.err.splitlines()) < 15


def test_a_call_through_a_null_pointer_is_placed(local):
    if platform.machine() != "x86_64":
        raise Unavailable("the caller is found only on x86-64")
    line = (SOURCES / "crasher.c").read_text().partition("no_function();")[0].count("\n") + 1
    result = local.run(f"rankrun -n 2 --backtrace {crasher()} call", status=139)
    assert last_line(result) == f"main at crasher.c:{line}"


def test_a_crash_is_placed_although_its_script_exits_with_0(local):
    local.load(MPI_BUILDS["mpich5"])
    local.script(f"{MPI_BUILDS['mpich5'].mpi_probe()} crash 1; true")
    assert local.run("rankrun -n 2 --backtrace ./app", status=1).says("rank 1", "finalizing", "died here")


def test_an_exit_is_placed_too(local):
    assert local.run(f"rankrun -n 2 --backtrace {crasher()} exit", status=3).says("exited here", "main at")


def test_a_program_that_handles_its_own_faults_is_unharmed(local):
    result = local.run(f"rankrun -n 2 --backtrace {crasher()} handled")
    assert (result.lines, result.err) == (["survived 1000"] * 2, "")


def test_a_policy_can_make_it_the_default(local):
    site_policy(local, '[options]\nbacktrace = true\n')
    assert last_line(local.run(f"rankrun -n 2 {crasher()} plain", status=139)) == FAULT


def test_stacks_can_be_taken_meanwhile_and_a_later_crash_is_still_placed(local):
    job = local.start(f"rankrun --backtrace {crasher()} plain")
    wait_until((local.directory / "waiting").exists, "the rank")
    assert "wait_for_ever" in local.run(f"{RANKCTL} stacks").out
    [rank] = local.processes("crasher")
    wait_until(lambda: "TracerPid:\t0" not in rank.proc_file("status"), "the tracer's return")
    rank.send(signal.SIGBUS)
    assert job.finish(135).says("died here", "wait_for_ever")


@pytest.mark.release_only
def test_mpi_ranks_are_found_waiting_for_the_one_that_crashed(head):
    job = head.start(f"rankrun --hosts n1:2,n2:1 --backtrace {stuck_program(head, 'openmpi5')} 1")
    job.wait_for("ready", 3)
    wait_until(lambda: "2 ranks (0,2)" in head.run(f"{RANKCTL} stacks").out, "the barrier")
    head.run(f"{RANKCTL} signal SEGV --ranks 1")
    assert job.finish(139).says("2 ranks (0,2) on n[1-2]", "MPI_Barrier", "died here", "read_input at")


# --- Without --backtrace -------------------------------------------------------------------------


@pytest.mark.parametrize("noise", [0, 50])
def test_last_words_are_repeated_only_if_they_are_buried(site, noise):
    site.script(f"""
        if ((rank == 1)); then await test -e ready; echo "the disk is full" >&2; exit 3; fi
        trap 'sleep 0.1; seq {noise} >&3; exit' TERM
        exec 3>&2; touch ready; while :; do sleep 0.01; done 2>/dev/null
    """)
    job = site.start("rankrun -n 2 --report report.json ./app")
    assert job.finish(3).err.count("the disk is full") == 1
    assert job.err.count("the disk is full") == (2 if noise else 1)
    assert json.loads(site.read("report.json"))["first_cause"]["stderr"] == "the disk is full\n"


@pytest.mark.parametrize("line", ["breakpoint(); pass", "input('name? ')"])
def test_a_rank_that_finds_no_input_at_a_prompt_is_told_of_stdin(site, line):
    site.write("ask.py", f"import os\nif os.environ['RANKRUN_RANK'] == '1':\n    {line}\n    pass\n")
    assert site.run("rankrun -n 2 /usr/bin/python3 ask.py", status=1).says("--stdin 1")


@pytest.fixture
def small_group():
    """A memory cgroup below this process's own, limited to 64 MiB."""
    groups = dict(line.split(":", 2)[1:] for line in Path("/proc/self/cgroup").read_text().splitlines())
    place, limit = ((f"memory{groups['memory']}", "memory.limit_in_bytes") if "memory" in groups
                    else (f".{groups['']}/..", "memory.max"))
    group = Path("/sys/fs/cgroup", place, f"rankrun-test-{os.getpid()}")
    try:
        group.mkdir()
        (group / limit).write_text(str(64 << 20))
    except OSError as error:
        raise Unavailable(f"no memory cgroup can be made here: {error}") from None
    yield group
    wait_until(lambda: not (group / "cgroup.procs").read_text(), "the cgroup to empty")
    group.rmdir()


@pytest.mark.release_only
def test_a_lack_of_memory_is_told_from_the_jobs_cgroup(small_group, mock_hosts):
    result = mock_hosts.run(f"echo $$ > {small_group}/cgroup.procs; rankrun tail /dev/zero", status=137)
    assert result.says("ran out of memory", "limited to 64 MiB", "peak was")


@pytest.mark.release_only
def test_a_rank_that_has_run_out_of_memory_is_not_held_for_its_stack(small_group, mock_hosts):
    result = mock_hosts.run(f"echo $$ > {small_group}/cgroup.procs; rankrun --backtrace tail /dev/zero", 137)
    assert result.says("ran out of memory") and not result.says("died here")
