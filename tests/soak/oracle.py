"""Judges a launch by docs/exit-status.md and docs/input-output.md. It looks at nothing but the evidence."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from signal import SIGKILL, SIGSEGV

from .scenario import (CUTS, FAILING_OUTPUTS, FILTERS, HARMLESS, HOST_LOSSES, LIMIT_SECONDS, PIPE_BYTES,
                       PRINTERS, SHARED_SSH, SMALL_DISK_BYTES, STRIKES, SUSPENSIONS, Scenario)
from .texts import STREAMS, lines_by_rank, messages_in, part_of

COUNTERS = ("hangs", "wrong statuses", "lost bytes", "leftovers", "lost in filters", "lost in buffers",
            "early limits", "stranded at start", "broken ssh sharers", "harmed bystanders",
            "overlapping attempts", "wrong attempts", "lost results", "false results", "repeated jobs")
(HANGS, WRONG_STATUSES, LOST_BYTES, LEFTOVERS, LOST_IN_FILTERS, LOST_IN_BUFFERS,
 EARLY_LIMITS, STRANDED, BROKEN_SHARERS, HARMED_BYSTANDERS, OVERLAPS, WRONG_ATTEMPTS,
 LOST_RESULTS, FALSE_RESULTS, REPEATED_JOBS) = COUNTERS
TIME_LIMIT, OWN_FAILURE, BROKEN_PIPE = 124, 125, 141
OPEN_LINE_SECONDS = 3.0
LOSSES_BY_WRITER = dict.fromkeys(FILTERS, LOST_IN_FILTERS) | dict.fromkeys(PRINTERS, LOST_IN_BUFFERS)


@dataclass(frozen=True)
class Finding:
    counter: str
    detail: str
    amount: int = 1


@dataclass(frozen=True)
class Outcome:
    findings: list[Finding]
    account: str
    """The command, and what rankrun and the ranks' libraries said."""


@dataclass
class Evidence:
    texts: dict[tuple[int, int], bytes]
    """By rank and stream, as is `written`: how much of each text the kernel has accepted."""
    written: dict[tuple[int, int], int] = field(default_factory=dict)
    outputs: list[bytes] = field(default_factory=list)
    """What arrived in each pipe and file."""
    status: int | None = None
    """-N for death by signal N, and None for a hang."""
    has_struck: bool = False
    seconds: float = 0
    seconds_suspended: float = 0
    has_stalled: bool = False
    """Whether the whole machine stood still for a time that rankrun's timers could notice."""
    scene: str = ""
    """What was running in a hang."""
    leftovers: list[str] = field(default_factory=list)
    harm: list[str] = field(default_factory=list)
    """To the bystander."""

    @property
    def messages(self) -> str:
        return "".join(map(messages_in, self.outputs))


def _statuses_of_fault(scenario: Scenario, evidence: Evidence) -> set[int]:
    fault, code = scenario.fault, scenario.code
    # A busy machine can use up the limit, and rankrun knows only roughly when SIGSTOP came.
    if fault in SUSPENSIONS and evidence.seconds - evidence.seconds_suspended > 0.6 * LIMIT_SECONDS:
        return {0, TIME_LIMIT}
    if fault in HARMLESS:
        return {0}
    if fault == "cut-at-start":  # Struck or not: the start has only a short time.
        return {OWN_FAILURE}
    if fault in STRIKES and not evidence.has_struck:
        return {OWN_FAILURE} if fault == "cut" and evidence.has_stalled else set()
    if scenario.kills_srun:
        return {OWN_FAILURE, 128 + SIGKILL}
    if fault == "abort" and scenario.client == "pmi2" and evidence.has_stalled:
        return {code, 1}  # The caller has a second in which to exit with its code.
    if fault == "abort" and scenario.client == "mpich5" and len(scenario.ranks) == 1:
        return {code & 255}  # Alone, it tells no launcher and only exits.
    if fault == "abort":
        return {code & 255 or (255 if code else 0)}
    if fault == "signal":  # Before rankrun has a handler it dies of the signal, which a shell shows alike.
        return {128 + code} if any(evidence.written.values()) else {128 + code, -code}
    return {{"exit": code, "crash": 128 + SIGSEGV, "unfinalized": 1, "timeout": TIME_LIMIT,
             "not-executable": 126, "not-found": 127, "kill-rank": 128 + code,
             "kill-front-end": -SIGKILL}.get(fault, OWN_FAILURE)}


def _may_lack_room(scenario: Scenario) -> bool:
    """Only PMIx needs a temporary folder, and then any one with room will do."""
    return scenario.temporary == "all-full" and scenario.client == "pmix"


def allowed_statuses(scenario: Scenario, evidence: Evidence) -> set[int]:
    """Where a launch has two causes, either may have been the first."""
    statuses = _statuses_of_fault(scenario, evidence)
    if _may_lack_room(scenario) and "No space left" in evidence.messages:
        statuses.add(OWN_FAILURE)
    written = sum(evidence.written[rank, 0] for rank in scenario.ranks)
    if scenario.output in FAILING_OUTPUTS:
        is_pipe = scenario.output == "closed-pipe"
        statuses.add(BROKEN_PIPE if is_pipe else OWN_FAILURE)
        # rankrun makes a busy pipe four times as large, and the reader takes some before it leaves.
        if written > (5 * PIPE_BYTES if is_pipe else SMALL_DISK_BYTES):
            statuses.discard(0)  # A success does not hide lost output.
    return statuses


