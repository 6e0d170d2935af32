"""libpmix runs in a process of its own, rank-pmix, which lasts for one launch and can fail only that one."""

import re
import shutil
import signal

import pytest

from cluster import wait_until
from programs import RANKRUN

RANKCTL = RANKRUN.with_name("rankctl")
SERVED = "rank 0 of 1: read 1\n"
BAD_LIBRARIES = {
    "missing": ("true", "libpmix cannot be loaded"),
    "empty": ("cc -shared -o bad.so -x c /dev/null", "has no PMIx_"),
    "crashing": ("cc -shared -fPIC -o bad.so crashing.c", "rank-pmix, the process that runs libpmix, died"),
    "stalled": ("mkfifo bad.so", "has not answered for 2 s"),
}


def open_pool(site, options, rankctl=RANKCTL):
    pool = site.start(f"{rankctl} pool {options} -- sh -c 'echo $RANKRUN_POOL; exec cat'")
    pool.wait_for("\n")
    site.environment["RANKRUN_POOL"] = pool.out.strip()
    return pool


def close_pool(pool):
    pool.close_input()
    assert pool.finish().err == ""


def start_waiting_job(site, options="-n 1"):
    job = site.start(f"rankrun {options} pmix_client hang")
    job.wait_for("ready")
    return job


def end(job):
    job.send(signal.SIGTERM)
    assert "rank-pmix" not in job.finish(143).err


@pytest.mark.parametrize("fault", BAD_LIBRARIES)
def test_a_bad_library_fails_only_its_own_launch(local, fault):
    make, message = BAD_LIBRARIES[fault]
    local.write("crashing.c", "__attribute__((constructor)) void begin(void) { __builtin_trap(); }")
    local.run(make)
    patience = "--lost-timeout 2" if fault == "stalled" else ""
    pool = open_pool(local, f"--ppn 2 {patience}", f"prlimit --core=0 {RANKCTL}")
    assert local.run("RANKRUN_PMIX_LIBRARY=$PWD/bad.so rankrun -n 2 pmix_client", 125).says(message)
    assert local.run("rankrun -n 1 pmix_client").out == SERVED
    close_pool(pool)


def test_a_killed_server_fails_only_its_own_launch(head):
    pool = open_pool(head, "--hosts n1:2")
    victim = start_waiting_job(head)
    [server] = head.processes("rank-pmix")
    neighbour = start_waiting_job(head)
    server.send(signal.SIGKILL)
    assert victim.finish(125).says("n1", "rank-pmix", "signal 9")
    assert head.run("rankrun -n 1 pmix_client").out == SERVED
    end(neighbour)
    close_pool(pool)


def test_ranks_that_fail_because_the_server_has_died_are_not_blamed(local):
    local.script("if ((rank == 0)); then echo ready; exec sleep infinity; fi; exec pmix_client")
    job = local.start("rankrun -n 4 ./app")
    job.wait_for("ready")
    [server] = wait_until(lambda: local.processes("rank-pmix"), "the server")
    wait_until(lambda: server.bytes_written() > 0, "it to serve")
    server.send(signal.SIGKILL)
    assert job.finish(125).says("rank-pmix", "signal 9")


def test_a_stopped_server_fails_its_launch(site):
    job = start_waiting_job(site, "-n 1 --lost-timeout 2")
    [server] = site.processes("rank-pmix")
    server.send(signal.SIGSTOP)
    assert job.finish(125).says(server.host, "rank-pmix", "has not answered for 2 s")


def test_so_does_one_in_which_only_libpmix_is_stuck(cluster, head):
    job = start_waiting_job(head, "-n 1 --lost-timeout 2")
    ports = re.findall(r"127\.0\.0\.1:(\d+)", cluster.run("head", "ss -Htln src 127.0.0.1"))
    # At its own port, libpmix's thread waits for the rest of a greeting.
    head.script('for port; do exec {fd}<>"/dev/tcp/127.0.0.1/$port"; printf half >&"$fd"; done; exec cat')
    greeter = head.start(f"./app {' '.join(ports)}")
    assert job.finish(125).says("rank-pmix", "has not answered")
    greeter.close_input()
    greeter.finish()


