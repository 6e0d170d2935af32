"""rankctl finds a running job, shows its ranks' states, and signals them."""

import signal

import pytest

from cluster import wait_until
from harness.looking import GUEST, OTHER_GUEST, RANKCTL, as_user, ask, stuck_program, wait_for_states


def start_idle_job(site, ranks=2, prefix=""):
    job = site.start(f"{prefix} rankrun -n {ranks} signal_reporter")
    job.wait_for("ready", ranks)
    return job


def end(site, job):
    site.run(f"{RANKCTL} kill")
    return job.finish(143)


def test_ps_lists_a_job_until_kill_ends_it(site):
    job = start_idle_job(site)
    [listed] = ask(site, "ps")["jobs"]
    assert (listed["pid"], listed["size"], listed["state"]) == (job.pid, 2, "running")
    row = site.run(f"{RANKCTL} ps").out.splitlines()[1].split()
    assert [row[0], *row[-2:]] == [listed["job"], listed["hosts"], "signal_reporter"]
    assert end(site, job).says("rankctl kill")
    assert ask(site, "ps") == {"jobs": [], "pools": []}
    assert site.run(f"{RANKCTL} status", 125).says("no job of yours")


def test_one_of_two_jobs_must_be_named(local):
    jobs = [start_idle_job(local), start_idle_job(local)]
    ids = {entry["pid"]: entry["job"] for entry in ask(local, "ps")["jobs"]}
    assert local.run(f"{RANKCTL} kill", 125).says("2 jobs", *ids.values())
    local.run(f"{RANKCTL} kill {ids[jobs[0].pid][:7]}")
    jobs[0].finish(143)
    assert local.run(f"{RANKCTL} kill ''", 125).says("empty")
    end(local, jobs[1])


def test_a_name_finds_its_job_before_one_whose_id_starts_so(local):
    unnamed = start_idle_job(local)
    [listed] = ask(local, "ps")["jobs"]
    name = listed["job"][:3]
    named = local.start(f"rankrun --name {name} -n 1 signal_reporter")
    named.wait_for("ready")
    names = {job["pid"]: job["name"] for job in ask(local, "ps")["jobs"]}
    assert names == {unnamed.pid: None, named.pid: name}
    assert f"{name}: signal_reporter" in local.run(f"{RANKCTL} ps").out
    local.run(f"{RANKCTL} kill {name}")
    named.finish(143)
    end(local, unnamed)


def test_status_shows_every_state_and_what_ranks_use(site):
    site.script("""
        case $rank in
        0) exec pmi1_client ;;
        1) echo ready; exec sleep infinity ;;
        2) while :; do :; done ;;
        esac
    """)
    job = site.start("rankrun -n 3 ./app")
    job.wait_for("ready")
    status = wait_for_states(site, in_fence="0", before_init="1-2")
    assert status["open_fence"] == {"waiting": "0", "missing": "1-2"}
    assert [rank["host"] for rank in status["ranks"]] == site.rank_hosts(3)
    assert status["ranks"][0]["pid"] == site.processes("pmi1_client")[0].pid
    # A rank that is in the middle of an exec has next to no memory.
    wait_until(lambda: all(rank["memory_bytes"] > 100_000 for rank in ask(site, "status")["ranks"]), "memory")
    assert [rank["seconds_since_output"] is None for rank in status["ranks"][1:]] == [False, True]
    wait_until(lambda: ask(site, "status --ranks 2")["ranks"][0]["cpu_percent"] > 0, "CPU use")
    text = site.run(f"{RANKCTL} status --ranks 0").out
    assert "not arrived at the open fence: ranks 1-2" in text
    assert "not yet in init" not in text
    end(site, job)


def test_status_tells_finalized_from_exited(local):
    local.script("pmi1_client; ((rank == 0)) || exec sleep infinity")
    job = local.start("rankrun -n 2 ./app")
    job.wait_for("read 2", 2)
    status = wait_for_states(local, exited="0", finalized="1")
    assert [rank["exit_status"] for rank in status["ranks"]] == [0, None]
    end(local, job)


@pytest.mark.release_only
@pytest.mark.parametrize("name", ["openmpi4", "openmpi5"])
def test_status_sees_a_pmix_fence_that_a_neighbour_holds_up(head, name):
    head.script(f"((rank == 1)) && echo late && exec sleep infinity; exec {stuck_program(head, name)} 0")
    job = head.start("rankrun --hosts n1:2,n2:1 ./app")
    job.wait_for("late")
    assert wait_for_states(head, in_fence="0,2", before_init="1")["open_fence"]["missing"] == "1"
    end(head, job)


def test_watch_refreshes_until_the_job_ends(local):
    job = start_idle_job(local)
    watch = local.start(f"{RANKCTL} status --watch")
    watch.wait_for("running: ranks 0-1", 2)
    end(local, job)
    watch.finish()


