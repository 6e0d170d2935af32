"""Nothing survives the job."""

import signal

import pytest

from cluster import wait_until
from programs import MPI_BUILDS

# Each rank leaves a child, a child in a session of its own, and an orphan that ignores TERM and has
# no environment to be recognised by. All of them hold the rank's stdout open.
LEAVE_STRAYS = """
    sleep infinity &
    setsid sleep infinity &
    (trap '' TERM; setsid env -i CLUSTER_DIR="$CLUSTER_DIR" sleep infinity &)
"""


def start_job_with_strays(site, options="", then="await test -e end"):
    site.script(LEAVE_STRAYS + f"    {then}")
    job = site.start(f"rankrun -n 2 --grace 0.1 {options} ./app")
    wait_until(lambda: len(strays(site)) == 6, "the strays to start")
    return job


def strays(site):
    return [process for process in site.processes("sleep") if process.arguments[1:] == ("infinity",)]


def test_strays_are_gone_when_the_job_succeeds(site):
    job = start_job_with_strays(site)
    site.touch("end")
    job.finish()
    assert strays(site) == []


def test_strays_are_gone_when_the_job_fails(site):
    job = start_job_with_strays(site, then="await test -e end.$rank; exit 3")
    site.touch("end.1")
    job.finish(3)
    assert strays(site) == []


def test_strays_are_gone_when_the_job_is_interrupted(site):
    job = start_job_with_strays(site)
    job.send(signal.SIGINT)
    job.finish(130)
    assert strays(site) == []


def test_keep_strays_spares_them_and_does_not_wait_for_their_pipes(site):
    job = start_job_with_strays(site, "--keep-strays")
    site.touch("end")
    job.finish()
    wait_until(lambda: not any(process.is_launcher for process in site.processes()), "rankrun to be gone")
    assert len(strays(site)) == 6
    site.machine.reset()


def test_a_stray_that_keeps_writing_does_not_hold_up_the_exit(site):
    site.run("rankrun -n 2 --grace 0.1 sh -c 'setsid yes &' >/dev/null")


def test_strays_that_keep_forking_are_ended(site):
    site.script("setsid bash -c 'touch forking.$0; while :; do (setsid sleep infinity &); sleep 0.005; done' "
                "$rank & await test -e forking.$rank")
    site.run("rankrun -n 2 --grace 0.1 ./app")
    assert strays(site) == []


def test_killing_rankrun_leaves_nothing(site):
    job = start_job_with_strays(site, then="exec pmix_client hang")
    job.wait_for("ready", 2)
    job.send(signal.SIGKILL)
    site.wait_until_clean()


def test_killing_rankruns_process_group_leaves_nothing(site):
    job = start_job_with_strays(site, then="exec pmix_client hang")
    job.wait_for("ready", 2)
    site.run(f"kill -KILL -- -{job.pid}")
    site.wait_until_clean()


def test_killing_a_keeper_fails_the_job_and_leaves_nothing(site):
    job = start_job_with_strays(site, then="exec pmix_client hang")
    job.wait_for("ready", 2)
    keeper = next(process for process in site.processes("rank-keeper") if process.host in site.layout(2))
    keeper.send(signal.SIGKILL)
    assert job.finish(125).says(keeper.host)
    site.wait_until_clean()


def test_killing_rankrun_while_the_job_is_suspended_leaves_nothing(site):
    shell = site.type_at_prompt("rankrun -n 2 signal_reporter")
    shell.wait_for("ready", 2)
    shell.type("\x1a")
    shell.wait_for("prompt> ", 2)
    shell.type("kill -KILL %1; wait -f %1; kill -KILL $$\n")
    site.wait_until_clean()


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL], ids=["TERM", "KILL"])
def test_temporary_folders_go_under_tmpdir_and_are_removed(site, number):
    scratch = site.directory / "scratch"
    scratch.mkdir()
    job = site.start(f"env TMPDIR={scratch} rankrun -n 2 pmix_client hang")
    job.wait_for("ready", 2)
    assert list(scratch.glob("rankrun-*"))
    job.send(number)
    wait_until(lambda: not list(scratch.iterdir()), "the folders to be removed")


def test_the_next_job_removes_the_folders_of_one_that_was_killed_whole(site):
    scratch = site.directory / "scratch"
    scratch.mkdir()
    site.environment["TMPDIR"] = str(scratch)
    site.start("rankrun -n 2 pmix_client hang").wait_for("ready", 2)
    folders = set(scratch.iterdir())
    site.run("rankrun -n 2 pmix_client")
    assert set(scratch.iterdir()) == folders, "a running job keeps its own"

    launchers = [process for process in site.processes() if process.is_launcher]
    # Children first: a stopped process that loses its parent is woken.
    launchers.sort(key=lambda process: (not process.is_keeper, not process.is_agent))
    for number in (signal.SIGSTOP, signal.SIGKILL):
        for process in launchers:
            process.send(number)
    wait_until(lambda: not site.processes(), "the job to be gone")
    assert set(scratch.iterdir()) == folders != set()
    site.run("rankrun -n 2 pmix_client")
    assert not list(scratch.iterdir())


