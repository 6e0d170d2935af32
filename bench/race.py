"""Runs rankrun and its peers in turn on one job, checks every result, and compares the medians."""

import contextlib
import json
import statistics
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Protocol

from cluster import Cluster, Process, wait_until
from cluster.processes import end_processes

from . import stopwatch
from .launchers import BARE, BASE_ENVIRONMENT, OURS, Launcher, Shape
from .outcome import Outcome
from .stopwatch import Request, Timing

FAILURES_BEFORE_GIVING_UP = 2


@dataclass(frozen=True)
class Output:
    """What a run must print: so many times `text`, after passing through `reader` (see Request)."""

    text: str = ""
    times: int = 0
    reader: str | None = None

    def problem(self, timing: Timing) -> str | None:
        if timing.status is None:
            return "ran past the time limit"
        if timing.status != 0:
            return f"status {timing.status}: {timing.err.strip()[:200]!r}"
        if self.text and timing.out.count(self.text) != self.times:
            return f"wrong output: {timing.out[:200]!r}"
        return None


@dataclass
class Entrant:
    launcher: Launcher
    seconds: list[float] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)

    @property
    def median(self) -> float:
        return statistics.median(self.seconds)

    def describe(self) -> str:
        parts = []
        if self.seconds:
            parts.append(f"{self.median * 1e3:9.2f} ms  ({min(self.seconds) * 1e3:.2f} to "
                         f"{max(self.seconds) * 1e3:.2f}, {len(self.seconds)} runs)")
        if self.problems:
            parts.append(f"{len(self.problems)} failed: {self.problems[0]}")
        return f"{self.launcher.name:14}" + "  ".join(parts)


class Stopwatch(Protocol):
    def measure(self, request: Request) -> Timing:
        ...


class HostStopwatch:
    """stopwatch.py, running on the cluster's launch host."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        command = cluster.command(cluster.launch_host, [sys.executable, stopwatch.__file__], cluster.folder)
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    def close(self) -> None:
        self._process.communicate()

    def measure(self, request: Request) -> Timing:
        assert self._process.stdin and self._process.stdout
        print(json.dumps(asdict(request)), file=self._process.stdin, flush=True)
        timing = Timing(**json.loads(self._process.stdout.readline()))
        # What one launcher leaves running must not be charged to the next.
        with contextlib.suppress(TimeoutError):
            wait_until(lambda: not self._leftovers(), "the hosts to be idle", seconds=2)
        end_processes(self._leftovers)
        return timing

    def _leftovers(self) -> list[Process]:
        return [process for process in self._cluster.ps() if process.pid != self._process.pid]


@dataclass(frozen=True)
class Race:
    title: str
    shape: Shape
    job: Callable[[], list[str]]
    peers: Sequence[Launcher]
    """May include BARE, which is shown but not compared with."""
    goal: float | None
    """The most that rankrun's time may be of the fastest peer's."""
    rounds: int
    limit_seconds: float = 10
    output: Output = Output()
    audit: Output | None = None
    """A check too slow for timed runs, which rankrun passes once."""
    environment: Mapping[str, str] = field(default_factory=dict)

    @property
    def hosts(self) -> int:
        return self.shape.remote_hosts

    def stopwatch(self, cluster: Cluster) -> contextlib.AbstractContextManager[Stopwatch]:
        return contextlib.closing(HostStopwatch(cluster))

    def command(self, launcher: Launcher, job: list[str]) -> list[str]:
        return launcher.command(self.shape, job)

    def is_rival(self, launcher: Launcher) -> bool:
        return launcher is not BARE

    def run(self, cluster: Cluster, rounds: int | None) -> Outcome:
        job = self.job()
        entrants = [Entrant(launcher) for launcher in (OURS, *self.peers) if launcher.is_installed()]
        with self.stopwatch(cluster) as watch:
            def attempt(entrant: Entrant, output: Output, counts: bool) -> None:
                environment = {**BASE_ENVIRONMENT, **entrant.launcher.environment, **self.environment}
                timing = watch.measure(Request(self.command(entrant.launcher, job), environment,
                                               self.limit_seconds, output.reader))
                if problem := output.problem(timing):
                    entrant.problems.append(problem)
                elif counts:
                    entrant.seconds.append(timing.seconds)

            if self.audit:
                attempt(entrants[0], self.audit, counts=False)
            # Round 0 warms the caches. The order turns, so that no launcher always follows another.
            for number in range(1 + (rounds or self.rounds)):
                first = number % len(entrants)
                for entrant in entrants[first:] + entrants[:first]:
                    if len(entrant.problems) < FAILURES_BEFORE_GIVING_UP:
                        attempt(entrant, self.output, counts=number > 0)
        return self._judge(entrants)

    def _judge(self, entrants: list[Entrant]) -> Outcome:
        ours, *others = entrants
        details = tuple(entrant.describe() for entrant in entrants)
        if ours.problems:
            return Outcome("rankrun failed", passed=False, details=details)
        figure = f"{ours.median * 1e3:.1f} ms"
        finishers = [entrant for entrant in others if entrant.seconds and self.is_rival(entrant.launcher)]
        if not finishers:
            return Outcome(f"{figure}, and no peer to compare with", details=details)
        fastest = min(finishers, key=lambda entrant: entrant.median)
        ratio = ours.median / fastest.median
        figure += f", {ratio:.2f} of {fastest.launcher.name}"
        if self.goal is None:
            return Outcome(figure, details=details)
        return Outcome(figure, f"{self.goal:g}", ratio <= self.goal, details)
