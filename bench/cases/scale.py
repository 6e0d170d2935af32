"""Launches on up to 200 hosts, and what they show a message and a byte to cost."""

import contextlib
import statistics
import subprocess
from dataclasses import dataclass

from cluster import Cluster
from programs import program

from ..gauges import JobFailed
from ..launchers import BASE_ENVIRONMENT, HYDRA_4, MPIRUN_4, OURS, Shape
from ..outcome import Outcome
from ..race import HostStopwatch, Output, Race
from ..stopwatch import Request
from .launch import true

MOST_HOSTS = 200
FANOUT = 16


class OnLargestCluster(Race):
    """All sizes share one cluster, which is slow to start."""

    @property
    def hosts(self) -> int:
        return MOST_HOSTS


def front_end_cpu_seconds(cluster: Cluster, rounds: int, value_bytes: int) -> float:
    """What the front end itself uses while the ranks pass so many fences. It is read between their marks."""
    job = [program("pmi1_client"), "fences", str(rounds), str(value_bytes)]
    command = cluster.command(cluster.launch_host, OURS.command(Shape(1, MOST_HOSTS), job), cluster.folder)
    with subprocess.Popen(command, env=BASE_ENVIRONMENT, stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                          bufsize=0) as launch:
        assert launch.stdin and launch.stdout
        nanoseconds = []
        for _ in range(2):
            if launch.stdout.readline() != b"mark\n":
                raise JobFailed("the ranks did not reach their mark")
            with open(f"/proc/{launch.pid}/schedstat") as counters:
                nanoseconds.append(int(counters.read().split()[0]))
            launch.stdin.write(b"\n")
    return (nanoseconds[1] - nanoseconds[0]) / 1e9


@dataclass(frozen=True)
class LinkCosts:
    """For each fence the front end gets one message from each child, and sends each the whole in return."""

    title: str
    hosts: int = MOST_HOSTS

    def run(self, cluster: Cluster, rounds: int | None) -> Outcome:
        fences, large_fences, value_bytes = 300, 30, 10_000
        try:
            empty = front_end_cpu_seconds(cluster, fences, 0)
            large = front_end_cpu_seconds(cluster, large_fences, value_bytes)
        except JobFailed as error:
            return Outcome("rankrun failed", passed=False, details=(str(error),))
        moved = large_fences * (FANOUT + 1) * MOST_HOSTS * value_bytes
        message = empty / (fences * 2 * FANOUT)
        return Outcome(f"{message * 1e6:.1f} us a message, {moved / large / 1e6:.0f} MB/s")


@dataclass(frozen=True)
class ManyPrograms:
    title: str
    hosts: int = 2

    def run(self, cluster: Cluster, rounds: int | None) -> Outcome:
        shape = Shape(500, self.hosts)
        sections = [word for _ in range(shape.ranks) for word in (":", "-n", "1", *true())][1:]
        commands = [[OURS.path(), *shape.host_options("--hosts"), *sections], OURS.command(shape, true())]
        with contextlib.closing(HostStopwatch(cluster)) as watch:
            runs = [[watch.measure(Request(command, BASE_ENVIRONMENT, 60, None)) for command in commands]
                    for _ in range(rounds or 7)]
        if problems := [problem for pair in runs for run in pair if (problem := Output().problem(run))]:
            return Outcome("rankrun failed", passed=False, details=(problems[0],))
        ratio = statistics.median(many.seconds / one.seconds for many, one in runs)
        return Outcome(f"{ratio:.2f} of one program's time", "1.2", ratio <= 1.2)


CASES = {
    "programs-1000": ManyPrograms("1,000 programs of one binary, against one of 1,000 ranks, on 2 hosts"),
    **{f"hosts-{count}": OnLargestCluster(f"/bin/true, {count} hosts x 1", Shape(1, count), true,
                                          [HYDRA_4, MPIRUN_4], goal=None, fewest_rounds=3, seconds=15,
                                          limit_seconds=60)
       for count in (25, 50, 100, MOST_HOSTS)},
    "link-costs": LinkCosts(f"The front end's CPU time for a message and a byte, {MOST_HOSTS} hosts"),
}
