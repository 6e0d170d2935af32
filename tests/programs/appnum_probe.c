// An MPI program that reports which of a job's programs it is, and the world that it shares with the others.

#include <mpi.h>
#include <stdio.h>

int main(int argc, char** argv) {
  int rank, sum, is_set, *number;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_APPNUM, &number, &is_set);
  printf("rank %d program %d sum %d\n", rank, is_set ? *number : -1, sum);
  MPI_Finalize();
  return 0;
}
