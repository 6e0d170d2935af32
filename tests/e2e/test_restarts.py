"""--restarts, --spares and --min-hosts: a failed job starts again, and never beside an earlier attempt."""

import json
import signal

import pytest

from cluster import wait_until
from harness.batch import SlurmJob
from harness.looking import RANKCTL, ask
from harness.manual import documented

WHERE = 'echo "attempt $RANKRUN_ATTEMPT: $rank/$RANKRUN_SIZE node $RANKRUN_NODE on $(hostname)"'
# The first attempt writes until it is ended. The second says where it is, and leaves.
WRITES_UNTIL_ENDED = f"""
    {WHERE}
    ((RANKRUN_ATTEMPT == 0)) || {{ echo 1 >> beats; sleep 0.2; exit; }}
    while :; do echo 0 >> beats; sleep 0.01; done
"""


def report_of(site):
    return json.loads(site.read("report.json"))


def attempt(result, number):
    return [line.split(": ")[1] for line in result.lines if line.startswith(f"attempt {number}:")]


def assert_no_overlap(site):
    beats = site.read("beats").split()
    assert set(beats) == {"0", "1"} and beats == sorted(beats)


def start_writers(head, options, ranks=4):
    head.script(WRITES_UNTIL_ENDED)
    job = head.start(f"rankrun --restarts 2 --report report.json {options} ./app")
    job.wait_for("attempt 0", ranks)
    return job


# --- When ----------------------------------------------------------------------------------------


@pytest.mark.parametrize("failure, kind", [("exit 3", "exit"), ("kill -KILL $$", "signal")])
def test_a_failed_job_is_started_again_until_it_succeeds(site, failure, kind):
    site.script(f"""
        echo "attempt $RANKRUN_ATTEMPT: $rank"
        ((RANKRUN_ATTEMPT == 2)) && exit
        touch up.$RANKRUN_ATTEMPT.$rank
        ((rank == 1)) && await test -e up.$RANKRUN_ATTEMPT.0 && {failure}
        exec sleep infinity
    """)
    result = site.run("rankrun -n 2 --restarts 5 --report report.json ./app")
    assert [attempt(result, number) for number in range(4)] == [["0", "1"]] * 3 + [[]]
    assert result.says("rank 1", "restart 1 of 5", "restart 2 of 5")
    report = report_of(site)
    assert (report["exit_status"], report["first_cause"]) == (0, None)
    assert [each["first_cause"] and each["first_cause"]["kind"] for each in report["attempts"]] == [
        kind, kind, None]


def test_the_status_is_the_last_attempts(local):
    result = local.run("rankrun --restarts 2 sh -c 'exit $((RANKRUN_ATTEMPT + 4))'", status=6)
    assert result.says("not restarted", "2 restarts")


@pytest.mark.parametrize("options, script, status", [
    ("", "exit 127", 127), ("", "exit 126", 126), ("--no-restart-on 2,64-78", "exit 70", 70),
    ("--timeout 0.3", "exec sleep infinity", 124), ("", "exit 0", 0)])
def test_some_endings_are_final(local, options, script, status):
    local.script(f"echo started; {script}")
    result = local.run(f"rankrun --restarts 3 {options} ./app", status=status)
    assert result.lines == ["started"] and result.says("not restarted") == (status not in (0, 124))


@pytest.mark.parametrize("client", ["pmi1_client", "pmix_client"])
@pytest.mark.parametrize("code, attempts", [(0, 1), (7, 2)])
def test_an_abort_is_final_only_with_0(local, client, code, attempts):
    result = local.run(f"rankrun -n 2 --restarts 1 --report report.json {client} abort 1 {code}", status=code)
    assert result.out.count("last words") == len(report_of(local)["attempts"]) == attempts
    assert ("restart" in result.err) == (code != 0)


def test_a_missing_program_is_not_tried_again(site):
    assert "restart" not in site.run("rankrun -n 2 --restarts 3 ./absent", status=127).err


