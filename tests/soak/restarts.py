"""Runs a launch with --restarts on a lane, and judges it by the journal to which all its ranks append."""

import os
import shlex
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from cluster import Process

from .lane import LOST_TIMEOUT, Lane
from .launch import POLL_SECONDS, STALL_SECONDS
from .oracle import HANGS, LEFTOVERS, OVERLAPS, WRONG_ATTEMPTS, WRONG_STATUSES, Finding, Outcome
from .restart_plan import EXIT_CODE, FAULTS, RANK_FAULTS, SLOW_LOSSES, RestartPlan, Strike
from .scenario import NODES, Scenario
from .striker import find_target, wait

LAST_ATTEMPT_SECONDS = 0.1  # in which a rank that is wrongly alive would write

# The journal is opened for appending, so the order of its lines is the order in time, on all hosts.
RANK = f"""#!/bin/bash
exec 3>>journal 4<>idle
beat() {{ echo "$RANKRUN_ATTEMPT beat $RANKRUN_RANK" >&3; read -rt 0.01 -u 4; }}
[[ $1 == *stubborn* ]] && trap '' TERM
if [[ $1 == *stray* ]]; then
    set -m
    (trap '' TERM; until [[ -e end || ! -e journal ]]; do beat; done) </dev/null &>/dev/null &
    set +m
fi
echo "$RANKRUN_ATTEMPT start $RANKRUN_RANK $HOSTNAME $$" >&3
until [[ -e end ]]; do
    [[ -e fail.$RANKRUN_ATTEMPT.$RANKRUN_RANK ]] && exit {EXIT_CODE}
    beat
done
exit 0
"""


def arguments_of(plan: RestartPlan) -> list[str]:
    count = str(plan.ranks_per_host)
    words = ["-n", count] if plan.setting == "one-host" else ["--hosts", ",".join(NODES), "--ppn", count]
    words += ["--restarts", str(plan.restarts), "--spares", str(plan.spares), "--grace", "0.1"]
    for is_wanted, options in ((plan.setting == "ssh-deep", ("--fanout", "1")),
                               (plan.setting == "ssh-tcp", ("--iface", "eth0")),
                               (plan.may_shrink, ("--min-hosts", "1")),
                               (plan.has_any(*SLOW_LOSSES), LOST_TIMEOUT)):
        words += options if is_wanted else ()
    return [*words, "./rank", ",".join(plan.traits)]


def overlaps_in(journal: list[list[str]]) -> Iterator[Finding]:
    """One for each attempt that wrote after a later one had."""
    newest = 0
    late: dict[int, set[int]] = {}
    for attempt, _, rank, *_ in journal:
        newest = max(newest, int(attempt))
        if int(attempt) < newest:
            late.setdefault(int(attempt), set()).add(int(rank))
    for number, ranks in late.items():
        yield Finding(OVERLAPS, f"ranks {sorted(ranks)} of attempt {number} wrote after the next had begun")