@pytest.mark.parametrize("limit", ["size=4k", "nr_inodes=1"])
def test_a_full_tmpdir_is_passed_over(head, cluster, limit):
    cluster.change("head", f"mount --mkdir -t tmpfs -o {limit} tmpfs /run/full", undo="umount /run/full")
    job = head.start("env TMPDIR=/run/full rankrun -n 2 pmix_client hang")
    job.wait_for("ready", 2)
    assert cluster.run("head", "ls -d /tmp/rankrun-*; ls /run/full").count("\n") == 1
    job.send(signal.SIGTERM)
    job.finish(143)


def test_the_next_job_removes_the_segments_of_one_that_was_killed_whole(head, cluster):
    head.load(MPI_BUILDS["mpich5"])
    job = head.start(f"rankrun -n 2 {MPI_BUILDS['mpich5'].mpi_probe()} hang")
    job.wait_for("ready", 2)
    [keeper] = head.processes("rank-keeper")
    job.send(signal.SIGSTOP)
    wait_until(head.processes("rankrun")[0].is_stopped, "rankrun to stop")
    keeper.send(signal.SIGKILL)
    job.send(signal.SIGKILL)
    job.finish(-signal.SIGKILL)
    wait_until(lambda: not head.processes(), "the job to be gone")
    assert any(path.name.startswith("mpich_shm") for path in cluster.litter())
    head.run("rankrun -n 1 pmix_client")
    assert cluster.litter() == []


def test_the_programs_own_files_in_shared_memory_are_kept(head):
    head.run("rankrun -n 1 sh -c 'echo kept >/dev/shm/results; kill -KILL $$'", 137)
    assert head.run("cat /dev/shm/results && rm /dev/shm/results").out == "kept\n"


def test_one_jobs_end_does_not_touch_another_job(site):
    other = site.start("rankrun -n 2 sh -c 'echo ready; until test -e go; do sleep 0.01; done; pmix_client'")
    other.wait_for("ready", 2)
    site.run("rankrun -n 2 pmix_client abort 0 7", 7)
    site.touch("go")
    assert other.finish().out.count("read 2") == 2


def test_the_temporary_folder_goes_while_folders_are_still_being_made_in_it(local):
    """The PMIx server does that if the job ends just as the server starts."""
    local.write("maker.py", """
        import contextlib, itertools, os, sys
        with contextlib.suppress(FileNotFoundError):
            for number in itertools.cycle(range(50)):
                with contextlib.suppress(FileExistsError):
                    os.mkdir(f"{sys.argv[1]}/made-{number}")
    """)
    local.script("""
        pmix_client
        folder=$(echo "$TMPDIR"/rankrun-*)
        python3 maker.py "$folder" &>/dev/null </dev/null &
        await test -e "$folder/made-49"
    """)
    local.run("mkdir tmp; TMPDIR=$PWD/tmp rankrun -n 1 --keep-strays ./app")
    assert list((local.directory / "tmp").iterdir()) == []


@pytest.mark.release_only
def test_it_is_waited_for_however_slowly_the_disk_removes_it(local):
    """strace slows each removal, so that all take longer than a keeper may be silent."""
    local.script('pmix_client; cd "$TMPDIR"/rankrun-*; mkdir $(seq 40)')
    result = local.run("mkdir tmp; TMPDIR=$PWD/tmp strace -f -o /dev/null -e inject=rmdir:delay_enter=280ms "
                       "rankrun -n 1 ./app")
    assert result.err == "" and list((local.directory / "tmp").iterdir()) == []


def test_a_segment_that_a_rank_makes_as_it_is_ended_goes_too(head, cluster):
    """As one does that is in MPI_Init then. Files that were there before, or have other names, are spared."""
    cluster.run("n1", "touch /dev/shm/ucx_shm_posix_older")
    head.script("""
        ((rank == 1)) && await test -e ready && exit 3
        trap 'touch /dev/shm/ucx_shm_posix_late /dev/shm/checkpoint; exit' TERM
        touch ready; await false
    """)
    head.run("rankrun --hosts n1:2 ./app", 3)
    assert cluster.run("n1", "ls /dev/shm; rm /dev/shm/*").split() == ["checkpoint", "ucx_shm_posix_older"]
