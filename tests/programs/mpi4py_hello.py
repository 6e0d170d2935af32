"""The same report as mpi_probe.c, from a program that loads its MPI library late."""

from mpi4py import MPI

world = MPI.COMM_WORLD
total = world.allreduce(world.rank)
neighbours = world.Split_type(MPI.COMM_TYPE_SHARED).size
print(f"rank {world.rank} of {world.size}: sum {total}, {neighbours} share memory")
