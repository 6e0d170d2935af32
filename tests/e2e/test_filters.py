"""A process that consumes what a rank wrote is waited for. Any other leftover has the grace time."""

import signal

import pytest

# With --grace 0, a filter that were taken for a leftover would be ended within its sleep.
SLOW_CAT = "(sleep 1; cat)"


def test_a_slow_filter_is_waited_for(site):
    result = site.run(f"rankrun -n 2 --grace 0 bash -c 'exec > >{SLOW_CAT}; echo hi'")
    assert (result.out, result.err) == ("hi\nhi\n", "")


def test_a_filter_that_has_read_everything_may_still_write(site):
    site.run("rankrun -n 1 --grace 0 bash -c 'seq 300000 > >(sort -rn | { sleep 1; gzip; } >sorted.gz)'")
    site.run("zcat sorted.gz | cmp - <(seq 300000 -1 1)")


def test_a_filter_on_a_named_pipe(local):
    local.script("mkfifo pipe; { exec 3<pipe; sleep 1; cat <&3 >kept; } & echo hi >pipe")
    local.run("rankrun -n 1 --grace 0 ./app")
    assert local.read("kept") == "hi\n"


@pytest.mark.parametrize("ending, status", [("exit 3", 3), ("kill -KILL $$", 137),
                                            ("exec pmi1_client abort 0 7", 7)])
def test_filters_are_waited_for_after_a_failure(site, ending, status):
    site.script(f"""
        exec > >(touch started.$rank; {SLOW_CAT})
        echo "line $rank"
        await test -e started.0 -a -e started.1
        touch written.$rank; await test -e written.0 -a -e written.1
        ((rank == 0 || {status} == 7)) && {ending}
        exec sleep infinity
    """)
    lines = site.run("rankrun -n 2 --grace 0 ./app", status).lines
    assert [line for line in lines if line.startswith("line")] == ["line 0", "line 1"]


def test_a_filter_passes_on_what_a_rank_says_when_it_is_interrupted(site):
    job = site.start("rankrun -n 2 sh -c 'signal_reporter | cat'")
    job.wait_for("ready", 2)
    job.send(signal.SIGINT)
    assert job.finish(130).out.count("got TERM") == 2


@pytest.mark.parametrize("program", [
    "perl -e sleep <<<input", "yes | perl -e sleep",
    "while read -r _; do perl -e sleep; done < <(perl -le 'print while 1')",
], ids=["string", "pipeline", "loop"])
def test_a_program_that_only_reads_its_input_from_a_pipe_is_ended_with_the_job(local, program):
    local.script(f"""
        ((rank == 1)) && {{ await pgrep -fx -s 0 'perl -e sleep' >/dev/null; exit 3; }}
        {program}; exit
    """)
    local.run("rankrun -n 2 --grace 1000 ./app", 3)


@pytest.mark.parametrize("ending, status", [("", 143), ("; exit 3", 3)])
def test_a_long_wait_is_explained_and_a_signal_ends_it(site, ending, status):
    job = site.start(f"rankrun -n 1 --grace 0 bash -c 'exec > >(sleep 1000; cat); echo hi{ending}'")
    job.wait_for_message("still reading what ranks wrote (")
    job.send(signal.SIGTERM)
    assert job.finish(status).says("ended", "sleep", site.rank_hosts(1)[0])


def test_the_time_limit_ends_a_filter(local):
    local.run("rankrun -n 1 --timeout 1 bash -c 'exec > >(sleep 1000; cat); echo hi'", 124)


@pytest.mark.parametrize("status", [0, 3])
def test_a_leftover_has_time_to_finish(site, status):
    result = site.run(f"rankrun -n 1 --grace 1000 sh -c '(sleep 1; echo late) & exit {status}'", status)
    assert result.out == "late\n"


def test_one_line_names_the_leftovers_that_were_ended(site):
    result = site.run("rankrun -n 2 --grace 0.1 sh -c 'sleep 1000 &'")
    assert result.says("sleep", "--keep-strays", "--grace", "n[1-2]" if site.across_hosts else " on ")
    assert result.err.count("\n") == 1


def test_a_filter_ends_when_the_leftover_that_feeds_it_has_been_ended(local):
    result = local.run("rankrun -n 1 --grace 0.1 bash -c 'exec > >(sort); sleep 1000 & echo hi'")
    assert result.out == "hi\n" and result.says("ended sleep on")


def test_a_leftover_that_shares_the_ranks_input_is_no_filter(site):
    site.run("yes | rankrun -n 1 --grace 0.1 bash -c 'perl -e sleep <&0 &' || test ${PIPESTATUS[1]} = 0")


def test_a_leftover_does_not_make_a_job_miss_its_time_limit(local):
    assert local.run("rankrun -n 1 --grace 1000 --timeout 2 sh -c 'sleep 1000 &'").says("ended sleep")


@pytest.mark.parametrize("helper", ["bash <<<'while sleep 0.1; do date >>beat; done'",
                                    "python3 - <<<'import time; time.sleep(1000)'"], ids=["bash", "python"])
def test_a_helper_that_reads_its_script_from_a_pipe_is_a_leftover(local, helper):
    local.script(f"{helper} & sleep 0.2")
    assert local.run("rankrun -n 1 --grace 0.1 ./app").says("left behind")


@pytest.mark.release_only
def test_so_is_one_that_has_no_input_left_and_only_ticks_over(local):
    local.script(": | bash -c 'while sleep 0.5; do date >>beat; done' &")
    assert local.run("rankrun -n 1 ./app").says("ended bash", "left behind")


def test_keep_strays_says_when_it_stops_waiting_for_a_filter(local):
    result = local.run("rankrun -n 1 --keep-strays --grace 0.1 bash -c 'echo hi > >(until test -e end; do "
                       "sleep 0.05; done; cat)'; touch end")
    assert result.says("stopped waiting for bash", "--grace")
