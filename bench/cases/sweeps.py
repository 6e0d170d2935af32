"""Files of jobs under "rankctl sweep". Every run has a new results folder, so that none resumes."""

import contextlib
import json
import os
import random
import shutil
import statistics
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from cluster import Cluster
from programs import program

from ..gauges import JobFailed
from ..launchers import BASE_ENVIRONMENT, Launcher, Shape
from ..outcome import Outcome
from ..race import HostStopwatch, Race, Stopwatch
from ..stopwatch import Request, Timing
from .growth import GOAL as MOST_GROWTH
from .launch import true
from .pools import RANKCTL

JOBS, NUMBERS, RESULTS = "jobs", "numbers", "results"  # in the cluster's folder, where the commands run
A_SLOT_FOR_EACH_CPU = Shape(len(os.sched_getaffinity(0)))
LIMIT_SECONDS = 900

SWEEP = Launcher("rankrun", lambda: RANKCTL, lambda shape: [
    "sweep", "--results", RESULTS, *(shape.host_options("--hosts") or ["--ppn", str(shape.ranks)]), JOBS])
PARALLEL = Launcher("GNU parallel", lambda: "/usr/bin/parallel",
                    lambda shape: ["-j", str(shape.ranks), "-a", NUMBERS])
XARGS = Launcher("xargs -P", lambda: "/usr/bin/xargs",
                 lambda shape: ["-P", str(shape.ranks), "-a", NUMBERS, "-n", "1"])


def _write_lines(path: Path, lines: Iterable[object]) -> None:
    path.write_text("".join(f"{line}\n" for line in lines))


def _trivial_jobs(count: int) -> list[str]:
    return [" ".join([*true(), str(number)]) for number in range(count)]


def _summary(count: int) -> str:
    """A sweep that has skipped jobs says more."""
    return f"{count} jobs: {count} succeeded\n"


def _run_sweep(cluster: Cluster, shape: Shape, lines: list[str]) -> tuple[Timing, list[float]]:
    """With each job's start, in seconds after the command's. The last word of stderr is the peak in kB."""
    _write_lines(cluster.folder / JOBS, lines)
    try:
        with contextlib.closing(HostStopwatch(cluster)) as watch:
            watch.measure(Request(true(), BASE_ENVIRONMENT, LIMIT_SECONDS, None))  # It is then ready.
            began = time.time()
            timing = watch.measure(Request([program("usage_meter"), *SWEEP.command(shape, [])],
                                           BASE_ENVIRONMENT, LIMIT_SECONDS, None))
        if timing.status != 0 or timing.out != _summary(len(lines)):
            raise JobFailed(f"status {timing.status}: {timing.out[:100]!r} {timing.err[:300]!r}")
        with (cluster.folder / RESULTS / "results.jsonl").open() as results:
            return timing, sorted(json.loads(line)["start_time"] - began for line in results)
    finally:
        shutil.rmtree(cluster.folder / RESULTS, ignore_errors=True)


@dataclass(frozen=True)
class _FreshResults:
    watch: Stopwatch
    folder: Path
    count: int

    def measure(self, request: Request) -> Timing:
        timing = self.watch.measure(request)
        if request.command[0] != RANKCTL:
            return timing
        # Not removed yet: a file system can be slow to make files just after it has removed many.
        with contextlib.suppress(FileNotFoundError):
            (self.folder / RESULTS).rename(self.folder / f"{RESULTS}.{time.monotonic_ns()}")
        is_wrong = timing.status == 0 and timing.out != _summary(self.count)
        return replace(timing, status=1, err=timing.out) if is_wrong else timing


@dataclass(frozen=True)
class SweepRace(Race):
    """Each entrant runs the job once for each number, with that number as its argument."""

    count: int = 2000

    @contextlib.contextmanager
    def stopwatch(self, cluster: Cluster) -> Iterator[Stopwatch]:
        _write_lines(cluster.folder / JOBS, _trivial_jobs(self.count))
        _write_lines(cluster.folder / NUMBERS, range(self.count))
        try:
            with super().stopwatch(cluster) as watch:
                yield _FreshResults(watch, cluster.folder, self.count)
        finally:
            for folder in cluster.folder.glob(f"{RESULTS}.*"):
                shutil.rmtree(folder)

    def command(self, launcher: Launcher, job: list[str]) -> list[str]:
        return launcher.command(self.shape, [] if launcher is SWEEP else job)


