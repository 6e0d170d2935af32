"""Output is never lost or mixed, and goes where it is sent."""

import signal
import time
from collections import Counter

import pytest

from cluster import wait_until

MIB = 1 << 20


def expected_lines(ranks, count, length):
    return {chr(ord("a") + rank) * (length - 1): count for rank in range(ranks)}


def wait_until_blocked(site, name, count):
    """Waits until the processes called `name` have written something and can write no more."""
    def written():
        return [process.bytes_written() for process in site.processes(name)]

    def are_blocked():
        before = written()
        time.sleep(0.2)
        return len(before) == count and all(before) and written() == before

    wait_until(are_blocked, "the ranks to be slowed down")


def test_stdout_and_stderr_stay_apart(site):
    result = site.run("rankrun -n 2 sh -c 'echo out; echo err >&2'")
    assert (result.out, result.err) == ("out\nout\n", "err\nerr\n")


@pytest.mark.parametrize("count, length, how", [(20_000, 80, ""), (100, 3000, "halves"), (3, MIB, "halves")])
def test_lines_of_different_ranks_never_mix(site, count, length, how):
    result = site.run(f"rankrun -n 4 line_writer {count} {length} {how}")
    assert Counter(result.lines) == expected_lines(4, count, length)


def test_lines_do_not_mix_when_stdout_and_stderr_are_one_pipe(site):
    site.script("exec line_writer 200 9000 halves >&$((1 + rank % 2))")
    assert Counter(site.run("rankrun -n 4 ./app 2>&1").lines) == expected_lines(4, 200, 9000)


def test_a_line_over_the_limit_loses_nothing(site):
    result = site.run(f"rankrun -n 2 line_writer 1 {3 * MIB}")
    assert (result.out.count("a"), result.out.count("b")) == (3 * MIB - 1, 3 * MIB - 1)


def test_each_ranks_lines_keep_their_order(site):
    lines = site.run("rankrun -n 3 --label seq 20000").out.splitlines()
    for rank in range(3):
        assert [line for line in lines if line.startswith(f"{rank}: ")] == [
            f"{rank}: {number}" for number in range(1, 20001)]


def test_output_crosses_a_deep_tree_whole(head):
    result = head.run("rankrun --fanout 1 --hosts n[1-4] -n 4 line_writer 30000 80")
    assert Counter(result.lines) == expected_lines(4, 30000, 80)


def test_one_ranks_binary_output_is_exact(site):
    site.script("if ((rank == 1)); then cat data; fi")
    site.run("(head -c 3M /dev/urandom; head -c 3M /dev/zero) >data; rankrun -n 2 ./app | cmp - data")


def test_no_newline_is_added_at_the_end(site):
    assert site.run("rankrun -n 1 printf unfinished").out == "unfinished"


def test_unfinished_last_lines_of_two_ranks_do_not_join(site):
    assert site.run("rankrun -n 2 printf unfinished").lines == ["unfinished"] * 2


def test_a_prompt_appears_before_it_is_answered(site):
    site.script('printf "Name? "; read -r name; echo "Hello, $name"')
    job = site.start("rankrun -n 1 ./app")
    job.wait_for("Name? ")
    job.type("Ada\n")
    assert job.finish().out == "Name? Hello, Ada\n"


def test_a_progress_bar_appears_step_by_step(site):
    site.script(r"printf '\r10%%'; await test -e more; printf '\r90%%'; await test -e end; echo")
    job = site.start("rankrun -n 1 ./app")
    job.wait_for("\r10%")
    site.touch("more")
    job.wait_for("\r90%")
    site.touch("end")
    assert job.finish().out == "\r10%\r90%\n"


def test_a_line_that_was_shown_unfinished_is_still_kept_whole(site):
    site.script("""
        if ((rank == 0)); then printf first; await test -e written; echo ' half'
        else await test -e shown; echo other; touch written; fi
    """)
    job = site.start("rankrun -n 2 ./app")
    job.wait_for("first")
    site.touch("shown")
    assert job.finish().out == "first half\nother\n"


@pytest.mark.release_only
def test_a_line_that_is_never_finished_does_not_hold_up_other_ranks(site):
    site.script("""
        if ((rank == 0)); then printf stuck; await test -e end
        else await test -e shown; echo other; fi
    """)
    job = site.start("rankrun -n 2 ./app")
    job.wait_for("stuck")
    site.touch("shown")
    job.wait_for("stuck\nother\n")
    site.touch("end")
    job.finish()


def test_what_a_rank_wrote_before_it_crashed_is_delivered(site):
    site.script("""
        ((rank == 1)) || exec sleep infinity
        seq 100000; printf 'last words' >&2; kill -KILL $$
    """)
    result = site.run("rankrun -n 2 ./app", 137)
    assert result.out.split() == [str(number) for number in range(1, 100001)]
    assert "last words" in result.err


