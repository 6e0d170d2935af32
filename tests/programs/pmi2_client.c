// A client of Slurm's libpmi2. Modes, besides those of probe.h:
//
//   wireup   put, fence, read and check every rank's value (the default)
//   node     each host's first rank sets a node attribute, and the others wait for it
//   names    publishes, looks up and unpublishes
//   ring     goes round the ring twice, and prints its place and its neighbours
//   spawn    spawns two programs, which are this one in its mode "child"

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

static void use_names(int rank) {
  char port[PMI2_MAX_VALLEN];
  if (rank == 0) CHECK(PMI2_Nameserv_publish("ocean", NULL, "the harbour") == PMI2_SUCCESS);
  barrier();
  CHECK(PMI2_Nameserv_publish("ocean", NULL, "another") != PMI2_SUCCESS);
  CHECK(PMI2_Nameserv_lookup("ocean", NULL, port, sizeof port) == PMI2_SUCCESS);
  printf("found %s\n", port);
  barrier();
  if (rank == 0) CHECK(PMI2_Nameserv_unpublish("ocean", NULL) == PMI2_SUCCESS);
  barrier();
  CHECK(PMI2_Nameserv_lookup("ocean", NULL, port, sizeof port) != PMI2_SUCCESS);
}

static void go_round_ring(int rank) {
  for (int round = 0; round < 2; round++) {
    char value[64], left[64], right[64];
    int place, size;
    sprintf(value, "%d.%d", round, rank);
    CHECK(PMIX_Ring(value, &place, &size, left, right, sizeof left) == PMI2_SUCCESS);
    printf("%s is %d of %d, between %s and %s\n", value, place, size, left, right);
  }
}

static void spawn(const char* self) {
  const char *programs[] = {self, self}, *first[] = {"child", "a b"}, *second[] = {"child", "c"};
  const char** arguments[] = {first, second};
  const struct MPID_Info directory = {.key = "wdir", .value = "/"}, port = {.key = "port", .value = "p"};
  const struct MPID_Info *infos[] = {NULL, &directory}, *presets[] = {&port};
  int errors[3];
  char job[256];
  CHECK(PMI2_Job_Spawn(2, programs, (int[]){2, 2}, arguments, (int[]){2, 1}, (int[]){0, 1}, infos, 1, presets,
                       job, sizeof job, errors) == PMI2_SUCCESS);
  printf("spawned job %s\n", strrchr(job, '-') + 1);
}

static void describe_child(int rank, int application, const char* word) {
  char port[PMI2_MAX_VALLEN], directory[4096];
  int length;
  CHECK(PMI2_KVS_Get(NULL, PMI2_ID_NULL, "port", port, sizeof port, &length) == PMI2_SUCCESS);
  CHECK(getcwd(directory, sizeof directory) != NULL);
  printf("child %d of program %d in %s: [%s] port %s\n", rank, application, strrchr(directory, '/'), word,
         port);
}

int main(int argc, char** argv) {
  (void)argc;
  int spawned, size, rank, application;
  CHECK(PMI2_Init(&spawned, &size, &rank, &application) == PMI2_SUCCESS);
  CHECK(!spawned == !mode_is(argv, "child"));
  if (spawned) {
    describe_child(rank, application, argv[2]);
  } else if (mode_is(argv, "spawn")) {
    spawn(argv[0]);
  } else if (mode_is(argv, "names")) {
    use_names(rank);
  } else if (mode_is(argv, "ring")) {
    go_round_ring(rank);
  } else if (mode_is(argv, "node")) {
    share_node_attribute(rank);
  } else if (!act_out_ending(argv, rank, abort_job, barrier)) {
    wire_up(rank, size);
  }
  CHECK(PMI2_Finalize() == PMI2_SUCCESS);
  return 0;
}
