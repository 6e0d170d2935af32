"""Over ssh, a host that lacks this build of rankrun gets a copy of it."""

import re
import shutil
import signal
from pathlib import Path

import pytest

from harness.looking import RANKCTL
from programs import RANKRUN, require_command

# Each host has a /tmp of its own.
ONLY_HERE = "/tmp/only/rankrun"


@pytest.fixture
def alone(head, cluster):
    """A shell on the only host that has ONLY_HERE."""
    cluster.change("head", f"mkdir /tmp/only; cp {RANKRUN} {RANKCTL} /tmp/only", "true")
    yield head
    cluster.run("head", "rm -r /tmp/only")


def confined(site, setup):
    """Options with which each login first runs `setup`, in a mount namespace of its own."""
    site.write("setup", f'{setup}\nexec "$@"\n')
    site.script(f'exec ssh "$1" unshare -m sh {site.directory}/setup "${{@:2}}"', "login")
    return f"--ssh {site.directory}/login"


def test_the_copy_passes_down_the_tree_and_serves_pmix(alone, cluster):
    for host in ("n2", "n3"):
        cluster.filter_input(host, f"ip saddr {cluster.address('head')} tcp dport 22 reject with tcp reset")
    cluster.set_login_script("n3", "PATH=/nowhere; seq 3000; printf 'no newline'")
    assert len(alone.run(f"{ONLY_HERE} --fanout 1 --hosts n[1-3]:2 pmix_client").lines) == 6


def test_a_host_that_has_the_build_is_logged_in_to_once(alone, cluster):
    cluster.run("n1", f"mkdir /tmp/only; cp {RANKRUN} /tmp/only")
    alone.script('echo "$1" >>logins; exec ssh "$@"')
    result = alone.run(f"{ONLY_HERE} -v --ssh ./app --port-range 41000-41009 --hosts n1:1,n2:1 hostname")
    assert result.lines == ["n1", "n2"] and result.says("n2 lacks this build")
    assert sorted(alone.read("logins").split()) == ["n1", "n2", "n2"]
    cluster.run("n1", "rm -r /tmp/only")


def test_a_host_with_another_build_gets_this_one_and_keeps_its_own(alone, cluster):
    version = re.search(rb"\d+\.\d+\.\d+\+[0-9a-f]{8}", RANKRUN.read_bytes())[0]
    other = RANKRUN.read_bytes().replace(version, version[:-8] + b"00000000")
    cluster.run("n1", f"mkdir /tmp/only; cp {RANKRUN} /tmp/only")
    cluster.path("n1", ONLY_HERE).write_bytes(other)
    assert alone.run(f"{ONLY_HERE} --hosts n1 --agent-path {ONLY_HERE} true", 125).says("n1", "+00000000")
    assert alone.run(f"{ONLY_HERE} --hosts n1 hostname").out == "n1\n"
    assert cluster.path("n1", ONLY_HERE).read_bytes() == other
    cluster.run("n1", "rm -r /tmp/only")


def test_the_copy_is_private_and_has_no_name_so_a_kill_leaves_nothing(alone, cluster):
    require_command("tcsh")
    job = alone.start(f"{ONLY_HERE} --hosts tcshguest@n1 sh -c 'ls /proc/$$/fd; echo ready; exec sleep 99'")
    job.wait_for("ready")
    assert "9" not in job.out.split()
    agent = alone.agents()["n1"]
    copy = Path(f"/proc/{agent.pid}/exe").stat()
    assert (agent.name, copy.st_nlink, copy.st_mode & 0o777) == ("rankrun", 0, 0o700)
    assert not list(cluster.path("n1", "/tmp").glob("rankrun*"))
    job.send(signal.SIGKILL)
    job.finish(-signal.SIGKILL)


def test_with_agent_path_nothing_is_copied(alone):
    assert alone.run(f"{ONLY_HERE} --hosts n1 --agent-path {ONLY_HERE} true", 125).says("n1", "No such file")


def test_a_copy_that_is_damaged_on_the_way_is_not_run(alone):
    alone.script('[[ $2 == /bin/sh ]] && exec ssh "$@" < <(stdbuf -o0 tr "\\377" "\\376"); exec ssh "$@"')
    assert alone.run(f"{ONLY_HERE} --ssh ./app --hosts n1 true", 125).says("n1", "damaged")


def test_another_architecture_is_named(alone):
    alone.script('exec ssh "$1" setarch linux32 "${@:2}"')
    theirs = alone.run("setarch linux32 uname -m").out.strip()
    result = alone.run(f"{ONLY_HERE} --ssh ./app --hosts n1:1,n2:1 true", 125)
    assert result.says("n[1-2]", "architecture", theirs)


@pytest.mark.release_only  # A sanitizer's libraries need the version that it renames.
def test_an_older_libc_is_named(alone, cluster):
    """The launch host's rankrun and libc have one of their versions renamed, to one that n1 lacks."""
    libc = Path(re.search(r"libc.so.6 => (\S+)", alone.run(f"ldd {RANKRUN}").out)[1])
    for source in (RANKRUN, libc):
        target = cluster.path("head", "/tmp/only") / source.name
        shutil.copy(source, target)
        target.write_bytes(source.read_bytes().replace(b"\0GLIBC_2.17\0", b"\0GLIBC_2.99\0"))
    result = alone.run(f"LD_LIBRARY_PATH=/tmp/only {ONLY_HERE} --ssh 'env -u LD_LIBRARY_PATH ssh' "
                       "--hosts n1 true", 125)
    assert result.says("n1", "needs glibc 2.99", alone.run("getconf GNU_LIBC_VERSION").out.strip())


def test_folders_that_are_noexec_or_full_are_passed_over_and_then_named(alone):
    noexec = "for each in /var/tmp /run /root /tmp; do mount -t tmpfs -o noexec none $each; done"
    ssh = confined(alone, f"{noexec}; mount --bind /bin/bash /bin/sh")  # as on Red Hat's systems
    assert alone.run(f"{ONLY_HERE} {ssh} --hosts n1 --wdir / hostname").out == "n1\n"
    ssh = confined(alone, f"{noexec}; mount -t tmpfs -o size=1m none /dev/shm")
    result = alone.run(f"{ONLY_HERE} {ssh} --hosts n1 true", 125)
    assert result.says("n1", "/tmp is mounted noexec", "/dev/shm is full", "TMPDIR")


def test_a_command_that_passes_no_stdin_says_so(alone):
    alone.script('exec ssh -n "$@"')
    assert alone.run(f"{ONLY_HERE} --ssh ./app --hosts n1 true", 125).says("n1", "passes no stdin")


def test_a_pool_and_the_doctor_need_no_installation_either(alone):
    result = alone.run(f"/tmp/only/rankctl pool --hosts n1:1 -- {ONLY_HERE} hostname")
    assert result.out == "n1\n"
    assert "n1" in alone.run("/tmp/only/rankctl doctor --hosts n1").out
