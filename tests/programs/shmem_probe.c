// An OpenSHMEM program. With no mode, each rank writes to the next one's memory. See also probe.h.

#include <shmem.h>

#include "probe.h"

static int previous_rank = -1;

static void abort_job(int code) { shmem_global_exit(code); }

static void hello(int rank, int size) {
  shmem_int_p(&previous_rank, rank, (rank + 1) % size);
  shmem_barrier_all();
  printf("rank %d of %d: follows %d\n", rank, size, previous_rank);
  fflush(stdout);
}

int main(int argc, char** argv) {
  (void)argc;
  shmem_init();
  const int rank = shmem_my_pe();
  if (!act_out_ending(argv, rank, abort_job, shmem_barrier_all)) hello(rank, shmem_n_pes());
  shmem_finalize();
  return 0;
}
