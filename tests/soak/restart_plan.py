"""A launch with --restarts: one fault for each attempt, and the attempts that docs/resilience.md promises."""

import random
from dataclasses import dataclass
from signal import SIGKILL

from .scenario import NODES, pick

SETTINGS = {"one-host": 15, "ssh-flat": 25, "ssh-deep": 20, "ssh-tcp": 10, "slurm": 15, "pool": 15}
RANK_FAULTS = {"restart-exit": 25, "restart-kill-rank": 25}
SLOW_LOSSES = {"restart-kill-starter": 8, "restart-cut": 12, "restart-stop-and-cut": 5}
"""The next attempt must wait for --lost-timeout."""
FAULTS = {**RANK_FAULTS, "restart-kill-agent": 25, **SLOW_LOSSES}
EXIT_CODE = 3
STATUSES = {"restart-exit": EXIT_CODE, "restart-kill-rank": 128 + SIGKILL}
LOST_HOST = 125


@dataclass(frozen=True)
class Strike:
    fault: str = "restart-exit"
    node: int = 0
    """The victim is the first rank of this host, counted round the attempt's hosts."""
    delay: float = 0
    """After the attempt's last rank has started."""


@dataclass(frozen=True)
class RestartPlan:
    setting: str = "one-host"
    spares: int = 0
    ranks_per_host: int = 2
    restarts: int = 3
    may_shrink: bool = False
    strikes: tuple[Strike, ...] = (Strike(),)
    traits: tuple[str, ...] = ()

    def kinds(self) -> dict[str, str]:
        return {"setting": self.setting, "job": "restarts", "restart after": self.strikes[0].fault}

    def has_any(self, *faults: str) -> bool:
        return any(strike.fault in faults for strike in self.strikes)

    def course(self) -> tuple[list[list[str]], int]:
        """The hosts of each attempt, in the order of their ranks, and the launch's status."""
        listed = ["head"] if self.setting == "one-host" else list(NODES)
        working = len(listed) - self.spares
        attempts, spares = [listed[:working]], listed[working:]
        failed_last = None
        for strike in self.strikes:
            hosts = list(attempts[-1])
            node = strike.node % len(hosts)
            victim, is_lost = hosts[node], strike.fault not in RANK_FAULTS
            if len(attempts) > self.restarts:
                return attempts, STATUSES.get(strike.fault, LOST_HOST)
            if spares and (is_lost or victim == failed_last):
                hosts[node] = spares.pop(0)
            elif is_lost and self.may_shrink and len(hosts) > 1:
                del hosts[node]
            elif is_lost:
                return attempts, LOST_HOST
            failed_last = None if is_lost else victim
            attempts.append(hosts)
        return attempts, 0


def draw_restarts(chance: random.Random) -> RestartPlan:
    setting = pick(chance, SETTINGS)
    unfit = {*FAULTS} - {*RANK_FAULTS} if setting == "one-host" else set()
    if setting not in ("ssh-flat", "ssh-deep"):  # The others have no ssh of their own that carries a link.
        unfit.add("restart-kill-starter")
    strikes = tuple(Strike(pick(chance, FAULTS, unfit), chance.randrange(len(NODES)),
                           round(chance.choice((0, 0.03, 0.3)) * chance.random(), 4))
                    for _ in range(chance.choice((1, 1, 2, 3))))
    return RestartPlan(setting, spares=0 if setting == "one-host" else chance.choice((0, 1, 1, 1, 2)),
                       ranks_per_host=chance.randint(1, 2), restarts=chance.choice((1, 3, 3, 3)),
                       may_shrink=chance.random() < 0.4, strikes=strikes,
                       traits=tuple(trait for trait in ("stubborn", "stray") if chance.random() < 0.3))
