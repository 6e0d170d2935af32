// Every rank greets, then all of them add up their rank numbers.
//
//   mpicc examples/hello.c -o hello && rankrun -n 4 ./hello

#include <mpi.h>
#include <stdio.h>

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);

  int rank, size, host_length;
  char host[MPI_MAX_PROCESSOR_NAME];
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  MPI_Get_processor_name(host, &host_length);
  printf("Hello from rank %d of %d on %s\n", rank, size, host);

  int sum;
  MPI_Reduce(&rank, &sum, 1, MPI_INT, MPI_SUM, 0, MPI_COMM_WORLD);
  if (rank == 0) printf("The ranks add up to %d\n", sum);

  MPI_Finalize();
  return 0;
}
