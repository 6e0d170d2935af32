"""rankrun destroys no file, and its own troubles end no healthy job."""

import json
import re
import signal

import pytest

from cluster import wait_until


@pytest.mark.parametrize("options, redirection", [
    ("--report /dev/fd/1", ">log"), ("--report /dev/stdout", ">log"), ("--report log", ">log"),
    ("--report log --output log", ""), ("--report ./log --output log", ""),
    ("--report /dev/fd/3 --output /dev/fd/3", "3>log"), ("--report /proc/self/fd/1", ">>log"),
])
def test_a_report_follows_the_output_that_shares_its_file(local, options, redirection):
    local.run(f"rankrun -n 1 {options} echo hi {redirection}")
    output, report = local.read("log").split("\n", 1)
    assert (output, json.loads(report)["exit_status"]) == ("hi", 0)


def test_a_descriptor_is_written_where_the_caller_left_it(local):
    local.run("{ echo before >&3; rankrun -n 1 --output /dev/fd/3 echo hi; echo after >&3; } 3>log")
    assert local.read("log") == "before\nhi\nafter\n"


@pytest.mark.parametrize("option", ["--report", "--output"])
def test_a_descriptor_that_the_caller_did_not_open_is_refused(local, option):
    assert local.run(f"rankrun -n 1 {option} /dev/fd/4 touch ran", 125).says("/dev/fd/4", "not open")
    assert not (local.directory / "ran").exists()


def test_a_report_keeps_the_mode_and_the_links_of_its_file(local):
    local.write("private", "old", 0o600)
    local.run("touch linked; ln linked other")
    local.run("rankrun -n 1 --report private true; rankrun -n 1 --report linked true")
    assert (local.directory / "private").stat().st_mode & 0o777 == 0o600
    assert json.loads(local.read("private"))["size"] == json.loads(local.read("other"))["size"] == 1


def test_no_file_is_emptied_or_made_unless_all_can_be_opened(local):
    local.write("keep.0", "old\n")
    local.run("rankrun -n 2 --output keep.%r --error /dev/null/errors true", 125)
    assert [(file.name, file.read_text()) for file in local.directory.iterdir()] == [("keep.0", "old\n")]


@pytest.mark.parametrize("limit", [1300, 4096], ids=["reopened", "kept_open"])
def test_output_files_may_be_renamed_while_the_job_runs(local, limit):
    local.script("echo first; flock -s lock true; echo second")
    job = local.start(f"bash -c 'ulimit -n {limit}; exec 9>lock; flock 9; rankrun -n 300 --output o/%r "
                      "--error e/%r ./app 9>&- & read; exec 9>&-; wait $!'")
    wait_until(lambda: sum(file.stat().st_size > 0 for file in local.directory.glob("o/*")) == 300, "output")
    local.run("mv o old")
    job.type("\n")
    job.finish()
    assert local.run("cat old/* o/* 2>/dev/null | sort | uniq -c || true").out.split() == [
        "300", "first", "300", "second"]


def test_ranks_and_files_share_the_descriptors(local):
    local.run("ulimit -n 700; rankrun -n 200 --output o/%r --error e/%r sh -c 'echo x; echo y >&2; sleep 1'")
    assert local.run("cat o/* e/* | wc -l").out == "400\n"


@pytest.mark.parametrize("options, program", [("--stdin all", "cat"), ("", "pmix_client"),
                                              ("", "sh -c pmix_client"), ("", "sh -c pmix_client 2>&1")])
def test_too_many_ranks_are_refused_first_and_the_limit_that_is_named_suffices(local, options, program):
    command = f"rankrun -n 36 {options} {program} < <(sleep 1)"
    result = local.run(f"ulimit -n 128; {command}", 125)
    needed = re.search(r"need (\d+) open files", result.err + result.out)
    assert needed and "rank 0 of" not in result.out
    local.run(f"ulimit -n {needed[1]}; {command}")


@pytest.mark.parametrize("program", ["pmix_client", "sh -c pmix_client"])
def test_pmix_takes_no_descriptors_from_the_agent(local, program):
    assert len(local.run(f"ulimit -n 128; rankrun -n 25 {program}").lines) == 25


@pytest.mark.release_only  # A sanitizer needs a process of its own.
def test_with_no_process_to_spare_the_reason_still_reaches_a_file(user1):
    user1.run("exec prlimit --nproc=1 rankrun -n 2 true 2>log", 125)
    assert "cannot start a process" in user1.read("log")


def test_a_disowned_job_outlives_its_terminal(site):
    site.script("touch started; await test -e go; echo warning >&2; sleep 0.3; echo finished")
    shell = site.type_at_prompt("{ rankrun -n 1 ./app >log; echo $? >status; } & disown; exit")
    wait_until((site.directory / "started").exists, "the job to start")
    shell.wait_without_reading()
    shell.hang_up()
    site.touch("go")
    status = wait_until(lambda: (site.directory / "status").exists() and site.read("status"), "its end")
    assert status == "0\n"
    assert site.read("log") == "finished\n"


def test_a_message_that_cannot_be_written_ends_no_job(local):
    assert local.run("rankrun -v -n 1 sh -c 'sleep 0.2; echo hi' 2>/dev/full").out == "hi\n"
    local.run("rankrun -v -n 1 sh -c 'sleep 0.2; echo lost >&2' 2>/dev/full", 125)


@pytest.mark.parametrize("name", ["mvp_model.pt", "mpich_shm_1_0", "vader_segment.head.0.1.0", "psm_shm.x"])
def test_another_programs_file_in_shared_memory_is_left_alone(head, name):
    head.script("echo ready; await test -e go; pmix_client hang")
    job = head.start("rankrun -n 2 ./app")
    job.wait_for("ready", 2)
    head.run(f"echo kept >/dev/shm/{name}; touch go")
    job.wait_for("ready", 4)
    job.send(signal.SIGINT)
    job.finish(130)
    assert head.run(f"cat /dev/shm/{name} && rm /dev/shm/{name}").out == "kept\n"


def test_output_to_a_fifo_that_nobody_reads(local):
    assert local.run("mkfifo pipe; rankrun --output pipe true", 125).says("'pipe'", "FIFO", "reader first")


@pytest.mark.parametrize("spelling", ["./log", "$PWD/log", ".//log"])
def test_one_file_under_two_spellings_keeps_the_streams_in_order(local, spelling):
    local.script("printf abc; printf def >&2; printf ghi")
    local.run(f"rankrun -n 1 --output log --error {spelling} ./app")
    assert local.read("log") == "abcdefghi"
