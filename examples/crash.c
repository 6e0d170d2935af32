// A program with a bug. Rank 2 writes through a null pointer, while the others wait for it.
//
//   mpicc examples/crash.c -o crash && rankrun -n 4 ./crash

#include <mpi.h>
#include <stddef.h>

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);

  int rank;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  volatile int* result = rank == 2 ? NULL : &rank;
  *result = rank;

  MPI_Barrier(MPI_COMM_WORLD);
  MPI_Finalize();
  return 0;
}
