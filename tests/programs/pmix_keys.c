// Prints what the launcher has told libpmix. It reads keys from the file that its first argument names, and
// asks for each about the job and about every rank. A line is "RANK SUBJECT KEY VALUE", where the subject is
// "job" or a rank. Each rank writes its lines to "PREFIX.RANK".
//
//   pmix_keys KEYS PREFIX [COUNT]    with a COUNT, rank 0 first spawns that many, whose prefix is "child"

#include <pmix.h>

#include "probe.h"

static void print_distances(FILE* out, const pmix_data_array_t* array) {
  const pmix_device_distance_t* devices = array->array;
  for (size_t i = 0; i < array->size; i++)
    fprintf(out, "%s=%u-%u ", devices[i].osname, devices[i].mindist, devices[i].maxdist);
}

static void print_array(FILE* out, const pmix_data_array_t* array) {
  if (array->type == PMIX_DEVICE_DIST) {
    print_distances(out, array);
  } else if (array->type == PMIX_PROC) {
    const pmix_proc_t* procs = array->array;
    for (size_t i = 0; i < array->size; i++) fprintf(out, "%u ", procs[i].rank);
  } else {
    fprintf(out, "%s", PMIx_Data_type_string(array->type));
  }
}

static void print_value(FILE* out, const pmix_value_t* value) {
  fprintf(out, "%s:", PMIx_Data_type_string(value->type));
  if (value->type == PMIX_STRING && value->data.string != NULL) {
    fprintf(out, "%.*s", (int)strcspn(value->data.string, "\n"), value->data.string);
  } else if (value->type == PMIX_BOOL) {
    fprintf(out, "%d", value->data.flag);
  } else if (value->type == PMIX_UINT16) {
    fprintf(out, "%u", value->data.uint16);
  } else if (value->type == PMIX_UINT32 || value->type == PMIX_PROC_RANK) {
    fprintf(out, "%u", value->data.uint32);
  } else if (value->type == PMIX_UINT64) {
    fprintf(out, "%llu", (unsigned long long)value->data.uint64);
  } else if (value->type == PMIX_PROC) {
    fprintf(out, "%u of %s", value->data.proc->rank, value->data.proc->nspace);
  } else if (value->type == PMIX_DATA_ARRAY) {
    print_array(out, value->data.darray);
  }
}

static void print_key(FILE* out, const pmix_proc_t* self, pmix_rank_t rank, const char* key) {
  const bool yes = true;
  pmix_info_t without_waiting = {0};
  PMIx_Info_load(&without_waiting, PMIX_OPTIONAL, &yes, PMIX_BOOL);
  pmix_proc_t subject = *self;
  subject.rank = rank;
  pmix_value_t* value = NULL;
  if (PMIx_Get(&subject, key, &without_waiting, 1, &value) != PMIX_SUCCESS || value == NULL) return;
  if (rank == PMIX_RANK_WILDCARD) {
    fprintf(out, "%u job %s ", self->rank, key);
  } else {
    fprintf(out, "%u %u %s ", self->rank, rank, key);
  }
  print_value(out, value);
  fputc('\n', out);
}

static void spawn_children(char** argv) {
  pmix_app_t app = {.cmd = argv[0], .argv = (char*[]){argv[0], argv[1], "child", NULL}};
  app.maxprocs = atoi(argv[3]);
  pmix_nspace_t name_space;
  CHECK(PMIx_Spawn(NULL, 0, &app, 1, name_space) == PMIX_SUCCESS);
}

int main(int argc, char** argv) {
  CHECK(argc >= 3);
  pmix_proc_t self;
  CHECK(PMIx_Init(&self, NULL, 0) == PMIX_SUCCESS);
  pmix_proc_t job = self;
  job.rank = PMIX_RANK_WILDCARD;
  pmix_value_t* size = NULL;
  CHECK(PMIx_Get(&job, PMIX_JOB_SIZE, NULL, 0, &size) == PMIX_SUCCESS);

  char name[4096], key[PMIX_MAX_KEYLEN + 1];
  snprintf(name, sizeof name, "%s.%u", argv[2], self.rank);
  FILE *keys = fopen(argv[1], "r"), *out = fopen(name, "w");
  CHECK(keys != NULL && out != NULL);
  while (fscanf(keys, "%500s", key) == 1) {
    print_key(out, &self, PMIX_RANK_WILDCARD, key);
    for (pmix_rank_t rank = 0; rank < size->data.uint32; rank++) print_key(out, &self, rank, key);
  }
  CHECK(fclose(out) == 0);
  if (argc > 3 && self.rank == 0) spawn_children(argv);
  CHECK(PMIx_Fence(NULL, 0, NULL, 0) == PMIX_SUCCESS);
  CHECK(PMIx_Finalize(NULL, 0) == PMIX_SUCCESS);
  return 0;
}
