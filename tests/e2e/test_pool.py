"""rankctl pool: many jobs on agents that are started once."""

import os
import shutil
import signal
import sys
from pathlib import Path

import pytest

from cluster import wait_until
from harness.batch import SlurmJob
from harness.pools import POOL, close_pool, hold, open_pool, queue
from programs import DEPS, MPI_BUILDS, RANKRUN, Unavailable, require_command

TWO_HOSTS = "--hosts n1:2,n2:2"
SALLOC = "salloc -Q -N2 --ntasks-per-node=2"
CTRL_C, CTRL_Z = "\x03", "\x1a"
# mkdir fails if another rank is on the same slot, or there are more ranks than slots.
TAKE_A_SLOT = """
    for slot in 1 2; do
        mkdir "slot-$(hostname)-$slot" 2>/dev/null || continue
        sleep 0.02; rmdir "slot-$(hostname)-$slot"; echo "done $1"; exit
    done
    exit 9
"""
NAME_SERVICE = """
    ask() { echo "$*" >&"$PMI_FD"; read -r reply <&"$PMI_FD"; }
    ask cmd=init pmi_version=1 pmi_subversion=1
    ask "$@"; echo "$reply"
    [[ $1 == cmd=publish_name ]] && await test -e end
    ask cmd=finalize
"""


@pytest.fixture(params=["one_host", "ssh",
                        pytest.param("slurm", marks=[pytest.mark.release_only, pytest.mark.slurm])])
def pooled(request):
    """A shell under a pool of four slots."""
    fixture, options, before = {"one_host": ("local", "--ppn 4", ""), "ssh": ("head", TWO_HOSTS, ""),
                                "slurm": ("shared_slurm", "", SALLOC)}[request.param]
    site = request.getfixturevalue(fixture)
    pool = open_pool(site, options, before)
    yield site
    assert close_pool(pool).err == ""


@pytest.fixture
def small(local):
    """The same on one host only, for what does not depend on how agents were started."""
    pool = open_pool(local, "--ppn 4")
    yield local
    assert close_pool(pool).err == ""


# --- Jobs are separate ---------------------------------------------------------------------------


def test_each_job_has_its_own_environment_directory_streams_and_status(pooled):
    pooled.script("""
        echo "${MINE-unset} ${PWD##*/} $(umask) ${RANKRUN_POOL-outside} $(cat)"
        echo "error $1" >&2; exit "$1"
    """)
    first = pooled.run("mkdir a; cd a; umask 077; echo one | MINE=set rankrun -n 1 ../app 3", status=3)
    second = pooled.run("echo two | rankrun -n 1 ./app 0")
    assert first.out == "set a 0077 outside one\n" and first.says("error 3", "rank 0")
    assert pooled.run("rankrun -n 1 ./app 0 </dev/null").out == second.out.replace("two", "")
    assert (second.out, second.err) == ("unset work 0022 outside two\n", "error 0\n")


def test_a_failed_killed_or_blocked_job_disturbs_no_other(pooled):
    bystander = hold(pooled, 1)
    blocked = pooled.start("rankrun -n 1 yes")
    blocked.wait_for("y\n")
    pooled.run("rankrun -n 2 sh -c 'test $RANKRUN_RANK = 1 && kill -9 $$; exec sleep infinity'", status=137)
    pooled.run("rankrun -n 2 ./missing", status=127)
    for number, status in ((signal.SIGTERM, 143), (signal.SIGKILL, -signal.SIGKILL)):
        victim = hold(pooled, 2)
        victim.send(number)
        victim.finish(status)
    assert pooled.run("rankrun -n 2 pmi1_client").out.count("read 2") == 2
    blocked.send(signal.SIGKILL)
    pooled.run("rankrun -n 3 true")
    pooled.touch("end")
    assert bystander.finish().err == ""


