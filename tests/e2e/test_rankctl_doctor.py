"""rankctl doctor finds what would spoil a launch, on which host, and gives a fix."""

import pytest

from harness.looking import RANKCTL, ask
from programs import MPI_BUILDS


def findings(site, arguments, health="problem", status=1):
    """Those of one health, as "check hosts: text". Each that is not good must have a fix."""
    found = ask(site, f"doctor {arguments}", status)["findings"]
    assert all(finding["fix"] for finding in found if finding["health"] != "ok")
    return ["{check} {hosts}: {text}".format(**finding) for finding in found if finding["health"] == health]


def test_healthy_hosts_are_folded(head):
    text = head.run(f"{RANKCTL} doctor true --hosts 'n[1-3]'").out
    assert "n[1-3]: the program and its libraries match" in text
    assert text.endswith("Nothing stands in the way of a launch.\n")


def test_a_programs_arguments_are_refused(local):
    assert local.run(f"{RANKCTL} doctor true input", 125).says("without its arguments")


@pytest.mark.release_only
@pytest.mark.parametrize("name, shown", {
    "openmpi4": "Open MPI 4.1", "openmpi5": "Open MPI 5", "mpich4": "MPICH", "mpich5": "MPICH",
    "mvapich": "MVAPICH", "impi": "Intel MPI"}.items())
def test_it_names_the_mpi(local, name, shown):
    local.load(MPI_BUILDS[name])
    good = findings(local, MPI_BUILDS[name].mpi_probe(), "ok", status=0)
    assert any(line.startswith(f"MPI head: {shown}") for line in good), good


def test_an_unreachable_host_does_not_hide_the_others(head, cluster):
    cluster.forget_name("head", "n2")
    cluster.run("n1", "cp /bin/true /tmp/app")
    unreachable, missing = findings(head, "--hosts n1,n2,n3 /tmp/app")
    assert unreachable.startswith("agent n2: ") and "resolve" in unreachable
    assert missing.startswith("program n3: ")
    cluster.run("n1", "rm /tmp/app")


def test_a_library_that_is_missing_or_differs_is_named(head, cluster):
    head.run("""
        for n in 1 2; do cc -shared -fPIC -xc -o lib$n.so - <<<"int part(void) { return $n; }"; done
        cp lib1.so libpart.so
        cc -xc -o app - -L. -lpart -Wl,-rpath,/run/parts <<<'int part(void); int main() { return part(); }'
    """)
    for host, library in {"n1": "lib1.so", "n2": "lib2.so", "n3": "lib1.so"}.items():
        cluster.change(host, f"install -D {head.directory}/{library} /run/parts/libpart.so",
                       undo="rm -r /run/parts")
    assert findings(head, "--hosts 'n[1-4]' ./app") == [
        "libraries n4: libpart.so cannot be found", "sameness n2: libpart.so differs from the copy on n[1,3]"]


def test_an_agent_of_another_version_is_a_problem(head):
    head.run(f"""
        version=$(rankrun --version | grep -om1 '[0-9][0-9.]*')
        mkdir old && cp {RANKCTL} old/
        sed "s/${{version//./\\\\.}}/${{version//[0-9]/9}}/g" "$(type -P rankrun)" > old/rankrun
        chmod +x old/rankrun
    """)
    [problem] = findings(head, "--hosts n1 --agent-path $PWD/old/rankrun")
    assert problem.startswith("agent n1: ") and "9.9.9" in problem


def test_a_full_file_system_is_a_problem(head, cluster):
    cluster.change("n2", "mount -t tmpfs -o size=4m tmpfs /dev/shm", "umount /dev/shm")
    assert findings(head, "--hosts n1,n2") == ["temporary space n2: /dev/shm has only 4 MiB free"]


def test_fabric_devices_contexts_and_memlock(head, cluster):
    for host, state, free in [("n1", "4: ACTIVE", 12), ("n2", "4: ACTIVE", 0), ("n3", "1: DOWN", 16)]:
        cluster.change(host, f"""
            mount -t tmpfs tmpfs /sys/class
            mkdir -p /sys/class/infiniband/hfi1_0/ports/1
            cd /sys/class/infiniband/hfi1_0
            echo {state} > ports/1/state; echo 16 > nctxts; echo {free} > nfreectxts
        """, undo="umount /sys/class")
    text = " ".join(head.run(f"ulimit -S -l 64; {RANKCTL} doctor --hosts 'n[1-4]'", 1).out.split())
    for line in ("ok fabric n1: hfi1_0 has 12 of 16 contexts free",
                 "problem fabric n2: hfi1_0 has 0 of 16 contexts free fix:",
                 "warning fabric n3: hfi1_0 has no active port fix:", "ok fabric n4: there is no device",
                 "problem memlock n[1-3]: the limit is", "warning memlock n4: the limit is"):
        assert line in text
