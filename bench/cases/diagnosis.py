"""Looking into a running job."""

import json
import subprocess
import time

from cluster import Cluster
from programs import RANKRUN, program

from ..gauges import LIMIT_SECONDS, Gauge, JobFailed, ready_job
from ..launchers import BASE_ENVIRONMENT, Shape
from ..race import Race


def stacks_seconds(cluster: Cluster, shape: Shape) -> float:
    """The ranks sleep: hosts that share a machine have no cores for ranks that spin in MPI."""
    command = cluster.command(cluster.launch_host, [str(RANKRUN.with_name("rankctl")), "stacks", "--json"])
    with ready_job(cluster, shape, [program("signal_reporter")], shape.ranks, status=143) as job:
        start = time.perf_counter()
        answer = subprocess.run(command, env=BASE_ENVIRONMENT, capture_output=True, timeout=LIMIT_SECONDS)
        seconds = time.perf_counter() - start
        tops = json.loads(answer.stdout)["stacks"] if answer.returncode == 0 else []
        if [(top["function"], top["count"]) for top in tops] != [("main", shape.ranks)]:
            raise JobFailed(f"wrong stacks: {answer.stdout[-300:]!r} {answer.stderr!r}")
        job.terminate()
    return seconds


CASES: dict[str, Race | Gauge] = {
    "stacks-16x16": Gauge("rankctl stacks, 16 hosts x 16", Shape(16, 16), stacks_seconds, "s",
                          goal=3, rounds=3),
}
