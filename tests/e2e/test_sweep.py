"""rankctl sweep: a job for each line of a file, with results that a second run resumes from."""

import json
import shutil
import signal
from pathlib import Path

import pytest

from cluster import wait_until
from harness.batch import SlurmJob
from harness.looking import RANKCTL
from harness.manual import documented
from harness.pools import close_pool, open_pool
from harness.stalls import stall

SWEEP = f"{RANKCTL} sweep --results out"
SAVED = Path(__file__).with_name("saved")
NOTE = 'echo "$1" >>ran'


def results(site):
    return [json.loads(line) for line in site.read("out/results.jsonl").splitlines()]


def ran(site):
    return sorted(site.read("ran").split()) if (site.directory / "ran").exists() else []


def test_each_job_has_its_files_and_a_result(head):
    head.script("exec pmi1_client")
    head.write("jobs", """# a comment
        -n 3 --name wide/one ./app

        -n 1 sh -c 'echo "$0 $1"; echo oops >&2; exit 3' '$(touch x) # text' >y  # no shell reads it
        -n 1 ./missing
    """)
    result = head.run(f"{SWEEP} --hosts n1:2,n2:2 --retries 1 jobs", status=1)
    assert result.out == "3 jobs: 1 succeeded, 2 failed\n"
    by_attempt = {(line["line"], line["attempt"]): line for line in results(head)}
    assert {key: line["exit_status"] for key, line in by_attempt.items()} == {
        (2, 0): 0, (4, 0): 3, (4, 1): 3, (5, 0): 127}
    wide, failed = by_attempt[2, 0], by_attempt[4, 1]
    assert (wide["name"], wide["hosts"], wide["first_cause"]) == ("wide/one", "n[1-2]", None)
    assert wide["peak_memory_bytes"] > 0 and wide["start_time"] <= wide["end_time"]
    assert head.read(f"out/{wide['output']}").count("read 3") == 3
    assert head.read(f"out/{failed['output']}") == "$(touch x) # text >y\n"
    assert head.read(f"out/{failed['error']}").startswith("oops\nrankrun: rank 0")
    assert (failed["first_cause"]["kind"], failed["first_cause"]["rank"]) == ("exit", 0)
    assert result.says("jobs:4: rank 0", "status 3", f"out/{failed['output']}", "jobs:5:", "./missing")


def test_a_second_run_resumes_although_lines_were_added_and_moved(local):
    local.script(f'{NOTE}; test "$1" != b || test -e mended')
    local.write("jobs", "-n 1 ./app a\n-n 1 ./app a\n-n 1 ./app b\n")
    local.run(f"{SWEEP} jobs", status=1)
    local.run("rm ran; touch mended")
    local.write("jobs", "\ufeff-n 1 ./app b\r\n-n\t1  './app' a\r\n-n 1 ./app c\r\n"
                "-n 1 ./app a\r\n-n 1 ./app a")
    assert local.run(f"{SWEEP} - <jobs").out == "5 jobs: 5 succeeded (2 of them earlier)\n"
    assert ran(local) == ["a", "b", "c"]
    assert [line["attempt"] for line in results(local) if line["command"].endswith("b")] == [0, 1]
    local.run(f"{SWEEP} jobs")
    assert ran(local) == ["a", "b", "c"]


@pytest.mark.parametrize("line, words", [
    ("-n 1 --tiemout 3 ./app", "--timeout"), ("-n 1 ./app 'open", "unclosed quote"), ("-n 2", "program"),
    ("rankrun -n 1 ./app", "begins with rankrun"), ("-n 1 ./app \\", "backslash"), ("--help", "no job"),
    ("THREADS=2 ./app", "--env"),
    ("--hostfile nowhere ./app", "nowhere"), ("-n 99 ./app", "99"), ("--hosts elsewhere ./app", "elsewhere")])
