"""Checks for the rows of docs/compatibility.md that concern Hydra and Intel MPI. allowed.py lists them."""

import itertools
import re
from collections import Counter
from typing import TYPE_CHECKING

from .case import NODES, Case
from .observation import GPU_VARIABLES, Observation, Rank

if TYPE_CHECKING:
    from .allowed import Evidence

LAUNCHERS = ("mpich4", "mpich5", "impi")
ALL_CPUS = "0,1,2,3,4,5,6,7"


def _pairs(evidence: "Evidence") -> list[tuple[Rank, Rank]]:
    """Each rank under the real launcher, and under rankrun."""
    return list(zip(evidence.real.ranks, evidence.ours.ranks))


def _local_ranks(observation: Observation) -> list[int]:
    hosts = [rank.host for rank in observation.ranks]
    return [hosts[:number].count(host) for number, host in enumerate(hosts)]


def _listed_hosts(case: Case) -> list[str]:
    """In the list's order, without a name that repeats the one before it."""
    option = re.search(r"-hosts (\S+)", case.line)
    names = re.findall(r"n\d|head", option[1] if option else case.files.get("hosts", ""))
    return [name for name, _ in itertools.groupby(names)]


def _setting(case: Case, name: str) -> str | None:
    """From the environment or from -genv."""
    found = re.search(rf"\b{name}[= ](\S+)", case.line)
    return found[1] if found else None


def _cpus_of_the_job(evidence: "Evidence") -> dict[str, int]:
    """How many on each node. A job that has the cluster to itself gets the first nodes and the first CPUs."""
    per_node = evidence.ours.ranks[0].variables.get("SLURM_JOB_CPUS_PER_NODE", "")
    runs = re.findall(r"(\d+)(?:\(x(\d+)\))?", per_node)
    return dict(zip(NODES, [int(count) for count, times in runs for _ in range(int(times or 1))]))


def _lost_hydra_binding(case: Case, real: Rank) -> bool:
    return "HYDRA_BINDING" in case.variables and real.cpus == ALL_CPUS and real.host != "head"


def counts_a_repeated_host_once(evidence: "Evidence") -> bool:
    listed = _listed_hosts(evidence.case)
    repeated = {host for host in listed if listed.count(host) > 1}
    if evidence.case.launcher not in LAUNCHERS or not repeated:
        return False
    ours = evidence.ours.ranks
    sizes = Counter(rank.host for rank in ours)
    told = [(int(rank.variables["MPI_LOCALRANKID"]), int(rank.variables["MPI_LOCALNRANKS"])) for rank in ours]
    if told != [(local, sizes[rank.host]) for local, rank in zip(_local_ranks(evidence.ours), ours)]:
        return False
    aspect = evidence.difference.aspect
    if aspect == "cpus":
        return all(real.cpus == own.cpus or own.host in repeated or _lost_hydra_binding(evidence.case, real)
                   for real, own in _pairs(evidence))
    return aspect in ("$MPI_LOCALRANKID", "$MPI_LOCALNRANKS")


def keeps_to_the_list_under_slurm(evidence: "Evidence") -> bool:
    if evidence.case.launcher not in LAUNCHERS or not evidence.case.allocation:
        return False
    listed = _listed_hosts(evidence.case)
    turns = [host for host, _ in itertools.groupby(rank.host for rank in evidence.ours.ranks)]
    rounds = (host for host, _ in itertools.groupby(listed * len(turns)))
    return (listed != sorted(set(listed)) and len(evidence.real.ranks) == len(evidence.ours.ranks)
            and turns == list(itertools.islice(rounds, len(turns))))


def binds_by_the_variable_everywhere(evidence: "Evidence") -> bool:
    case = evidence.case
    if "HYDRA_BINDING" in case.variables:
        return all(real.cpus == ours.cpus or _lost_hydra_binding(case, real)
                   for real, ours in _pairs(evidence))
    is_withheld = re.search(r"-genv(none|list)", case.line) is not None
    return is_withheld and any(name.startswith("I_MPI_PIN") for name in case.variables) and all(
        real.cpus == ours.cpus or real.host != "head" for real, ours in _pairs(evidence))


def withholds_variables_everywhere(evidence: "Evidence") -> bool:
    name = evidence.difference.aspect.removeprefix("$")
    callers = {"B": "caller", **evidence.case.variables}.get(name)
    values = [(real.variables.get(name), ours.variables.get(name)) for real, ours in _pairs(evidence)]
    withholds = re.search(r"-g?env(none|list)", evidence.case.line) is not None
    return withholds and all(real == ours or (real, ours) == (callers, None) for real, ours in values)


def stays_on_the_jobs_cpus(evidence: "Evidence") -> bool:
    counts = _cpus_of_the_job(evidence)
    if evidence.case.launcher not in LAUNCHERS or not counts:
        return False

    def is_outside(rank: Rank) -> bool:
        return max(map(int, rank.cpus.split(","))) >= counts[rank.host]

    left = {rank.host for rank in evidence.real.ranks if is_outside(rank)}
    return all(real.cpus == ours.cpus or (ours.host in left and not is_outside(ours))
               for real, ours in _pairs(evidence))


def follows_the_processor_list(evidence: "Evidence") -> bool:
    spans = re.findall(r"(\d+)(?:-(\d+))?", _setting(evidence.case, "I_MPI_PIN_PROCESSOR_LIST") or "")
    listed = [cpu for first, last in spans for cpu in range(int(first), int(last or first) + 1)]
    if not listed:
        return False
    width = min(int(evidence.ours.ranks[0].variables.get("SLURM_CPUS_PER_TASK", 1)), len(listed))
    domains = [sorted(listed[start:start + width]) for start in range(0, len(listed) - width + 1, width)]
    counts = _cpus_of_the_job(evidence)
    for local, rank in zip(_local_ranks(evidence.ours), evidence.ours.ranks):
        limit = counts.get(rank.host, 8)
        usable = [[cpu for cpu in domain if cpu < limit] for domain in domains if domain[0] < limit]
        if not usable or rank.cpus != ",".join(map(str, usable[local % len(usable)])):
            return False
    return True


def keeps_a_directory_to_its_program(evidence: "Evidence") -> bool:
    """The launch's own directory is the one that Stage calls "work"."""
    first, _, later = evidence.case.line.partition(" : ")
    if evidence.case.launcher != "impi" or not later or "-wdir" not in first or "-wdir" in later:
        return False
    return all(real.directory == ours.directory or (number > 0 and ours.directory.endswith("/work"))
               for number, (real, ours) in enumerate(_pairs(evidence)))


def runs_on_a_lone_host_with_a_count(evidence: "Evidence") -> bool:
    lone = re.search(r"-hosts (\w+):\d+ ", evidence.case.line)
    return (evidence.case.launcher == "impi" and lone is not None
            and {rank.host for rank in evidence.ours.ranks} == {lone[1]})


def reaches_all_the_jobs_gpus(evidence: "Evidence") -> bool:
    """An exclusive job has every GPU of its nodes, whatever it asked for."""
    job = evidence.case.allocation
    if evidence.case.launcher not in LAUNCHERS or job is None:
        return False

    def gpus(observation: Observation) -> list[set[str]]:
        lists = [rank.variables.get(name, "") for rank in observation.ranks for name in GPU_VARIABLES]
        return [set(text.split(",")) - {""} for text in lists]

    counts = {job.gpus_per_node, 4} if "--exclusive" in job.options else {job.gpus_per_node}
    whole = [set(map(str, range(count))) for count in counts]
    return all(ours in whole and real <= ours for real, ours in zip(gpus(evidence.real), gpus(evidence.ours)))
