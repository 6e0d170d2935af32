"""The programs that the tests and benchmarks launch, and the MPI builds they are compiled for."""

from .compiler import CHECKOUT, Unavailable, program
from .mpi_builds import MPI_BUILDS, MpiBuild

__all__ = ["CHECKOUT", "MPI_BUILDS", "MpiBuild", "Unavailable", "program"]
