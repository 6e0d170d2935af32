"""For each difference from Open MPI that allowed.py lists: whether rankrun did just what the page says."""

import itertools
import re
from collections import defaultdict
from typing import TYPE_CHECKING

from .observation import Observation

if TYPE_CHECKING:
    from .allowed import Evidence

GPUS_OF_A_NODE = 4

# What Open MPI says when it refuses a line whose meaning is plain.
REFUSALS = (
    "not enough slots", "All nodes which are allocated for this job are already filled",
    "unrecognized modifier", "directive is not recognized", "cannot be combined with a binding directive",
    "has less cpus than requested", "Conflicting directives", "When ranking by FILL or by SPAN",
    "cannot support that directive", "conflicting binding policy", "generated too many directives",
    "invalid value was given for the number of processes per resource", "binding can only be done to th",
    "bind to resources already allocated", "would require binding proc", "found no available cpus",
    "is not supported in combination with the", "Your job failed to map", "Segmentation fault",
    "more processes than the ppr for this topology can support", 'with both the "-x" method',
    "The rankfile that was used claimed", "A daemon failed to report back",
)


def _is_open_mpi(evidence: "Evidence") -> bool:
    return evidence.case.launcher.startswith("openmpi")


def _values(observation: Observation, name: str) -> set[str | None]:
    return {rank.variables.get(name) for rank in observation.ranks}


def runs_a_plain_line(evidence: "Evidence") -> bool:
    said = " ".join(" ".join(evidence.real.output.values()).split())
    return _is_open_mpi(evidence) and evidence.real.was_refused and any(words in said for words in REFUSALS)


def counts_the_usable_slots(evidence: "Evidence") -> bool:
    """Open MPI adds the launch host's cores, or its hardware threads, even if no list has that host."""
    real = int(evidence.real.ranks[0].variables["OMPI_UNIVERSE_SIZE"])
    is_used = any(rank.host == "head" for rank in evidence.ours.ranks)
    unusable = (0,) if is_used or evidence.case.allocation else (0, 4, 8)
    sizes = {str(max(real - count, len(evidence.ours.ranks))) for count in unusable}
    return _values(evidence.ours, "OMPI_UNIVERSE_SIZE") <= sizes


def tells_the_true_first_ranks(evidence: "Evidence") -> bool:
    sizes = map(int, evidence.real.ranks[0].variables["OMPI_APP_CTX_NUM_PROCS"].split()[:-1])
    firsts = " ".join(map(str, itertools.accumulate(sizes, initial=0)))
    return _values(evidence.ours, "OMPI_FIRST_RANKS") == {firsts}


def passes_on_a_tuned_parameter(evidence: "Evidence") -> bool:
    name = evidence.difference.aspect.removeprefix("$")
    ours = _values(evidence.ours, name)
    lines = {f"--mca {name.removeprefix('OMPI_MCA_')} {value}\n" for value in ours}
    return _values(evidence.real, name) <= {None, *ours} and lines == {evidence.case.files.get("tuned")}


def numbers_local_ranks_in_order(evidence: "Evidence") -> bool:
    name = evidence.difference.aspect.removeprefix("$")
    if evidence.case.launcher != "openmpi5" or not name.endswith(("_LOCAL_RANK", "_NODE_RANK")):
        return False
    hosts = [rank.host for rank in evidence.ours.ranks]
    return all(rank.variables.get(name) == str(hosts[:number].count(rank.host))
               for number, rank in enumerate(evidence.ours.ranks))


def writes_whole_files(evidence: "Evidence") -> bool:
    real, ours = set(evidence.real.ranks_lines()), set(evidence.ours.ranks_lines())
    filed = {line for line in ours if "prterun-" in line}
    has_failed = "PMIX_ERR_IOF_FAILURE" in evidence.real.output["stderr"]
    return has_failed and real <= ours and len(filed) == 2 * len(evidence.ours.ranks)


def names_all_the_jobs_gpus(evidence: "Evidence") -> bool:
    job = evidence.case.allocation
    if job is None or not _is_open_mpi(evidence):
        return False
    # Slurm gives an exclusive job every GPU of its nodes.
    count = GPUS_OF_A_NODE if "--exclusive" in job.options else job.gpus_per_node
    listed = ",".join(map(str, range(count)))
    asked_for = ",".join(map(str, range(job.gpus_per_node))) or None
    return (_values(evidence.real, "CUDA_VISIBLE_DEVICES") <= {asked_for, "0", listed}
            and _values(evidence.ours, "CUDA_VISIBLE_DEVICES") == {listed})


def _oversubscribes_in_version_5(evidence: "Evidence") -> bool:
    said = evidence.case.line + "".join(evidence.case.files.values())
    return evidence.case.launcher == "openmpi5" and "oversubscribe" in said


def spreads_before_it_oversubscribes(evidence: "Evidence") -> bool:
    real, ours = ([rank.host for rank in side.ranks] for side in (evidence.real, evidence.ours))
    return (_oversubscribes_in_version_5(evidence) and len(real) == len(ours) and real[0] == ours[0]
            and real.count(real[0]) > ours.count(real[0]) and set(real) <= set(ours))


def keeps_extra_ranks_to_the_set(evidence: "Evidence") -> bool:
    return (_oversubscribes_in_version_5(evidence) and "--cpu-set" in evidence.case.line
            and {rank.cpus for rank in evidence.ours.ranks} == {evidence.real.ranks[0].cpus})


def _leaves_the_jobs_cpus(observation: Observation) -> bool:
    """Slurm gives the only job on a node the first CPUs there."""
    variables = observation.ranks[0].variables
    runs = re.findall(r"(\d+)(?:\(x(\d+)\))?", variables["SLURM_JOB_CPUS_PER_NODE"])
    counts = [int(count) for count, times in runs for _ in range(int(times or 1))]
    highest: dict[str, int] = defaultdict(int)
    for rank in observation.ranks:
        highest[rank.host] = max(highest[rank.host], *map(int, rank.cpus.split(",")))
    return any(cpu >= counts[int(host.removeprefix("n")) - 1] for host, cpu in highest.items())


def keeps_to_the_jobs_cpus(evidence: "Evidence") -> bool:
    real, ours = evidence.real, evidence.ours
    is_in_a_job = _is_open_mpi(evidence) and evidence.case.allocation
    if not (is_in_a_job and real.ranks and _leaves_the_jobs_cpus(real)):
        return False
    return "the job has" in ours.output["stderr"] if ours.was_refused else not _leaves_the_jobs_cpus(ours)