@pytest.mark.parametrize("ending, status", [("INT", 130), ("TERM", 143), ("rankctl", 143)])
def test_a_job_that_is_told_to_end_is_not_restarted(local, ending, status):
    local.script("trap 'exit 1' TERM; echo started; while :; do sleep 0.01; done")
    job = local.start("rankrun --restarts 3 ./app")
    job.wait_for("started")
    if ending == "rankctl":
        local.run(f"{RANKCTL} kill")
    else:
        job.send(signal.Signals["SIG" + ending])
    assert job.finish(status).lines == ["started"]


def test_the_time_limit_covers_all_attempts(local):
    result = local.run("rankrun --restarts 100000 --timeout 0.5 sh -c 'sleep 0.05; exit 1'", status=124)
    assert result.says("restart 1 of 100000", "time limit")


@pytest.mark.release_only
def test_a_silent_job_is_restarted(site):
    site.script("echo started; ((RANKRUN_ATTEMPT)) || exec sleep infinity")
    result = site.run("rankrun -n 2 --restarts 1 --silence-limit 0.5 ./app")
    assert result.lines == ["started"] * 4 and result.says("--silence-limit", "restart 1 of 1")


@pytest.mark.parametrize("options, words", [
    ("--spares 1", "needs --restarts"), ("--restarts 1 --spares 1", "no host"),
    ("--restarts 1 --min-hosts 2", "begins with 1 host"), ("--no-restart-on 300", "up to 255"),
    ("--restarts -1", "--restarts needs a whole number from 0")])
def test_options_that_cannot_be_met_are_refused(local, options, words):
    assert local.run(f"rankrun {options} true", status=125).says(words)


# --- Input and output ----------------------------------------------------------------------------


def test_files_are_emptied_once_and_then_added_to(site):
    site.write("out.0", "from last week\n")
    site.script("""
        printf 'attempt %s' $RANKRUN_ATTEMPT; touch up.$rank
        await test -e up.0 -a -e up.1; exit $((1 - RANKRUN_ATTEMPT))
    """)
    site.run("rankrun -n 2 --restarts 1 --output out.%r ./app")
    assert site.read("out.0") == site.read("out.1") == "attempt 0\nattempt 1"


@pytest.mark.parametrize("source", ["< input", "< <(cat input)"])
def test_a_file_on_stdin_is_read_again_and_a_pipe_is_said_not_to_be(site, source):
    site.write("input", "one\ntwo\n")
    site.script('((rank)) || { echo "$RANKRUN_ATTEMPT:" $(cat); exit $((1 - RANKRUN_ATTEMPT)); }')
    result = site.run(f"rankrun -n 2 --restarts 1 ./app {source}")
    is_pipe = "(" in source
    assert result.lines == ["0: one two", "1:" if is_pipe else "1: one two"]
    assert ("cannot be read again" in result.err) == is_pipe


def test_a_file_that_the_hosts_lack_is_forwarded_again(mock_hosts):
    mock_hosts.script('echo "$RANKRUN_ATTEMPT: $(cksum)"; exit $((1 - RANKRUN_ATTEMPT))')
    result = mock_hosts.run("seq 200000 > input; cksum < input; exec < input; rm input\n"
                            "rankrun --hosts n1 --restarts 1 ./app")
    expected, *attempts = result.out.splitlines()
    assert attempts == [f"0: {expected}", f"1: {expected}"]


# --- Hosts ---------------------------------------------------------------------------------------


@pytest.mark.parametrize("tree", ["", "--fanout 1", "--port-range 41000-41009"], ids=["flat", "deep", "tcp"])
def test_a_spare_takes_the_place_of_a_host_that_is_cut_off(head, cluster, tree):
    job = start_writers(head, f"--hosts n[1-3] --ppn 2 --spares 1 --lost-timeout 1.5 {tree}")
    cluster.cut("n1")
    result = job.finish()
    assert attempt(result, 1) == ["0/4 node 0 on n3", "1/4 node 0 on n3", "2/4 node 1 on n2",
                                  "3/4 node 1 on n2"]
    assert result.says("lost host n1", "n3 takes the place of n1")
    assert_no_overlap(head)
    report = report_of(head)
    assert [each["hosts"] for each in report["attempts"]] == ["n[1-2]", "n[2-3]"]
    assert report["lost_hosts"].startswith("n") and report["attempts"][0]["first_cause"]["host"] == "n1"


