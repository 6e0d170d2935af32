"""Compiles every program that this machine can, and prints where each is.

    PYTHONPATH=tests /usr/bin/python3 -m programs
"""

from functools import partial

from . import MPI_BUILDS, SOURCES, Unavailable, program

builds = MPI_BUILDS.values()
makers = [build.mpi_probe for build in builds]
makers += [build.dynamic_probe for build in builds]
makers += [build.printf_probe for build in builds]
makers += [MPI_BUILDS["openmpi5"].ulfm_probe]
makers += [build.shmem_probe for build in builds if build.shmem_compiler]
makers += [partial(program, source.stem) for source in sorted(SOURCES.glob("*.c"))
           if not source.stem.endswith("_probe")]
for make in makers:
    try:
        print(make())
    except Unavailable as lack:
        print(f"skipped: {lack}")
