"""A pool's queue: GPUs and CPUs as slots, waits and their limits, and what rankctl shows of them."""

import json
import signal

import pytest

from cluster import wait_until
from harness.looking import RANKCTL
from harness.pools import POOL, close_pool, hold, open_pool, queue
from programs import CHECKOUT

HOLD_GPU = 'echo "holding $CUDA_VISIBLE_DEVICES"; await test -e "$1"'


@pytest.fixture
def with_gpus(local):
    """A pool of four slots and three GPUs."""
    local.environment["CUDA_VISIBLE_DEVICES"] = "4,5,6"
    pool = open_pool(local, "--ppn 4")
    local.script(HOLD_GPU, "hold")
    yield local
    assert close_pool(pool).err == ""


def gpus_of(job):
    return sorted(line.split()[1] for line in job.out.splitlines())


def pool_status(site):
    return json.loads(site.run(f"{RANKCTL} status pool --json").out)


def test_jobs_get_gpus_of_their_own_and_wait_for_them(with_gpus):
    two, one = (hold(with_gpus, ranks, f"end{ranks}", "--gpus-per-rank 1") for ranks in (2, 1))
    assert (gpus_of(two), gpus_of(one)) == (["4", "5"], ["6"])
    waiting = queue(with_gpus, "--name last -n 1 --gpus-per-rank 2 printenv CUDA_VISIBLE_DEVICES")
    with_gpus.run("rankrun -n 1 true")
    status = pool_status(with_gpus)
    assert [(host["free_slots"], host["gpus"], host["free_gpus"]) for host in status["hosts"]] == [(1, 3, 0)]
    assert [job["gpus"] for job in status["running"]] == [2, 1]
    assert [job["command"] for job in status["waiting"]] == ["last: printenv CUDA_VISIBLE_DEVICES"]
    text = with_gpus.run(f"{RANKCTL} status").out
    assert "1 of 4" in text and "0 of 3" in text and "waiting: 1 job" in text
    with_gpus.touch("end2")
    assert waiting.finish().out == "4,5\n"
    with_gpus.touch("end1")
    two.finish()
    one.finish()


def test_a_job_keeps_to_its_own_device_list_and_shares_only_if_it_may(with_gpus):
    show = "--gpus-per-rank 1 printenv CUDA_VISIBLE_DEVICES"
    assert with_gpus.run(f"CUDA_VISIBLE_DEVICES=6 rankrun -n 1 {show}").out == "6\n"
    assert with_gpus.run(f"rankrun -n 1 --env CUDA_VISIBLE_DEVICES=5,6 {show}").out == "5\n"
    assert with_gpus.run(f"rankrun -n 4 {show}", status=125).says("needs 4 GPUs", "has 3 GPUs")
    assert set(with_gpus.run(f"rankrun -n 4 --oversubscribe {show}").lines) == {"4", "5", "6"}


def test_gpus_that_no_list_names_are_found(local):
    local.environment["HWLOC_XMLFILE"] = f"{CHECKOUT}/tests/topologies/uneven-nvidia.xml"
    pool = open_pool(local, "--ppn 2")
    local.script(HOLD_GPU, "hold")
    jobs = [hold(local, 1, options="--gpus-per-rank 1 --bind none") for _ in range(2)]
    assert [gpus_of(job) for job in jobs] == [["0"], ["1"]]
    local.touch("end")
    for job in jobs:
        job.finish()
    close_pool(pool)


def test_cpus_per_rank_takes_as_many_slots_as_have_those_cpus(local):
    cpus = int(local.run("nproc").out)
    pool = open_pool(local, "--ppn 1")
    assert local.run(f"rankrun -n 1 --cpus-per-rank {cpus} --bind thread nproc").out == f"{cpus}\n"
    close_pool(pool)
    pool = open_pool(local, "--ppn 4")
    wide = hold(local, 1, options="--cpus-per-rank 2")
    assert pool_status(local)["hosts"][0]["free_slots"] == (3 if cpus >= 8 else 2)
    local.touch("end")
    wide.finish()
    close_pool(pool)


