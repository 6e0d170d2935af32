"""Real MPI and OpenSHMEM libraries start as one world, and end with the right status."""

import signal

import pytest

from programs import MPI_BUILDS, SOURCES

every_build = pytest.mark.parametrize("build", MPI_BUILDS.values(), ids=MPI_BUILDS)
both_open_mpis = pytest.mark.parametrize("name", ["openmpi4", "openmpi5"])


def load_mpi(site, build):
    site.load(build)
    return build.mpi_probe()


def load_shmem(site, name):
    site.load(MPI_BUILDS[name])
    if name == "openmpi4":  # It crashes on the way out without this, under its own launcher too.
        site.environment["OMPI_MCA_memory"] = "^patcher"
    return MPI_BUILDS[name].shmem_probe()


def one_world(site, ranks):
    sharing = site.layout(ranks)
    return [f"rank {rank} of {ranks}: sum {sum(range(ranks))}, {sharing[host]} share memory"
            for rank, host in enumerate(site.rank_hosts(ranks))]


def reports(result):
    return [line for line in result.lines if line.startswith("rank ")]


@every_build
def test_ranks_form_one_world_and_neighbours_share_memory(site, build):
    probe = load_mpi(site, build)
    if build is MPI_BUILDS["mpich4"] and site.across_hosts:  # It may never finalize.
        job = site.start(f"rankrun -n 4 sh -c '{probe}; sleep infinity'")
        job.wait_for("share memory", times=4)
        job.send(signal.SIGTERM)
        result = job.finish(128 + signal.SIGTERM)
    else:
        result = site.run(f"rankrun -n 4 {probe}")
    assert reports(result) == one_world(site, 4)


@pytest.mark.release_only
@pytest.mark.parametrize("name", ["openmpi4", "mpich5"])
def test_hosts_may_hold_different_numbers_of_ranks(head, name):
    result = head.run(f"rankrun --hosts n1:1,head:2,n3:1 {load_mpi(head, MPI_BUILDS[name])}")
    assert reports(result) == [f"rank {rank} of 4: sum 6, {sharing} share memory"
                               for rank, sharing in enumerate([1, 2, 2, 1])]


@pytest.mark.release_only
def test_a_wrapper_script_may_start_the_mpi_program(site):
    site.script(f"{load_mpi(site, MPI_BUILDS['openmpi4'])}; echo wrapped")
    result = site.run("rankrun -n 2 ./app")
    assert reports(result) == one_world(site, 2)
    assert result.lines.count("wrapped") == 2


@pytest.mark.release_only
def test_open_mpi_is_one_world_under_the_variables_of_a_batch_script(local):
    probe = load_mpi(local, MPI_BUILDS["openmpi4"])
    result = local.run(f"rankrun -n 2 env SLURM_JOBID=1 SLURM_NODELIST=head {probe}")
    assert reports(result) == one_world(local, 2)


@pytest.mark.release_only
@every_build
@pytest.mark.parametrize("rank, code, status", [(0, 0, 0), (1, 7, 7), (0, 256, 255)])
def test_mpi_abort_decides_the_status(site, build, rank, code, status):
    result = site.run(f"rankrun -n 2 {load_mpi(site, build)} abort {rank} {code}", status)
    assert "last words" in result.out


@pytest.mark.release_only
@every_build
def test_a_crash_gives_its_signal(site, build):
    result = site.run(f"rankrun -n 2 {load_mpi(site, build)} crash 1", 128 + signal.SIGSEGV)
    assert "last words" in result.out
    assert result.says("rank 1")


@pytest.mark.release_only
@every_build
def test_a_crash_behind_a_script_decides_although_its_victims_abort_sooner(head, build):
    head.script(f"{load_mpi(head, build)} crash 1; status=$?; sleep 0.1; exit $status")
    assert head.run("rankrun --hosts n1:2,n2 ./app", 128 + signal.SIGSEGV).says("rank 1")


@pytest.mark.release_only
def test_a_crash_whose_script_goes_on_is_named_beside_the_abort_of_its_victim(head):
    head.script(f"{load_mpi(head, MPI_BUILDS['openmpi5'])} crash 1; sleep infinity")
    job = head.start("rankrun --hosts n1:2,n2 ./app")
    job.wait_for_message("the MPI program of rank 1 had already ended")
    assert job.finish(14).says("aborted the job")


@pytest.mark.release_only
@every_build
def test_exit_0_without_finalize_is_a_failure(site, build):
    assert site.run(f"rankrun -n 2 {load_mpi(site, build)} exit 1 0", 1).says("rank 1")


@pytest.mark.release_only
@pytest.mark.parametrize("name", ["openmpi4", "mpich5"])
@pytest.mark.parametrize("code, status", [(0, 1), (3, 3)])
def test_exit_before_init_ends_the_ranks_that_wait(site, name, code, status):
    site.script(f"((rank == 1)) && exit {code}; exec {load_mpi(site, MPI_BUILDS[name])}")
    assert site.run("rankrun -n 2 ./app", status).says("rank 1")


@pytest.mark.release_only
@every_build
def test_killing_rankrun_leaves_no_shared_memory_file(site, build):
    job = site.start(f"rankrun -n 3 {load_mpi(site, build)} hang")
    job.wait_for("ready", 3)
    job.send(signal.SIGKILL)
    site.wait_until_clean()


@pytest.mark.release_only
@both_open_mpis
def test_openshmem_ranks_reach_each_other(site, name):
    result = site.run(f"rankrun -n 4 {load_shmem(site, name)}")
    assert reports(result) == [f"rank {rank} of 4: follows {(rank - 1) % 4}" for rank in range(4)]


@pytest.mark.release_only
@both_open_mpis
@pytest.mark.parametrize("rank, code", [(0, 0), (1, 7)])
def test_shmem_global_exit_decides_the_status(site, name, rank, code):
    result = site.run(f"rankrun -n 2 {load_shmem(site, name)} abort {rank} {code}", code)
    assert "last words" in result.out


@pytest.mark.release_only
def test_mpi4py_runs(site):
    pytest.importorskip("mpi4py")
    site.load(MPI_BUILDS["openmpi4"])
    result = site.run(f"rankrun -n 4 /usr/bin/python3 {SOURCES}/mpi4py_hello.py")
    assert reports(result) == one_world(site, 4)


@pytest.mark.release_only
def test_intels_benchmark_runs(site):
    site.load(MPI_BUILDS["impi"])
    benchmark = MPI_BUILDS["impi"].launcher.with_name("IMB-MPI1")
    result = site.run(f"rankrun -n 2 {benchmark} PingPong Allreduce -msglog 2:4 -iter 5")
    assert result.out.count("#processes = 2") == 2
    assert "All processes entering MPI_Finalize" in result.out
