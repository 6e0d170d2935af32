"""The exit status: the first cause decides it."""

import re
import signal

import pytest

every_protocol = pytest.mark.parametrize("client", ["pmi1_client", "pmi2_client", "pmix_client"])


def test_0_when_every_rank_exits_0(site):
    result = site.run("rankrun -n 4 true")
    assert (result.out, result.err) == ("", "")


@pytest.mark.parametrize("rank, code", [(0, 1), (3, 42), (2, 255)])
def test_a_failed_rank_ends_the_job_with_its_status(site, rank, code):
    site.script(f"((rank == {rank})) && exit {code}; exec sleep infinity")
    site.run("rankrun -n 4 ./app", code)


@pytest.mark.parametrize("name", ["SEGV", "KILL", "TERM"])
def test_death_by_a_signal_gives_128_plus_its_number(site, name):
    site.script(f"ulimit -c 0; ((rank == 1)) && kill -{name} $$; exec sleep infinity")
    assert site.run("rankrun -n 2 ./app", 128 + signal.Signals[f"SIG{name}"]).says("rank 1", name)


def test_a_failure_is_reported_in_a_few_lines_with_rank_host_pid_and_cause(site):
    site.script("((rank == 15)) && echo $$ && exit 42; exec sleep infinity")
    result = site.run("rankrun -n 16 ./app", 42)
    assert result.says("rank 15", site.rank_hosts(16)[15], result.out.strip(), "42")
    assert len(result.err.splitlines()) <= 5


def test_ranks_that_rankrun_ends_do_not_decide(site):
    site.script("""
        if ((rank == 1)); then await test -e trapped; exit 3; fi
        trap 'echo ended by TERM; exit 9' TERM
        touch trapped
        await false
    """)
    result = site.run("rankrun -n 2 --grace 30 ./app", 3)
    assert result.out == "ended by TERM\n"
    assert not re.search(r"rank 0\b", result.err)


def test_after_a_failure_ranks_that_ignore_term_are_killed(site):
    site.script("""
        if ((rank == 1)); then await test -e trapped; exit 3; fi
        trap '' TERM; touch trapped; exec sleep infinity
    """)
    site.run("rankrun -n 2 --grace 0.1 ./app", 3)


def test_a_rank_of_a_plain_job_may_finish_early(site):
    site.script("""
        if ((rank == 1)); then echo $$ >early; exit 0; fi
        await has_ended early; echo alone; read -r; echo finished
    """)
    job = site.start("rankrun -n 2 ./app")
    job.wait_for("alone")
    job.type("\n")
    assert job.finish().out == "alone\nfinished\n"


def test_keep_going_lets_the_others_finish_and_the_first_failure_decides(site):
    site.script("""
        if ((rank == 1)); then echo $$ >failed; exit 3; fi
        await has_ended failed; echo alone; read -r; echo finished; exit 9
    """)
    job = site.start("rankrun -n 2 --keep-going ./app")
    job.wait_for("alone")
    job.type("\n")
    assert job.finish(3).out == "alone\nfinished\n"


@every_protocol
@pytest.mark.parametrize("rank, code, status", [(0, 0, 0), (3, 0, 0), (0, 7, 7), (3, 7, 7)])
def test_an_abort_from_any_rank_ends_the_job_with_its_code(site, client, rank, code, status):
    result = site.run(f"rankrun -n 4 {client} abort {rank} {code}", status)
    assert "last words\n" in result.out
    assert code == 0 or result.says(f"rank {rank}", "abort")


@pytest.mark.parametrize("client", ["pmi1_client", "pmix_client"])
@pytest.mark.parametrize("code, status", [(256, 255), (257, 1), (-1, 255)])
def test_a_failing_abort_code_never_becomes_success(site, client, code, status):
    site.run(f"rankrun -n 2 {client} abort 1 {code}", status)


def test_an_abort_ends_the_job_at_once_whatever_the_options(site):
    site.script("trap '' TERM; pmi1_client abort 1 7; exec sleep infinity")
    site.run("rankrun -n 4 --keep-going --grace 1000 ./app", 7)


