// A program with a bug. Rank 1 waits for a message that no rank sends, and the others wait for rank 1.
//
//   mpicc -g examples/stuck.c -o stuck && rankrun -n 4 ./stuck

#include <mpi.h>
#include <stdio.h>

static void receive_work(void) {
  int work;
  MPI_Recv(&work, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);

  int rank;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  printf("Rank %d has started\n", rank);

  if (rank == 1) receive_work();
  MPI_Barrier(MPI_COMM_WORLD);

  MPI_Finalize();
  return 0;
}