def test_the_whole_file_is_checked_before_anything_starts(local, line, words):
    local.script(NOTE)
    local.write("jobs", f"-n 1 ./app a\n\n{line}\n")
    assert local.run(f"{SWEEP} --ppn 2 jobs", status=125).says("jobs:3: ", words)
    assert ran(local) == []


@pytest.mark.parametrize("number, status", [(signal.SIGINT, 1), (signal.SIGTERM, 1), (signal.SIGKILL, -9)])
def test_a_sweep_that_is_ended_keeps_what_has_finished_and_no_more(local, number, status):
    local.script(f'trap "exit 0" TERM; {NOTE}; test "$1" -le 3 || await test -e go')
    local.write("jobs", "".join(f"-n 1 ./app {job}\n" for job in range(1, 9)))
    sweep = local.start(f"{SWEEP} --ppn 2 jobs")
    wait_until(lambda: len(ran(local)) == 5 and len(results(local)) == 3, "three jobs to end")
    assert local.run(f"{SWEEP} jobs", status=125).says("another sweep is using")
    sweep.send(number)
    sweep.finish(status)
    local.wait_until_clean()
    assert sum(line["exit_status"] == 0 for line in results(local)) == 3
    local.run(f"rm ran; touch go; {SWEEP} jobs")
    assert ran(local) == list("45678")


def test_half_a_last_line_is_dropped_and_other_damage_is_named(local):
    local.script(NOTE)
    local.write("jobs", "./app a\n./app b\n")
    local.run(f"{SWEEP} --ppn 1 jobs; rm ran; truncate -s -20 out/results.jsonl; {SWEEP} --ppn 2 jobs")
    assert ran(local) == ["b"] and len(results(local)) == 2
    before = "notes\n" + local.read("out/results.jsonl")
    local.write("out/results.jsonl", before)
    assert local.run(f"{SWEEP} jobs", status=125).says("results.jsonl:1: ")
    assert local.read("out/results.jsonl") == before


def test_a_full_disk_loses_no_result(head):
    head.script(f'{NOTE}; test "$1" != 3 || test -e roomy || head -c 1000000 /dev/zero')
    head.write("jobs", "".join(f"-n 1 ./app {job}\n" for job in range(1, 7)))
    head.script(f"""mkdir out; mount -t tmpfs -o size=256k none out
        {SWEEP} --ppn 1 jobs; echo "status $?"; cp out/results.jsonl first; cp ran ran-first; rm ran
        mount -o remount,size=8m out; touch roomy; {SWEEP} jobs""", "batch")
    result = head.run("unshare --mount ./batch")
    assert "status 1" in result.out and "6 succeeded" in result.out and result.says("is full")
    first = {line["command"][-1]: line["exit_status"]
             for line in map(json.loads, head.read("first").splitlines())}
    assert sorted(first) == sorted(head.read("ran-first").split()) and first["3"] == 125
    assert ran(head) == [job for job in "123456" if first.get(job) != 0]


def test_jobs_that_wait_are_not_started_once_results_cannot_be_stored(local):
    local.script(f'{NOTE}; await grep -q "No further job" log')
    local.write("jobs", "rm out/results.jsonl\n" + "./app later\n" * 20)
    local.run(f"{SWEEP} --ppn 1 jobs 2>log", status=1)
    assert len(ran(local)) <= 1  # It may have got the slot before the first result was stored.


def test_a_job_on_a_lost_host_runs_again_without_a_retry(head):
    head.script('touch "on-$(hostname)"; await test -e go')
    head.write("jobs", "-n 1 ./app\n" * 2)
    sweep = head.start(f"{SWEEP} --hosts n1,n2 jobs")
    wait_until(lambda: len(list(head.directory.glob("on-*"))) == 2, "both jobs to start")
    head.agents()["n2"].send(signal.SIGKILL)
    wait_until(lambda: results(head), "the loss to be noted")
    head.touch("go")
    assert sweep.finish().out == "2 jobs: 2 succeeded\n"
    assert [(line["hosts"], line["exit_status"]) for line in results(head)] == [
        ("n2", 125), ("n1", 0), ("n1", 0)]