def test_a_compute_node_reaches_the_whole_job(head):
    job = head.start("rankrun --hosts n1,n2 signal_reporter")
    job.wait_for("ready", 2)
    status = ask(head, "status", host="n2")
    assert (status["launch_host"], [rank["host"] for rank in status["ranks"]]) == ("head", ["n1", "n2"])
    assert ask(head, "stacks", host="n2")["stacks"][0]["ranks"] == "0-1"
    assert head.run(f"{RANKCTL} status", 125, host="n3").says("no job", "n3")
    head.run(f"{RANKCTL} kill", host="n1")
    job.finish(143)


def test_signal_and_kill_reach_only_the_chosen_ranks(site):
    job = start_idle_job(site, 3)
    assert ask(site, "signal USR1 --ranks 0,2")["ranks"] == "0,2"
    job.wait_for("got USR1", 2)
    site.run(f"{RANKCTL} signal -usr2")
    job.wait_for("got USR2", 3)
    assert "rank 1 got USR1" not in job.out
    site.run(f"{RANKCTL} kill --ranks 2")
    assert job.finish(128 + signal.SIGKILL).says("rank 2")


def test_mistakes_are_explained_and_touch_no_rank(local):
    job = start_idle_job(local)
    for arguments, fact in {"stauts": "did you mean status", "kill --rank 1": "did you mean --ranks",
                            "kill --ranks 1-2": "no rank 2", "status --ranks 5": "no rank 5",
                            "kill --ranks ''": "needs ranks", "kill nosuch": "no job 'nosuch'",
                            "signal": "needs a signal", "signal LOUD": "not a signal"}.items():
        assert local.run(f"{RANKCTL} {arguments}", 125).says(fact), arguments
    assert end(local, job).out.count("got TERM") == 2


def test_only_the_owner_and_root_reach_a_job(local):
    job = start_idle_job(local, prefix=as_user(GUEST))
    [listed] = ask(local, "ps")["jobs"]
    assert listed["uid"] == GUEST
    stranger = f"{as_user(OTHER_GUEST)} {RANKCTL}"
    assert listed["job"] not in local.run(f"{stranger} ps").out
    for command in ("status", "stacks", "signal USR1", "kill"):
        assert local.run(f"{stranger} {command} {listed['job']}", 125).says("another user")
    assert local.run(f"{RANKCTL} kill", 125).says("no job of yours")
    assert "signal_reporter" in local.run(f"{as_user(GUEST)} {RANKCTL} status").out
    local.run(f"{RANKCTL} kill {listed['job']}")
    assert "USR1" not in job.finish(143).out


def test_the_job_itself_hangs_up_on_another_user(local):
    job = start_idle_job(local, prefix=as_user(GUEST))
    name = local.run("grep -o 'rankrun[.]job[.].*' /proc/net/unix").lines[0]
    local.write("client.py", f"""
        import contextlib, socket
        with socket.socket(socket.AF_UNIX) as link, contextlib.suppress(ConnectionError):
            link.connect("\\0{name}")
            print("connected")
            link.shutdown(socket.SHUT_WR)
            if link.recv(100):
                print("answered")
    """)
    assert local.run(f"{as_user(GUEST)} /usr/bin/python3 client.py").lines == ["answered", "connected"]
    assert local.run(f"{as_user(OTHER_GUEST)} /usr/bin/python3 client.py").lines == ["connected"]
    job.send(signal.SIGTERM)
    job.finish(143)


def check_answers_before_the_start(site, job, state="starting"):
    def names():
        return [entry["job"] for entry in ask(site, "ps")["jobs"] if entry["pid"] == job.pid]

    [name] = wait_until(names, "the job to be listed")
    assert site.run(f"{RANKCTL} signal USR1 {name}", 125).says("not running")
    assert site.run(f"{RANKCTL} kill {name} --ranks 0", 125).says("not running")
    assert site.run(f"{RANKCTL} kill {name} --ranks 99", 125).says("no rank 99")
    assert ask(site, f"status {name}")["state"] == state
    site.run(f"{RANKCTL} kill {name}")
    assert job.finish(143).err.count("rankctl kill") == 1


def test_a_job_whose_agents_are_starting_refuses_what_it_cannot_do(head):
    head.script("exec sleep infinity", "slow-ssh")
    check_answers_before_the_start(head, head.start("rankrun --hosts n1,n2 --ssh ./slow-ssh true"))


def test_so_does_one_that_waits_in_a_pool(local):
    pool = local.start(f"{RANKCTL} pool --ppn 2 -- sh -c 'echo $RANKRUN_POOL; exec cat'")
    pool.wait_for("\n")
    local.environment["RANKRUN_POOL"] = pool.out.strip()
    running = start_idle_job(local)
    check_answers_before_the_start(local, local.start("rankrun -n 2 true"), "waiting")
    end(local, running)
    pool.close_input()
    pool.finish()