def test_a_late_reader_loses_nothing(site):
    job = site.start("rankrun -n 2 line_writer 25000 1000")
    wait_until_blocked(site, "line_writer", 2)
    assert Counter(job.finish().lines) == expected_lines(2, 25000, 1000)


@pytest.mark.release_only
def test_a_stalled_reader_stalls_the_ranks_and_memory_stays_flat(site):
    job = site.start("rankrun -n 4 yes")
    wait_until_blocked(site, "yes", 4)
    assert max(process.peak_megabytes() for process in site.processes() if process.is_launcher) < 32
    job.send(signal.SIGKILL)


def test_signals_act_while_the_reader_is_stalled(site):
    job = site.start("rankrun -n 2 --grace 0.2 yes")
    wait_until_blocked(site, "yes", 2)
    job.send(signal.SIGTERM)
    job.wait_without_reading()
    job.finish(143)


def test_the_timeout_acts_while_the_reader_is_stalled(site):
    job = site.start("rankrun -n 2 --timeout 0.6 --grace 0.1 yes")
    job.wait_without_reading()
    job.finish(124)


def test_the_callers_pipe_is_left_blocking(site):
    result = site.run("rankrun -n 1 echo hello; grep flags /proc/self/fdinfo/[01]")
    flags = [int(line.split()[-1], 8) for line in result.lines if "flags" in line]
    assert [value & 0o4000 for value in flags] == [0, 0]


def test_output_is_appended_to_a_file_that_was_opened_for_it(site):
    site.run("echo before >log; rankrun -n 2 echo during >>log; echo after >>log")
    assert site.read("log") == "before\nduring\nduring\nafter\n"


def test_line_buffered_makes_printf_prompt_in_a_file(site):
    site.touch("log")
    job = site.start("rankrun -n 2 --line-buffered unflushed_printf >log")
    wait_until(lambda: site.read("log") == "not flushed\n" * 2, "both lines in the file")
    job.send(signal.SIGTERM)
    job.finish(143)


def test_line_buffered_changes_no_byte(site):
    site.run("head -c 300K /dev/urandom >data; rankrun -n 1 --line-buffered cat data | cmp - data")


def test_label_prefixes_every_line_of_both_streams(site):
    result = site.run("rankrun -n 2 --label sh -c 'echo one; echo; echo err >&2; printf two'")
    assert result.lines == ["0: ", "0: one", "0: two", "1: ", "1: one", "1: two"]
    assert sorted(result.err.splitlines()) == ["0: err", "1: err"]


@pytest.mark.parametrize("option", ["--label", "--fold"])
def test_each_state_of_a_progress_bar_is_shown_at_once_with_its_rank(local, option):
    local.script(r"""
        ((rank)) || exit 0
        printf '\r10%%'; await test -e more; printf '\r50%%\r90%%'; await test -e end; printf '\r100%%\r\n'
    """)
    job = local.start(f"rankrun -n 2 {option} ./app")
    job.wait_for("1: 10%")
    local.touch("more")
    job.wait_for("1: 90%")
    local.touch("end")
    shown = job.finish().out
    # A bar that was held back like any other open line would have been ended with a newline.
    assert shown.count("\n") == 1 and shown.endswith("1: 100%\r\n")
    assert {state for state in shown.split("\r") if "%" in state} == {f"1: {n}%" for n in (10, 50, 90, 100)}


def test_output_and_error_write_a_file_for_each_rank(site):
    site.script("echo out $rank; echo err $rank >&2")
    result = site.run("echo stale stale >out.0; rankrun -n 2 --output out.%r --error err.%3r ./app")
    assert (result.out, result.err) == ("", "")
    assert [site.read(name) for name in ("out.0", "out.1", "err.000", "err.001")] == [
        "out 0\n", "out 1\n", "err 0\n", "err 1\n"]


def test_output_writes_a_file_for_each_host(site):
    site.run("rankrun -n 4 --output %h.log line_writer 500 3000 halves")
    for host, count in site.layout(4).items():
        assert sorted(Counter(site.read(f"{host}.log").splitlines()).values()) == [500] * count


def test_a_pattern_may_name_the_job_and_hold_a_percent_sign(site):
    site.run("rankrun -n 1 --output 100%%-%j printenv RANKRUN_JOB")
    [path] = site.directory.iterdir()
    assert path.name == f"100%-{path.read_text().strip()}"


def test_output_and_error_may_name_the_same_file(site):
    site.run("rankrun -n 2 --output log --error log sh -c 'echo out; echo err >&2'")
    assert sorted(site.read("log").splitlines()) == ["err", "err", "out", "out"]


def test_output_files_are_written_on_the_launch_host(head):
    head.run("rankrun --hosts n1 --output /tmp/log hostname")
    assert head.run("cat /tmp/log && rm /tmp/log").out == "n1\n"


@pytest.mark.parametrize("path", ["/dev/full", "/dev/null/log"])
def test_an_output_file_that_cannot_be_written_gives_125(site, path):
    assert site.run(f"rankrun -n 2 --output {path} echo lost", 125).says(path)
