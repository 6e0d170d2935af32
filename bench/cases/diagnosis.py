"""Looking into a running job, and being ready to look into a crash."""

import contextlib
import json
import statistics
import subprocess
import time
from dataclasses import dataclass

from cluster import Cluster
from programs import RANKRUN, SOURCES, program, require_command

from ..gauges import LIMIT_SECONDS, Gauge, JobFailed, ready_job
from ..launchers import BASE_ENVIRONMENT, OURS, Shape
from ..outcome import Outcome
from ..race import HostStopwatch, Output
from ..ratio import ratio_of
from ..stopwatch import Request

PYTHON_RANK = ["/usr/bin/python3", "-S", str(SOURCES / "pause_meter.py")]
MELT = """lattice fcc 0.8442
region box block 0 10 0 10 0 10
create_box 1 box
create_atoms 1 box
mass 1 1.0
velocity all create 3.0 87287 loop geom
pair_style lj/cut 2.5
pair_coeff 1 1 1 1
fix 1 all nve
run 2000
"""


def _rankctl(cluster: Cluster, *arguments: str) -> "subprocess.CompletedProcess[bytes]":
    command = cluster.command(cluster.launch_host, [str(RANKRUN.with_name("rankctl")), *arguments])
    return subprocess.run(command, env=BASE_ENVIRONMENT, capture_output=True, timeout=LIMIT_SECONDS)


def _take_stacks(cluster: Cluster, shape: Shape, outermost: str) -> float:
    """The seconds that it takes."""
    start = time.perf_counter()
    answer = _rankctl(cluster, "stacks", "--json")
    seconds = time.perf_counter() - start
    tops = json.loads(answer.stdout)["stacks"] if answer.returncode == 0 else []
    if [(top["function"], top["count"]) for top in tops] != [(outermost, shape.ranks)]:
        raise JobFailed(f"wrong stacks: {answer.stdout[-300:]!r} {answer.stderr!r}")
    return seconds


def stacks_seconds(cluster: Cluster, shape: Shape) -> float:
    """The ranks sleep: hosts that share a machine have no cores for ranks that spin in MPI."""
    with ready_job(cluster, shape, [program("signal_reporter")], shape.ranks, status=143) as job:
        seconds = _take_stacks(cluster, shape, "main")
        job.terminate()
    return seconds


def python_stacks_seconds(cluster: Cluster, shape: Shape) -> float:
    with ready_job(cluster, shape, PYTHON_RANK, shape.ranks, status=143) as job:
        seconds = _take_stacks(cluster, shape, "<module>")
        job.terminate()
    return seconds


def longest_pause_milliseconds(cluster: Cluster, shape: Shape) -> float:
    """Of any rank, by its own account. It includes the rank's wait for a CPU once it is let go."""
    with ready_job(cluster, shape, PYTHON_RANK, shape.ranks, status=143) as job:
        assert job.stdout
        _take_stacks(cluster, shape, "<module>")
        _rankctl(cluster, "signal", "USR1")
        lines = [job.stdout.readline() for _ in range(shape.ranks)]
        if not all(lines):
            raise JobFailed("not every rank has said for how long it was stopped")
        job.terminate()
    return 1e3 * max(map(float, lines))


@dataclass(frozen=True)
class BacktraceCost:
    """Runs with and without --backtrace, in pairs whose order alternates."""

    title: str
    shape: Shape
    goal_percent: float
    rounds: int = 40
    hosts: int = 0

    def _pairs(self, watch: HostStopwatch, job: list[str], count: int) -> tuple[list[float], list[float]]:
        times: dict[str, list[float]] = {"--backtrace": [], "--no-backtrace": []}
        for number in range(count):
            for option in sorted(times, reverse=number % 2 == 1):
                command = OURS.command(self.shape, [option, *job])
                timing = watch.measure(Request(command, BASE_ENVIRONMENT, LIMIT_SECONDS, None))
                if problem := Output().problem(timing):
                    raise JobFailed(problem)
                times[option].append(timing.seconds)
        return times["--backtrace"], times["--no-backtrace"]

    def run(self, cluster: Cluster, rounds: int | None) -> Outcome:
        (cluster.folder / "melt.in").write_text(MELT)
        # Ranks that spin would make any other work on the machine count many times over.
        lammps = ["--fast-start", "--env", "OMPI_MCA_mpi_yield_when_idle=1",
                  str(require_command("lmp")), "-in", "melt.in", "-log", "none"]
        try:
            with contextlib.closing(HostStopwatch(cluster)) as watch:
                idle = self._pairs(watch, ["/bin/true"], 50)
                traced, plain = self._pairs(watch, lammps, rounds or self.rounds)
        except JobFailed as error:
            return Outcome("rankrun failed", passed=False, details=(str(error),))
        ratio = ratio_of(traced, plain)
        assert ratio
        added, low, high = (100 * (value - 1) for value in (ratio.median, ratio.low, ratio.high))
        fixed = statistics.median(one - other for one, other in zip(*idle))
        return Outcome(f"{added:+.1f}% ({low:+.1f} to {high:+.1f})", f"under {self.goal_percent:g}%",
                       added < self.goal_percent,
                       (f"LAMMPS takes {statistics.median(plain):.2f} s without it, in {len(plain)} runs",
                        f"it adds {fixed * 1e3:.2f} ms to /bin/true"))


CASES = {
    "stacks-16x16": Gauge("rankctl stacks, 16 hosts x 16", Shape(16, 16), stacks_seconds, "s",
                          goal=3, rounds=3),
    "stacks-python": Gauge("rankctl stacks, 16 hosts x 16 Python ranks", Shape(16, 16), python_stacks_seconds,
                           "s", goal=2, rounds=3),
    "stacks-pause": Gauge("The longest that it stops one of those ranks", Shape(16, 16),
                          longest_pause_milliseconds, "ms", goal=50, rounds=3),
    "backtrace-cost": BacktraceCost("What --backtrace adds to a LAMMPS job of 2 ranks", Shape(2),
                                    goal_percent=1),
}