def test_a_killed_client_leaves_nothing_while_the_pool_goes_on(pooled):
    def pids():  # Not names: the pool's command may still be about to exec.
        return {process.pid for process in pooled.processes()}

    standing = pids()
    pooled.script("pmix_client >/dev/null; setsid sleep infinity & echo ready; exec sleep infinity")
    job = pooled.start("rankrun -n 4 ./app")
    job.wait_for("ready", 4)
    job.send(signal.SIGKILL)
    wait_until(lambda: pids() <= standing and not pooled.machine.litter(), "clean-up")
    assert pooled.run("rankrun -n 4 pmix_client").err == ""


def test_a_rank_that_stalls_in_its_pmix_greeting_holds_up_no_other_job(small):
    small.script("""
        exec 9<>"/dev/tcp/127.0.0.1/${PMIX_SERVER_URI4##*:}"
        printf half >&9; echo dialled; await test -e end
    """)
    greeter = small.start("rankrun -n 1 ./app")
    greeter.wait_for("dialled")
    assert small.run("rankrun -n 1 pmix_client").out == "rank 0 of 1: read 1\n"
    small.touch("end")
    greeter.finish()


def test_pmix_jobs_start_and_fail_side_by_side(pooled):
    pooled.script("rankrun -n 2 pmix_client crash 1 2>/dev/null; (($? == 139)) && rankrun -n 1 pmix_client")
    assert pooled.run("seq 8 | xargs -P 4 -n 1 ./app").out.count("read 1") == 8


@pytest.mark.release_only
def test_they_do_so_with_libpmix_5_too(local):
    MPI_BUILDS["openmpi5"].require()
    pool = open_pool(local, "--ppn 4", f"env RANKRUN_PMIX_LIBRARY={DEPS}/openmpi5/lib/libpmix.so.2")
    test_pmix_jobs_start_and_fail_side_by_side(local)
    close_pool(pool)


def test_a_stopped_client_holds_up_no_other(small):
    stopped = small.start("rankrun -n 1 yes")
    stopped.wait_for("y\n")
    stopped.send(signal.SIGSTOP)
    assert small.run("rankrun -n 3 seq 100000 | wc -l").out == "300000\n"
    stopped.send(signal.SIGKILL)


def test_jobs_use_the_standing_agents(head):
    head.write("counting-ssh", '#!/bin/sh\necho >>logins\nexec ssh "$@"\n', mode=0o755)
    head.script("for _ in 1 2 3; do rankrun hostname; done")
    result = head.run(f"{POOL} {TWO_HOSTS} --ssh ./counting-ssh -- ./app")
    assert result.lines == ["n1"] * 6 + ["n2"] * 6
    assert head.read("logins") == "\n\n"


def test_jobs_find_each_other_by_a_published_name_for_as_long_as_its_job_lasts(pooled):
    pooled.script(NAME_SERVICE)
    look_up = "rankrun -n 2 ./app cmd=lookup_name service=ocean"
    server = pooled.start("rankrun -n 1 ./app cmd=publish_name service=ocean port=harbour")
    server.wait_for("rc=0")
    assert pooled.run(look_up).out.count("port=harbour") == 2
    pooled.touch("end")
    server.finish()
    assert "harbour" not in pooled.run(look_up.replace("-n 2", "-n 4")).out


# --- Slots ---------------------------------------------------------------------------------------


def test_jobs_at_once_get_separate_cores(local):
    cpus = os.sched_getaffinity(0)
    if len(cpus) < 2:
        raise Unavailable("separate cores need two")
    pool = open_pool(local, "")
    local.script("awk '/Cpus_allowed_list/ { print $2 }' /proc/self/status; await test -e end")
    jobs = [local.start(f"rankrun -n {ranks} ./app") for ranks in (1, len(cpus) - 1)]
    for job in jobs:
        job.wait_for("\n")
    local.touch("end")
    assert sorted(int(line) for job in jobs for line in job.finish().lines) == sorted(cpus)
    close_pool(pool)