@dataclass(frozen=True)
class Occupancy:
    """A slot is busy only for the time that its rank was told to sleep. All else counts against the sweep."""

    title: str
    shape: Shape
    count: int = 500
    goal_percent: float = 95

    @property
    def hosts(self) -> int:
        return self.shape.remote_hosts

    def run(self, cluster: Cluster, rounds: int | None) -> Outcome:
        chance = random.Random(1)
        jobs = [(chance.choice((1, 1, 1, 2, 2, 4, 8)), round(chance.uniform(0.5, 1.5), 2))
                for _ in range(self.count)]
        lines = [f"-n {ranks} /bin/sleep {seconds}" for ranks, seconds in jobs]
        try:
            taken = statistics.median(_run_sweep(cluster, self.shape, lines)[0].seconds
                                      for _ in range(rounds or 1))
        except JobFailed as error:
            return Outcome("rankrun failed", passed=False, details=(str(error),))
        ideal = sum(ranks * seconds for ranks, seconds in jobs) / self.shape.ranks
        percent = 100 * ideal / taken
        return Outcome(f"{percent:.1f}% busy", f"{self.goal_percent:g}%", percent >= self.goal_percent,
                       (f"{taken:.2f} s, for {ideal:.2f} s of work in each slot",))


@dataclass(frozen=True)
class _Pace:
    megabytes: float
    seconds_to_first: float
    first_rate: float
    last_rate: float
    """Jobs started a second, in the first tenth of the jobs and in the last."""


@dataclass(frozen=True)
class LongFile:
    title: str
    count: int = 100_000
    most_slowdown: float = 1.2  # A fifth for noise, as in growth.py.
    hosts: int = 0

    def _pace(self, cluster: Cluster, count: int) -> _Pace:
        timing, starts = _run_sweep(cluster, A_SLOT_FOR_EACH_CPU, _trivial_jobs(count))
        tenth = count // 10
        return _Pace(int(timing.err.split()[-1]) * 1024 / 1e6, starts[0],
                     tenth / (starts[tenth] - starts[0]), tenth / (starts[-1] - starts[-1 - tenth]))

    def run(self, cluster: Cluster, rounds: int | None) -> Outcome:
        """Once, whatever the rounds, since it takes minutes."""
        try:
            paces = {count: self._pace(cluster, count) for count in (self.count // 10, self.count)}
        except JobFailed as error:
            return Outcome("rankrun failed", passed=False, details=(str(error),))
        short, long = paces.values()
        memory, wait = long.megabytes / short.megabytes, long.seconds_to_first / short.seconds_to_first
        # Work for each job could grow with the jobs that are done, or with those that are left.
        slowdown = max(long.first_rate / long.last_rate, (short.first_rate + short.last_rate) / 2
                       / long.first_rate)
        return Outcome(f"memory {memory:.1f}x, first start {wait:.1f}x, time for a job {slowdown:.2f}x",
                       f"under {MOST_GROWTH}, {MOST_GROWTH} and {self.most_slowdown:g}",
                       max(memory, wait) < MOST_GROWTH and slowdown < self.most_slowdown,
                       tuple(f"{count:>9,}: {pace.megabytes:6.1f} MB, first start after "
                             f"{pace.seconds_to_first:.2f} s, {pace.first_rate:.0f} jobs/s in the first "
                             f"tenth and {pace.last_rate:.0f} in the last" for count, pace in paces.items()))


CASES = {
    "sweep-2000": SweepRace("2,000 one-rank jobs, against GNU parallel and xargs -P", A_SLOT_FOR_EACH_CPU,
                            true, [PARALLEL], goal=0.33, floor_goal=2, ours=SWEEP, floor=XARGS, seconds=90,
                            limit_seconds=120),
    "sweep-lines": LongFile("Sweeps of 10,000 and 100,000 lines"),
    "sweep-busy": Occupancy("500 jobs of 1 to 8 ranks and about a second, on 2 hosts x 8", Shape(8, 2)),
}
