"""A file that stalls on one host holds up only the job that needs it, and that job can still be ended.

A FIFO that nobody writes, or a lease that another process holds, plays the stalled file system.
"""

import signal

import pytest

from cluster import wait_until
from harness.looking import RANKCTL
from harness.policy import site_policy, variables_of
from harness.stalls import stall


def stalled_program(site):
    site.script("echo ran")
    return stall(site, "app")


def open_pool(site, options):
    pool = site.start(f"{RANKCTL} pool {options} -- sh -c 'echo $RANKRUN_POOL; exec cat'")
    pool.wait_for("\n")
    site.environment["RANKRUN_POOL"] = pool.out.strip()
    return pool


def test_a_stalled_program_obeys_the_time_limit(site):
    holder = stalled_program(site)
    assert site.run("rankrun -n 1 --timeout 1 ./app", 124).says("time limit")
    holder.close_input()


def test_it_is_named_and_its_host_is_not_called_lost(site):
    holder = stalled_program(site)
    result = site.run("rankrun -n 1 --start-timeout 3.5 --lost-timeout 1 ./app", 125)
    assert result.says(site.rank_hosts(1)[0], "did not finish checking the program")
    holder.close_input()


@pytest.mark.parametrize("number, status", [(signal.SIGTERM, 143), (signal.SIGKILL, -9)])
def test_a_signal_ends_the_wait_and_leaves_no_keeper(site, number, status):
    holder = stalled_program(site)
    job = site.start("rankrun -n 1 ./app")
    holder.wait_for("wanted")
    job.send(number)
    job.finish(status)
    wait_until(lambda: not site.processes("rank-keeper"), "the keeper to go")
    holder.close_input()


@pytest.mark.parametrize("hosts", ["--ppn 2", "--hosts n1:2"], ids=["one_host", "ssh"])
def test_a_pools_other_jobs_run_meanwhile(head, hosts):
    pool = open_pool(head, hosts)
    holder = stalled_program(head)
    stalled = head.start("rankrun -n 1 ./app")
    holder.wait_for("wanted")
    assert head.run("rankrun -n 1 echo other").out == "other\n"
    holder.close_input()
    assert stalled.finish().out == "ran\n"
    pool.close_input()
    pool.finish()


@pytest.mark.parametrize("command", ["--bind core true", "pmi1_client get PMI_hwloc_xmlfile"])
def test_hwloc_that_hangs_obeys_the_time_limit(local, command):
    local.run(f"mkfifo stalled; HWLOC_XMLFILE=stalled rankrun -n 1 --timeout 1 {command}", 124)


def test_a_stalled_temporary_directory_obeys_the_time_limit(head):
    """A FUSE mount whose server never answers is the real thing."""
    head.run("""
        mkdir dead; exec 7<>/dev/fuse
        mount -i -t fuse -o fd=7,rootmode=40000,user_id=0,group_id=0 dead "$PWD/dead" || exit
        trap 'exec 7>&-; umount -l dead' EXIT
        TMPDIR=$PWD/dead rankrun -n 1 --timeout 1 true 7>&-
    """, 124)


def test_a_jobs_agent_scope_reaches_its_keeper_and_not_a_pools_agent(head):
    pool = open_pool(head, "--hosts n1:2")
    site_policy(head, '''
        [[rule]]
        scope = "agent"
        set = { ONLY_AGENT = "1" }
        limits = { nofile = 200 }
    ''')
    job = head.start("rankrun -n 1 signal_reporter")
    job.wait_for("ready")
    [keeper], agent = head.processes("rank-keeper"), head.agents()["n1"]
    assert ["ONLY_AGENT" in variables_of(process.pid) for process in (keeper, agent)] == [True, False]
    assert [" 200 " in process.proc_file("limits") for process in (keeper, agent)] == [True, False]
    job.send(signal.SIGTERM)
    job.finish(143)
    pool.close_input()
    pool.finish()


@pytest.mark.release_only
def test_a_lua_rule_that_is_stopped_in_the_clock_does_not_harm_a_pool(head):
    pool = open_pool(head, "--hosts n1:2")
    for loop, status in [("while true do os.time({year = 2026, month = 1, day = 1}) end", 125), ("", 0)]:
        site_policy(head, f'''
            [[rule]]
            compute.YEAR = "(function() {loop} return os.date('%Y', 86400 * 400) end)()"
        ''')
        result = head.run("rankrun -n 1 printenv YEAR", status)
    assert result.out == "1971\n"
    pool.close_input()
    pool.finish()
