"""Sending a file to every host, beside Slurm's sbcast. rankrun's time includes a launch, and the removal."""

import contextlib
import os
from collections.abc import Iterator

from cluster import Cluster
from programs import program

from ..batch_race import BatchRace
from ..gauges import Gauge, ready_job
from ..launchers import OURS, Launcher, Shape
from ..race import Stopwatch

MEGABYTES = 200
SOURCE = "payload"  # in the cluster's folder, where the commands run
TARGET = "/tmp/payload"

SBCAST = Launcher("sbcast", lambda: "/usr/bin/sbcast", lambda shape: ["--force", SOURCE, TARGET])
SHARED_DISK = Launcher("no launcher", lambda: "/usr/bin/srun", lambda shape: ["cp", SOURCE, TARGET])
COPYING = Launcher("rankrun", OURS.path, lambda shape: ["--copy-file", SOURCE, "/bin/true"])


@contextlib.contextmanager
def payload(cluster: Cluster) -> Iterator[None]:
    with (cluster.folder / SOURCE).open("wb") as file:
        for _ in range(MEGABYTES):
            file.write(os.urandom(1_000_000))
    try:
        yield
    finally:
        (cluster.folder / SOURCE).unlink()
        for host in cluster.nodes:
            cluster.path(host, TARGET).unlink(missing_ok=True)


class CopyRace(BatchRace):
    @contextlib.contextmanager
    def stopwatch(self, cluster: Cluster) -> Iterator[Stopwatch]:
        with payload(cluster), super().stopwatch(cluster) as watch:
            yield watch

    def command(self, launcher: Launcher, job: list[str]) -> list[str]:
        return launcher.command(self.shape, job)


def peak_of_copy(cluster: Cluster, shape: Shape) -> float:
    """Of the largest of rankrun's processes, on any host."""
    words = ["--copy-file", SOURCE, program("signal_reporter")]
    with payload(cluster), ready_job(cluster, shape, words, shape.ranks, status=143) as job:
        peak = max(process.peak_megabytes() for process in cluster.ps() if process.is_launcher)
        job.terminate()
        return peak


CASES = {
    "copy-16": CopyRace(f"{MEGABYTES} MB to 16 nodes, in a batch script", Shape(1, 16), list, [SBCAST],
                        goal=1.0, ours=COPYING, floor=SHARED_DISK, seconds=90, limit_seconds=120),
    "copy-memory": Gauge(f"Peak memory of any process, {MEGABYTES} MB to 16 hosts over ssh", Shape(1, 16),
                         peak_of_copy, "MB", goal=64),
}
