"""A host that is lost ends the job everywhere. A host that is only slow is not lost."""

import signal
import time

import pytest

from cluster import wait_until

LOST_SECONDS = 1.5
SHORT_TIMEOUT = f"--lost-timeout {LOST_SECONDS}"
trees = pytest.mark.parametrize("tree", ["", "--fanout 1", "--port-range 41000-41009"],
                                ids=["flat", "deep", "tcp"])


def start_three_hosts(head, options):
    head.script("setsid sleep infinity & echo ready; until test -e end; do sleep 0.05; done")
    job = head.start(f"rankrun --hosts n[1-3]:1 --grace 0.1 {options} ./app")
    job.wait_for("ready", 3)
    return job


def outlast_the_timeout():
    time.sleep(2 * LOST_SECONDS)


@trees
def test_a_host_that_is_cut_off_is_named_and_both_sides_clean_up(head, cluster, tree):
    job = start_three_hosts(head, f"{SHORT_TIMEOUT} {tree}")
    cluster.cut("n2")
    assert job.finish(125).says("n2")
    head.wait_until_clean()


def test_every_host_cleans_up_when_the_launch_host_is_cut_off(head, cluster):
    job = start_three_hosts(head, SHORT_TIMEOUT)
    cluster.cut("head")
    job.finish(125)
    head.wait_until_clean()


@trees
def test_a_killed_agent_is_noticed_at_once_and_leaves_nothing(head, tree):
    job = start_three_hosts(head, f"--lost-timeout 1000 {tree}")
    head.agents()["n2"].send(signal.SIGKILL)
    assert job.finish(125).says("n2")
    head.wait_until_clean()


@trees
def test_a_killed_front_end_is_noticed_at_once_and_leaves_nothing(head, tree):
    start_three_hosts(head, f"--lost-timeout 1000 {tree}").send(signal.SIGKILL)
    head.wait_until_clean()


def test_a_killed_ssh_is_a_lost_host(head):
    job = start_three_hosts(head, "--lost-timeout 1000")
    [ssh] = [process for process in head.processes("ssh") if "n2" in process.arguments]
    ssh.send(signal.SIGKILL)
    assert job.finish(125).says("n2")


def test_keep_going_does_not_wait_for_a_lost_host(head):
    job = start_three_hosts(head, "--keep-going")
    head.agents()["n2"].send(signal.SIGKILL)
    job.wait_for_message("n2")
    head.touch("end")
    job.finish(125)


@pytest.mark.release_only
def test_a_short_outage_is_not_a_lost_host(head, cluster):
    head.script("echo ready; await test -e cut; echo sent during the outage; touch sent.$rank")
    job = head.start("rankrun --hosts n1:1,n2:1 ./app")
    job.wait_for("ready", 2)
    cluster.cut("n2")
    head.touch("cut")
    wait_until((head.directory / "sent.1").exists, "the rank on n2 to write")
    time.sleep(1)
    cluster.heal("n2")
    assert job.finish().out.count("sent during the outage") == 2


@pytest.mark.release_only
def test_a_quiet_job_is_not_a_lost_host(head):
    job = start_three_hosts(head, f"{SHORT_TIMEOUT} --fanout 2")
    outlast_the_timeout()
    head.touch("end")
    job.finish()


@pytest.mark.release_only
def test_a_busy_host_is_not_a_lost_host(head):
    head.run(f"rankrun --hosts n1:4,n2:4 {SHORT_TIMEOUT} "
             f"sh -c 'timeout {2 * LOST_SECONDS} nice sh -c \"while :; do :; done\"; test $? = 124'")


@pytest.mark.release_only
def test_a_blocked_reader_is_not_a_lost_host(head):
    job = head.start(f"rankrun --hosts n1:1,n2:1 --fanout 1 {SHORT_TIMEOUT} line_writer 20000 1000")
    wait_until(lambda: len(head.processes("line_writer")) == 2, "the ranks to start")
    outlast_the_timeout()
    assert len(job.finish().lines) == 40000


@pytest.mark.release_only
def test_a_job_suspended_by_ctrl_z_is_not_a_lost_host(head):
    head.script("echo ready; await test -e end")
    shell = head.type_at_prompt(f"rankrun --hosts n1:1,n2:1 --fanout 1 {SHORT_TIMEOUT} ./app")
    shell.wait_for("ready", 2)
    shell.type("\x1a")
    shell.wait_for("prompt> ", 2)
    outlast_the_timeout()
    shell.type("touch end; fg; exit\n")
    shell.finish(0)


@pytest.mark.release_only
def test_a_front_end_stopped_by_sigstop_is_not_a_lost_host(head):
    job = start_three_hosts(head, SHORT_TIMEOUT)
    job.send(signal.SIGSTOP)
    outlast_the_timeout()
    job.send(signal.SIGCONT)
    head.touch("end")
    job.finish()
