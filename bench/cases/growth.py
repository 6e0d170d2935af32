"""Ten times the work must take at most ten times the CPU time and memory. The ranks' own use is included."""

import contextlib
import statistics
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from cluster import Cluster
from programs import RANKRUN, program

from ..gauges import JobFailed
from ..launchers import BASE_ENVIRONMENT
from ..outcome import Outcome
from ..race import HostStopwatch
from ..stopwatch import Request

GOAL = 12  # Ten, and a fifth for noise and for data that outgrows the CPU's caches.
LIMIT_SECONDS = 600


@dataclass(frozen=True)
class Work:
    arguments: list[str]
    expected: str
    """Part of the output, or of the messages."""
    reader: str = "wc -l"
    status: int = 0
    environment: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Usage:
    seconds: float
    megabytes: float


def measure(watch: HostStopwatch, work: Work) -> Usage:
    command = [program("usage_meter"), str(RANKRUN), *work.arguments]
    timing = watch.measure(Request(command, BASE_ENVIRONMENT | work.environment, LIMIT_SECONDS, work.reader))
    if timing.status != work.status or work.expected not in f"\n{timing.out}{timing.err}":
        raise JobFailed(f"status {timing.status}: {timing.out[:100]!r} {timing.err[:300]!r}")
    seconds, kilobytes = timing.err.split()[-2:]
    return Usage(float(seconds), int(kilobytes) * 1024 / 1e6)


@dataclass(frozen=True)
class Growth:
    title: str
    work: Callable[[int, Path], Work]
    """For a size, with a folder for its files."""
    size: int
    """The large one."""
    rounds: int = 5
    hosts: int = 0

    def run(self, cluster: Cluster, rounds: int | None) -> Outcome:
        works = {size: self.work(size, cluster.folder) for size in (self.size // 10, self.size)}
        with contextlib.closing(HostStopwatch(cluster)) as watch:
            try:
                runs = [[measure(watch, work) for work in works.values()]
                        for _ in range(rounds or self.rounds)]
            except JobFailed as error:
                return Outcome("rankrun failed", passed=False, details=(str(error),))
        small, large = (Usage(statistics.median(usage.seconds for usage in usages),
                              statistics.median(usage.megabytes for usage in usages))
                        for usages in zip(*runs))
        details = tuple(f"{size:>14,}: {usage.seconds:8.3f} s of CPU, {usage.megabytes:6.1f} MB"
                        for size, usage in zip(works, (small, large)))
        cpu, memory = large.seconds / small.seconds, large.megabytes / small.megabytes
        return Outcome(f"CPU {cpu:.1f}x, memory {memory:.1f}x", f"under {GOAL}", max(cpu, memory) < GOAL,
                       details)


def many_ranks(count: int, _folder: Path) -> Work:
    return Work(["-n", str(count), program("pmi1_client"), "get", "PMI_process_mapping"], f"\n{count}\n")


def many_hosts(count: int, folder: Path) -> Work:
    """The whole launch is planned, and ends when the command in place of ssh fails."""
    path = folder / f"hosts-{count}"
    path.write_text("".join(f"r{host % 97}n{host}.invalid slots={1 + host % 3}\n" for host in range(count)))
    return Work(["--hostfile", str(path), "--ssh", "/bin/false", "/bin/true"], "r0n0.invalid", status=125)


def large_environment(*options: str, arriving: int = 4) -> Callable[[int, Path], Work]:
    """Of 100-byte variables, since many small ones are the hard case."""
    def work(size: int, _folder: Path) -> Work:
        variables = {f"FILLER_{number:06}": "x" * 85 for number in range(size // 100)}
        return Work([*options, "-n", "4", "/usr/bin/env"], f"\n{arriving * len(variables)}\n",
                    "grep -c ^FILLER_", environment=variables)

    return work


def much_output(size: int, _folder: Path) -> Work:
    return Work(["-n", "4", program("line_writer"), str(size // 400), "100"], f"\n{size}\n", "wc -c")


CASES = {
    "growth-ranks": Growth("409 and 4,096 local ranks that use PMI", many_ranks, 4096, rounds=3),
    "growth-hosts": Growth("Planning for a host file of 10,000 and 100,000 lines", many_hosts, 100_000),
    "growth-environment": Growth("An environment of 0.1 and 1 MB, 4 ranks", large_environment(), 10**6),
    "growth-unset": Growth("The same, removed by -genvnone",
                           large_environment("--dialect=mpiexec", "-genvnone", arriving=0), 10**6),
    "growth-output": Growth("1 and 10 GB of output in lines, from 4 ranks", much_output, 10**10, rounds=1),
}
