"""A sweep: its file of jobs, and the fault that cuts short each of its first runs."""

import random
from dataclasses import dataclass

from .scenario import NODES, pick

SETTINGS = {"one-host": 40, "ssh-flat": 40, "pool": 20}
SIGNALS = {"sweep-int": 15, "sweep-term": 15, "sweep-kill": 30}
HOST_LOSSES = {"sweep-kill-agent": 15, "sweep-cut": 10}
FAULTS = {**SIGNALS, **HOST_LOSSES, "sweep-full-disk": 20}
EXIT_CODE = 3
ALWAYS = 999


@dataclass(frozen=True)
class SweepJob:
    key: str
    """Jobs with one key are equal lines."""
    ranks: int = 1
    failures: int = 0
    """How many attempts with this key fail before one succeeds, or ALWAYS."""
    seconds: float = 0

    @property
    def line(self) -> str:
        return f"-n {self.ranks} --grace 0.1 ./job {self.key} {self.failures} {self.seconds:.3f}"


@dataclass(frozen=True)
class SweepStrike:
    fault: str
    starts: int = 1
    """It comes `delay` seconds after so many of the run's attempts have started."""
    delay: float = 0
    host: str = NODES[0]


@dataclass(frozen=True)
class SweepPlan:
    setting: str = "one-host"
    jobs: tuple[SweepJob, ...] = (SweepJob("a"), SweepJob("b"))
    retries: int = 0
    strikes: tuple[SweepStrike, ...] = ()
    traits: tuple[str, ...] = ()
    """With "meek", ranks exit with 0 on a signal. With "shuffled", the lines move between runs."""

    def kinds(self) -> dict[str, str]:
        return {"setting": self.setting, "job": "sweep", "sweep ended by": self.strikes[0].fault}

    def has_any(self, *faults: str) -> bool:
        return any(strike.fault in faults for strike in self.strikes)


def draw_sweep(chance: random.Random) -> SweepPlan:
    setting = pick(chance, SETTINGS)
    jobs = [SweepJob(f"j{number}", chance.choice((1, 1, 1, 2, 3)), chance.choice((0,) * 12 + (1, 2, ALWAYS)),
                     round(chance.choice((0, 0.01, 0.05)) * chance.random(), 3))
            for number in range(chance.randint(3, 30))]
    jobs += chance.sample(jobs, chance.randint(0, 2))
    unfit = {"one-host": {*HOST_LOSSES}, "pool": {"sweep-cut"}}.get(setting, set())
    faults = [pick(chance, FAULTS, unfit) for _ in range(chance.choice((1, 2, 2, 3)))]
    strikes = tuple(SweepStrike(fault, chance.randint(0 if fault in SIGNALS else 1, len(jobs) // len(faults)),
                                round(chance.choice((0, 0.005, 0.03)) * chance.random(), 4),
                                chance.choice(NODES)) for fault in faults)
    return SweepPlan(setting, tuple(jobs), chance.randint(0, 2), strikes,
                     tuple(trait for trait in ("meek", "shuffled") if chance.random() < 0.5))