def test_a_job_whose_agent_gets_term_before_it_starts_uses_no_retry(head):
    head.script("true")
    holder = stall(head, "app")
    head.write("jobs", "--hosts n2 ./app\n")
    sweep = head.start(f"{SWEEP} --hosts n1,n2 jobs")
    holder.wait_for("wanted")
    head.agents()["n2"].send(signal.SIGTERM)
    wait_until(lambda: results(head), "the attempt to end")
    holder.close_input()
    assert sweep.finish().out == "1 job: 1 succeeded\n"


def test_one_kill_for_lack_of_memory_is_blamed_on_one_job(head, cluster):
    """The host gets a stand-in for the kernel's counters."""
    head.write("vmstat", "pgfault 5\noom_kill 0\n")
    cluster.change("n1", f"mount --bind {head.directory}/vmstat /proc/vmstat", undo="umount /proc/vmstat")
    head.script('echo "$1" >>ran; await test -e "$1"; kill -KILL $$')
    head.write("jobs", "./app first\n./app second\n")
    sweep = head.start(f"{SWEEP} --hosts n1:2 jobs")
    wait_until(lambda: len(ran(head)) == 2, "both jobs to start")
    head.run(r"printf 'pgfault 5\noom_kill 1\n' >vmstat; touch first")
    wait_until(lambda: results(head), "the first job to end")
    head.touch("second")
    assert sweep.finish(1).err.count("ran out of memory") == 1
    assert ["memory" in head.read(f"out/{line['error']}") for line in results(head)] == [True, False]


def test_it_uses_the_pool_that_it_runs_in_and_lines_keep_all_their_options(head):
    pool = open_pool(head, "--hosts n2:2")
    head.write("jobs", """-n 2 --label --output own.%r --report report.json hostname
        -n 1 --restarts 1 sh -c 'test $RANKRUN_ATTEMPT = 1'
        -n 1 --timeout 0.1 sleep infinity
    """)
    head.run(f"{SWEEP} jobs", status=1)
    assert {line["line"]: line["exit_status"] for line in results(head)} == {1: 0, 2: 0, 3: 124}
    assert head.read("own.1") == "1: n2\n" and json.loads(head.read("report.json"))["size"] == 2
    assert head.run(f"{SWEEP} --hosts n1 jobs", status=125).says("--hosts", "RANKRUN_POOL")
    close_pool(pool)


def test_a_sweep_waits_for_one_that_is_ending(local):
    local.script(f'trap "await test -e saved; exit 0" TERM; {NOTE}; await test -e saved')
    local.write("jobs", "./app a\n")
    first = local.start(f"{SWEEP} jobs")
    wait_until(lambda: ran(local), "the job to start")
    first.send(signal.SIGTERM)
    first.wait_for_message("the sweep is ended")
    second = local.start(f"{SWEEP} jobs")
    second.wait_for_message("waiting for another sweep in 'out'")
    local.touch("saved")
    first.finish(1)
    second.finish()
    assert [(line["attempt"], line["exit_status"]) for line in results(local)] == [(0, 143), (1, 0)]


def test_a_terminal_shows_progress(local):
    local.script('test "$1" = quick || await test -e go')
    local.write("jobs", "-n 1 ./app quick\n-n 1 false\n" + "-n 1 ./app slow\n" * 3)
    sweep = local.start_on_terminal(f"{SWEEP} --ppn 1 jobs")
    sweep.wait_for("1 done, 1 failed, 1 running, 2 waiting, about ")
    local.touch("go")
    sweep.finish(1)


def test_the_saved_results_of_version_1_can_be_resumed_from(local):
    shutil.copytree(SAVED / "sweep-1", local.directory / "out")
    result = local.run(f"{SWEEP} out/jobs.txt", status=1)
    assert result.out == "4 jobs: 3 succeeded (3 of them earlier), 1 failed\n"
    assert (results(local)[-1]["command"], results(local)[-1]["attempt"]) == ("-n 1 false", 2)


