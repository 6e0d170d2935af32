"""Carries out the faults that come from outside a job, each at its moment."""

import functools
import signal
import time
from collections.abc import Callable, Iterator

from cluster import Process

from .bystanders import Bystander
from .folder import LaunchFolder
from .lane import Lane
from .scenario import CUTS, LIMIT_SECONDS, STRIKES, SUSPENSIONS, Scenario

OUTAGE_SECONDS = 0.3
SUSPENSION_SECONDS = LIMIT_SECONDS + 0.3
SECONDS_AFTER_SUSPENSION = 0.15  # for a limit that is wrongly due to strike


def wait(seconds: float) -> Iterator[None]:
    until = time.monotonic() + seconds
    while time.monotonic() < until:
        yield


def _is_target(scenario: Scenario, process: Process) -> bool:
    if scenario.fault != "kill-starter":
        is_of_kind = process.is_keeper if scenario.fault == "kill-keeper" else process.is_agent
        return is_of_kind and process.host == scenario.victim_host
    if scenario.is_under_slurm:
        return process.name == "srun"
    return process.name == "ssh" and scenario.victim_host in process.arguments


def find_target(lane: Lane, scenario: Scenario) -> Process | None:
    """The victim's keeper, agent or starter. What stands for other launches is spared."""
    spared = {pid for name, holder in lane.standing.items() for pid in holder.pids
              if not (scenario.is_pooled and name == scenario.setting)}
    spared |= lane.spared_pids
    found = {process.pid: process for process in lane.cluster.ps()
             if process.pid not in spared and _is_target(scenario, process)}
    # Between its fork and its exec, a child looks like its parent.
    return next((process for process in found.values() if process.parent() not in (None, *found)), None)


class Striker:
    def __init__(self, lane: Lane, scenario: Scenario, folder: LaunchFolder, front_end: int,
                 bystander: Bystander) -> None:
        self._lane = lane
        self._scenario = scenario
        self._folder = folder
        self._front_end = front_end
        self._moment = scenario.moment if scenario.fault in STRIKES else None
        self._strike_at: float | None = None
        self._awaited = bystander if scenario.has_late_bystander else None
        self._sequel: Iterator[None] = iter(())
        self.has_struck = False
        self.seconds_suspended = 0.0

    def _aim(self) -> Callable[[], None] | None:
        """The strike, if its target exists."""
        scenario = self._scenario
        if scenario.fault in CUTS | {"outage"}:
            return functools.partial(self._lane.cluster.cut, scenario.victim_host)
        if scenario.fault == "kill-pool":
            return self._lane.standing[scenario.setting].process.kill
        if scenario.fault in {"signal", "kill-front-end", "kill-rank"} | SUSPENSIONS:
            pid = self._folder.pids()[scenario.victim] if scenario.fault == "kill-rank" else self._front_end
            target = Process("", pid, "", ()) if pid else None
        else:
            target = find_target(self._lane, self._scenario)
        return functools.partial(target.send, scenario.code or signal.SIGKILL) if target else None

    def _has_come(self, moment: str) -> bool:
        if moment == "login":
            return self._folder.has_logged_in()
        if moment == "early" and self._scenario.fault == "cut-at-start":
            return find_target(self._lane, self._scenario) is not None
        if moment == "early":
            return self._aim() is not None
        if moment == "running" or self._scenario.fault == "outage":
            return all(self._folder.pids())
        # Under MPICH stdout has no buffer, so a word and its newline can come apart.
        return self._folder.clients_log().count("ready") >= len(self._scenario.ranks)

    def _resume(self) -> Iterator[None]:
        front_end = Process("", self._front_end, "", ())
        while not front_end.is_stopped():
            yield
        yield from wait(SUSPENSION_SECONDS)
        self.seconds_suspended = SUSPENSION_SECONDS
        front_end.send(signal.SIGCONT)
        yield from wait(SECONDS_AFTER_SUSPENSION)

    def _follow_up(self) -> Iterator[None]:
        """What comes after the strike. It yields whenever it has to wait."""
        if self._scenario.fault == "outage":
            yield from wait(OUTAGE_SECONDS)
            self._lane.cluster.heal(self._scenario.victim_host)
        if self._scenario.fault in SUSPENSIONS:
            yield from self._resume()
        self._folder.open_gate()

    def act(self) -> None:
        """Called over and over while the front end runs."""
        if self._awaited:
            if not all(self._folder.pids()):
                return
            self._awaited.arrive()
            self._awaited = None
            self._folder.open_gate()
        next(self._sequel, None)
        now = time.monotonic()
        if self._moment and self._strike_at is None and self._has_come(self._moment):
            self._strike_at = now + self._scenario.delay
        if self._strike_at is None or now < self._strike_at or not (strike := self._aim()):
            return
        strike()
        self.has_struck = True
        self._moment = self._strike_at = None
        self._sequel = self._follow_up()
        # The front end itself starts a host that an agent could not, and that job must be struck again.
        may_recover = self._scenario.is_chain and self._scenario.fault in ("kill-agent", "kill-starter")
        if may_recover and not any(self._folder.pids()):
            self._moment = "running"
