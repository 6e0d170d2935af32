"""A process that cannot be ended, or a host that cannot be reached, holds rankrun for a bounded time."""

import json
import signal

import pytest

from cluster import wait_until

# A process is not reaped while its tracer ignores it, and so it stays as on a dead mount.
# Attaching also stops it, in a way that SIGCONT does not undo.
HOLD = """
    import ctypes, sys
    attach = 16
    assert ctypes.CDLL(None).ptrace(attach, int(sys.argv[1]), 0, 0) == 0
    print("held", flush=True)
    sys.stdin.read()
"""


def hold(site, process):
    site.write("hold.py", HOLD)
    tracer = site.start(f"python3 hold.py {process.pid}")
    tracer.wait_for("held")
    return tracer


def test_a_stopped_keeper_is_continued(site):
    result = site.run("rankrun -n 1 --timeout 2 sh -c 'kill -STOP $PPID; exec sleep 99'", 124)
    assert result.says(f"on {site.rank_hosts(1)[0]}: rank-keeper", "continued")


@pytest.mark.parametrize("name", ["signal_reporter", "rank-keeper"])
def test_a_signal_ends_rankrun_though_a_process_stays(site, name):
    job = site.start("rankrun -n 1 --grace 0 signal_reporter")
    job.wait_for("ready")
    tracer = hold(site, site.processes(name)[0])
    job.send(signal.SIGTERM)
    assert job.finish(143).says("gave up waiting for rank 0", site.rank_hosts(1)[0])
    tracer.close_input()


def test_the_failed_rank_is_named_at_once_and_the_wait_has_an_end(local):
    local.script("((rank == 0)) && exec signal_reporter; await test -e fail; exit 3")
    job = local.start("rankrun -n 2 --grace 0 ./app")
    job.wait_for("ready")
    tracer = hold(local, local.processes("signal_reporter")[0])
    local.touch("fail")
    job.wait_for_message("exited with status 3")
    assert job.is_running()
    assert job.finish(3).says("gave up waiting for rank 0 (signal_reporter)")
    tracer.close_input()


@pytest.mark.parametrize("limit", ["--lost-timeout 4", "--grace 0 --timeout 4"])
def test_a_host_that_was_cut_off_when_a_rank_failed_is_the_cause(head, cluster, limit):
    head.script("echo ready; await test -e fail.$rank; exit 3")
    job = head.start(f"rankrun --hosts n1:1,n2:1 {limit} --report report ./app")
    job.wait_for("ready", 2)
    cluster.cut("n2")
    head.touch("fail.0")
    assert job.finish(125).says("lost host n2", "rank 0 on n1", "status 3")
    report = json.loads(head.read("report"))
    assert (report["first_cause"]["kind"], report["first_cause"]["host"]) == ("lost_host", "n2")
    assert report["lost_hosts"] == "n2"
    cluster.reset()


def test_a_host_that_is_lost_after_it_heard_of_the_failure_is_not(head, cluster):
    head.script("trap 'echo heard' TERM; echo ready; await test -e fail.$rank 2>/dev/null; exit 3")
    job = head.start("rankrun --hosts n1:1,n2:1 --lost-timeout 2 --grace 1000 --report report ./app")
    job.wait_for("ready", 2)
    head.touch("fail.0")
    job.wait_for("heard")
    cluster.cut("n2")
    assert job.finish(3).says("lost host n2")
    assert json.loads(head.read("report"))["lost_hosts"] == "n2"


@pytest.mark.release_only
def test_an_agent_waits_for_a_suspended_front_end_but_not_for_one_that_is_cut_off(head, cluster):
    for host in ("n1", "n2"):
        cluster.set_login_script(host, f"cd {head.directory}; touch in.{host}; "
                                 "until test -e go; do sleep 0.01; done")
    jobs = {host: head.start(f"rankrun --hosts {host} -n 1 echo hi") for host in ("n1", "n2")}
    wait_until(lambda: len(list(head.directory.glob("in.*"))) == 2, "the logins")
    jobs["n1"].send(signal.SIGSTOP)
    cluster.cut("n2")
    head.touch("go")
    wait_until(lambda: len(head.agents()) == 2, "the agents")
    wait_until(lambda: list(head.agents()) == ["n1"], "the agent on n2 to give up")
    jobs["n1"].send(signal.SIGCONT)
    assert jobs["n1"].finish().out == "hi\n"
    jobs["n2"].send(signal.SIGTERM)
    jobs["n2"].finish(143)
