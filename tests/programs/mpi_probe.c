// An MPI program. With no mode, or "hello", it reports the world it finds. With "misuse", its last
// rank sends to rank 99. With "leave RANK CODE", that rank exits and the others go straight to MPI_Finalize.
// With "sockets", a rank of Open MPI counts those that share its socket. See also probe.h.

#include <mpi.h>

#include "probe.h"

static void abort_job(int code) { MPI_Abort(MPI_COMM_WORLD, code); }
static void barrier(void) { MPI_Barrier(MPI_COMM_WORLD); }

static void hello(int rank) {
  int size, sum, neighbours;
  MPI_Comm same_host;
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &same_host);
  MPI_Comm_size(same_host, &neighbours);
  MPI_Comm_free(&same_host);

  // One write, so that launchers which mix lines can be checked too.
  char line[128];
  const int length =
      snprintf(line, sizeof line, "rank %d of %d: sum %d, %d share memory\n", rank, size, sum, neighbours);
  CHECK(write(STDOUT_FILENO, line, length) == length);
}

static void misuse(int rank) {
  int size;
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  if (rank == size - 1) MPI_Send(&rank, 1, MPI_INT, 99, 0, MPI_COMM_WORLD);
  barrier();
}

static void count_on_socket(int rank) {
  int count = 0;
#ifdef OPEN_MPI
  MPI_Comm socket;
  MPI_Comm_split_type(MPI_COMM_WORLD, OMPI_COMM_TYPE_SOCKET, 0, MPI_INFO_NULL, &socket);
  MPI_Comm_size(socket, &count);
  MPI_Comm_free(&socket);
#endif
  printf("rank %d: %d on its socket\n", rank, count);
}

int main(int argc, char** argv) {
  int rank;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  if (mode_is(argv, "misuse")) {
    misuse(rank);
  } else if (mode_is(argv, "sockets")) {
    count_on_socket(rank);
  } else if (mode_is(argv, "leave")) {
    if (rank == atoi(argv[2])) return atoi(argv[3]);
  } else if (!act_out_ending(argv, rank, abort_job, barrier)) {
    hello(rank);
  }
  MPI_Finalize();
  return 0;
}
