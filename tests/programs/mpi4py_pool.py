"""Hands work to processes that mpi4py spawns."""

from mpi4py.futures import MPIPoolExecutor

if __name__ == "__main__":
    with MPIPoolExecutor(max_workers=2) as pool:
        print(*pool.map(pow, [2] * 5, range(5)))