def test_jobs_start_in_order_unless_one_fits_beside_those_that_wait(small):
    small.script('((rank == 0)) && echo "$1" >>order; true')
    running = hold(small, 3)
    waiting = [queue(small, f"-n {ranks} ./app {name}") for name, ranks in (("a", 4), ("b", 3), ("c", 4))]
    small.run("rankrun -n 5 true", status=125)  # A refusal does not wait its turn.
    small.run("rankrun -n 1 ./app small")
    small.touch("end")
    for job in (running, *waiting):
        job.finish()
    assert small.read("order") == "small\na\nb\nc\n"


@pytest.mark.parametrize("number, status", [(signal.SIGTERM, 143), (signal.SIGKILL, -signal.SIGKILL)])
def test_a_job_that_stops_waiting_lets_the_next_one_in(small, number, status):
    running = hold(small, 3)
    leaver = queue(small, "-n 4 touch ran")
    small.run("for i in $(seq 32); do rankrun -n 1 true; done")  # No more may pass it.
    follower = queue(small, "-n 1 true")
    leaver.send(number)
    leaver.finish(status)
    follower.finish()
    small.touch("end")
    running.finish()
    assert not (small.directory / "ran").exists()


def test_a_job_that_can_never_fit_is_refused_unless_it_oversubscribes(pooled):
    assert pooled.run("rankrun -n 5 true", status=125).says("never fit", "4 slots", "--oversubscribe")
    assert pooled.run("rankrun -n 5 --oversubscribe pmi1_client").out.count("read 5") == 5


def test_a_job_may_choose_its_hosts_or_its_shape(head):
    pool = open_pool(head, "--hosts n[1-3]:2")
    assert head.run("rankrun --hosts n3:1,n2:2 --label hostname").lines == ["0: n3", "1: n2", "2: n2"]
    assert head.run("rankrun --hosts n4 true", status=125).says("n4 is not in the pool", "n[1-3]")
    assert head.run("rankrun --hosts n1:3 true", status=125).says("never fit", "3 slots on one host")
    running = hold(head, 2)
    assert head.run("rankrun -n 2 --ppn 1 hostname").lines == ["n2", "n3"]
    assert head.run("rankrun -n 3 pmix_client").err == ""
    head.touch("end")
    running.finish()
    close_pool(pool)


@pytest.mark.parametrize("driver", [
    "xargs -a numbers -P 8 -I{} rankrun -n 1 ./app {}", "make -s -j 8", "ctest -Q -j 8",
    "parallel -j 8 -a numbers rankrun -n 1 ./app"], ids=lambda driver: driver.split()[0])
def test_ordinary_tools_drive_an_ensemble(head, driver):
    require_command(driver.split()[0])
    numbers = [str(number) for number in range(16)]
    head.script("    exec >>log" + TAKE_A_SLOT)
    head.write("numbers", "\n".join(numbers))
    head.write("Makefile", f"all: {' '.join(numbers)}\n{' '.join(numbers)}:; rankrun -n 1 ./app $@\n")
    head.write("CTestTestfile.cmake", "".join(f"add_test(t{n} rankrun -n 1 ./app {n})\n" for n in numbers))
    assert head.run(f"{POOL} {TWO_HOSTS} -- {driver}").err == ""
    assert sorted(head.read("log").splitlines()) == sorted(f"done {number}" for number in numbers)


def test_a_batch_script_pools_its_allocation_in_one_step(shared_slurm):
    shared_slurm.script('echo "task $SLURM_PROCID $SLURMD_NODENAME $ADDED $CHANGED ${REMOVED-gone}"', "show")
    shared_slurm.script(TAKE_A_SLOT)
    shared_slurm.script("""
        ADDED=added CHANGED=new env -u REMOVED rankrun ./show && seq 8 | xargs -P 8 -n 1 rankrun -n 1 ./app
        echo "steps: $(squeue -h -s -j "$SLURM_JOB_ID" -o %i | grep -vc batch)"
    """, "sweep")
    script = f"CHANGED=old REMOVED=old {POOL} -- ./sweep"
    job = SlurmJob(shared_slurm, "-N2 --ntasks-per-node=2", script).finish()
    assert job.lines_with("task") == [f"task {rank} n{rank // 2 + 1} added new gone" for rank in range(4)]
    assert (len(job.lines_with("done")), job.lines_with("steps")) == (8, ["steps: 1"])


