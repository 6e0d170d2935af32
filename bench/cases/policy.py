"""What a policy costs, and what --fast-start saves."""

import statistics
import subprocess
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

from cluster import Cluster

from ..launchers import BASE_ENVIRONMENT, MPIRUN_4, MPIRUN_5, OURS, Launcher, Shape, bare
from ..outcome import Outcome
from ..race import HostStopwatch, Output
from ..stopwatch import Request
from .launch import ON_ITS_OWN, hello_race

FOUR_RANKS = Shape(4)


def hundred_rules(folder: Path) -> None:
    """A quarter each of plain values, host tests, path lists and Lua."""
    kinds = ['set = {{ V{0} = "value" }}', 'when = {{ host = "n[1-64],head" }}\ndefault = {{ V{0} = 1 }}',
             'prepend = {{ LIST = "/opt/{0}" }}', 'compute = {{ V{0} = "2 * job.node_cpus" }}']
    rules = [f'[[rule]]\nname = "r{number}"\n{kinds[number % 4].format(number)}\n' for number in range(100)]
    (folder / "policy.toml").write_text("\n".join(rules))


def median_times(cluster: Cluster, requests: list[Request], rounds: int,
                 output: Output) -> list[float] | Outcome:
    """Runs the requests in turn, after a round that warms the caches. A wrong result ends the case."""
    times: list[list[float]] = [[] for _ in requests]
    with closing(HostStopwatch(cluster)) as watch:
        for _ in range(1 + rounds):
            for request, seconds in zip(requests, times):
                timing = watch.measure(request)
                if problem := output.problem(timing):
                    return Outcome("a run failed", passed=False, details=(problem,))
                seconds.append(timing.seconds)
    return [statistics.median(seconds[1:]) for seconds in times]


@dataclass(frozen=True)
class PolicyCost:
    """The time that a site folder adds, over a launch that has neither a site folder nor a home."""

    title: str
    fill: Callable[[Path], None]
    goal_ms: float
    hosts: int = 0

    def run(self, cluster: Cluster, rounds: int | None) -> Outcome:
        folder = cluster.folder / f"site-{self.goal_ms}"
        folder.mkdir(exist_ok=True)
        self.fill(folder)
        command = OURS.command(FOUR_RANKS, ["/bin/true"])
        requests = [Request(command, {"PATH": BASE_ENVIRONMENT["PATH"]}, 3, None),
                    Request(command, {**BASE_ENVIRONMENT, "RANKRUN_SITE_DIR": str(folder)}, 3, None)]
        times = median_times(cluster, requests, rounds or 101, Output())
        if isinstance(times, Outcome):
            return times
        without, with_policy = (1e3 * time for time in times)
        added = with_policy - without
        return Outcome(f"{added:+.2f} ms", f"{self.goal_ms:g} ms", added <= self.goal_ms,
                       (f"{without:.2f} ms without, {with_policy:.2f} ms with",))


def rank_variables(*options: str) -> dict[str, str]:
    listing = subprocess.check_output([OURS.path(), *options, "env"], env=BASE_ENVIRONMENT, text=True)
    return {name: value for name, _, value in (line.partition("=") for line in listing.splitlines())}


@dataclass(frozen=True)
class FastStart:
    """Against mpirun on its defaults. The floor gets the settings that --fast-start makes."""

    title: str
    build: str
    mpirun: Launcher
    hosts: int = 0

    def run(self, cluster: Cluster, rounds: int | None) -> Outcome:
        plain = rank_variables()
        added = {name: value for name, value in rank_variables("--fast-start").items() if name not in plain}
        race = replace(hello_race(self.title, FOUR_RANKS, self.build, self.mpirun, 0.35),
                       ours=OURS.with_options("--fast-start"), floor=bare(environment=ON_ITS_OWN | added))
        return race.run(cluster, rounds)


CASES = {
    "policy-none": PolicyCost("Looking for a policy and finding none, 4 ranks", lambda _: None, 0.1),
    "policy-100": PolicyCost("100 rules, 25 of them in Lua, 4 ranks", hundred_rules, 2),
    "fast-start-openmpi4": FastStart("Open MPI 4.1 hello, --fast-start, 4 ranks", "openmpi4", MPIRUN_4),
    "fast-start-openmpi5": FastStart("Open MPI 5 hello, --fast-start, 4 ranks", "openmpi5", MPIRUN_5),
}
