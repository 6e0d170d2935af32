"""rankctl stacks merges the ranks' stacks, leaves the job as it was, and says why where it cannot."""

import os
import re
import signal
from pathlib import Path

import pytest

from cluster import wait_until
from harness.looking import GUEST, RANKCTL, as_user, ask, stuck_program, wait_for_states
from programs import MPI_BUILDS, SOURCES


def place_of(code):
    lines = (SOURCES / "stuck_probe.c").read_text().splitlines()
    return f"stuck_probe.c:{max(number for number, line in enumerate(lines, 1) if code in line)}"


def wait_for_stacks(site, text, prefix=""):
    """A rank is on its way to where it sticks for a moment after it has said that it is ready."""
    seen = []

    def is_shown():
        seen.append(site.run(f"{prefix} {RANKCTL} stacks").out)
        return text in seen[-1]

    try:
        wait_until(is_shown, "the stacks")
    except TimeoutError:
        raise AssertionError(f"wanted:\n{text}\ngot:\n{seen[-1]}") from None


def end(job):
    job.send(signal.SIGTERM)
    job.finish(143)


def status_field(pid, name):
    return int(re.search(rf"^{name}:\s*(\d+)", Path(f"/proc/{pid}/status").read_text(), re.M)[1])


@pytest.mark.release_only
@pytest.mark.parametrize("name", MPI_BUILDS)
def test_the_odd_rank_stands_out_behind_a_wrapper_script(head, name):
    head.script(f"timeout 600 {stuck_program(head, name)} 1 | cat")
    job = head.start("rankrun --hosts n1:2,n2:1 ./app")
    job.wait_for("ready", 3)
    wait_for_stacks(head, f"2 ranks (0,2) on n[1-2]:\n  main at {place_of('MPI_Barrier')}\n  MPI_Barrier\n"
                          f"rank 1 on n1:\n  main at {place_of('read_input()')}\n"
                          f"  read_input at {place_of('pause()')}\n")
    end(job)


@pytest.mark.release_only
def test_a_wait_in_open_mpis_finalize_has_the_name_that_the_user_called(local):
    job = local.start(f"rankrun -n 2 {stuck_program(local, 'openmpi4')} 1 finalize")
    job.wait_for("ready", 2)
    wait_for_states(local, in_fence="0", running="1")
    wait_for_stacks(local, f"{place_of('MPI_Finalize')}\n  MPI_Finalize\nrank 1")
    assert "ompi_mpi_finalize" in local.run(f"{RANKCTL} stacks --full").out
    end(job)


def test_an_ordinary_user_gets_stacks(local):
    job = local.start(f"{as_user(GUEST)} rankrun -n 2 {stuck_program(local, 'mpich5')} 0 receive")
    job.wait_for("ready", 2)
    wait_for_stacks(local, f"main at {place_of('MPI_Recv')}\n  MPI_Recv\n", prefix=as_user(GUEST))
    end(job)


def test_ranks_go_on_as_they_were(site):
    job = site.start("rankrun -n 2 signal_reporter")
    job.wait_for("ready", 2)
    stopped = site.processes("signal_reporter")[0]
    stopped.send(signal.SIGSTOP)
    wait_until(stopped.is_stopped, "the rank to stop")
    stacks = ask(site, "stacks")
    assert ([(top["function"], top["ranks"]) for top in stacks["stacks"]], stacks["missing"]) == (
        [("main", "0-1")], [])
    assert [top["ranks"] for top in ask(site, "stacks --ranks 1")["stacks"]] == ["1"]
    wait_until(stopped.is_stopped, "the rank to be stopped still")
    site.run(f"{RANKCTL} signal USR1")
    job.wait_for("got USR1")
    stopped.send(signal.SIGCONT)
    job.wait_for("got USR1", 2)
    end(job)


def test_it_says_why_a_rank_has_no_stack(local):
    local.write("rank.py", """
        import ctypes, os, signal
        libc = ctypes.CDLL(None)
        if os.environ["RANKRUN_RANK"] == "1":
            libc.prctl(4, 0, 0, 0, 0)  # PR_SET_DUMPABLE
        else:
            libc.ptrace(0, 0, 0, 0)  # PTRACE_TRACEME
        print("ready", flush=True)
        signal.pause()
    """)
    local.script("((rank == 0)) || /usr/bin/python3 rank.py; exit")
    job = local.start(f"{as_user(GUEST)} rankrun -n 3 --grace 0 ./app")
    job.wait_for("ready", 2)
    for reason in ("rank 0 on {}: no stack: it has exited", "rank 1 on {}: no stack: it may not be traced",
                   "rank 2 on {}: no stack: a debugger"):
        wait_for_stacks(local, reason.format(local.machine.launch_host), prefix=as_user(GUEST))
    end(job)


def test_a_rank_stuck_in_the_kernel_is_named_and_its_tracer_is_an_ancestor(local):
    """Being an ancestor is all that Yama's ptrace scope 1 asks of a tracer."""
    os.mkfifo(local.directory / "fifo")
    local.write("rank.py", """
        import os
        print(os.getpid(), flush=True)
        # Until its child has opened the file, the parent sleeps beyond the reach of ptrace.
        os.posix_spawn("/bin/true", ["true"], {}, file_actions=[(os.POSIX_SPAWN_OPEN, 0, "fifo", 0, 0)])
    """)
    job = local.start("rankrun -n 1 /usr/bin/python3 rank.py")
    job.wait_for("\n")
    pid = int(job.out)
    wait_until(lambda: len(local.processes("python3")) == 2, "the rank's child")
    lookers = []

    def tracer():
        if not lookers or not lookers[-1].is_running():
            lookers.append(local.start(f"{RANKCTL} stacks"))
        return status_field(pid, "TracerPid")

    thread = wait_until(tracer, "a tracer")
    ancestors = [pid]
    while ancestors[-1] != job.pid:
        ancestors.append(status_field(ancestors[-1], "PPid"))
    assert status_field(thread, "Tgid") in ancestors[1:]
    assert "stuck inside the kernel" in lookers[-1].finish().out
    local.run(": > fifo")
    job.finish()


def test_a_huge_stack_limit_does_not_prevent_them(local):
    result = local.run("ulimit -s 1000000000; rankrun -n 1 --timeout 1 sh -c 'exec sleep 100'", 124)
    assert "nanosleep" in result.err
