"""Launches under the stand-ins for LSF, PBS and Flux."""

import signal
from pathlib import Path

import pytest

from cluster import wait_until
from harness.batch import documented_script
from programs import RANKRUN
from schedulers import SCHEDULERS, StandInJob

SLOTS = {"n1": 2, "n2": 1, "n3": 2}
PLACES = ["0 n1", "1 n1", "2 n2", "3 n3", "4 n3"]


def enter_job(head, scheduler):
    job = StandInJob(scheduler, SLOTS, head.directory.parent / "job", head.environment)
    head.environment = job.environment
    head.script("echo $rank $(hostname)")
    return job


def tickets(head):
    return list(Path(head.environment["HOME"]).rglob(".rankrun-ticket-*"))


@pytest.mark.parametrize("scheduler, directive", zip(SCHEDULERS, ["#BSUB", "#PBS", "#PBS", "#PBS", "#flux:"]))
def test_the_documented_script_starts_its_agents_through_the_scheduler(head, scheduler, directive):
    job = enter_job(head, scheduler)
    head.write("job", documented_script(directive))
    assert head.run("PBS_O_WORKDIR=$PWD bash job", host="n1").lines == PLACES
    assert job.tasks() == ["n2 from n1", "n3 from n1"]
    assert not tickets(head)


def test_under_pbs_a_policy_learns_all_the_cpus_that_the_job_holds_on_a_host(head):
    enter_job(head, "pbspro")
    head.script('[[ $* == "-f $PBS_JOBID" ]] && echo "    exec_host = n1/0*8+n2/0*4+n3/0*4+n3/1*2"', "qstat")
    head.write("cpus.toml", '[[rule]]\ncompute = { CPUS = "job.node_cpus" }\n')
    result = head.run("PATH=$PWD:$PATH NCPUS=4 rankrun --policy cpus.toml printenv CPUS", host="n1")
    assert result.lines == ["4", "6", "6", "8", "8"]


@pytest.mark.parametrize("scheduler", SCHEDULERS)
def test_agents_start_agents_from_a_path_that_a_shell_would_mangle(head, scheduler):
    job = enter_job(head, scheduler)
    odd = head.directory / "it's $a *; dir"
    odd.mkdir()
    (odd / "agent").symlink_to(RANKRUN)
    result = head.run('cd it*; rankrun --fanout 1 --agent-path "$PWD/agent" ../app', host="n1")
    assert result.lines == PLACES
    assert job.tasks() == ["n2 from n1", "n3 from n2"]
    assert not tickets(head)


@pytest.mark.parametrize("scheduler, own", [("lsf", "LSF_PM_TASKID"), ("pbspro", "PBS_NODENUM")])
def test_ranks_get_the_callers_path_and_their_own_hosts_variables(head, scheduler, own):
    enter_job(head, scheduler)
    head.script(f'echo "$MINE $CUDA_VISIBLE_DEVICES ${own}"')
    result = head.run("PATH=$PWD:$PATH MINE=mine rankrun --ppn 1 app", host="n1")
    assert result.lines == ["mine 0 0", "mine 1 1", "mine 2 2"]


@pytest.mark.parametrize("scheduler, command, words", [
    ("lsf", "blaunch", "Failed while connecting"), ("pbspro", "pbs_tmrsh", "is not a node"),
    ("flux", "flux exec", "No route")])
def test_a_command_that_fails_is_quoted(head, scheduler, command, words):
    enter_job(head, scheduler).set_fault("n3", "refuse")
    result = head.run("rankrun ./app", status=125, host="n1")
    assert result.says(f"cannot start on n3: {command} exited", words)
    assert not tickets(head)


@pytest.mark.parametrize("scheduler, fault, words", [
    ("lsf", "silent", "blaunch reported success"), ("lsf", "hang", "blaunch started no agent"),
    ("openpbs", "silent", "pbsdsh reported success")])
def test_a_command_that_starts_nothing_is_named_at_the_start_timeout(head, scheduler, fault, words):
    job = enter_job(head, scheduler)
    for host in ("n2", "n3"):
        job.set_fault(host, fault)
    result = head.run("rankrun --start-timeout 1 ./app", status=125, host="n1")
    assert result.says(f"cannot start on n[2-3]: {words}", "--start-timeout")
    assert not tickets(head)


def test_a_blaunch_that_returns_at_once_may_still_start_the_agent(head):
    enter_job(head, "lsf").set_fault("n2", "detach")
    assert head.run("rankrun ./app", host="n1").lines == PLACES


def test_the_ticket_is_private_and_goes_when_the_start_is_interrupted(head):
    enter_job(head, "lsf").set_fault("n3", "hang")
    launch = head.start("rankrun ./app", host="n1")
    ticket = wait_until(lambda: tickets(head), "the ticket")[0]
    assert ticket.stat().st_mode & 0o777 == 0o600
    launch.send(signal.SIGTERM)
    launch.finish(143)
    assert not tickets(head)


def test_a_ticket_that_no_other_host_can_see_is_named_as_the_cause(head):
    enter_job(head, "lsf")
    result = head.run("cd /tmp; HOME=/tmp rankrun true", status=125, host="n1")
    assert result.says("cannot start on n[2-3]", "a directory that all hosts share")


def test_a_warning_sent_to_the_script_and_to_the_tasks_reaches_each_rank_once(head):
    enter_job(head, "pbspro")
    launch = head.start("rankrun --ppn 1 signal_reporter", host="n1")
    launch.wait_for("ready", 3)
    agents = " ".join(str(agent.pid) for agent in head.agents().values())
    head.run(f"kill -USR1 {agents} {launch.pid}")
    launch.wait_for("got USR1", 3)
    head.run(f"kill -USR2 {agents}")
    launch.wait_for("got USR2", 2)
    launch.send(signal.SIGTERM)
    assert launch.finish(143).out.count("got USR1") == 3


def test_lsfs_affinity_file_orders_the_ranks(head):
    enter_job(head, "lsf")
    head.write("affinity", "n3 0 0 2\nn1 0\nn3 0\n")
    result = head.run("LSB_AFFINITY_HOSTFILE=affinity rankrun ./app", host="n1")
    assert result.lines == ["0 n3", "1 n1", "2 n3"]


def test_a_flux_instance_that_has_gone_names_the_variable(head):
    enter_job(head, "flux")
    result = head.run("FLUX_URI=local:///none rankrun ./app", status=125, host="n1")
    assert result.says("FLUX_URI", "flux_open")
