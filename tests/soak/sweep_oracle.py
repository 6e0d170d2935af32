"""Judges one run of a sweep by docs/sweeps.md: what it has stored, against what its ranks have done."""

import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from signal import SIGINT, SIGKILL, SIGTERM

from .oracle import FALSE_RESULTS, LOST_RESULTS, REPEATED_JOBS, WRONG_ATTEMPTS, WRONG_STATUSES, Finding
from .sweep_plan import ALWAYS, EXIT_CODE, HOST_LOSSES, SweepPlan

SIGNAL_NUMBERS = {"sweep-int": SIGINT, "sweep-term": SIGTERM, "sweep-kill": SIGKILL}


@dataclass
class Attempt:
    key: str
    size: int
    events: list[str] = field(default_factory=list)

    @property
    def has_succeeded(self) -> bool:
        return self.events.count("done") == self.size

    @property
    def has_failed(self) -> bool:
        return "failed" in self.events


def attempts_in(journal: str) -> dict[str, Attempt]:
    """By the id of the job that rankrun has made of each."""
    attempts: dict[str, Attempt] = {}
    for key, event, job, size in map(str.split, journal.split("\n")[:-1]):
        attempts.setdefault(job, Attempt(key, int(size))).events.append(event)
    return attempts


@dataclass(frozen=True)
class Stored:
    line: str
    key: str
    status: int | None
    """None if the line is no result."""
    output: str


def read_results(folder: Path) -> list[Stored]:
    """Half a last line is not a result."""
    def text_of(name: str) -> str:
        return (folder / name).read_text(errors="replace") if (folder / name).exists() else ""

    def read(line: str) -> Stored:
        try:
            it = json.loads(line)
            return Stored(line, it["command"].split()[-3], it["exit_status"], text_of(it["output"]))
        except (ValueError, LookupError):
            return Stored(line, "", None, "")

    return [read(line) for line in text_of("results.jsonl").split("\n")[:-1]]


def successes_in(results: list[Stored]) -> Counter[str]:
    return Counter(result.key for result in results if result.status == 0)


@dataclass(frozen=True)
class SweepRun:
    plan: SweepPlan
    slots: int
    fault: str | None
    """The one that has struck."""
    status: int
    attempts: dict[str, Attempt]
    before: list[Stored]
    after: list[Stored]

    @property
    def added(self) -> list[Stored]:
        earlier = {result.line for result in self.before}
        return [result for result in self.after if result.line not in earlier]

    @property
    def copies(self) -> Counter[str]:
        return Counter(job.key for job in self.plan.jobs)


def _lost_results(run: SweepRun) -> Iterator[Finding]:
    if gone := {*run.before} - {*run.after}:
        yield Finding(LOST_RESULTS, f"gone, or with other output: {next(iter(gone)).line}", len(gone))
    ended = Counter(it.key for it in run.attempts.values() if it.has_succeeded or it.has_failed)
    missing = ended - Counter(result.key for result in run.added)
    if not run.fault:
        succeeded = Counter(it.key for it in run.attempts.values() if it.has_succeeded)
        missing |= succeeded - successes_in(run.added)
    # A slot is free before its job's end has reached the sweep, so KILL can overtake two ends in each.
    if missing.total() > (2 * run.slots if run.fault == "sweep-kill" else 0):
        yield Finding(LOST_RESULTS, f"attempts ended and have no result: {dict(missing)}", missing.total())


def _false_results(run: SweepRun) -> Iterator[Finding]:
    """A job's output is its id, so each success must name an attempt of its own."""
    unclaimed = {(it.key, f"{job}\n") for job, it in run.attempts.items() if it.has_succeeded}
    failures = Counter(it.key for it in run.attempts.values() if it.has_failed)
    for result in run.added:
        if result.status == 0:
            is_true = (result.key, result.output) in unclaimed
            unclaimed.discard((result.key, result.output))
        elif result.status == EXIT_CODE:
            failures[result.key] -= 1
            is_true = failures[result.key] >= 0
        else:
            is_true = result.status is not None and run.fault is not None
        if not is_true:
            yield Finding(FALSE_RESULTS, f"no attempt ended so: {result.line}")


def _repeated_jobs(run: SweepRun) -> Iterator[Finding]:
    earlier, now = successes_in(run.before), successes_in(run.after)
    started = {attempt.key for attempt in run.attempts.values()}
    for key, count in run.copies.items():
        if key in started and (earlier[key] >= count or now[key] > count):
            yield Finding(REPEATED_JOBS, f"{key} ran again after it had succeeded")


def _wrong_attempts(run: SweepRun) -> Iterator[Finding]:
    """A job that always fails uses all its retries in each run, and none on a lost host."""
    if run.fault not in (None, *HOST_LOSSES):
        return
    failures = Counter(result.key for result in run.added if result.status == EXIT_CODE)
    for key in {job.key for job in run.plan.jobs if job.failures == ALWAYS}:
        # An attempt that has failed as its host was lost is free too.
        due = run.copies[key] * (1 + run.plan.retries)
        if failures[key] < due or (failures[key] > due and not run.fault):
            yield Finding(WRONG_ATTEMPTS, f"{key} failed {failures[key]} times, not {due}")


def _wrong_status(run: SweepRun) -> Iterator[Finding]:
    allowed = {1 if run.copies - successes_in(run.after) else 0}
    if run.fault in SIGNAL_NUMBERS:
        allowed |= {1, -SIGNAL_NUMBERS[run.fault]}
    if run.status not in allowed:
        yield Finding(WRONG_STATUSES, f"the status is {run.status}, not one of {sorted(allowed)}")


def judge_run(run: SweepRun) -> list[Finding]:
    checks = (_lost_results, _false_results, _repeated_jobs, _wrong_attempts, _wrong_status)
    return [finding for check in checks for finding in check(run)]
