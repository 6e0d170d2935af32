"""Carries out the faults that come from outside a job, each at its moment."""

import functools
import signal
import time
from collections.abc import Callable

from cluster import Process

from .folder import LaunchFolder
from .lane import Lane
from .scenario import STRIKES, Scenario

OUTAGE_SECONDS = 0.3


class Striker:
    def __init__(self, lane: Lane, scenario: Scenario, folder: LaunchFolder, front_end: int) -> None:
        self._lane = lane
        self._scenario = scenario
        self._folder = folder
        self._front_end = front_end
        self._moment = scenario.moment if scenario.fault in STRIKES else None
        self._strike_at: float | None = None
        self._heal_at: float | None = None
        self.has_struck = False

    def _is_target(self, process: Process) -> bool:
        scenario = self._scenario
        if scenario.fault != "kill-starter":
            is_of_kind = process.is_keeper if scenario.fault == "kill-keeper" else process.is_agent
            return is_of_kind and process.host == scenario.victim_host
        if scenario.is_under_slurm:
            return process.name == "srun"
        return process.name == "ssh" and scenario.victim_host in process.arguments

    def _find_target(self) -> Process | None:
        # What stands for other launches is spared.
        spared = {pid for name, holder in self._lane.standing.items() for pid in holder.pids
                  if not (self._scenario.is_pooled and name == self._scenario.setting)}
        found = {process.pid: process for process in self._lane.cluster.ps()
                 if process.pid not in spared and self._is_target(process)}
        # Between its fork and its exec, a child looks like its parent.
        return next((process for process in found.values() if process.parent() not in (None, *found)), None)

    def _aim(self) -> Callable[[], None] | None:
        """The strike, if its target exists."""
        scenario = self._scenario
        if scenario.fault in ("cut", "outage"):
            return functools.partial(self._lane.cluster.cut, scenario.victim_host)
        if scenario.fault == "kill-pool":
            return self._lane.standing[scenario.setting].process.kill
        if scenario.fault in ("signal", "kill-front-end", "kill-rank"):
            pid = self._folder.pids()[scenario.victim] if scenario.fault == "kill-rank" else self._front_end
            target = Process("", pid, "", ()) if pid else None
        else:
            target = self._find_target()
        return functools.partial(target.send, scenario.code or signal.SIGKILL) if target else None

    def _has_come(self, moment: str) -> bool:
        if moment == "early":
            return self._aim() is not None
        if moment == "running" or self._scenario.fault == "outage":
            return all(self._folder.pids())
        # Under MPICH stdout has no buffer, so a word and its newline can come apart.
        return self._folder.clients_log().count("ready") >= len(self._scenario.ranks)

    def act(self) -> None:
        """Called over and over while the front end runs."""
        now = time.monotonic()
        if self._heal_at is not None and now >= self._heal_at:
            self._lane.cluster.heal(self._scenario.victim_host)
            self._heal_at = None
        if self._moment and self._strike_at is None and self._has_come(self._moment):
            self._strike_at = now + self._scenario.delay
        if self._strike_at is None or now < self._strike_at or not (strike := self._aim()):
            return
        strike()
        self.has_struck = True
        self._moment = self._strike_at = None
        if self._scenario.fault == "outage":
            self._heal_at = time.monotonic() + OUTAGE_SECONDS
        # The front end itself starts a host that an agent could not, and that job must be struck again.
        may_recover = self._scenario.is_chain and self._scenario.fault in ("kill-agent", "kill-starter")
        if may_recover and not any(self._folder.pids()):
            self._moment = "running"
