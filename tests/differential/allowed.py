"""The differences that docs/compatibility.md lists. Each is allowed only while the page has its words."""

import functools
from collections.abc import Callable
from dataclasses import dataclass

from programs import CHECKOUT

from . import hydra_allowed as hydra
from . import open_mpi_allowed as open_mpi
from .case import Case
from .observation import Difference, Observation


@dataclass(frozen=True)
class Evidence:
    case: Case
    real: Observation
    ours: Observation
    difference: Difference


@dataclass(frozen=True)
class Allowance:
    words: str
    """From the row of docs/compatibility.md."""
    aspect: str
    covers: Callable[[Evidence], bool]
    """Whether rankrun did just what the row says."""

    @property
    def is_documented(self) -> bool:
        return self.words in _page()


@functools.cache
def _page() -> str:
    return " ".join((CHECKOUT / "docs/compatibility.md").read_text().split())


def _is_status_of_the_failed_rank(evidence: Evidence) -> bool:
    codes = [int(word.partition(":")[2]) for word in evidence.case.line.split() if word.startswith("fail=")]
    return evidence.case.launcher != "slurm" and evidence.real.status != 0 and any(
        evidence.ours.status == (code if code > 0 else 128 - code) for code in codes)


def _is_our_refusal(evidence: Evidence) -> bool:
    return evidence.real.was_refused and evidence.ours.status == 125


def _is_the_callers_value(evidence: Evidence) -> bool:
    name = evidence.difference.aspect.removeprefix("$")
    callers = {"B": "caller", **evidence.case.variables}.get(name)
    pairs = [(real.variables.get(name), ours.variables.get(name))
             for real, ours in zip(evidence.real.ranks, evidence.ours.ranks)]
    return evidence.case.launcher.startswith("openmpi") and all(
        ours == real or (real, ours) == (None, callers) for real, ours in pairs)


ALLOWANCES = [
    Allowance("That of the first rank to fail", "status", _is_status_of_the_failed_rank),
    Allowance("with status 125", "status", _is_our_refusal),
    Allowance("passes on the whole environment", "$", _is_the_callers_value),
    Allowance("Runs a line whose meaning is plain", "refusal", open_mpi.runs_a_plain_line),
    Allowance("The slots that a spawn can use", "$OMPI_UNIVERSE_SIZE", open_mpi.counts_the_usable_slots),
    Allowance("Each program's first rank", "$OMPI_FIRST_RANKS", open_mpi.tells_the_true_first_ranks),
    Allowance("Ranks get its parameters as variables", "$OMPI_MCA_", open_mpi.passes_on_a_tuned_parameter),
    Allowance("in the order of the ranks", "$OMPI_COMM_WORLD_", open_mpi.numbers_local_ranks_in_order),
    Allowance("Every rank's list names them all", "gpus", open_mpi.names_all_the_jobs_gpus),
    Allowance("Fills every host's slots first", "hosts", open_mpi.spreads_before_it_oversubscribes),
    Allowance("Every rank keeps to `--cpu-set`", "cpus", open_mpi.keeps_extra_ranks_to_the_set),
    Allowance("The files are complete", "output", open_mpi.writes_whole_files),
    Allowance("Keeps to the job's CPUs", "cpus", open_mpi.keeps_to_the_jobs_cpus),
    Allowance("Keeps to the job's CPUs", "refusal", open_mpi.keeps_to_the_jobs_cpus),
    Allowance("A host has one series of local ranks", "", hydra.counts_a_repeated_host_once),
    Allowance("Ranks follow the list", "hosts", hydra.keeps_to_the_list_under_slurm),
    Allowance("Binds on every host", "cpus", hydra.binds_by_the_variable_everywhere),
    Allowance("Withheld on every host", "$", hydra.withholds_variables_everywhere),
    Allowance("Keeps to the job's CPUs", "cpus", hydra.stays_on_the_jobs_cpus),
    Allowance("In the list's order", "cpus", hydra.follows_the_processor_list),
    Allowance("Holds for its own program", "directory", hydra.keeps_a_directory_to_its_program),
    Allowance("Every rank's list names them all", "gpus", hydra.reaches_all_the_jobs_gpus),
    Allowance("Runs on `n1`", "refusal", hydra.runs_on_a_lone_host_with_a_count),
]


def allowance_for(evidence: Evidence) -> Allowance | None:
    return next((allowance for allowance in ALLOWANCES
                 if evidence.difference.aspect.startswith(allowance.aspect)
                 and allowance.is_documented and allowance.covers(evidence)), None)