def _judge_status(scenario: Scenario, evidence: Evidence) -> Iterator[Finding]:
    allowed = allowed_statuses(scenario, evidence)
    status = evidence.status or 0
    if status not in allowed and status == TIME_LIMIT and scenario.fault in SUSPENSIONS:
        awake = evidence.seconds - evidence.seconds_suspended
        yield Finding(EARLY_LIMITS, f"a limit of {LIMIT_SECONDS:g} s ended a job that had run {awake:.1f} s")
    elif status not in allowed:
        yield Finding(WRONG_STATUSES, f"the status is {status}, not one of {sorted(allowed)}")
    elif status > 0 and status != BROKEN_PIPE and "rankrun: " not in evidence.messages:
        yield Finding(WRONG_STATUSES, f"the status is {status}, and no message says why")


def _hosts_that_may_lose_output(scenario: Scenario, evidence: Evidence) -> list[str]:
    hosts, fault = scenario.hosts, scenario.fault
    if "the reader of the output takes nothing" in evidence.messages:
        if fault in ("signal", "timeout") and (scenario.output == "stuck-reader" or evidence.has_stalled):
            return hosts
    if fault in CUTS and evidence.has_stalled:
        return hosts
    if not evidence.has_struck:
        return []
    if fault in ("kill-front-end", "kill-pool") or scenario.kills_srun:
        return hosts
    if fault in HOST_LOSSES:
        return hosts[hosts.index(scenario.victim_host):] if scenario.is_chain else [scenario.victim_host]
    return []


def _bytes_due(scenario: Scenario, evidence: Evidence, rank: int, stream: int) -> int:
    if stream == 0 and scenario.output in FAILING_OUTPUTS:
        return 0
    runs_to_its_end = scenario.fault in HARMLESS or "keep-going" in scenario.traits
    if evidence.status == TIME_LIMIT:
        runs_to_its_end = False
    if runs_to_its_end and scenario.output not in FAILING_OUTPUTS and not _may_lack_room(scenario):
        return len(evidence.texts[rank, stream])
    return evidence.written[rank, stream]


def _judge_bytes(scenario: Scenario, evidence: Evidence) -> Iterator[Finding]:
    excused = _hosts_that_may_lose_output(scenario, evidence)
    everything = b"".join(evidence.outputs)
    for (rank, stream), text in evidence.texts.items():
        arrived = part_of(everything, rank, stream)
        due = 0 if scenario.rank_hosts[rank] in excused else _bytes_due(scenario, evidence, rank, stream)
        missing = due - text.count(b"\n", 0, due) - len(arrived)
        name = f"rank {rank}'s {('stdout', 'stderr')[stream]}"
        counter = LOST_BYTES if stream else LOSSES_BY_WRITER.get(scenario.writer, LOST_BYTES)
        if not text.replace(b"\n", b"").startswith(arrived):
            yield Finding(counter, f"{name} is not what it wrote", max(missing, 1))
        elif missing > 0:
            yield Finding(counter, f"{name} lacks its last {missing} of {due} bytes", missing)


def _judge_lines(scenario: Scenario, evidence: Evidence) -> Iterator[Finding]:
    # A rank's own two streams may cut each other's lines, and a line that stays open gets a newline.
    may_be_cut = scenario.output in ("one-pipe", "one-file") or evidence.seconds >= OPEN_LINE_SECONDS
    for output in evidence.outputs:
        by_rank = lines_by_rank(output)
        if by_rank is None:
            yield Finding(LOST_BYTES, "two ranks share a line")
        # The stacks of a time limit come while ranks write, and wait for no line to end.
        has_stacks = "state before it is ended" in messages_in(output)
        for rank, lines in ({} if may_be_cut or has_stacks else by_rank or {}).items():
            if not any(evidence.texts[rank, stream].startswith(b"\n".join(lines)) for stream in STREAMS):
                yield Finding(LOST_BYTES, f"rank {rank}'s lines do not end where it ended them")


def judge(scenario: Scenario, evidence: Evidence) -> list[Finding]:
    if evidence.status is None:
        return [Finding(HANGS, f"it had not ended after {evidence.seconds:.0f} s")]
    findings = [*_judge_status(scenario, evidence)]
    findings += [*_judge_bytes(scenario, evidence)] or _judge_lines(scenario, evidence)
    counter = STRANDED if scenario.fault == "cut-at-start" else LEFTOVERS
    findings += [Finding(counter, leftover) for leftover in evidence.leftovers]
    counter = BROKEN_SHARERS if scenario.bystander in SHARED_SSH else HARMED_BYSTANDERS
    return findings + [Finding(counter, harm) for harm in evidence.harm]
