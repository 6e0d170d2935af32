"""rankctl gdb, --hold and MPIR, with the real gdb."""

import re
import signal

import pytest

from cluster import wait_until
from harness import mpir
from harness.looking import GUEST, RANKCTL, as_user, ask
from programs import RANKRUN, require_command
from programs.compiler import compile_program

pytestmark = pytest.mark.release_only


@pytest.fixture(autouse=True)
def gdb():
    require_command("gdbserver")
    return require_command("gdb")


@pytest.fixture
def crasher():
    return compile_program("crasher", "debug", ["cc", "-g", "-O0", "-pthread"])


def is_free(rank):
    return "TracerPid:\t0" in rank.proc_file("status") and not rank.is_stopped()


def start_waiting(site, command):
    job = site.start(command)
    wait_until((site.directory / "waiting").exists, "the rank")
    return job


@pytest.mark.parametrize("options", ["", "--backtrace"])
def test_gdb_attaches_behind_a_script_on_another_host_and_the_job_goes_on(head, crasher, options):
    head.script(f"{crasher} plain; exit")
    job = start_waiting(head, f"rankrun --hosts n1 {options} ./app")
    head.script("{ ss -Hltn; ssh n1 ss -Hltn; } | sort > $1", "ports")
    head.run("./ports before")
    shown = head.run(f"{RANKCTL} gdb 0 -- -batch -ex bt -ex 'shell ./ports meanwhile'").out
    assert re.search(r"in wait_for_ever \(\) at .*crasher.c", shown)
    assert "LISTEN" in head.read("before") == head.read("meanwhile")
    [rank] = head.processes("crasher")
    wait_until(lambda: not rank.is_stopped() and not head.processes("gdbserver"), "gdb to detach")
    job.send(signal.SIGTERM)
    job.finish(143)


def test_the_silence_limit_waits_for_the_debugger(local, crasher):
    job = local.start(f"rankrun --hold --silence-limit 0.3 {crasher} plain")
    job.wait_for_message("held before main")
    local.run(f"{RANKCTL} gdb 0 -- -batch -ex 'shell {RANKCTL} release; sleep 1; {RANKCTL} signal URG'")
    job.finish(124)


@pytest.mark.parametrize("victim", ["gdb", "rankctl"])
def test_a_rank_runs_on_when_its_debugger_is_killed(head, crasher, victim):
    job = start_waiting(head, f"rankrun --hosts n1 {crasher} plain")
    debugger = head.start(f"{RANKCTL} gdb 0 -- -ex 'echo attached\\n'")
    debugger.wait_for("attached")
    assert ask(head, "status")["states"] == {"stopped": "0"}
    head.processes(victim)[0].send(signal.SIGKILL)
    wait_until(lambda: is_free(head.processes("crasher")[0]), "the rank to be let go")
    debugger.close()
    job.send(signal.SIGTERM)
    job.finish(143)


def test_a_job_ends_although_a_debugger_holds_a_rank(head, crasher):
    job = start_waiting(head, f"rankrun --hosts n1 {crasher} plain")
    debugger = head.start(f"{RANKCTL} gdb 0 -- -ex 'echo attached\\n'")
    debugger.wait_for("attached")
    job.send(signal.SIGTERM)
    assert "killed" not in job.finish(143).err
    debugger.close_input()
    debugger.close()


def test_held_ranks_run_nothing_until_they_are_released(site):
    job = site.start("rankrun -n 2 --hold touch ran")
    job.wait_for_message("held before main")
    status = ask(site, "status")
    assert (status["state"], status["states"]) == ("held", {"stopped": "0-1"})
    job.send(signal.SIGCONT)
    assert ask(site, "status")["states"] == {"stopped": "0-1"} and not (site.directory / "ran").exists()
    site.run(f"{RANKCTL} release")
    job.finish()
    assert (site.directory / "ran").exists()


def test_gdb_stops_a_held_rank_at_main(head, crasher):
    job = head.start(f"rankrun --hosts n1,n2 --hold {crasher} handled")
    job.wait_for_message("held before main")
    shown = head.run(f"{RANKCTL} gdb 1 -- -batch -ex 'break main' -ex 'shell {RANKCTL} release' -ex continue")
    assert "Breakpoint 1, main" in shown.out
    assert job.finish().lines == ["survived 1000"] * 2


@pytest.mark.parametrize("arguments, words", [("gdb", "needs a rank"), ("gdb 7", "no rank 7"),
                                              ("gdb one", "not a rank"), ("release", "not held")])
def test_a_mistake_is_explained(local, crasher, arguments, words):
    job = start_waiting(local, f"rankrun {crasher} plain")
    assert local.run(f"{RANKCTL} {arguments}", status=125).says(words)
    job.send(signal.SIGTERM)
    job.finish(143)


def test_another_user_is_refused(local, crasher):
    job = start_waiting(local, f"rankrun {crasher} plain")
    name = ask(local, "status")["job"]
    for command in (f"gdb 0 {name}", f"release {name}", f"--gdb-link 0 {name}"):
        assert local.run(f"{as_user(GUEST)} {RANKCTL} {command}", status=125).says("another user")
    job.send(signal.SIGTERM)
    job.finish(143)


# --- MPIR ----------------------------------------------------------------------------------------


@pytest.mark.parametrize("line", ["--hosts n1,n2", "--dialect mpirun -H n1,n2",
                                  "--dialect mpiexec -hosts n1,n2"])
def test_a_tool_that_starts_the_job_gets_the_table_before_any_rank_runs(head, line):
    mpir.check_launch_by_tool(head, f"{RANKRUN} {line}")


def test_a_tool_that_attaches_later_reads_the_table(head):
    head.script(f"{mpir.DESCRIBE_RANK}; echo ready; await test -e end")
    head.write("tool", mpir.PRINT_TABLE)
    job = head.start("rankrun --hosts n1,n2 ./app")
    job.wait_for("ready", 2)
    table = wait_until(lambda: mpir.table_in(head.run(f"gdb -batch -p {job.pid} -x tool").out), "the table")
    assert table == mpir.ranks_in(head)
    head.touch("end")
    job.finish()


def test_a_stop_that_is_still_pending_does_not_interrupt_continue(local):
    job = local.start("rankrun -n 1 --hold sh -c 'exit 7'")
    wait_until(lambda: any(each.is_stopped() for each in local.processes("sh")), "the rank to be held")
    (rank,) = [each for each in local.processes("sh") if each.is_stopped()]
    shown = local.run(f"{RANKCTL} gdb 0 -- -batch -ex 'shell kill -STOP {rank.pid}' -ex continue").out
    assert "exited with code 07" in shown
    job.finish(7)


def test_a_slow_gdb_still_hears_how_the_last_rank_has_ended(local):
    local.script("""echo up; until [[ -e attached ]]; do :; done
                    echo on; until [[ -e go ]]; do :; done; exit 7""")
    job = local.start("rankrun -n 1 ./app")
    job.wait_for("up")
    gdb = local.start(f"{RANKCTL} gdb 0 -- -batch -ex 'shell touch attached' -ex continue")
    job.wait_for("on")
    (link,) = [each for each in local.processes("rankctl") if "--gdb-link" in each.arguments]
    link.send(signal.SIGSTOP)
    local.run("sleep 1.2; touch go")  # Its last request for news has lapsed by then.
    wait_until(lambda: not local.processes("rank-keeper"), "the rank to end")
    link.send(signal.SIGCONT)
    result = gdb.finish()
    assert "exited with code 07" in result.out and "rankrun: " not in result.err
    job.finish(7)
