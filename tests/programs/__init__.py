"""The programs that the tests and benchmarks launch, and the MPI builds they are compiled for."""

from .compiler import Unavailable, program, require_command
from .mpi_builds import MPI_BUILDS, MpiBuild
from .paths import BUILD, CHECKOUT, DEPS, RANKRUN, SOURCES

__all__ = ["BUILD", "CHECKOUT", "DEPS", "MPI_BUILDS", "RANKRUN", "SOURCES", "MpiBuild", "Unavailable",
           "program", "require_command"]