def test_the_time_limit_starts_with_the_job_and_the_wait_has_its_own(local):
    pool = open_pool(local, "--ppn 1")
    holder = hold(local, 1)
    patient = queue(local, "--timeout 3 --report report.json -n 1 true")
    assert local.run("rankrun --queue-timeout 0.1 -n 1 touch ran", status=124).says("--queue-timeout")
    states = [job["state"] for job in json.loads(local.run(f"{RANKCTL} ps --json").out)["jobs"]]
    assert sorted(states) == ["running", "waiting"]
    patient.wait_for_message("waiting for 1 slot in the pool, which has 0 of 1 slot free")
    local.touch("end")
    result = patient.finish()
    assert result.err.count("waiting for") == 1 and result.says("./hold end")
    assert json.loads(local.read("report.json"))["phases"]["queue"] > 3
    holder.finish()
    local.run("test ! -e ran; rankrun --timeout 0.1 -n 1 sleep infinity", status=124)
    close_pool(pool)


def test_jobs_pass_one_that_waits_for_a_busy_host_but_cannot_starve_it(head):
    pool = open_pool(head, "--hosts n1:2,n2:2")
    holder = hold(head, 1, options="--hosts n1")
    blocked = queue(head, "--hosts n1:2 -n 2 echo large")
    head.run("for i in $(seq 16); do rankrun --hosts n1 -n 1 true; done")
    late = queue(head, "--hosts n1 -n 1 echo late")
    assert head.run("rankrun -n 2 --rank-vars torch hostname").lines == ["n2", "n2"]
    assert len(pool_status(head)["waiting"]) == 2
    head.touch("end")
    for job in (holder, blocked, late):
        job.finish()
    close_pool(pool)


def test_slots_are_free_while_a_jobs_reader_is_slow(local):
    pool = open_pool(local, "--ppn 1")
    local.script("rankrun -n 1 sh -c 'head -c 200000 /dev/zero; touch written' | "
                 "{ await test -e end; wc -c; }")
    slow = local.start("./app")
    wait_until(lambda: (local.directory / "written").exists(), "the rank to write")
    local.run("rankrun -n 1 touch end")
    assert slow.finish().out == "200000\n"
    close_pool(pool)


def test_waiting_jobs_leave_running_ones_their_descriptors(local):
    local.script(f"ulimit -n 100; {POOL} --ppn 2 -- sh -c 'seq 90 | xargs -P 90 -n 1 rankrun -n 1 echo'")
    pool = local.start("./app")
    for count in range(1, 91):  # Under a sanitizer, all of them together come near the hang guard.
        pool.wait_for("\n", count)
    assert sorted(map(int, pool.finish().lines)) == list(range(1, 91))


def test_a_pool_raises_its_own_limit_on_files_and_not_its_commands(head):
    hosts = "n1,n2,n3"
    assert head.run(f"ulimit -Sn 16; {POOL} --hosts {hosts} -- sh -c 'ulimit -Sn'").out == "16\n"


def test_a_failure_names_its_job_and_command(local):
    pool = open_pool(local, "--ppn 1")
    result = local.run("rankrun --name seven -n 1 sh -c 'echo $RANKRUN_JOB; exit 7'", status=7)
    assert result.err.startswith(f"rankrun: job {result.out.strip()} (seven: sh -c ")
    close_pool(pool)


def test_a_waiting_job_that_is_ended_leaves_the_queue(local):
    pool = open_pool(local, "--ppn 1")
    holder = hold(local, 1)
    waiting = queue(local, "-n 1 true")
    waiting.send(signal.SIGTERM)
    waiting.finish(143)
    assert pool_status(local)["waiting"] == []
    local.touch("end")
    holder.finish()
    close_pool(pool)


@pytest.mark.slurm
@pytest.mark.release_only
def test_jobs_have_step_ids_of_their_own(shared_slurm):
    twice = "sh -c 'for job in 1 2; do rankrun -n 2 --ppn 1 printenv SLURM_STEP_ID | uniq; done'"
    first, second = shared_slurm.run(f"salloc -Q -N2 {POOL} -- {twice}").lines
    assert int(first) != int(second)
