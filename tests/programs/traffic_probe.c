// Rank 0 sends rank 1 enough data to stand out in an interface's counters.
// With an argument, it ends the job with status 0 instead of finalizing.

#include <mpi.h>
#include <stdio.h>
#include <string.h>

enum { kMebibytes = 4 };
static char data[kMebibytes << 20];

int main(int argc, char** argv) {
  int rank;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  if (rank == 0) {
    memset(data, 'x', sizeof data);
    MPI_Send(data, sizeof data, MPI_CHAR, 1, 0, MPI_COMM_WORLD);
  } else if (rank == 1) {
    MPI_Recv(data, sizeof data, MPI_CHAR, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    if (data[sizeof data - 1] == 'x') printf("received %d MiB\n", kMebibytes);
    fflush(stdout);
  }
  MPI_Barrier(MPI_COMM_WORLD);
  if (argc > 1) MPI_Abort(MPI_COMM_WORLD, 0);
  MPI_Finalize();
  return 0;
}
