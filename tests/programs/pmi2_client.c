// A client of Slurm's libpmi2. Modes, besides those of probe.h:
//
//   wireup   put, fence, read and check every rank's value (the default)
//   node     each host's first rank sets a node attribute, and the others wait for it

#include <slurm/pmi2.h>

#include "probe.h"

static void abort_job(int code) { PMI2_Abort(code, "asked to abort"); }
static void barrier(void) { CHECK(PMI2_KVS_Fence() == PMI2_SUCCESS); }

static void wire_up(int rank, int size) {
  char job[256], key[PMI2_MAX_KEYLEN], expected[64], value[PMI2_MAX_VALLEN];
  CHECK(PMI2_Job_GetId(job, sizeof job) == PMI2_SUCCESS);
  sprintf(key, "card-%d", rank);
  sprintf(value, "a=b c %d", rank);  // No semicolon: that fails under srun and Hydra too.
  CHECK(PMI2_KVS_Put(key, value) == PMI2_SUCCESS);
  barrier();
  for (int peer = 0; peer < size; peer++) {
    int length;
    sprintf(key, "card-%d", peer);
    sprintf(expected, "a=b c %d", peer);
    CHECK(PMI2_KVS_Get(job, PMI2_ID_NULL, key, value, sizeof value, &length) == PMI2_SUCCESS);
    CHECK(strcmp(value, expected) == 0);
  }
  printf("rank %d of %d: read %d\n", rank, size, size);
}

static void share_node_attribute(int rank) {
  char value[PMI2_MAX_VALLEN];
  const char* local_rank = getenv("MPI_LOCALRANKID");
  CHECK(local_rank != NULL);
  if (atoi(local_rank) == 0) {
    sprintf(value, "%d", rank);
    CHECK(PMI2_Info_PutNodeAttr("leader", value) == PMI2_SUCCESS);
  }
  int found = 0;
  CHECK(PMI2_Info_GetNodeAttr("leader", value, sizeof value, &found, /*waitfor=*/1) == PMI2_SUCCESS);
  CHECK(found);
  printf("rank %d: leader %s\n", rank, value);
}

int main(int argc, char** argv) {
  (void)argc;
  int spawned, size, rank, application;
  CHECK(PMI2_Init(&spawned, &size, &rank, &application) == PMI2_SUCCESS);
  if (mode_is(argv, "node")) {
    share_node_attribute(rank);
  } else if (!act_out_ending(argv, rank, abort_job, barrier)) {
    wire_up(rank, size);
  }
  CHECK(PMI2_Finalize() == PMI2_SUCCESS);
  return 0;
}