@every_protocol
def test_exit_0_without_finalize_gives_1(site, client):
    assert site.run(f"rankrun -n 4 {client} exit 2 0", 1).says("rank 2", "finaliz")


@every_protocol
def test_a_lone_rank_need_not_finalize(site, client):
    site.run(f"rankrun -n 1 {client} exit 0 0")


@every_protocol
def test_exit_0_before_the_others_init_gives_1(site, client):
    site.script(f"""
        if ((rank == 3)); then echo $$ >early; exit 0; fi
        await has_ended early; exec {client}
    """)
    assert site.run("rankrun -n 4 ./app", 1).says("rank 3")


def test_exit_0_while_the_others_wait_in_init_gives_1(site):
    site.script("""
        if ((rank == 1)); then await test -e waiting; exit 0; fi
        echo cmd=init pmi_version=1 pmi_subversion=1 >&$PMI_FD; read -r <&$PMI_FD
        echo cmd=barrier_in >&$PMI_FD; touch waiting; read -r <&$PMI_FD
    """)
    assert site.run("rankrun -n 2 ./app", 1).says("rank 1")


@every_protocol
def test_a_failure_after_finalize_still_counts(site, client):
    site.script(f"{client} && exit $((rank == 1 ? 5 : 0))")
    site.run("rankrun -n 2 ./app", 5)


def test_timeout_gives_124(site):
    assert site.run("rankrun -n 2 --timeout 0.3 sleep infinity", 124).says("0.3 s", "--timeout")


def test_a_job_that_ends_in_time_does_not_wait_for_the_timeout(site):
    site.run("rankrun -n 2 --timeout 1000 true")


def test_output_that_cannot_be_written_gives_125(site):
    assert site.run("rankrun -n 2 echo lost >/dev/full", 125).says("No space left")


def test_a_reader_that_closes_the_pipe_gives_141_quietly(site):
    result = site.run("rankrun -n 2 yes | head -n 1", 141)
    assert (result.out, result.err) == ("y\n", "")


@pytest.mark.parametrize("name", ["./absent", "absent-from-the-path"])
def test_a_program_that_is_not_found_gives_127_and_one_message(site, name):
    result = site.run(f"rankrun -n 4 {name}", 127)
    assert result.says(name.removeprefix("./"))
    assert result.err.count("rankrun: ") == 1


@pytest.mark.parametrize("prepare", ["echo true >app", "mkdir app"])
def test_a_program_that_is_not_executable_gives_126(site, prepare):
    assert site.run(f"{prepare}; rankrun -n 2 ./app", 126).says("'./app'")


def test_a_missing_interpreter_gives_127_and_is_named(site):
    site.write("app", "#!/no/such/python\n", mode=0o755)
    assert site.run("rankrun -n 2 ./app", 127).says("/no/such/python")


def test_a_missing_shared_library_gives_127_and_is_named(site):
    site.run("""
        cc -shared -x c /dev/null -o libgone.so &&
        cc -x c - -o app -Wl,--no-as-needed -L. -lgone <<<'int main(void) {}' && rm libgone.so
    """)
    assert site.run("rankrun -n 2 ./app", 127).says("libgone.so")


def test_a_missing_directory_gives_125(site):
    assert site.run("rankrun -n 2 --wdir /no/such/place true", 125).says("/no/such/place")


@pytest.mark.parametrize("kills, is_blamed", [(0, False), (1, True)])
def test_lack_of_memory_is_blamed_only_where_the_kernel_counted_a_kill(head, cluster, kills, is_blamed):
    """The host gets a stand-in for the kernel's counters, since no test should exhaust real memory."""
    head.write("vmstat", "pgfault 5\noom_kill 0\n")
    cluster.change("n1", f"mount --bind {head.directory}/vmstat /proc/vmstat", undo="umount /proc/vmstat")
    head.script(rf"printf 'pgfault 5\noom_kill {kills}\n' >vmstat; kill -KILL $$")
    assert head.run("rankrun --hosts n1 ./app", 137).says("memory") == is_blamed