def test_a_cut_host_whose_tcp_is_slow_to_retransmit_stops_in_time(head, cluster):
    route = f"{cluster.address('head')} dev eth0"
    cluster.change("n1", f"ip route add {route} rto_min 5s", undo=f"ip route del {route}")
    job = start_writers(head, "--hosts n[1-3] --ppn 2 --spares 1 --lost-timeout 1.5")
    cluster.cut("n1")
    job.finish()
    assert_no_overlap(head)


def test_agents_are_kept_and_the_status_shows_the_attempt(head):
    head.script(f"{WHERE}; await test -e end.$RANKRUN_ATTEMPT; exit $((1 - RANKRUN_ATTEMPT))")
    job = head.start("rankrun --hosts n[1-3] --spares 1 --restarts 4 ./app")
    job.wait_for("attempt 0", 2)
    agents = {host: agent.pid for host, agent in head.agents().items()}
    assert sorted(agents) == ["n1", "n2", "n3"]
    head.touch("end.0")
    job.wait_for("attempt 1", 2)
    status = ask(head, "status")
    assert (status["attempt"], status["restarts"], status["spares"]) == (1, 4, "n3")
    assert {host: agent.pid for host, agent in head.agents().items()} == agents
    head.touch("end.1")
    job.finish()


def test_with_no_spare_the_job_ends(head):
    job = start_writers(head, "--hosts n[1-2] --ppn 2")
    head.agents()["n2"].send(signal.SIGKILL)
    assert job.finish(125).says("lost host n2", "no spare is left for n2")


def test_min_hosts_lets_it_go_on_smaller(head):
    job = start_writers(head, "--hosts n[1-3] --ppn 2 --min-hosts 2", ranks=6)
    head.agents()["n2"].send(signal.SIGKILL)
    assert attempt(job.finish(), 1) == ["0/4 node 0 on n1", "1/4 node 0 on n1", "2/4 node 1 on n3",
                                        "3/4 node 1 on n3"]
    assert_no_overlap(head)


def test_the_universe_shrinks_with_the_job(head):
    head.script("echo $RANKRUN_ATTEMPT $OMPI_UNIVERSE_SIZE; ((RANKRUN_ATTEMPT)) || exec sleep infinity")
    job = head.start("rankrun --hosts n1:2,n2:2 --restarts 1 --min-hosts 1 ./app")
    job.wait_for("0 4", 4)
    head.agents()["n2"].send(signal.SIGKILL)
    assert job.finish().lines[4:] == ["1 2"] * 2


@pytest.mark.parametrize("launcher", ["rankrun --hosts n1,n2,n3", "rankrun --dialect mpiexec -hosts n1,n2,n3",
                                      "rankrun --dialect mpirun -H n1,n2,n3"])
def test_a_host_that_fails_first_twice_running_is_replaced(head, launcher):
    head.script(f"{WHERE}; [[ $(hostname) != n2 ]]")
    result = head.run(f"{launcher} --restarts 5 --spares 1 ./app")
    assert attempt(result, 2) == ["0/2 node 0 on n1", "1/2 node 1 on n3"]
    assert result.says("restart 2 of 5", "twice running")


def test_the_program_is_checked_on_the_spares(head):
    head.run("cp /bin/true /tmp/app", host="n1")
    assert head.run("rankrun --hosts n1,n2 --restarts 1 --spares 1 /tmp/app", status=127).says("on n2")
    head.run("rm /tmp/app", host="n1")


def test_a_lost_spare_is_named_and_passed_over(head):
    job = start_writers(head, "--hosts n[1-4] --ppn 2 --spares 2")
    head.agents()["n3"].send(signal.SIGKILL)
    job.wait_for_message("lost the spare n3")
    head.agents()["n1"].send(signal.SIGKILL)
    assert job.finish().says("n4 takes the place of n1")