class RestartLaunch:
    def __init__(self, lane: Lane, plan: RestartPlan, folder: Path) -> None:
        self._lane = lane
        self._plan = plan
        self._folder = folder
        self._attempts, self._due_status = plan.course()
        self._stopped_agents: list[Process] = []
        self._has_stalled = False
        self._scene = ""
        (folder / "rank").write_text(RANK)
        (folder / "rank").chmod(0o755)
        (folder / "journal").touch()
        os.mkfifo(folder / "idle")  # Nothing is written to it, so to read it is to sleep.

    def _journal(self) -> list[list[str]]:
        return [line.split() for line in (self._folder / "journal").read_text().split("\n")[:-1]]

    def _starts(self) -> dict[int, dict[int, Process]]:
        """By attempt and rank."""
        starts: dict[int, dict[int, Process]] = {}
        for attempt, _, rank, host, pid in (line for line in self._journal() if line[1] == "start"):
            starts.setdefault(int(attempt), {})[int(rank)] = Process(host, int(pid), "", ())
        return starts

    def _strike(self, strike: Strike, attempt: int) -> None:
        rank = strike.node % len(self._attempts[attempt]) * self._plan.ranks_per_host
        victim = self._starts()[attempt][rank]
        fault = strike.fault.removeprefix("restart-")
        if fault == "exit":
            (self._folder / f"fail.{attempt}.{rank}").touch()
        elif fault == "kill-rank":
            victim.send()
        elif fault != "cut":
            aim = Scenario(setting=self._plan.setting, rank_hosts=(victim.host,), fault=fault)
            if target := find_target(self._lane, aim):
                target.send(signal.SIGSTOP if fault == "stop-and-cut" else signal.SIGKILL)
                self._stopped_agents += [target] if fault == "stop-and-cut" else []
        if fault.endswith("cut"):
            self._lane.cluster.cut(victim.host)

    def _wake_agents(self) -> None:
        """Their ranks were only paused, and must not run again."""
        while self._stopped_agents:
            self._stopped_agents.pop().send(signal.SIGCONT)

    def _strikes(self) -> Iterator[None]:
        """It yields whenever it has to wait."""
        for attempt, hosts in enumerate(self._attempts):
            while len(self._starts().get(attempt, ())) < len(hosts) * self._plan.ranks_per_host:
                yield
            self._wake_agents()
            if attempt < len(self._plan.strikes):
                yield from wait(self._plan.strikes[attempt].delay)
                self._strike(self._plan.strikes[attempt], attempt)
            else:
                yield from wait(LAST_ATTEMPT_SECONDS)
                (self._folder / "end").touch()

    def _follow(self) -> int | None:
        """The status, or None for a hang."""
        lane = self._lane
        environment = lane.environment_for(Scenario(setting=self._plan.setting))
        command = lane.cluster.command("head", [str(lane.launcher), *arguments_of(self._plan)], self._folder)
        with open(self._folder / "messages", "wb") as messages:
            process = subprocess.Popen(command, env=environment, stdin=subprocess.DEVNULL, stdout=messages,
                                       stderr=messages, start_new_session=True)
        strikes = self._strikes()
        deadline = time.monotonic() + lane.seconds_to_end
        while process.poll() is None and (now := time.monotonic()) < deadline:
            next(strikes, None)
            time.sleep(POLL_SECONDS)
            self._has_stalled |= time.monotonic() - now > STALL_SECONDS
        status = process.returncode
        self._scene = lane.describe_processes() if status is None else ""
        process.kill()
        process.wait()
        self._wake_agents()
        return status

    def _judge_course(self, status: int) -> Iterator[Finding]:
        if self._has_stalled and self._plan.has_any(*SLOW_LOSSES):
            return  # With so short a time-out, any host may then be lost.
        if status != self._due_status:
            yield Finding(WRONG_STATUSES, f"the status is {status}, not {self._due_status}")
        due = [[host for host in hosts for _ in range(self._plan.ranks_per_host)] for hosts in self._attempts]
        seen = [[ranks[rank].host for rank in sorted(ranks)] for _, ranks in sorted(self._starts().items())]
        if seen != due:
            yield Finding(WRONG_ATTEMPTS, f"the ranks ran on {seen}, not on {due}")

    def _leftovers(self) -> list[str]:
        lane = self._lane
        if self._plan.setting == "pool" and self._plan.has_any(*{*FAULTS} - {*RANK_FAULTS}):
            lane.dismiss("pool")
        # A host that is cut off must clean up alone, but Slurm's own process there waits for the network.
        leftovers = lane.leftovers(but="slurmstepd")
        lane.repair()
        return leftovers or lane.leftovers()

    def run(self) -> Outcome:
        status = self._follow()
        if status is None:
            findings = [Finding(HANGS, f"it had not ended after {self._lane.seconds_to_end:.0f} s")]
        else:
            findings = [*self._judge_course(status), *(Finding(LEFTOVERS, it) for it in self._leftovers())]
        findings += overlaps_in(self._journal())
        if findings:
            self._lane.reset()
        said = (self._folder / "messages").read_text(errors="replace")[-1500:] + self._scene
        return Outcome(findings, f"{self._plan}\n$ rankrun {shlex.join(arguments_of(self._plan))}\n{said}")


def run_restarts(lane: Lane, plan: RestartPlan) -> Outcome:
    with tempfile.TemporaryDirectory(prefix="launch-", dir=lane.cluster.folder) as folder:
        return RestartLaunch(lane, plan, Path(folder)).run()
