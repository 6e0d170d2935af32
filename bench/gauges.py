"""Figures of rankrun alone: memory, idle CPU, and the time that an abort takes."""

import contextlib
import statistics
import subprocess
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from cluster import Cluster, Process
from programs import program

from .launchers import BASE_ENVIRONMENT, OURS, Shape
from .outcome import Outcome

LIMIT_SECONDS = 60
IDLE_SECONDS = 10


class JobFailed(Exception):
    pass


@dataclass(frozen=True)
class Gauge:
    title: str
    shape: Shape
    measure: Callable[[Cluster, Shape], float]
    unit: str
    goal: float
    """The figure must stay under this."""
    rounds: int = 1

    @property
    def hosts(self) -> int:
        return self.shape.remote_hosts

    def run(self, cluster: Cluster, rounds: int | None) -> Outcome:
        try:
            values = [self.measure(cluster, self.shape) for _ in range(rounds or self.rounds)]
        except JobFailed as error:
            return Outcome("rankrun failed", passed=False, details=(str(error),))
        median = statistics.median(values)
        return Outcome(f"{median:.2f} {self.unit}", f"under {self.goal:g}", median < self.goal)


@contextlib.contextmanager
def ready_job(cluster: Cluster, shape: Shape, job: list[str], ready_lines: int,
              status: int) -> Iterator["subprocess.Popen[bytes]"]:
    """A job that has printed "ready" so many times. The block must make it end with `status`."""
    command = cluster.command(cluster.launch_host, OURS.command(shape, job), cluster.folder)
    with subprocess.Popen(command, env=BASE_ENVIRONMENT, stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout
        limit = threading.Timer(LIMIT_SECONDS, process.kill)
        limit.start()
        try:
            if not all(process.stdout.readline() == b"ready\n" for _ in range(ready_lines)):
                raise JobFailed(f"the ranks did not start: {process.communicate()[1]!r}")
            yield process
            errors = process.communicate()[1]
            if process.returncode != status:
                raise JobFailed(f"status {process.returncode}, not {status}: {errors!r}")
        finally:
            limit.cancel()
            process.kill()


@contextlib.contextmanager
def _idle_job(cluster: Cluster, shape: Shape) -> Iterator[list[list[Process]]]:
    """rankrun's own processes on each host that has ranks, while those ranks do nothing."""
    with ready_job(cluster, shape, [program("signal_reporter")], shape.ranks, status=143) as job:
        own = [process for process in cluster.ps() if process.is_launcher]
        hosts = cluster.nodes[:shape.remote_hosts] or [cluster.launch_host]
        by_host = [[process for process in own if process.host == host] for host in hosts]
        if not all(by_host):
            raise JobFailed("a host has ranks but no process that is recognised as rankrun's")
        yield by_host
        job.terminate()


def peak_megabytes(cluster: Cluster, shape: Shape) -> float:
    """On the worst host. Pages that the agent and its keeper share are counted twice."""
    with _idle_job(cluster, shape) as hosts:
        return max(sum(process.peak_megabytes() for process in host) for host in hosts)


def idle_cpu_percent(cluster: Cluster, shape: Shape) -> float:
    """Of one core, on the worst host."""
    with _idle_job(cluster, shape) as hosts:
        def used() -> list[float]:
            return [sum(process.cpu_seconds() for process in host) for host in hosts]

        before = used()
        time.sleep(IDLE_SECONDS)
        return max(end - start for start, end in zip(before, used())) / IDLE_SECONDS * 100


def abort_over_launch(cluster: Cluster, shape: Shape) -> float:
    """The time from an abort to rankrun's exit, over the time until every rank was running."""
    job = [program("pmi1_client"), "abort-on-input"]
    start = time.perf_counter()
    with ready_job(cluster, shape, job, ready_lines=1, status=7) as process:
        launched = time.perf_counter()
        assert process.stdin
        process.stdin.write(b"\n")
        process.stdin.flush()
        process.wait()
        return (time.perf_counter() - launched) / (launched - start)
