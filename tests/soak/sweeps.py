"""Runs a sweep on a lane again and again: first with a fault in each run, and then until it is done."""

import contextlib
import os
import random
import shlex
import subprocess
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from .lane import FILLER, LOST_TIMEOUT, SMALL_DISK, Lane
from .launch import POLL_SECONDS, STALL_SECONDS
from .oracle import HANGS, LEFTOVERS, WRONG_ATTEMPTS, Finding, Outcome
from .scenario import NODES, SLOTS, Scenario
from .striker import find_target, wait
from .sweep_oracle import (SIGNAL_NUMBERS, Attempt, Stored, SweepRun, attempts_in, judge_run, read_results,
                           successes_in)
from .sweep_plan import ALWAYS, EXIT_CODE, HOST_LOSSES, SweepPlan, SweepStrike

OWN_SLOTS = {"one-host": 3, "ssh-flat": 2}
DISK_BYTES = 4 << 20

JOB = f"""#!/bin/bash
exec 3>>journal 4<>idle
key=$1
note() {{ echo "$key $1 $RANKRUN_JOB $RANKRUN_SIZE" >&3; }}
[[ -e meek ]] && trap 'exit 0' INT TERM
note started
((RANKRUN_RANK == 0)) && echo "$RANKRUN_JOB"
read -rt "$3" -u 4
if ((RANKRUN_RANK == RANKRUN_SIZE - 1 && $2 > 0)) && (($(grep -c "^$key failed" journal) < $2)); then
    trap '' INT TERM
    note failed
    exit {EXIT_CODE}
fi
note done
"""


