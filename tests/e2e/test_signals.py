"""Signals sent to rankrun end the job, or are passed on."""

import signal

import pytest


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP"])
def test_a_signal_ends_the_job_with_term(site, name):
    job = site.start("rankrun -n 2 --grace 1000 signal_reporter")
    job.wait_for("ready", 2)
    job.send(signal.Signals[name])
    result = job.finish(128 + signal.Signals[name])
    assert result.lines == ["rank 0 got TERM", "rank 1 got TERM", "ready", "ready"]


def test_kill_follows_term_after_the_grace_time(site):
    job = site.start("rankrun -n 2 --grace 0.7 signal_reporter stubborn")
    job.wait_for("ready", 2)
    job.send(signal.SIGTERM)
    assert job.finish(143).out.count("got TERM") == 2


def test_a_second_interrupt_kills_at_once(site):
    job = site.start("rankrun -n 2 --grace 1000 signal_reporter stubborn")
    job.wait_for("ready", 2)
    job.send(signal.SIGINT)
    job.wait_for("got TERM", 2)
    job.send(signal.SIGINT)
    job.finish(130)


def test_term_reaches_the_child_of_a_wrapper(site):
    site.script("trap : TERM; signal_reporter; exit")
    job = site.start("rankrun -n 2 --grace 1000 ./app")
    job.wait_for("ready", 2)
    job.send(signal.SIGTERM)
    assert job.finish(143).out.count("got TERM") == 2


def test_usr1_and_usr2_reach_each_rank_once(site):
    job = site.start("rankrun -n 3 signal_reporter")
    job.wait_for("ready", 3)
    for name in ("USR1", "USR2", "TERM"):
        job.send(signal.Signals[f"SIG{name}"])
        job.wait_for(f"got {name}", 3)
    assert job.finish(143).lines == sorted(
        ["ready"] * 3 + [f"rank {rank} got {name}" for rank in range(3) for name in ("USR1", "USR2", "TERM")])


def test_usr1_goes_to_the_rank_and_not_to_its_children(site):
    site.script("trap 'echo wrapper got USR1' USR1; trap 'wait; exit' TERM; signal_reporter & await false")
    job = site.start("rankrun -n 1 ./app")
    job.wait_for("ready")
    job.send(signal.SIGUSR1)
    job.wait_for("wrapper got USR1")
    job.send(signal.SIGTERM)
    assert "rank 0 got USR1" not in job.finish(143).out


def test_signals_reach_the_bottom_of_a_deep_tree(head):
    job = head.start("rankrun --fanout 1 --hosts n[1-4] -n 4 signal_reporter")
    job.wait_for("ready", 4)
    job.send(signal.SIGUSR1)
    job.wait_for("got USR1", 4)
    job.send(signal.SIGTERM)
    assert job.finish(143).out.count("got TERM") == 4


def test_hup_stays_ignored_under_nohup(site):
    job = site.start("nohup rankrun -n 2 signal_reporter")
    job.wait_for("ready", 2)
    job.send(signal.SIGHUP)
    job.send(signal.SIGUSR1)
    job.wait_for("got USR1", 2)
    job.send(signal.SIGTERM)
    job.finish(143)


def test_a_rank_that_signals_its_process_group_does_not_hit_rankrun(site):
    site.script("((rank == 1)) && kill -KILL 0; exec sleep infinity")
    assert site.run("rankrun -n 2 ./app", 137).says("rank 1")


def test_an_ignored_sigchld_does_not_hide_the_status(site):
    site.run("env --ignore-signal=CHLD rankrun -n 2 sh -c 'exit 3'", 3)