def test_a_cancelled_batch_job_leaves_nothing_of_its_pool(shared_slurm):
    shared_slurm.script("setsid sleep infinity & echo ready; exec sleep infinity")
    job = SlurmJob(shared_slurm, "-N2", f"{POOL} -- rankrun ./app")
    job.wait_for("ready", 2)
    shared_slurm.run(f"scancel {job.id}")
    job.finish("CANCELLED")


# --- Lost hosts and strangers --------------------------------------------------------------------


@pytest.mark.parametrize("how", ["killed", pytest.param("killed_under_srun", marks=pytest.mark.slurm),
                                 pytest.param("cut", marks=pytest.mark.release_only)])
def test_a_lost_host_fails_only_the_jobs_on_it(request, head, cluster, how):
    if how == "killed_under_srun":
        pool = open_pool(request.getfixturevalue("shared_slurm"), "", SALLOC)
    else:
        pool = open_pool(head, f"{TWO_HOSTS} --lost-timeout {1.5 if how == 'cut' else 1000}")
    doomed, bystander = hold(head, 2, options="--hosts n1:1,n2:1"), hold(head, 1, options="--hosts n2")
    too_large, patient = queue(head, "-n 3 true"), queue(head, "-n 1 --hosts n2 hostname")
    if how == "cut":
        cluster.cut("n1")
    else:
        head.agents()["n1"].send(signal.SIGKILL)
    assert doomed.finish(125).says("n1")
    assert too_large.finish(125).says("never fit", "2 slots")
    assert patient.finish().out == "n2\n"
    assert head.run("rankrun --hosts n1 true", status=125).says("lost n1")
    head.touch("end")
    assert bystander.finish().err == ""
    assert head.run("rankrun hostname").lines == ["n2", "n2"]
    assert close_pool(pool).says("n1", "goes on without")


def test_another_user_is_refused_at_both_ends(small):
    if os.geteuid() != 0:
        raise Unavailable("acting as another user needs root")
    shutil.copy(RANKRUN, small.directory)
    stranger = "setpriv --reuid=61001 --regid=65534 --clear-groups"
    assert small.run(f"{stranger} ./rankrun -n 1 true", status=125).says("another user")
    small.write("knock.py", """
        import os, socket, sys
        os.seteuid(int(sys.argv[1]))
        with socket.socket(socket.AF_UNIX) as door:
            door.connect("\\0" + os.environ["RANKRUN_POOL"])
            print("greeted" if door.recv(1) else "turned away")
    """)
    answers = [small.run(f"{sys.executable} knock.py {user}").out for user in (0, 61001)]
    assert answers == ["greeted\n", "turned away\n"]


# --- The pool's own end --------------------------------------------------------------------------


@pytest.mark.parametrize("command, status, words", [
    ("sh -c 'exit 7'", 7, ""), ("sh -c 'kill -USR1 $$'", 138, ""), ("./bare", 5, ""),
    ("./missing", 127, "missing"), ("./data", 126, "data"), ("", 125, "needs a command")])
def test_the_status_is_the_commands(local, command, status, words):
    local.write("bare", "exit 5\n", mode=0o755)
    local.touch("data")
    result = local.run(f"{POOL} -- {command}", status=status)
    assert words in result.err and bool(words) == bool(result.err)


def test_the_command_does_not_run_if_a_host_cannot_be_started(head):
    result = head.run(f"{POOL} --hosts n1 --agent-path /missing -- echo ran", status=125)
    assert result.says("n1") and result.out == ""


def test_a_job_after_the_pools_end_is_told_so(local):
    close_pool(open_pool(local, ""))
    assert local.run("rankrun -n 1 true", status=125).says("has ended", "unset RANKRUN_POOL")


