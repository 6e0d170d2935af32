// Speaks the PMI-1 wire protocol on PMI_FD, with no library. Modes, besides those of probe.h:
//
//   wireup [ROUNDS]   put 200 bytes, pass a barrier, read and check every rank's (the default)
//   get KEY           print a key that the launcher provides, or "absent"
//   abort-on-input    rank 0 prints "ready" once all ranks run, and aborts with 7 when it gets input
//   fences ROUNDS BYTES   each round puts about BYTES and passes a barrier; before and after them all, rank 0
//                     prints "mark" and waits for input

#include <stdarg.h>

#include "probe.h"

enum { kValueBytes = 200, kLineBytes = 4096 };

static int server;
static char store[256];
static char reply[kLineBytes];

__attribute__((format(printf, 1, 2))) static void request(const char* format, ...) {
  char line[kLineBytes];
  va_list arguments;
  va_start(arguments, format);
  const int length = vsnprintf(line, sizeof line, format, arguments);
  va_end(arguments);
  CHECK(write(server, line, length) == length);

  size_t filled = 0;
  do {
    const ssize_t count = read(server, reply + filled, sizeof reply - filled);
    CHECK(count > 0);
    filled += count;
  } while (reply[filled - 1] != '\n');
  reply[filled - 1] = '\0';
}

// The value that follows `prefix` in the last reply. Cuts the reply there.
static const char* take_field(const char* prefix) {
  char* start = strstr(reply, prefix);
  CHECK(start != NULL);
  start += strlen(prefix);
  start[strcspn(start, " ")] = '\0';
  return start;
}

static bool succeeded(void) { return strstr(reply, " rc=0") != NULL; }

static void barrier(void) {
  request("cmd=barrier_in\n");
  CHECK(strstr(reply, "cmd=barrier_out") == reply);
}

// Waits for a reply that never comes, as MPICH 4 does.
static void abort_job(int code) { request("cmd=abort exitcode=%d\n", code); }

static void make_value(int rank, int round, char value[kValueBytes + 1]) {
  const int length = sprintf(value, "[%d#%d$]", rank, round);
  memset(value + length, 'a' + rank % 26, kValueBytes - length);
  value[kValueBytes] = '\0';
}

static void wire_up(int rank, int size, int round) {
  char value[kValueBytes + 1];
  make_value(rank, round, value);
  request("cmd=put kvsname=%s key=card-%d-%d value=%s\n", store, round, rank, value);
  CHECK(succeeded());
  barrier();
  for (int peer = 0; peer < size; peer++) {
    make_value(peer, round, value);
    request("cmd=get kvsname=%s key=card-%d-%d\n", store, round, peer);
    CHECK(succeeded());
    CHECK(strcmp(take_field(" value="), value) == 0);
  }
}

static void mark(int rank) {
  barrier();
  if (rank == 0) {
    say("mark");
    getchar();
  }
  barrier();
}

static void pass_fences(int rank, int rounds, int bytes) {
  enum { kBytesOfKey = 1000 };
  mark(rank);
  for (int round = 0; round < rounds; round++) {
    for (int key = 0; key < bytes / kBytesOfKey; key++)
      request("cmd=put kvsname=%s key=%d-%d value=%0*d\n", store, rank, key, kBytesOfKey, round);
    barrier();
  }
  mark(rank);
}

static void run_own_mode(int argc, char** argv, int rank, int size) {
  if (mode_is(argv, "fences")) {
    CHECK(argc == 4);
    pass_fences(rank, atoi(argv[2]), atoi(argv[3]));
    return;
  }
  if (mode_is(argv, "get")) {
    CHECK(argc == 3);
    request("cmd=get kvsname=%s key=%s\n", store, argv[2]);
    say(succeeded() ? take_field(" value=") : "absent");
    return;
  }
  if (mode_is(argv, "abort-on-input")) {
    barrier();
    if (rank != 0) pause();
    say("ready");
    getchar();
    abort_job(7);
  }
  const int rounds = argc > 2 ? atoi(argv[2]) : 1;
  for (int round = 0; round < rounds; round++) wire_up(rank, size, round);
  printf("rank %d of %d: read %d\n", rank, size, size);
}

int main(int argc, char** argv) {
  CHECK(getenv("PMI_FD") && getenv("PMI_RANK") && getenv("PMI_SIZE"));
  server = atoi(getenv("PMI_FD"));
  const int rank = atoi(getenv("PMI_RANK"));
  const int size = atoi(getenv("PMI_SIZE"));

  request("cmd=init pmi_version=1 pmi_subversion=1\n");
  CHECK(succeeded());
  request("cmd=get_my_kvsname\n");
  snprintf(store, sizeof store, "%s", take_field(" kvsname="));
  if (!act_out_ending(argv, rank, abort_job, barrier)) run_own_mode(argc, argv, rank, size);
  request("cmd=finalize\n");
  return 0;
}
