// A ULFM program: it sums the ranks' numbers, loses some ranks, and sums again without them.
//
//   ulfm_probe kill|exit RANKS [spawn]   those ranks, as in "1,3", die of SIGKILL or exit without finalizing
//   ulfm_probe wait RANKS [spawn]        they only wait, for someone to end them or their host
//
// With "spawn", the survivors start a replacement for each, and sum once more with those.
#include <mpi.h>
// Only after mpi.h.
#include <mpi-ext.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void check(int code, const char* call) {
  if (code == MPI_SUCCESS) return;
  fprintf(stderr, "%s failed with %d\n", call, code);
  MPI_Abort(MPI_COMM_WORLD, 9);
}

static int is_listed(int rank, char* list) {
  for (char* item = strtok(list, ","); item != NULL; item = strtok(NULL, ",")) {
    if (strtol(item, NULL, 10) == rank) return 1;
  }
  return 0;
}

static void print_size(MPI_Comm comm, const char* when) {
  int one = 1;
  int size = 0;
  check(MPI_Allreduce(&one, &size, 1, MPI_INT, MPI_SUM, comm), "MPI_Allreduce");
  printf("%s: %d\n", when, size);
  fflush(stdout);
}

// Shrinks until `wanted` ranks are left, since the deaths need not all be known at once.
static MPI_Comm outlive(MPI_Comm comm, int wanted) {
  int size = 0;
  do {
    MPI_Barrier(comm);  // Open MPI 5.0's may even succeed across hosts, under any launcher
    MPIX_Comm_revoke(comm);
    check(MPIX_Comm_shrink(comm, &comm), "MPIX_Comm_shrink");
    MPI_Comm_size(comm, &size);
  } while (size > wanted);
  int flag = 1;
  check(MPIX_Comm_agree(comm, &flag), "MPIX_Comm_agree");
  return comm;
}

static void join(MPI_Comm between, int is_child) {
  MPI_Comm whole = MPI_COMM_NULL;
  check(MPI_Intercomm_merge(between, is_child, &whole), "MPI_Intercomm_merge");
  print_size(whole, "replaced");
  MPI_Comm_free(&whole);
  MPI_Comm_free(&between);
}

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
  MPI_Comm between = MPI_COMM_NULL;
  MPI_Comm_get_parent(&between);
  if (between != MPI_COMM_NULL) {
    join(between, 1);
    return MPI_Finalize();
  }

  int rank = 0;
  int size = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  const int is_doomed = is_listed(rank, argv[2]);
  int doomed = 0;
  check(MPI_Allreduce(&is_doomed, &doomed, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD), "MPI_Allreduce");
  print_size(MPI_COMM_WORLD, "before");
  if (is_doomed) {
    usleep(200000);  // a death makes any collective fail that is still under way
    if (strcmp(argv[1], "kill") == 0) raise(SIGKILL);
    if (strcmp(argv[1], "exit") == 0) _exit(0);
    for (;;) pause();
  }

  MPI_Comm survivors = outlive(MPI_COMM_WORLD, size - doomed);
  print_size(survivors, "after");
  if (argc > 3) {
    check(MPI_Comm_spawn(argv[0], MPI_ARGV_NULL, doomed, MPI_INFO_NULL, 0, survivors, &between,
                         MPI_ERRCODES_IGNORE),
          "MPI_Comm_spawn");
    join(between, 0);
  }
  return MPI_Finalize();
}
