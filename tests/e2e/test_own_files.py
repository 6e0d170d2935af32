"""A host takes over the writing of a loud rank's file, if it has the very same file."""

import signal
import subprocess
from pathlib import Path

import pytest

from cluster import wait_until
from harness.policy import RANKCTL
from programs import RANKRUN, Unavailable

LINES = 300_000  # 2 MB
COUNTED = "".join(f"{number}\n" for number in range(1, LINES + 1))


@pytest.fixture(autouse=True)
def plain_file_system():
    kind = subprocess.check_output(["stat", "--file-system", "--format=%T", "/tmp"], text=True).strip()
    if kind in ("overlayfs", "fuseblk"):
        raise Unavailable(f"/tmp is on {kind}, where no host takes over a file")


def files_open_in(process):
    return {link.resolve().name for link in Path(f"/proc/{process.pid}/fd").iterdir()}


def test_each_file_is_whole_and_in_order(site):
    site.script(f"seq {LINES}; printf end; seq {LINES} >&2")
    assert site.run("rankrun -n 2 --output 'out/%r' --error 'err/%r' ./app").err == ""
    for rank in range(2):
        assert site.read(f"out/{rank}") == COUNTED + "end" and site.read(f"err/{rank}") == COUNTED


def test_the_ranks_own_host_writes_it_even_while_the_launch_host_is_stopped(head):
    head.script(f"seq {LINES}; await test -e go; seq {LINES}")
    job = head.start("rankrun --hosts n1 --output 'out-%r' ./app")
    wait_until(lambda: "n1" in head.agents() and (head.directory / "out-0").exists()
               and head.read("out-0") == COUNTED, "the first half")
    assert "out-0" in files_open_in(head.agents()["n1"])
    job.send(signal.SIGSTOP)
    head.touch("go")
    wait_until(lambda: head.read("out-0") == 2 * COUNTED, "the second half")
    job.send(signal.SIGCONT)
    job.finish()


def test_another_file_of_the_same_name_is_left_alone(head, cluster):
    cluster.run("n1", "echo mine >/tmp/out-0")
    assert head.run(f"rankrun --hosts n1,n2 --output '/tmp/out-%r' seq {LINES}").err == ""
    assert cluster.run("head", "cat /tmp/out-0 /tmp/out-1; rm /tmp/out-?") == 2 * COUNTED
    assert cluster.run("n1", "cat /tmp/out-0; rm /tmp/out-0") == "mine\n"


def test_so_is_a_view_of_it_through_an_overlay(head, cluster):
    """Writing would go to the overlay's own copy, as in a container."""
    (head.directory / "out").mkdir()
    out = head.directory / "out"
    cluster.change("n1", f"mkdir /run/upper /run/work; mount -t overlay none {out} "
                         f"-o lowerdir={out},upperdir=/run/upper,workdir=/run/work",
                   undo=f"umount -l {out}; rm -r /run/upper /run/work")
    head.run(f"rankrun --hosts n1 --output 'out/%r' seq {LINES}")
    assert head.read("out/0") == COUNTED and cluster.run("n1", "ls /run/upper") == ""


def test_a_file_of_several_ranks_keeps_their_lines_whole(head):
    head.run("rankrun --hosts n1:2 --output 'out-%h' line_writer 30000 80")
    assert sorted(head.read("out-n1").splitlines()) == ["a" * 79] * 30000 + ["b" * 79] * 30000


@pytest.mark.parametrize("pattern, is_offered", [("out-%r", True), ("out", False), ("out-%h", False)])
def test_a_file_that_spawned_ranks_could_share_stays_with_the_launch_host(head, pattern, is_offered):
    result = head.run(f"rankrun -v --hosts n1 --output {pattern} seq {LINES}")
    assert ("offering" in result.err) == is_offered


def test_a_full_disk_fails_the_job(head):
    result = head.run(f"""
        mkdir small
        unshare --mount sh -c 'mount -t tmpfs -o size=1500k none small
                               exec rankrun -n 1 --output small/%r seq {LINES}'
    """, 125)
    assert result.says("cannot write to", "small/0 on", "No space left")


def test_a_job_that_is_short_of_descriptors_keeps_them_for_its_ranks(local):
    local.script(f"seq {LINES // 2}; exec pmix_client")
    local.run("ulimit -n 100; rankrun -n 16 --output 'out/%r' ./app")
    assert all(local.read(f"out/{rank}").endswith("read 16\n") for rank in range(16))


def test_in_a_pool_too_the_host_writes_it(head):
    head.script(f"seq {LINES}; until ls -l /proc/$(ps -o ppid= $PPID | xargs)/fd | grep -q out-0; do :; done")
    head.run(f"{RANKCTL} pool --hosts n1 -- rankrun -n 1 --output 'out-%r' ./app")
    assert head.read("out-0") == COUNTED


def test_a_librarys_message_follows_the_output(head):
    head.script(f"seq {LINES}; exec pmix_client fatal")
    head.run("rankrun --hosts n1 --output 'out-%r' --error 'out-%r' ./app", 6)
    quiet = head.run("rankrun --hosts n1 --output 'quiet' --error 'quiet' pmix_client fatal; cat quiet").out
    assert quiet and head.read("out-0") == COUNTED + quiet


def start_with_a_write_that_hangs(head, options=""):
    """strace holds up n1's first write to out-0, until strace is killed."""
    head.write("agent", f"""
        #!/bin/sh
        exec strace -D -f -o /dev/null -P {head.directory}/out-0 -e inject=write:delay_enter=600s:when=1 \\
            {RANKRUN} "$@"
    """, mode=0o755)
    job = head.start(f"rankrun --hosts n1 --agent-path $PWD/agent --output 'out-%r' {options} seq {LINES}")
    job.wait_for_message("out-0' on n1")
    return job


@pytest.mark.release_only
def test_a_write_that_hangs_is_named_and_waited_for(head):
    job = start_with_a_write_that_hangs(head)
    head.processes("strace")[0].send()
    assert job.finish().says("waiting for the file") and head.read("out-0") == COUNTED


@pytest.mark.release_only
def test_a_signal_ends_that_wait(head):
    job = start_with_a_write_that_hangs(head, "--grace 1")
    job.send(signal.SIGTERM)
    assert job.finish(143).says("gave up waiting for the file")
    head.processes("strace")[0].send()