class Sweep:
    def __init__(self, lane: Lane, plan: SweepPlan, folder: Path) -> None:
        self._lane = lane
        self._plan = plan
        self._folder = folder
        self._results: list[Stored] = []
        self._earlier_attempts: set[str] = set()
        self._struck: str | None = None
        self._account = ""
        self._results_folder = folder / "out"
        self._arguments = ["sweep", "--results", "out", "--retries", str(plan.retries)]
        self._slots = OWN_SLOTS.get(plan.setting, SLOTS) * (1 if plan.setting == "one-host" else len(NODES))
        if plan.setting in OWN_SLOTS:
            self._arguments += ["--ppn", str(OWN_SLOTS[plan.setting])]
        if plan.setting == "ssh-flat":
            self._arguments += ["--hosts", ",".join(NODES)]
        if plan.has_any("sweep-cut"):
            self._arguments += LOST_TIMEOUT
        if plan.has_any("sweep-full-disk"):
            lane.mount("head", SMALL_DISK, f"size={DISK_BYTES}")
            self._arguments[2] = f"{SMALL_DISK}/out"
            self._results_folder = lane.cluster.path("head", self._arguments[2])
        (folder / "job").write_text(JOB)
        (folder / "job").chmod(0o755)
        for name in ("journal", *plan.traits):
            (folder / name).touch()
        os.mkfifo(folder / "idle")  # Nothing is written to it, so to read it is to sleep.

    def _attempts(self) -> dict[str, Attempt]:
        """Those of this run."""
        return {job: attempt for job, attempt in attempts_in((self._folder / "journal").read_text()).items()
                if job not in self._earlier_attempts}

    def _strike(self, strike: SweepStrike, process: "subprocess.Popen[bytes]") -> Iterator[None]:
        """It yields whenever it has to wait."""
        while len(self._attempts()) < strike.starts:
            yield
        yield from wait(strike.delay)
        self._struck = strike.fault
        if strike.fault in SIGNAL_NUMBERS:
            process.send_signal(SIGNAL_NUMBERS[strike.fault])
        elif strike.fault == "sweep-full-disk":
            with contextlib.suppress(OSError):
                self._results_folder.with_name(FILLER).write_bytes(bytes(DISK_BYTES))
        elif strike.fault == "sweep-cut":
            self._lane.cluster.cut(strike.host)
        elif agent := find_target(self._lane, Scenario(setting=self._plan.setting, rank_hosts=(strike.host,),
                                                       fault="kill-agent")):
            agent.send()

    def _follow(self, strike: SweepStrike | None) -> int | None:
        """The status, or None for a hang."""
        lane = self._lane
        environment = lane.environment_for(Scenario(setting=self._plan.setting))
        words = [str(lane.launcher.with_name("rankctl")), *self._arguments, "jobs"]
        with open(self._folder / "messages", "wb") as messages:
            process = subprocess.Popen(lane.cluster.command("head", words, self._folder), env=environment,
                                       stdin=subprocess.DEVNULL, stdout=messages, stderr=messages,
                                       start_new_session=True)
        steps = self._strike(strike, process) if strike else iter(())
        self._struck, has_stalled = None, False
        deadline = time.monotonic() + lane.seconds_to_end
        while process.poll() is None and (now := time.monotonic()) < deadline:
            next(steps, None)
            time.sleep(POLL_SECONDS)
            has_stalled |= time.monotonic() - now > STALL_SECONDS
        if has_stalled and self._plan.has_any("sweep-cut"):
            self._struck = self._struck or "stall"  # With so short a time-out, any host may then be lost.
        status = process.returncode
        self._account += f"$ {shlex.join(words)}  # {self._struck or 'no fault'}, status {status}\n"
        self._account += (self._folder / "messages").read_text(errors="replace")[-500:]
        self._account += lane.describe_processes() if status is None else ""
        process.kill()
        process.wait()
        return status

    def _recover(self, strike: SweepStrike | None) -> list[Finding]:
        """Once nothing is left of the run, its part of the journal is complete."""
        if self._struck in HOST_LOSSES and self._plan.setting == "pool":
            self._lane.dismiss("pool")
        leftovers = self._lane.leftovers()
        if strike and self._struck == "sweep-cut":
            self._lane.cluster.heal(strike.host)
        self._results_folder.with_name(FILLER).unlink(missing_ok=True)
        return [Finding(LEFTOVERS, leftover) for leftover in leftovers]

    def _run_once(self, strike: SweepStrike | None = None) -> list[Finding]:
        lines = [f"{job.line}\n" for job in self._plan.jobs]
        if "shuffled" in self._plan.traits:
            random.Random(len(self._results)).shuffle(lines)
        (self._folder / "jobs").write_text("".join(lines))
        status = self._follow(strike)
        if status is None:
            return [Finding(HANGS, f"it had not ended after {self._lane.seconds_to_end:.0f} s")]
        leftovers = self._recover(strike)
        run = SweepRun(self._plan, self._slots, self._struck, status, self._attempts(), self._results,
                       read_results(self._results_folder))
        self._results = run.after
        self._earlier_attempts |= {*run.attempts}
        return leftovers + judge_run(run)

    def _findings_by_run(self) -> Iterator[list[Finding]]:
        yield from map(self._run_once, self._plan.strikes)
        hopeful = [job for job in self._plan.jobs if job.failures != ALWAYS]
        for _ in range(1 + max((job.failures for job in hopeful), default=0)):
            if successes_in(self._results).total() < len(hopeful):
                yield self._run_once()
        if undone := Counter(job.key for job in hopeful) - successes_in(self._results):
            yield [Finding(WRONG_ATTEMPTS, f"these never succeeded: {sorted(undone)}")]
        yield self._run_once()  # which must leave alone all that has succeeded

    def run(self) -> Outcome:
        findings: list[Finding] = next((found for found in self._findings_by_run() if found), [])
        if findings:
            self._lane.reset()
        else:
            self._lane.repair()
        return Outcome(findings, f"{self._plan.strikes} {self._plan.traits}\n{self._account}")


def run_sweep(lane: Lane, plan: SweepPlan) -> Outcome:
    with tempfile.TemporaryDirectory(prefix="launch-", dir=lane.cluster.folder) as folder:
        return Sweep(lane, plan, Path(folder)).run()
