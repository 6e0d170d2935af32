"""Launches from a batch script, on real Slurm. The floor is Slurm's own srun."""

from dataclasses import replace

from programs import BUILD

from ..batch_race import BatchRace
from ..launchers import HYDRA_4, HYDRA_5, MPIRUN_4, MPIRUN_5, SRUN, Shape
from .launch import true

OUR_SRUN = replace(SRUN, name="rankrun's srun", path=lambda: str(BUILD / "libexec/rankrun/compat/srun"))
BARE_SRUN = replace(SRUN, name="no launcher")

CASES = {
    "srun-1": BatchRace("A step of one /bin/true, through rankrun's srun", Shape(1, 1), true, [SRUN],
                        goal=1.1, ours=OUR_SRUN, floor=BARE_SRUN),
    "srun-4x4": BatchRace("The same, 4 nodes x 4", Shape(4, 4), true, [SRUN],
                          goal=1.1, ours=OUR_SRUN, floor=BARE_SRUN),
    "slurm-16x4": BatchRace("/bin/true in a batch script, 16 nodes x 4", Shape(4, 16), true,
                            [HYDRA_4, HYDRA_5, MPIRUN_4, MPIRUN_5], goal=1.0, floor=BARE_SRUN,
                            limit_seconds=8),
}
