"""Turns a seed and a number into a case. Each dialect's lines come from a module of its own."""

from collections import defaultdict
from collections.abc import Iterable

from . import hydra, open_mpi, srun
from .case import SLURM_TOPOLOGY, TOPOLOGIES, Allocation, Case, Dice

# The real launchers, and how many of every 100 cases each gets.
LAUNCHERS = {"openmpi4": 20, "openmpi5": 17, "mpich4": 10, "mpich5": 15, "impi": 13, "slurm": 25}

CASES_PER_ALLOCATION = 50
"""Neighbouring numbers share a Slurm job, if they need one."""


def _draw_allocation(dice: Dice) -> Allocation:
    nodes, tasks, cpus = dice.randint(1, 3), dice.randint(1, 4), dice.one_of(1, 1, 2)
    each, total = f"--ntasks-per-node={tasks}", f"-n{nodes * tasks}"
    options = [f"-N{nodes}", dice.one_of(each, each, f"{total} {each}", total)]
    if cpus > 1:
        options.append(f"-c{cpus}")
    gpus, request = dice.one_of((0, ""), (0, ""), (4, "--gres=gpu:4"), (2, "--gpus-per-node=2"),
                                (tasks, "--gpus-per-task=1"))
    options += [request, dice.one_of("", "", "", "--exclusive", "-m cyclic", "-J name")]
    return Allocation(dice.one_of("sbatch", "sbatch", "salloc"), nodes, tasks, cpus, gpus,
                      " ".join(filter(None, options)))


def draw(seed: int, number: int) -> Case:
    dice = Dice(f"{seed} {number}")
    launcher = dice.weighted(LAUNCHERS)
    allocation = None
    if launcher == "slurm" or dice.chance(0.2):
        allocation = _draw_allocation(Dice(f"{seed} job {number // CASES_PER_ALLOCATION}"))
    topology = SLURM_TOPOLOGY if allocation else dice.choice(list(TOPOLOGIES))

    if allocation and launcher == "slurm":
        return Case(launcher, "srun", tuple(srun.draw_parts(dice, allocation)), topology, allocation)
    if launcher.startswith("openmpi"):
        command = dice.weighted({"mpirun": 4, "mpiexec": 1})
        parts = open_mpi.draw_parts(dice, launcher == "openmpi5", allocation)
    else:
        command = dice.weighted({"mpiexec": 3, "mpirun": 2, "mpiexec.hydra": 1})
        parts = hydra.draw_parts(dice, launcher == "impi", allocation)
    return Case(launcher, command, tuple(parts), topology, allocation)


def in_batches(seed: int, numbers: Iterable[int]) -> list[list[int]]:
    """Groups the numbers so that each group needs one Slurm job at most, and that only for its last cases."""
    batches = defaultdict(list)
    for number in sorted(numbers, key=lambda number: draw(seed, number).allocation is not None):
        batches[number // CASES_PER_ALLOCATION].append(number)
    return [batches[key] for key in sorted(batches)]
