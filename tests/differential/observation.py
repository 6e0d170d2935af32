"""What one launch did, and how two launches differ."""

import fnmatch
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from .case import Case

GPU_VARIABLES = ("CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL", "ZE_AFFINITY_MASK")
# Those that cases set, or that change what a program does. They must be equal, and absent alike.
USER_VARIABLES = ("A", "B", "C", "OMP_*", "OMPI_MCA_btl", "OMPI_MCA_pml")
# Those by which a launcher tells a rank who it is. If it sets one, rankrun must give the same value.
OPEN_MPI_VARIABLES = ("OMPI_COMM_WORLD_*", "OMPI_UNIVERSE_SIZE", "OMPI_NUM_APP_CTX", "OMPI_FIRST_RANKS",
                      "OMPI_APP_CTX_NUM_PROCS", "PMIX_RANK")
HYDRA_VARIABLES = ("PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID", "MPI_LOCALNRANKS")
# Under srun every variable counts, but for those that differ from one step to the next.
OF_ONE_STEP = ("SLURM_STEP_ID", "SLURM_STEPID", "SLURM_TASK_PID", "SLURM_*_PORT", "SLURM_STEP_RESV_PORTS",
               "PMI_FD", "PMI_JOBID", "_")

RANK_LINE = re.compile(r"rank \d+ (prints|warns)")
# In the names of Open MPI 5's output files. It differs from one launch to the next.
JOB_NAME = re.compile(r"(?<=prterun-)[^/]*(?=@1)")


@dataclass(frozen=True)
class Rank:
    host: str
    directory: str
    cpus: str
    input_bytes: int
    arguments: tuple[str, ...]
    variables: Mapping[str, str]

    @classmethod
    def read(cls, record: Path) -> "Rank":
        """From a file that tests/programs/rank_recorder.c has written."""
        host, directory, mask, input_bytes, count, *rest = os.fsdecode(record.read_bytes()).split("\0")[:-1]
        cpus = ",".join(str(cpu) for cpu in range(int(mask).bit_length()) if int(mask) >> cpu & 1)
        variables = {name: value for name, _, value in (entry.partition("=") for entry in rest[int(count):])}
        return cls(host, directory, cpus, int(input_bytes), tuple(rest[:int(count)]), variables)

    def number(self, launcher: str) -> int:
        name = {"openmpi4": "OMPI_COMM_WORLD_RANK", "openmpi5": "OMPI_COMM_WORLD_RANK",
                "slurm": "SLURM_PROCID"}.get(launcher, "PMI_RANK")
        return int(self.variables.get(name, -1))


@dataclass(frozen=True)
class Observation:
    status: int | None
    """None if the launcher had to be killed."""
    ranks: tuple[Rank, ...]
    """In the order of their numbers."""
    output: Mapping[str, str]
    """The text of "stdout", "stderr" and each file that the launch made."""

    @property
    def was_refused(self) -> bool:
        # Open MPI 4 binds on each host. A daemon that cannot do so quits, after others have started ranks.
        lost_a_daemon = "ORTE has lost communication with a remote daemon" in self.output.get("stderr", "")
        return (not self.ranks or lost_a_daemon) and self.status not in (0, None)

    def ranks_lines(self) -> list[str]:
        """Each line that a rank printed, with its label and the place that it went to."""
        return sorted(f"{JOB_NAME.sub('JOB', place)}: {line}" for place, text in self.output.items()
                      for line in text.splitlines() if RANK_LINE.search(line))

    def complaint(self) -> str:
        lines = (self.output["stderr"] + self.output["stdout"]).splitlines()
        return " ".join(line for line in lines if line.strip("- ") and not RANK_LINE.search(line))[:160]


@dataclass(frozen=True)
class Difference:
    aspect: str
    """One of: refusal, status, hosts, cpus, gpus, directory, arguments, input, output, or $ and a name."""
    real: object
    ours: object

    def __str__(self) -> str:
        return f"{self.aspect}: real {_shown(self.real)}; ours {_shown(self.ours)}"


def _shown(view: object) -> str:
    if not isinstance(view, list):
        return str(view)
    if len(view) > 1 and all(item == view[0] for item in view):
        return f"{view[0]} (all)"
    return " | ".join(map(str, view)) or "nothing"


def _matches(name: str, patterns: tuple[str, ...]) -> bool:
    return any(fnmatch.fnmatchcase(name, pattern) for pattern in patterns)


def _compared_variables(case: Case, real: Observation, ours: Observation) -> list[str]:
    of_real = {name for rank in real.ranks for name in rank.variables}
    of_ours = {name for rank in ours.ranks for name in rank.variables}
    if case.launcher == "slurm":
        names = {name for name in of_real if not _matches(name, OF_ONE_STEP + GPU_VARIABLES)}
        names |= {name for name in of_ours if name.startswith("SLURM") and not _matches(name, OF_ONE_STEP)}
    else:
        own = OPEN_MPI_VARIABLES if case.launcher.startswith("openmpi") else HYDRA_VARIABLES
        names = {name for name in of_real if _matches(name, own)}
    return sorted(names | {name for name in of_real | of_ours if _matches(name, USER_VARIABLES)})


def _views(observation: Observation, names: list[str]) -> dict[str, list[object]]:
    """Each aspect of the ranks, as a list with an item for each rank."""
    ranks = observation.ranks
    return {"cpus": [rank.cpus for rank in ranks],
            "gpus": ["/".join(rank.variables.get(name, "-") for name in GPU_VARIABLES) for rank in ranks],
            "directory": [rank.directory for rank in ranks],
            "arguments": [rank.arguments for rank in ranks],
            "input": [rank.input_bytes for rank in ranks],
            **{f"${name}": [rank.variables.get(name) for rank in ranks] for name in names}}


def differences(case: Case, real: Observation, ours: Observation) -> Iterator[Difference]:
    """If the ranks are on other hosts, that is the only difference, since most else follows from it."""
    if real.was_refused != ours.was_refused:
        real_end, our_end = (f"refuses ({side.complaint()})" if side.was_refused else "runs"
                             for side in (real, ours))
        yield Difference("refusal", real_end, our_end)
        return
    real_hosts, our_hosts = ([rank.host for rank in side.ranks] for side in (real, ours))
    if real_hosts != our_hosts and not real.was_refused:
        yield Difference("hosts", " ".join(real_hosts), " ".join(our_hosts))
        return
    if real.status != ours.status:
        yield Difference("status", real.status, ours.status)
    if real.was_refused:
        return
    names = _compared_variables(case, real, ours)
    our_views = _views(ours, names)
    for aspect, real_view in _views(real, names).items():
        if real_view != our_views[aspect]:
            yield Difference(aspect, real_view, our_views[aspect])
    # A launcher that ends a job may drop what its ranks have printed.
    if real.status == 0 and real.ranks_lines() != ours.ranks_lines():
        real_lines, our_lines = set(real.ranks_lines()), set(ours.ranks_lines())
        yield Difference("output", sorted(real_lines - our_lines)[:2], sorted(our_lines - real_lines)[:2])