def test_the_documented_sweep_runs(local):
    local.script('echo "$RANKRUN_SIZE $2"')
    local.write("jobs", documented("# jobs.txt").text)
    local.run(f"{SWEEP} --ppn 4 jobs")
    assert {line["name"]: local.read(f"out/{line['output']}") for line in results(local)} == {
        "small": "2 1\n" * 2, "large": "4 2\n" * 4, None: "1 one rank\n"}


@pytest.mark.slurm
@pytest.mark.release_only
def test_the_documented_script_is_submitted_again_until_it_is_done(slurm):
    slurm.environment["PATH"] = f"{RANKCTL.parent}:{slurm.environment['PATH']}"
    slurm.script(f'trap "exit 0" TERM; {NOTE}; test "$1" = a || await test -e go')
    slurm.write("jobs.txt", "./app a\n./app b\n")
    first = SlurmJob(slurm, "", documented("--dependency=afterany").text)
    wait_until(lambda: len(ran(slurm)) == 2 and results(slurm), "the first job to end")
    slurm.run(f"scancel {first.id}")  # The signals are those of a time limit, which cannot be under a minute.
    first.finish("CANCELLED")
    slurm.touch("go")
    wait_until(lambda: not slurm.run("squeue -h").out, "the chain to end")
    assert ran(slurm).count("a") == 1  # The other may have been retried as the job ended.
    succeeded = [line["command"] for line in results(slurm) if line["exit_status"] == 0]
    assert succeeded == ["./app a", "./app b"], slurm.run("tail -n 20 *.out out/results.jsonl").out


@pytest.mark.slurm
@pytest.mark.release_only
@pytest.mark.parametrize("how, later_jobs", [("", 0), ("--signal=TERM", 8)])
def test_jobs_that_exit_with_0_at_slurms_term_have_not_succeeded(slurm, how, later_jobs):
    slurm.script("""exec perl -e '$SIG{TERM} = sub { exit 0 }; exit 0 if -e "go";
                                  open my $log, ">>ran"; print $log "up\\n"; close $log; sleep'""")
    slurm.write("jobs", "./app\n" * 8)
    batch = SlurmJob(slurm, "-N2 -n8", f"trap : TERM; {SWEEP} jobs")
    wait_until(lambda: len(ran(slurm)) == 8, "the jobs to start")
    slurm.run(f"touch go; scancel {how} {batch.id}" if later_jobs else f"scancel {batch.id}")
    wait_until(lambda: not slurm.run("squeue -h").out, "the batch job to end")
    stored = results(slurm)
    assert {line["first_cause"]["kind"] for line in stored if line["attempt"] == 0} <= {"interrupted"}
    assert [line["attempt"] for line in stored if line["exit_status"] == 0] == [1] * later_jobs


def test_a_job_for_an_idle_host_passes_any_number_of_lines_for_a_busy_one(head):
    head.script("await test -e go")
    head.write("jobs", "--hosts n1 ./app\n" * 80 + "--hosts n2 touch go\n")
    assert head.run(f"{SWEEP} --hosts n1,n2 jobs").out == "81 jobs: 81 succeeded\n"


def test_jobs_that_never_ran_are_not_failures_when_the_last_host_is_lost(head):
    head.script("touch up; exec sleep infinity")
    head.write("jobs", "./app\n" * 3)
    sweep = head.start(f"{SWEEP} --hosts n1 jobs")
    wait_until(lambda: (head.directory / "up").exists(), "the first job to start")
    head.agents()["n1"].send(signal.SIGKILL)
    result = sweep.finish(1)
    assert result.out == "3 jobs: 0 succeeded, 3 not finished\n" and result.says("lost all its hosts")
    assert len(results(head)) == 1


def test_results_that_are_removed_meanwhile_are_no_success(local):
    local.write("jobs", "rm out/results.jsonl > log\n")
    assert local.run(f"{SWEEP} jobs", status=1).says("has been removed", "jobs:1: warning", "'>'")
