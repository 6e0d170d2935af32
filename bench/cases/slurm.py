"""Launches from a batch script, on real Slurm."""

from ..batch_race import BatchRace
from ..launchers import HYDRA_4, HYDRA_5, MPIRUN_4, MPIRUN_5, SRUN, Shape
from .launch import true

CASES = {
    "slurm-16x4": BatchRace("/bin/true in a batch script, 16 nodes x 4", Shape(4, 16), true,
                            [HYDRA_4, HYDRA_5, MPIRUN_4, MPIRUN_5, SRUN],
                            goal=1.0, rounds=15, limit_seconds=8),
}
