"""Time spent suspended counts against no limit, and a stop that cannot work wedges nothing."""

import signal
import time

import pytest

from cluster import wait_until
from harness.looking import RANKCTL, ask

CTRL_C, CTRL_Z = "\x03", "\x1a"
LIMIT_SECONDS = 3
WAITS = "echo ready; await test -e go; echo finished"


def suspend(site, job, number=signal.SIGTSTP):
    job.send(number)
    wait_until(lambda: any(process.is_stopped() for process in site.processes("rankrun")), "rankrun to stop")


@pytest.mark.parametrize("number", [signal.SIGTSTP, signal.SIGSTOP], ids=["TSTP", "STOP"])
def test_limits_do_not_count_it(site, number):
    site.script(WAITS)
    job = site.start(f"rankrun -n 2 --timeout {LIMIT_SECONDS} --silence-limit {LIMIT_SECONDS} ./app")
    job.wait_for("ready", 2)
    suspend(site, job, number)
    time.sleep(LIMIT_SECONDS + 0.5)
    site.touch("go")
    job.send(signal.SIGCONT)
    assert job.finish().err == ""


def test_the_time_limit_still_holds_afterwards(local):
    job = local.start("rankrun -n 1 --timeout 1.5 signal_reporter")
    job.wait_for("ready")
    suspend(local, job)
    time.sleep(0.6)
    job.send(signal.SIGCONT)
    job.finish(124)


def test_a_leftovers_grace_does_not_count_it(site):
    site.script(f"rank_pid=$$; (await test ! -e /proc/$rank_pid; {WAITS}) &")
    job = site.start("rankrun -n 1 --grace 2 ./app")
    job.wait_for("ready")
    suspend(site, job)
    time.sleep(3)
    site.touch("go")
    job.send(signal.SIGCONT)
    assert job.finish().out == "ready\nfinished\n"


def test_a_job_that_slurm_suspends_is_not_lost(shared_slurm):
    shared_slurm.script(WAITS)
    job = shared_slurm.start("salloc -Q -N2 --job-name=paused rankrun --fanout 1 --lost-timeout 2 "
                             "--silence-limit 4 ./app")
    job.wait_for("ready", 2)
    shared_slurm.run("scontrol suspend $(squeue -h --name=paused -o %i)")
    job.wait_for_message("waiting for the scheduler to resume")
    time.sleep(3)
    shared_slurm.run("touch go; scontrol resume $(squeue -h --name=paused -o %i)")
    assert job.finish().out.count("finished") == 2


@pytest.mark.parametrize("before", ["", f"{RANKCTL} pool --"], ids=["alone", "pool"])
def test_ctrl_z_in_a_command_substitution_is_ignored(local, before):
    local.script("echo ready >&2; await test -e go; echo value")
    shell = local.type_at_prompt(f"x=$({before} rankrun -n 1 ./app); echo got:$x; exit")
    shell.wait_for("ready\r\n")
    shell.type(CTRL_Z)
    shell.wait_for("^Z")
    time.sleep(0.5)
    local.touch("go")
    assert "got:value" in shell.finish().out


def output_after_ctrl_z(site, ranks, program):
    job = site.start_on_terminal(f"rankrun -n {ranks} {program}")
    job.wait_for("ready", ranks)
    job.type(CTRL_Z)
    job.wait_for("^Z")
    time.sleep(0.2)
    site.touch("go")
    return job.finish().out


def test_ctrl_z_with_no_shell_to_return_to_is_ignored(site):
    """As under "ssh -t host rankrun ..."."""
    site.script(WAITS)
    assert output_after_ctrl_z(site, 2, "./app").count("finished") == 2


# With so many mappings, it is nearly always inside fork().
FORKS = """
    import mmap, os, signal
    signal.signal(signal.SIGTERM, lambda *_: open("go", "w").close())
    mappings = [mmap.mmap(-1, 4096) for _ in range(30000)]
    os.write(1, b"ready\\n")
    while not os.path.exists("go"):
        os.waitpid(os.fork() or os._exit(0), 0)
    os.write(1, b"finished\\n")
"""


def test_a_child_that_is_forked_during_a_brief_stop_is_continued_too(local):
    local.write("forks.py", FORKS)
    assert output_after_ctrl_z(local, 4, "python3 forks.py").count("finished") == 4


def test_so_is_one_that_is_forked_while_the_job_is_being_ended(local):
    local.write("forks.py", FORKS)
    local.script("((rank == 0)) || exec python3 forks.py; await test -e fail; exit 3")
    job = local.start("rankrun -n 5 --grace 30 ./app")
    job.wait_for("ready", 4)
    local.touch("fail")
    assert job.finish(3).out.count("finished") == 4


def test_ctrl_c_is_not_for_a_job_that_a_script_runs_in_the_background(local):
    local.script(WAITS)
    local.script("rankrun -n 1 ./app & trap 'sleep 0.2; touch go' INT; wait; wait $!", "driver")
    job = local.start_on_terminal("./driver")
    job.wait_for("ready")
    job.type(CTRL_C)
    assert "finished" in job.finish().out


def test_an_ignored_sigchld_does_not_hide_a_helpers_end(shared_slurm):
    assert shared_slurm.run("salloc -Q -N1 env --ignore-signal=CHLD rankrun -n 1 echo hi").out == "hi\n"


def test_rankctl_knows_a_suspended_job_without_asking_it(local):
    job = local.start("rankrun -n 1 signal_reporter")
    job.wait_for("ready")
    suspend(local, job)
    assert [(entry["state"], entry["pid"]) for entry in ask(local, "ps")["jobs"]] == [("suspended", job.pid)]
    assert local.run(f"{RANKCTL} status", 125).says("suspended", f"kill -CONT {job.pid}")
    job.send(signal.SIGCONT)
    job.send(signal.SIGTERM)
    job.finish(143)
