// A client of libpmix. Modes, besides those of probe.h:
//
//   wireup   put, fence with data collection, read and check every rank's value (the default)
//   direct   the same without data collection, so that other hosts' values need direct modex
//   subset   the even ranks wire up among themselves, while the odd ones wait in a full fence
//   layout   print what the launcher registered about this rank
//   late     wait in vain for a name, then publish it to be read once, and read it

#include <pmix.h>

#include "probe.h"

static pmix_proc_t self;

static pmix_proc_t process(pmix_rank_t rank) {
  pmix_proc_t result = self;
  result.rank = rank;
  return result;
}

static pmix_value_t* get(pmix_rank_t rank, const char* key) {
  const pmix_proc_t owner = process(rank);
  pmix_value_t* value = NULL;
  CHECK(PMIx_Get(&owner, key, NULL, 0, &value) == PMIX_SUCCESS);
  return value;
}

static unsigned get_number(pmix_rank_t rank, const char* key) {
  const pmix_value_t* value = get(rank, key);
  CHECK(value->type == PMIX_UINT16 || value->type == PMIX_UINT32);
  return value->type == PMIX_UINT16 ? value->data.uint16 : value->data.uint32;
}

static void fence(const pmix_proc_t* members, size_t count, bool collect) {
  pmix_info_t option = {0};
  PMIx_Info_load(&option, PMIX_COLLECT_DATA, &collect, PMIX_BOOL);
  CHECK(PMIx_Fence(members, count, &option, 1) == PMIX_SUCCESS);
}

static void barrier(void) { fence(NULL, 0, /*collect=*/false); }
static void abort_job(int code) { PMIx_Abort(code, "asked to abort", NULL, 0); }

// Exchanges values among the ranks that are multiples of `stride`.
static void wire_up(unsigned size, unsigned stride, bool collect) {
  char text[64];
  sprintf(text, "card of %u", self.rank);
  pmix_value_t card = {.type = PMIX_STRING, .data.string = text};
  CHECK(PMIx_Put(PMIX_GLOBAL, "card", &card) == PMIX_SUCCESS);
  CHECK(PMIx_Commit() == PMIX_SUCCESS);

  pmix_proc_t* members = calloc(size, sizeof *members);
  unsigned count = 0;
  for (unsigned rank = 0; rank < size; rank += stride) members[count++] = process(rank);
  fence(stride == 1 ? NULL : members, stride == 1 ? 0 : count, collect);

  for (unsigned i = 0; i < count; i++) {
    sprintf(text, "card of %u", members[i].rank);
    CHECK(strcmp(get(members[i].rank, "card")->data.string, text) == 0);
  }
  printf("rank %u of %u: read %u\n", self.rank, size, count);
  free(members);
}

static void print_layout(unsigned size) {
  printf("rank %u of %u: local rank %u of %u, %u hosts, on %s with %s\n", self.rank, size,
         get_number(self.rank, PMIX_LOCAL_RANK), get_number(PMIX_RANK_WILDCARD, PMIX_LOCAL_SIZE),
         get_number(PMIX_RANK_WILDCARD, PMIX_NUM_NODES), get(self.rank, PMIX_HOSTNAME)->data.string,
         get(PMIX_RANK_WILDCARD, PMIX_LOCAL_PEERS)->data.string);
}

static void publish_late(void) {
  const bool yes = true;
  const int seconds = 1;
  const pmix_persistence_t once = PMIX_PERSIST_FIRST_READ;
  pmix_info_t patience[2] = {0}, entry[2] = {0};
  pmix_pdata_t wanted = {.key = "ocean"};
  PMIx_Info_load(&patience[0], PMIX_WAIT, &yes, PMIX_BOOL);
  PMIx_Info_load(&patience[1], PMIX_TIMEOUT, &seconds, PMIX_INT);
  PMIx_Info_load(&entry[0], wanted.key, "harbour", PMIX_STRING);
  PMIx_Info_load(&entry[1], PMIX_PERSISTENCE, &once, PMIX_PERSIST);
  CHECK(PMIx_Lookup(&wanted, 1, patience, 2) != PMIX_SUCCESS);
  CHECK(PMIx_Publish(entry, 2) == PMIX_SUCCESS);
  CHECK(PMIx_Lookup(&wanted, 1, NULL, 0) == PMIX_SUCCESS);
  printf("found %s\n", wanted.value.data.string);
}

int main(int argc, char** argv) {
  (void)argc;
  CHECK(PMIx_Init(&self, NULL, 0) == PMIX_SUCCESS);
  const unsigned size = get_number(PMIX_RANK_WILDCARD, PMIX_JOB_SIZE);
  if (mode_is(argv, "layout")) {
    print_layout(size);
  } else if (mode_is(argv, "late")) {
    publish_late();
  } else if (mode_is(argv, "subset")) {
    if (self.rank % 2 == 0) wire_up(size, 2, /*collect=*/true);
  } else if (!act_out_ending(argv, (int)self.rank, abort_job, barrier)) {
    wire_up(size, 1, /*collect=*/!mode_is(argv, "direct"));
  }
  barrier();  // A host must stay until the others have fetched its values.
  CHECK(PMIx_Finalize(NULL, 0) == PMIX_SUCCESS);
  return 0;
}