@pytest.mark.release_only
def test_a_stopped_agent_is_not_lost_and_its_ranks_wait_for_it(head):
    head.script("echo started; await test -e end")
    job = head.start("rankrun --hosts n[1-3] --spares 1 --restarts 1 --lost-timeout 1.5 ./app")
    job.wait_for("started", 2)
    agent = head.agents()["n1"]
    agent.send(signal.SIGSTOP)
    wait_until(lambda: any(app.host == "n1" and app.is_stopped() for app in head.processes("app")),
               "the end of the lease")
    head.run("sleep 1")  # and so past the time-out
    agent.send(signal.SIGCONT)
    head.touch("end")
    assert job.finish().err == ""


@pytest.mark.release_only
def test_a_host_whose_agent_is_stopped_and_cut_off_runs_nothing(head, cluster):
    job = start_writers(head, "--hosts n[1-3] --ppn 2 --spares 1 --lost-timeout 1.5")
    agent = head.agents()["n1"]
    agent.send(signal.SIGSTOP)
    cluster.cut("n1")
    job.wait_for("attempt 1", 4)
    agent.send(signal.SIGCONT)
    job.finish()
    head.wait_until_clean()
    assert_no_overlap(head)


@pytest.mark.release_only
def test_a_stopped_front_end_loses_no_host(head):
    head.script("echo started; await test -e end; touch ended.$rank")
    job = head.start("rankrun --hosts n[1-2] --fanout 1 --restarts 1 --lost-timeout 1 ./app")
    job.wait_for("started", 2)
    job.send(signal.SIGSTOP)
    head.run("sleep 2; touch end; until test -e ended.0 -a -e ended.1; do sleep 0.05; done")
    job.send(signal.SIGCONT)
    assert job.finish().err == ""


@pytest.mark.parametrize("options, hosts", [("-n 2", {"n2"}), ("--ppn 1 --spares 1", {"n2", "n3"})])
def test_a_job_in_a_pool_outlives_a_host(head, cluster, options, hosts):
    head.script(WRITES_UNTIL_ENDED)
    job = head.start(f"{RANKCTL} pool --hosts n[1-3]:2 -- "
                     f"rankrun {options} --restarts 1 --lost-timeout 1.5 ./app")
    job.wait_for("attempt 0", 2)
    cluster.cut("n1")
    assert {line.split()[-1] for line in attempt(job.finish(), 1)} == hosts
    assert_no_overlap(head)


def test_a_pools_own_lost_timeout_holds_for_its_jobs(head, cluster):
    head.script("echo up; exec sleep infinity")
    job = head.start(f"{RANKCTL} pool --hosts n1 --lost-timeout 1.5 -- rankrun --restarts 1 ./app")
    job.wait_for("up")
    cluster.cut("n1")
    assert job.finish(125).says("not answered for 1.5 s")


def test_a_scripts_child_is_gone_when_the_agent_and_the_keeper_are_both_killed(head):
    head.script("((RANKRUN_ATTEMPT)) && exit; sleep infinity & echo up; wait")
    job = head.start("rankrun --hosts n[1-2] --spares 1 --restarts 1 ./app")
    job.wait_for("up")
    victims = [head.agents()["n1"], *(each for each in head.processes("rank-keeper") if each.host == "n1")]
    for victim in victims:  # so that neither cleans up for the other
        victim.send(signal.SIGSTOP)
        wait_until(victim.is_stopped, "it to stop")
    for victim in reversed(victims):
        victim.send(signal.SIGKILL)
    assert job.finish().says("n2 takes the place of n1")
    head.wait_until_clean()


def test_a_job_outlives_a_node_that_slurm_sets_down(slurm, cluster):
    slurm.script(WRITES_UNTIL_ENDED)
    script = documented("./app --resume").text
    job = SlurmJob(slurm, "", script)
    job.wait_for("attempt 0", 4)
    cluster.run("head", "scontrol update node=n2 state=down reason=test")
    job.wait_for("attempt 1", 4)
    slurm.run(f"while squeue -h -j {job.id} | grep -q .; do sleep 0.05; done")
    assert [line.split()[-1] for line in job.lines_with("attempt 1:")] == ["n1", "n1", "n3", "n3"], job.out
    assert_no_overlap(slurm)
