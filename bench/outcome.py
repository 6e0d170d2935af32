"""What a case reports, and how it is shown."""

from dataclasses import dataclass

from .ratio import Ratio


@dataclass(frozen=True)
class Standing:
    """rankrun beside the fastest other launcher, and beside the floor: the same work with no launcher."""

    seconds: float
    cpu_seconds: float
    rival: str
    rival_seconds: float
    rival_cpu_seconds: float
    of_rival: Ratio
    goal: float | None
    floor_seconds: float
    of_floor: Ratio | None
    floor_goal: float | None


@dataclass(frozen=True)
class Outcome:
    figure: str
    """The headline, with its unit."""
    goal: str = ""
    passed: bool = True
    details: tuple[str, ...] = ()
    standing: Standing | None = None

    @property
    def verdict(self) -> str:
        if not self.goal:
            return "" if self.passed else "FAILED"
        return f"goal {self.goal}: {'met' if self.passed else 'MISSED'}"


def print_summary(outcomes: dict[str, Outcome]) -> None:
    name_width = max(map(len, outcomes))
    figure_width = max(len(outcome.figure) for outcome in outcomes.values())
    for name, outcome in outcomes.items():
        print(f"{name:{name_width}}  {outcome.figure:{figure_width}}  {outcome.verdict}".rstrip())
