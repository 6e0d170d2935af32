"""rankrun at a terminal: what ranks see, and the keys that a user presses."""

import signal

from cluster import wait_until

CTRL_C, CTRL_D, CTRL_Z = "\x03", "\x04", "\x1a"
REPORT_TERMINAL = "sh -c 'test -t 1 && echo terminal || echo plain'"


def stopped_ranks(site):
    return [process.is_stopped() for process in site.processes("signal_reporter")]


def test_ranks_see_a_terminal_when_stdout_is_one(site):
    assert site.start_on_terminal(f"rankrun -n 2 {REPORT_TERMINAL}").finish().out == "terminal\r\n" * 2


def test_ranks_see_no_terminal_when_stdout_is_redirected(site):
    site.start_on_terminal(f"rankrun -n 2 {REPORT_TERMINAL} >log").finish()
    assert site.read("log") == "plain\n" * 2


def test_typed_input_reaches_rank_0(site):
    job = site.start_on_terminal("rankrun -n 2 tr a-z A-Z")
    job.type("typed\n" + CTRL_D)
    assert job.finish().out.count("TYPED") == 1


def test_ctrl_c_ends_the_job_and_rankrun_dies_of_it_so_that_shell_loops_stop(site):
    job = site.start_on_terminal("rankrun -n 2 signal_reporter")
    job.wait_for("ready", 2)
    job.type(CTRL_C)
    result = job.finish(-signal.SIGINT)
    assert (result.out.count("got TERM"), result.out.count("got INT")) == (2, 0)


def test_a_second_ctrl_c_kills_at_once(site):
    job = site.start_on_terminal("rankrun -n 2 --grace 1000 signal_reporter stubborn")
    job.wait_for("ready", 2)
    job.type(CTRL_C)
    job.wait_for("got TERM", 2)
    job.type(CTRL_C)
    job.finish(-signal.SIGINT)


def test_ctrl_z_suspends_the_job_and_fg_resumes_it(site):
    shell = site.type_at_prompt("rankrun -n 2 signal_reporter")
    shell.wait_for("ready", 2)
    for prompts in (2, 3):
        shell.type(CTRL_Z)
        shell.wait_for("prompt> ", prompts)
        wait_until(lambda: stopped_ranks(site) == [True, True], "the ranks to stop")
        shell.type("fg\n")
        wait_until(lambda: stopped_ranks(site) == [False, False], "the ranks to continue")
    shell.type(CTRL_C)
    shell.wait_for("prompt> ", 4)
    shell.type("exit\n")
    assert shell.finish(130).out.count("got TERM") == 2


def test_a_background_job_runs_on_while_the_user_types(site):
    site.script("echo ready; await test -e go")
    shell = site.type_at_prompt("rankrun -n 2 ./app &")
    shell.wait_for("ready", 2)
    shell.type("touch go; wait $!; exit\n")
    shell.finish(0)


def test_closing_the_terminal_ends_the_job(site):
    job = site.start_on_terminal("rankrun -n 2 signal_reporter")
    job.wait_for("ready", 2)
    job.hang_up()
    site.wait_until_clean()
