"""Real Parsl, unchanged, whose MPI tasks are jobs of a pool."""

import json

import pytest

from harness.frameworks import installed
from harness.pools import POOL
from harness.srun import COMPAT
from programs import MPI_BUILDS

pytestmark = [pytest.mark.frameworks, pytest.mark.release_only]

WORKFLOW = """
    import json
    import sys

    import parsl
    from parsl.app.errors import BashExitFailure
    from parsl.executors import MPIExecutor
    from parsl.launchers import SimpleLauncher
    from parsl.providers import LocalProvider


    @parsl.bash_app
    def mpi_task(command, stdout, stderr, parsl_resource_specification):
        return f"$PARSL_MPI_PREFIX {command}"


    def submit(name, nodes, command):
        return mpi_task(command, stdout=f"{name}.out", stderr=f"{name}.err",
                        parsl_resource_specification={"num_nodes": nodes, "ranks_per_node": 2})


    def status_of(task):
        try:
            return task.result()
        except BashExitFailure as failure:
            return failure.exitcode


    executor = MPIExecutor(address="127.0.0.1", mpi_launcher="mpiexec", max_workers_per_block=2,
                           provider=LocalProvider(launcher=SimpleLauncher()))
    with parsl.load(parsl.Config(executors=[executor], usage_tracking=0)):
        probe = sys.argv[1]
        tasks = {"left": submit("left", 1, f"./meet {probe}"), "right": submit("right", 1, f"./meet {probe}")}
        statuses = {name: status_of(task) for name, task in tasks.items()}
        statuses["failing"] = status_of(submit("failing", 1, f"{probe} abort 1 7"))
        statuses["wide"] = status_of(submit("wide", 2, f"./meet {probe}"))
    print(json.dumps(statuses))
"""


def test_mpi_tasks_run_side_by_side_on_a_pool_and_one_that_fails_harms_no_other(head):
    build = MPI_BUILDS["openmpi4"]
    head.load(build)
    python = installed("parsl")
    head.environment["PATH"] = f"{COMPAT}:{head.directory}:{head.environment['PATH']}:{python.parent}"
    head.environment |= {"PBS_NODEFILE": str(head.directory / "nodes"), "TMPDIR": str(head.directory)}
    head.write("nodes", "n1\nn2\n")
    head.write("workflow.py", WORKFLOW)
    # The two narrow tasks can end only if they run at once.
    head.script('touch "on-$HOSTNAME"; await test -e on-n1 -a -e on-n2; echo "on $HOSTNAME"; exec "$@"',
                "meet")
    head.script("exit 1", "ssh")  # Outside the pool, a task would have to log in.
    result = head.run(f"{POOL} --hosts n1:2,n2:2 --ssh /usr/bin/ssh -- "
                      f"{python} workflow.py {build.mpi_probe()}")
    assert json.loads(result.out) == {"left": 0, "right": 0, "failing": 7, "wide": 0}

    def said(task, start):
        return sorted(line for line in head.read(f"{task}.out").splitlines() if line.startswith(start))

    assert sorted([said("left", "on "), said("right", "on ")]) == [["on n1"] * 2, ["on n2"] * 2]
    for task, size in (("left", 2), ("right", 2), ("wide", 4)):
        assert said(task, "rank ") == [f"rank {rank} of {size}: sum {sum(range(size))}, 2 share memory"
                                       for rank in range(size)]
    assert "rankrun: " in head.read("failing.err") and "code 7" in head.read("failing.err")
