"""What mpirun and mpiexec do about signals and failures, beside the real ones."""

import signal

import pytest

from harness.srun import COMPAT
from programs import MPI_BUILDS

both = pytest.mark.parametrize("is_ours", [False, True], ids=["real", "ours"])


def launcher(site, name, is_ours):
    build = MPI_BUILDS[name]
    site.load(build)
    site.environment |= {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}
    return COMPAT / ("mpirun" if name == "openmpi4" else "mpiexec.hydra") if is_ours else build.launcher


@both
@pytest.mark.parametrize("name, number", [("openmpi4", signal.SIGUSR1), ("openmpi4", signal.SIGALRM),
                                          ("mpich5", signal.SIGUSR1)])
def test_a_signal_reaches_the_program_behind_a_wrapper(head, name, number, is_ours):
    head.write("program.py", f"""
        import signal
        signal.pthread_sigmask(signal.SIG_BLOCK, [{number}])
        print("ready", flush=True)
        print("got", int(signal.sigwait([{number}])))
    """)
    head.script(f"trap : {number}; python3 program.py; true")
    job = head.start(f"{launcher(head, name, is_ours)} -n 1 ./app")
    job.wait_for("ready")
    job.send(number)
    assert f"got {number}" in job.finish().out


@both
def test_under_hydra_a_farm_outlives_a_failed_task(head, is_ours):
    head.script("""
        ((PMI_RANK == 0)) && { echo $$ >first; exit 3; }
        await test -s first; sleep 0.5; echo done
    """)
    assert head.run(f"{launcher(head, 'mpich5', is_ours)} -n 3 ./app", 3).lines.count("done") == 2


def test_under_hydra_ranks_do_not_wait_for_a_failed_task(head):
    head.script(f"((PMI_RANK == 0)) && exit 3; exec {MPI_BUILDS['mpich5'].mpi_probe()}")
    assert head.run(f"{launcher(head, 'mpich5', True)} -n 2 ./app", 3).says("rank 0")


def test_open_mpi_can_be_told_that_ranks_need_not_finalize(head):
    head.write("program.py", """
        import os
        from mpi4py import MPI
        MPI.COMM_WORLD.Barrier()
        os._exit(0)
    """)
    line = f"{launcher(head, 'openmpi4', True)} --oversubscribe -n 2"
    head.run(f"{line} --mca orte_allowed_exit_without_sync 1 python3 program.py")
    assert head.run(f"{line} python3 program.py", 1).says("finalize")