def test_a_stopped_server_does_not_keep_a_job_from_ending(local):
    job = start_waiting_job(local)
    local.processes("rank-pmix")[0].send(signal.SIGSTOP)
    end(job)


def test_signals_for_the_whole_job_leave_the_server_alone(local):
    job = local.start("rankrun -n 2 pmix_client hurried")
    job.wait_for("ready", 2)
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGUSR1, signal.SIGXCPU):
        local.processes("rank-pmix")[0].send(number)
    local.touch("go")
    job.finish()


def test_each_launch_has_one_server_on_each_host_and_nothing_else_loads_libpmix(head):
    pool = open_pool(head, "--hosts head:4,n1:4")
    jobs = [start_waiting_job(head, "--hosts head:2,n1:2") for _ in range(2)]
    users = [process for process in head.processes()
             if process.name != "pmix_client" and "libpmix" in process.proc_file("maps")]
    assert sorted((process.host, process.name) for process in users) == (
        [("head", "rank-pmix")] * 2 + [("n1", "rank-pmix")] * 2)
    for job in jobs:
        end(job)
    wait_until(lambda: not head.processes("rank-pmix"), "the servers to go while the pool lasts")
    close_pool(pool)


def test_the_server_has_gone_when_rankrun_returns(local):
    job = start_waiting_job(local)
    [server] = local.processes("rank-pmix")
    end(job)
    assert server.parent() is None


def test_even_a_stopped_server_dies_with_its_agent(local):
    job = start_waiting_job(local)
    [server] = local.processes("rank-pmix")
    server.send(signal.SIGSTOP)
    wait_until(server.is_stopped, "the server to stop")
    job.send(signal.SIGKILL)
    local.wait_until_clean()


def test_cleaning_up_for_a_killed_keeper_spares_another_launchs_server(local):
    pool = open_pool(local, "--ppn 2")
    victim = start_waiting_job(local)
    [keeper] = local.processes("rank-keeper")
    neighbour = start_waiting_job(local)
    keeper.send(signal.SIGKILL)
    victim.finish(125)
    end(neighbour)
    close_pool(pool)


def test_a_pool_serves_pmix_after_its_program_has_been_replaced(local):
    copy = local.directory / "rankctl"
    shutil.copy(RANKCTL, copy)
    pool = open_pool(local, "--ppn 2", copy)
    copy.unlink()
    local.script("exit 1", "rankctl")
    assert local.run("rankrun -n 1 pmix_client").out == SERVED
    close_pool(pool)


def test_a_finalize_counts_although_the_exit_is_there_to_be_read_before_it(local):
    """The agent reads only so much of the server's messages at a time, and a long one is ahead."""
    job = local.start("rankrun -n 2 pmix_client hurried")
    job.wait_for("ready", 2)
    [front_end] = local.processes("rankrun")
    front_end.send(signal.SIGSTOP)
    wait_until(front_end.is_stopped, "rankrun to stop")
    local.touch("go")
    wait_until(lambda: not local.processes("pmix_client"), "the ranks to end")
    front_end.send(signal.SIGCONT)
    assert "x" * 150000 in job.finish().out


def test_in_a_pool_a_jobs_agent_scope_reaches_its_server(local):
    local.write("job.toml", '[[rule]]\nscope = "agent"\nset = { FOR_PMIX = "1" }\nlimits = { stack = "4M" }')
    pool = open_pool(local, "--ppn 1")
    job = start_waiting_job(local, "-n 1 --policy job.toml")
    [server] = local.processes("rank-pmix")
    assert "FOR_PMIX=1" in server.proc_file("environ").split("\0")
    assert re.search(r"stack size +4194304 ", server.proc_file("limits"))
    end(job)
    close_pool(pool)
