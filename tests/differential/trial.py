"""Tries a case under both launchers and judges it. Also cuts a case down to the parts that show a fault."""

from dataclasses import dataclass, field, replace

from .allowed import Evidence, allowance_for
from .case import Case
from .observation import Difference, Observation, differences
from .stage import Stage

REAL_TRIES = 3
"""Real launchers now and then hang or fail when ranks end quickly. rankrun gets one try."""


@dataclass
class Verdict:
    faults: list[Difference] = field(default_factory=list)
    allowed: set[str] = field(default_factory=set)
    """The words of each allowance that was needed."""
    both_refuse: bool = False
    real_hangs: bool = False

    @property
    def summary(self) -> str:
        if self.real_hangs:
            return "real hangs"
        if self.faults:
            return "differ"
        if self.both_refuse:
            return "both refuse"
        return "as documented" if self.allowed else "same"


def judge(case: Case, real: Observation, ours: Observation) -> Verdict:
    if real.status is None:
        return Verdict(real_hangs=True)
    verdict = Verdict(both_refuse=real.was_refused and ours.was_refused)
    for difference in differences(case, real, ours):
        if allowance := allowance_for(Evidence(case, real, ours, difference)):
            verdict.allowed.add(allowance.words)
        else:
            verdict.faults.append(difference)
    return verdict


def try_case(stage: Stage, case: Case) -> Verdict:
    """Runs the real launcher again after a difference, until it has given one verdict twice."""
    ours = stage.run(case, under_rankrun=True)
    verdicts: list[Verdict] = []
    for _ in range(REAL_TRIES):
        verdict = judge(case, stage.run(case, under_rankrun=False), ours)
        if verdict in verdicts or not (verdict.faults or verdict.real_hangs):
            return verdict
        verdicts.append(verdict)
    return next((verdict for verdict in verdicts if verdict.faults), verdicts[0])


def reduce_case(stage: Stage, case: Case, verdict: Verdict) -> tuple[Case, Verdict]:
    """Leaves out each part without which the first fault's aspect still differs."""
    aspect = verdict.faults[0].aspect
    for part in [part for part in case.parts if not part.is_essential]:
        smaller = replace(case, parts=tuple(other for other in case.parts if other is not part))
        real, ours = stage.run(smaller, under_rankrun=False), stage.run(smaller, under_rankrun=True)
        found = judge(smaller, real, ours)
        if any(fault.aspect == aspect for fault in found.faults):
            case, verdict = smaller, found
    return case, verdict
