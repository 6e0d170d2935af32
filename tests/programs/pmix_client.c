// A client of libpmix. Modes, besides those of probe.h:
//
//   wireup   put, fence with data collection, read and check every rank's value (the default)
//   direct   the same without data collection, so that other hosts' values need direct modex
//   subset   the even ranks wire up among themselves, while the odd ones wait in a full fence
//   layout   print what the launcher registered about this rank
//   late     wait in vain for a name, then publish it to be read once, and read it
//   log      every rank logs a warning of one topic twice, and a line of its own to stdout
//   fatal    the last rank logs an error without waiting, and aborts with 6
//   parting  log an error without waiting once the file "go" exists, and wait to be killed
//   hurried  once the file "go" exists, rank 0 logs 150 kB, and all finalize without a fence
//   flood N  log N different lines, and count those that are refused
//   others   make the calls that rankrun does not serve, and then wire up
//   steps STEP...   take these steps and finalize, with no other fence:
//       fence, fence=0,2   of all ranks or of these
//       timed-fence=SECONDS  of all ranks; prints whether it timed out
//       begin-fence        of all ranks, without waiting for it
//       group=0,2          make a group of these ranks
//       put                and commit
//       get=RANK[,SECONDS] print what that rank has put, or the error
//       namespaces         print those that the launcher knows
//       spawn=HOST         two ranks there, which await "done"; print their job's size, hosts and ranks on
//       HOST control=KEY        print whether PMIx_Job_control takes this directive touch=FILE, await=FILE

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

static void put_card(void) {
  char text[64];
  sprintf(text, "card of %u", self.rank);
  pmix_value_t card = {.type = PMIX_STRING, .data.string = text};
  CHECK(PMIx_Put(PMIX_GLOBAL, "card", &card) == PMIX_SUCCESS);
  CHECK(PMIx_Commit() == PMIX_SUCCESS);
}

