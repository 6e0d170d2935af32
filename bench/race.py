"""Runs rankrun and its peers in turn on one job, checks every result, and compares each round's times."""

import contextlib
import json
import random
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Protocol

from cluster import Cluster, Process, wait_until
from cluster.processes import end_processes

from . import stopwatch
from .launchers import BASE_ENVIRONMENT, OURS, Launcher, Shape, bare
from .outcome import Outcome, Standing
from .ratio import FEWEST_PAIRS, ratio_of
from .stopwatch import Request, Timing

FAILURES_BEFORE_GIVING_UP = 2
# After the first rounds, a peer that takes this many times the fastest one's time runs no more.
FIRST_ROUNDS = 3
TOO_SLOW = 1.15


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
    output: Output
    rounds: list[float | None] = field(default_factory=list)
    """Its seconds in each; None where it did not finish."""
    cpu_seconds: list[float] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    is_running: bool = True

    @property
    def seconds(self) -> list[float]:
        return [seconds for seconds in self.rounds if seconds]

    @property
    def median(self) -> float:
        return statistics.median(self.seconds)

    @property
    def cpu(self) -> float:
        return statistics.mean(self.cpu_seconds)

    def describe(self) -> str:
        parts = []
        if self.seconds:
            parts.append(f"{self.median * 1e3:9.2f} ms  ({min(self.seconds) * 1e3:.2f} to "
                         f"{max(self.seconds) * 1e3:.2f}, {len(self.seconds)} runs)")
            parts.append(f"CPU {self.cpu * 1e3:.1f} ms")
        if self.problems:
            parts.append(f"{len(self.problems)} failed: {self.problems[0]}")
        return f"{self.launcher.name:14}" + "  ".join(parts)


def fastest_of(peers: list[Entrant]) -> Entrant | None:
    finishers = [peer for peer in peers if peer.seconds]
    return min(finishers, key=lambda peer: (not peer.is_running, peer.median)) if finishers else None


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
    goal: float | None
    """The most that rankrun's time may be of the fastest peer's."""
    floor_goal: float | None = None
    """The same, of the floor's."""
    ours: Launcher = OURS
    floor: Launcher = bare()
    """It does the same work with no launcher."""
    seconds: float = 30
    """After this long the race ends, even if the ratios have not settled."""
    fewest_rounds: int = FEWEST_PAIRS
    limit_seconds: float = 10
    output: Output = Output()
    floor_output: Output | None = None
    """Where it differs from `output`."""
    audit: Output | None = None
    """A check too slow for timed runs, which rankrun passes once."""
    environment: Mapping[str, str] = field(default_factory=dict)
    delay_ms: float = 0
    """Of every packet between hosts."""

    @property
    def hosts(self) -> int:
        return self.shape.remote_hosts

    def stopwatch(self, cluster: Cluster) -> contextlib.AbstractContextManager[Stopwatch]:
        return contextlib.closing(HostStopwatch(cluster))

    def command(self, launcher: Launcher, job: list[str]) -> list[str]:
        return launcher.command(self.shape, job)

    def run(self, cluster: Cluster, rounds: int | None) -> Outcome:
        job = self.job()
        ours, floor = Entrant(self.ours, self.output), Entrant(self.floor, self.floor_output or self.output)
        peers = [Entrant(launcher, self.output) for launcher in self.peers if launcher.is_installed()]
        entrants = [ours, *peers, floor]
        if self.delay_ms:
            cluster.delay(self.delay_ms)
        with self.stopwatch(cluster) as watch:
            if self.audit:
                self._attempt(watch, ours, job, self.audit)
            for entrant in entrants:  # warms the caches
                self._attempt(watch, entrant, job, entrant.output)
            ends_at = time.monotonic() + self.seconds
            while not ours.problems:
                self._run_round(watch, entrants, job)
                done = len(ours.rounds)
                if done == FIRST_ROUNDS and (fastest := fastest_of(peers)):
                    slowest_kept = TOO_SLOW * fastest.median
                    for peer in peers:
                        peer.is_running &= bool(peer.seconds) and min(peer.seconds) < slowest_kept
                is_over = time.monotonic() > ends_at or self._is_settled(ours, peers, floor)
                if done == rounds or (not rounds and done >= self.fewest_rounds and is_over):
                    break
        return self._judge(ours, peers, floor)

    def _attempt(self, watch: Stopwatch, entrant: Entrant, job: list[str], output: Output) -> Timing | None:
        environment = {**BASE_ENVIRONMENT, **entrant.launcher.environment, **self.environment}
        timing = watch.measure(Request(self.command(entrant.launcher, job), environment, self.limit_seconds,
                                       output.reader))
        if problem := output.problem(timing):
            entrant.problems.append(problem)
            entrant.is_running = len(entrant.problems) < FAILURES_BEFORE_GIVING_UP
            return None
        return timing

    def _run_round(self, watch: Stopwatch, entrants: list[Entrant], job: list[str]) -> None:
        # The order changes, so that no launcher always follows another.
        order = random.Random(len(entrants[0].rounds)).sample(entrants, len(entrants))
        for entrant in order:
            timing = self._attempt(watch, entrant, job, entrant.output) if entrant.is_running else None
            entrant.rounds.append(timing.seconds if timing else None)
            if timing:
                entrant.cpu_seconds.append(timing.cpu_seconds)

    def _is_settled(self, ours: Entrant, peers: list[Entrant], floor: Entrant) -> bool:
        judges = [fastest_of(peers), floor if self.floor_goal else None]
        ratios = [ratio_of(ours.rounds, judge.rounds) for judge in judges if judge]
        return all(ratio is None or ratio.is_settled for ratio in ratios)

    def _judge(self, ours: Entrant, peers: list[Entrant], floor: Entrant) -> Outcome:
        details = tuple(entrant.describe() for entrant in (ours, *peers, floor))
        if ours.problems:
            return Outcome("rankrun failed", passed=False, details=details)
        figure = f"{ours.median * 1e3:.1f} ms"
        rival = fastest_of(peers)
        of_rival = ratio_of(ours.rounds, rival.rounds) if rival else None
        if not rival or not of_rival:
            return Outcome(f"{figure}, and no peer to compare with", details=details)
        of_floor = ratio_of(ours.rounds, floor.rounds)
        standing = Standing(ours.median, ours.cpu, rival.launcher.name, rival.median, rival.cpu, of_rival,
                            self.goal, floor.median if of_floor else 0, of_floor, self.floor_goal)
        goals = [(goal, ratio, words) for goal, ratio, words in
                 ((self.goal, of_rival, ""), (self.floor_goal, of_floor, " of the floor")) if goal]
        return Outcome(f"{figure}, {of_rival} of {rival.launcher.name}, {of_floor} of the floor",
                       " and ".join(f"{goal:g}{words}" for goal, _, words in goals),
                       all(ratio and round(ratio.median, 2) <= goal for goal, ratio, _ in goals), details,
                       standing)