@pytest.fixture(params=["--ppn 4", TWO_HOSTS], ids=["one_host", "ssh"])
def busy(request):
    """A shell, and a command that fills a pool with two jobs and leaves a third waiting."""
    site = request.getfixturevalue("head" if request.param == TWO_HOSTS else "local")
    site.write("three", "1\n2\n3\n")
    # The ranks take a while over TERM, as those that save their state do.
    site.script("trap 'sleep 0.2; echo saved; exit' TERM; echo ready; while :; do sleep 1 & wait; done")
    return site, f"{POOL} {request.param} -- xargs -a three -P 3 -n 1 rankrun -n 2 ./app"


def test_ctrl_c_gives_the_ranks_their_grace_and_the_pool_dies_of_it(busy):
    site, command = busy
    pool = site.start_on_terminal(command)
    pool.wait_for("ready", 4)
    pool.type(CTRL_C)
    assert pool.finish(-signal.SIGINT).out.count("saved") >= 4


def test_term_reaches_the_command_and_then_the_jobs_that_it_leaves(busy):
    site, command = busy
    pool = site.start(command)
    pool.wait_for("ready", 4)
    pool.send(signal.SIGTERM)
    assert pool.finish(143).out.count("saved") >= 4


def test_a_killed_pool_leaves_nothing(busy):
    site, command = busy
    site.script(f"{command.partition(' -- ')[2]} & exec sleep infinity", "sweep")
    pool = site.start(f"{command.partition(' -- ')[0]} -- ./sweep")
    pool.wait_for("ready", 4)
    pool.send(signal.SIGKILL)
    assert pool.finish(-signal.SIGKILL).says("the pool has ended")


def test_ctrl_z_suspends_the_pools_jobs_and_fg_resumes_them(head):
    def stopped():
        return [process.is_stopped() for process in head.processes("signal_reporter")]

    shell = head.type_at_prompt(f"{POOL} --hosts n1,n2 -- rankrun signal_reporter")
    shell.wait_for("ready", 2)
    shell.type(CTRL_Z)
    shell.wait_for("prompt> ", 2)
    wait_until(lambda: stopped() == [True, True], "the ranks to stop")
    shell.type("fg\n")
    wait_until(lambda: stopped() == [False, False], "the ranks to continue")
    shell.type(CTRL_C)
    shell.wait_for("prompt> ", 3)
    shell.type("exit\n")
    shell.finish(130)


# --- Many jobs -----------------------------------------------------------------------------------


def test_jobs_leave_no_descriptors_or_files_in_the_pool_or_its_agents(head):
    """Memory takes thousands of jobs to judge, so bench/ does that."""
    def descriptors():
        return {process.host: len(list(Path(f"/proc/{process.pid}/fd").iterdir()))
                for process in head.processes() if process.is_agent or process.name == "rankctl"}

    pool = open_pool(head, TWO_HOSTS)
    head.script("""
        rankrun -n 4 pmix_client && rankrun -n 3 pmix_client direct && rankrun -n 3 pmi1_client &&
            ! rankrun -n 4 false && ! rankrun -n 4 ./missing
    """)
    head.run("./app")
    wait_until(lambda: not head.machine.litter(), "the first jobs' files to go")
    before = descriptors()
    head.run("seq 8 | xargs -P 3 -n 1 ./app")
    wait_until(lambda: all(count <= before[host] for host, count in descriptors().items())
               and not head.machine.litter(), f"no files, and descriptors back at {before}")
    assert len(before) == 3
    close_pool(pool)


@pytest.mark.release_only
def test_pmix_jobs_leave_no_memory_in_an_agent(head):
    def kilobytes_after(jobs):
        head.run(f"for _ in $(seq {jobs}); do rankrun pmix_client || exit; done")
        return int(head.agents()["n1"].proc_file("status").partition("RssAnon:")[2].split()[0])

    pool = open_pool(head, "--hosts n1:2")
    before = kilobytes_after(10)
    assert kilobytes_after(80) - before < 700
    close_pool(pool)