// Exchanges values among the ranks that are multiples of `stride`.
static void wire_up(unsigned size, unsigned stride, bool collect) {
  char text[64];
  put_card();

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

static pmix_status_t log_line(const char* channel, const char* text, const char* topic, bool waits) {
  static pmix_info_t line, directives[2];  // A call that does not wait may read them later.
  PMIx_Info_load(&line, channel, text, PMIX_STRING);
  if (topic != NULL) {
    PMIx_Info_load(&directives[0], "pmix.log.key", "help.txt", PMIX_STRING);
    PMIx_Info_load(&directives[1], "pmix.log.val", topic, PMIX_STRING);
  }
  const size_t count = topic != NULL ? 2 : 0;
  return waits ? PMIx_Log(&line, 1, directives, count) : PMIx_Log_nb(&line, 1, directives, count, NULL, NULL);
}

static void log_warnings(void) {
  char text[64];
  sprintf(text, "warning of rank %u\n", self.rank);
  if (self.rank != 0) barrier();
  for (int i = 0; i < 2; i++) CHECK(log_line(PMIX_LOG_STDERR, text, "warning", true) == PMIX_SUCCESS);
  if (self.rank == 0) barrier();
  sprintf(text, "note of rank %u", self.rank);
  CHECK(log_line(PMIX_LOG_STDOUT, text, NULL, true) == PMIX_SUCCESS);
}

static void flood(int count) {
  char text[1001];
  int refused = 0;
  for (int i = 0; i < count; i++) {
    sprintf(text, "%01000d", i);
    refused += log_line(PMIX_LOG_STDERR, text, text + 990, true) != PMIX_SUCCESS;
  }
  printf("refused %d\n", refused);
  fflush(stdout);
  getchar();  // The test looks at the server first.
}

static void leave_in_a_hurry(void) {
  static char text[150001];
  memset(text, 'x', sizeof text - 1);
  say("ready");
  while (access("go", F_OK) != 0) usleep(10000);
  if (self.rank == 0) CHECK(log_line(PMIX_LOG_STDOUT, text, NULL, true) == PMIX_SUCCESS);
  CHECK(PMIx_Finalize(NULL, 0) == PMIX_SUCCESS);
  exit(0);
}

// Any answer will do.
static void make_other_calls(void) {
  const bool yes = true;
  const uint32_t number = 1;
  const pmix_proc_t everyone = process(PMIX_RANK_WILDCARD);
  pmix_info_t info = {0}, *results = NULL;
  pmix_byte_object_t bytes = {(char[]){"x"}, 1}, credential = {0};
  pmix_proc_t* peers = NULL;
  char* hosts = NULL;
  size_t count = 0;

  PMIx_Info_load(&info, PMIX_LOG_STDERR, &number, PMIX_UINT32);
  PMIx_Log(&info, 1, NULL, 0);
  PMIx_Info_load(&info, PMIX_LOG_JOB_RECORD, &yes, PMIX_BOOL);
  PMIx_Log(&info, 1, NULL, 0);
  PMIx_Info_load(&info, PMIX_ALLOC_TIME, &number, PMIX_UINT32);
  PMIx_Allocation_request(PMIX_ALLOC_EXTEND, &info, 1, &results, &count);
  PMIx_Info_load(&info, PMIX_JOB_CTRL_PREEMPTIBLE, &yes, PMIX_BOOL);
  PMIx_Job_control(&everyone, 1, &info, 1, &results, &count);
  PMIx_Info_load(&info, PMIX_MONITOR_CANCEL, "none", PMIX_STRING);
  PMIx_Process_monitor(&info, PMIX_MONITOR_HEARTBEAT_ALERT, NULL, 0, &results, &count);
  PMIx_Get_credential(NULL, 0, &credential);
  PMIx_Validate_credential(&bytes, NULL, 0, &results, &count);

  PMIx_Register_event_handler((pmix_status_t[]){PMIX_EVENT_NODE_DOWN}, 1, NULL, 0, NULL, NULL, NULL);
  PMIx_Notify_event(PMIX_EXTERNAL_ERR_BASE - 1, &self, PMIX_RANGE_NAMESPACE, NULL, 0, NULL, NULL);
  PMIx_Resolve_nodes(self.nspace, &hosts);
  PMIx_Resolve_peers(NULL, self.nspace, &peers, &count);
  pmix_query_t query = {.keys = (char*[]){PMIX_QUERY_NAMESPACES, NULL}};
  PMIx_Query_info(&query, 1, &results, &count);
}

static size_t read_members(const char* list, pmix_proc_t* members, size_t most) {
  size_t count = 0;
  for (char* end = NULL; *list != '\0' && count < most; list = end + (*end == ','))
    members[count++] = process(strtoul(list, &end, 10));
  return count;
}

static void print_card(const char* argument) {
  int rank = 0, seconds = 0;
  sscanf(argument, "%d,%d", &rank, &seconds);
  const pmix_proc_t owner = process(rank);
  pmix_info_t timeout = {0};
  PMIx_Info_load(&timeout, PMIX_TIMEOUT, &seconds, PMIX_INT);
  pmix_value_t* value = NULL;
  const pmix_status_t status = PMIx_Get(&owner, "card", seconds > 0 ? &timeout : NULL, seconds > 0, &value);
  say(status == PMIX_SUCCESS ? value->data.string : status == PMIX_ERR_TIMEOUT ? "timed out" : "not found");
}

static void print_namespaces(void) {
  pmix_query_t query = {.keys = (char*[]){PMIX_QUERY_NAMESPACES, NULL}};
  pmix_info_t* results = NULL;
  size_t count = 0;
  CHECK(PMIx_Query_info(&query, 1, &results, &count) == PMIX_SUCCESS && count == 1);
  say(results[0].value.data.string);
}

static void spawn_on(const char* host) {
  pmix_info_t place = {0};
  PMIx_Info_load(&place, PMIX_HOST, host, PMIX_STRING);
  pmix_app_t app = {
      .cmd = "pmix_client", .argv = (char*[]){"pmix_client", "steps", "await=done", NULL}, .maxprocs = 2};
  pmix_nspace_t name_space;
  CHECK(PMIx_Spawn(&place, 1, &app, 1, name_space) == PMIX_SUCCESS);
}

// `aspect` is "size", "hosts", or a host whose ranks are counted.
static void describe_children(const char* aspect) {
  pmix_proc_t children = process(PMIX_RANK_WILDCARD);
  strcat(children.nspace, "-1");
  if (strcmp(aspect, "size") == 0) {
    pmix_value_t* size = NULL;
    CHECK(PMIx_Get(&children, PMIX_JOB_SIZE, NULL, 0, &size) == PMIX_SUCCESS);
    printf("size %u\n", size->data.uint32);
  } else if (strcmp(aspect, "hosts") == 0) {
    char* hosts = NULL;
    CHECK(PMIx_Resolve_nodes(children.nspace, &hosts) == PMIX_SUCCESS && hosts != NULL);
    printf("hosts %s\n", hosts);
  } else {
    pmix_proc_t* peers = NULL;
    size_t count = 0;
    CHECK(PMIx_Resolve_peers(aspect, children.nspace, &peers, &count) == PMIX_SUCCESS);
    printf("%zu on %s\n", count, aspect);
  }
}

static void control_job(const char* key) {
  const bool yes = true;
  pmix_info_t directive = {0}, *results = NULL;
  size_t count = 0;
  PMIx_Info_load(&directive, key, &yes, PMIX_BOOL);
  say(PMIx_Job_control(&self, 1, &directive, 1, &results, &count) == PMIX_SUCCESS ? "taken" : "refused");
}

static void ignore_outcome(pmix_status_t status, void* context) {
  (void)status;
  (void)context;
}

static void take_step(char* step) {
  enum { kMostMembers = 16 };
  pmix_proc_t members[kMostMembers];
  const char* name = strsep(&step, "=");
  const char* argument = step != NULL ? step : "";
  if (strcmp(name, "fence") == 0) {
    const size_t count = read_members(argument, members, kMostMembers);
    fence(count > 0 ? members : NULL, count, /*collect=*/false);
  } else if (strcmp(name, "timed-fence") == 0) {
    const int seconds = atoi(argument);
    pmix_info_t timeout = {0};
    PMIx_Info_load(&timeout, PMIX_TIMEOUT, &seconds, PMIX_INT);
    const pmix_status_t status = PMIx_Fence(NULL, 0, &timeout, 1);
    CHECK(status == PMIX_SUCCESS || status == PMIX_ERR_TIMEOUT);
    say(status == PMIX_SUCCESS ? "passed" : "timed out");
  } else if (strcmp(name, "begin-fence") == 0) {
    CHECK(PMIx_Fence_nb(NULL, 0, NULL, 0, ignore_outcome, NULL) == PMIX_SUCCESS);
  } else if (strcmp(name, "group") == 0) {
    pmix_info_t* results = NULL;
    size_t count = read_members(argument, members, kMostMembers);
    CHECK(PMIx_Group_construct("group", members, count, NULL, 0, &results, &count) == PMIX_SUCCESS);
  } else if (strcmp(name, "put") == 0) {
    put_card();
  } else if (strcmp(name, "get") == 0) {
    print_card(argument);
  } else if (strcmp(name, "namespaces") == 0) {
    print_namespaces();
  } else if (strcmp(name, "spawn") == 0) {
    spawn_on(argument);
  } else if (strcmp(name, "children") == 0) {
    describe_children(argument);
  } else if (strcmp(name, "control") == 0) {
    control_job(argument);
  } else if (strcmp(name, "touch") == 0) {
    CHECK(fclose(fopen(argument, "w")) == 0);
  } else {
    CHECK(strcmp(name, "await") == 0);
    while (access(argument, F_OK) != 0) usleep(10000);
  }
}

int main(int argc, char** argv) {
  (void)argc;
  CHECK(PMIx_Init(&self, NULL, 0) == PMIX_SUCCESS);
  const unsigned size = get_number(PMIX_RANK_WILDCARD, PMIX_JOB_SIZE);
  if (mode_is(argv, "steps")) {
    for (char** step = argv + 2; *step != NULL; step++) take_step(*step);
    CHECK(PMIx_Finalize(NULL, 0) == PMIX_SUCCESS);
    return 0;
  }
  if (mode_is(argv, "layout")) {
    print_layout(size);
  } else if (mode_is(argv, "late")) {
    publish_late();
  } else if (mode_is(argv, "log")) {
    log_warnings();
  } else if (mode_is(argv, "fatal")) {
    if (self.rank == size - 1) {
      log_line(PMIX_LOG_STDERR, "fatal error\n", "fatal", false);
      abort_job(6);
    }
  } else if (mode_is(argv, "parting")) {
    say("ready");
    while (access("go", F_OK) != 0) usleep(10000);
    log_line(PMIX_LOG_STDERR, "parting words\n", NULL, false);
    for (;;) pause();
  } else if (mode_is(argv, "hurried")) {
    leave_in_a_hurry();
  } else if (mode_is(argv, "flood")) {
    flood(atoi(argv[2]));
  } else if (mode_is(argv, "others")) {
    make_other_calls();
    wire_up(size, 1, /*collect=*/true);
  } else if (mode_is(argv, "subset")) {
    if (self.rank % 2 == 0) wire_up(size, 2, /*collect=*/true);
  } else if (!act_out_ending(argv, (int)self.rank, abort_job, barrier)) {
    wire_up(size, 1, /*collect=*/!mode_is(argv, "direct"));
  }
  barrier();  // A host must stay until the others have fetched its values.
  CHECK(PMIx_Finalize(NULL, 0) == PMIX_SUCCESS);
  return 0;
}
