"""A case: one launch as a user would write it, with all that it needs. Generators make it of parts."""

import random
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

T = TypeVar("T")

NODES = ("n1", "n2", "n3")

# Machines of 8 CPUs, as hwloc's synthetic topologies. The first is the one that Slurm is told of.
TOPOLOGIES = {
    "1x8x1": "package:1 [numa] l3:1 l2:8 l1d:1 core:1 pu:1",
    "2x4x1": "package:2 [numa] l3:1 l2:4 l1d:1 core:1 pu:1",
    "2x2x2": "package:2 [numa] l3:1 l2:2 l1d:1 core:1 pu:2(indexes=0,4,1,5,2,6,3,7)",
}
SLURM_TOPOLOGY = "1x8x1"


@dataclass(frozen=True)
class Part:
    """Words of the command line, with the variables and files that belong to them. Any may be empty."""

    words: str = ""
    """As a shell reads them."""
    variables: Mapping[str, str] = field(default_factory=dict)
    files: Mapping[str, str] = field(default_factory=dict)
    is_essential: bool = False
    """Whether the case is no launch without it."""


@dataclass(frozen=True)
class Allocation:
    """A Slurm job. Its cases run where its script or its shell would."""

    command: str
    """"sbatch" or "salloc"."""
    nodes: int
    tasks_per_node: int
    cpus_per_task: int
    gpus_per_node: int
    options: str


@dataclass(frozen=True)
class Case:
    launcher: str
    """The real one: an MPI build's name, or "slurm"."""
    command: str
    parts: tuple[Part, ...]
    topology: str = SLURM_TOPOLOGY
    allocation: Allocation | None = None

    @property
    def variables(self) -> dict[str, str]:
        return {name: value for part in self.parts for name, value in part.variables.items()}

    @property
    def files(self) -> dict[str, str]:
        return {name: text for part in self.parts for name, text in part.files.items()}

    @property
    def line(self) -> str:
        settings = [f"{name}={shlex.quote(value)}" for name, value in self.variables.items()]
        return " ".join([*settings, self.command, *(part.words for part in self.parts if part.words)])

    def __str__(self) -> str:
        where = f"{self.allocation.command} {self.allocation.options}" if self.allocation else self.topology
        files = "".join(f"  # {name}: {text!r}" for name, text in self.files.items())
        return f"[{self.launcher}, {where}] {self.line}{files}"


class Dice(random.Random):
    """The random choices that generators make."""

    def chance(self, probability: float) -> bool:
        return self.random() < probability

    def one_of(self, *choices: T) -> T:
        return self.choice(choices)

    def weighted(self, weights: Mapping[T, float]) -> T:
        return self.choices(list(weights), list(weights.values()))[0]

    def some(self, choices: Sequence[T], most: int) -> list[T]:
        """From 1 to `most` of the choices, in any order."""
        return self.sample(choices, self.randint(1, min(most, len(choices))))

    def maybe(self, probability: float, *choices: str | Part) -> list[Part]:
        """One of the choices, or none."""
        choice = self.choice(choices)
        return [Part(choice) if isinstance(choice, str) else choice] if self.chance(probability) else []

    def program(self, *arguments: str) -> list[Part]:
        """The recorder, by a path that holds in any directory, and perhaps some awkward arguments."""
        return [Part("$PWD/app", is_essential=True), *map(Part, arguments),
                *self.maybe(0.2, "x 'y z'", "-n 9", "'' --help", "'$HOME' '*'", "a=b -- c")]

    def failure(self) -> list[str]:
        """Now and then, the argument that makes rank 0 or 1 fail."""
        argument = f"fail={self.randint(0, 1)}:{self.one_of(1, 3, 42, 255, -9, -15)}"
        return [argument] if self.chance(0.1) else []
