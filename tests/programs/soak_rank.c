// A rank of the soak (tests/soak). It copies the files text.RANK.0 and text.RANK.1 to stdout and stderr,
// and counts in the file "ledger" every byte whose write has returned. Then it ends as it is told:
//
//   soak_rank CHUNK TRAITS /CLIENT [MODE...]   becomes that client, whose own output goes to "clients"
//   soak_rank CHUNK TRAITS plain [MODE...]     acts out a mode of probe.h with no library
//
// CHUNK is the size of a write. TRAITS is a list of words; see `has`.

#include <fcntl.h>
#include <stdint.h>
#include <sys/mman.h>

#include "probe.h"

enum { kMostRanks = 8, kLargestChunk = 1 << 17 };

struct Entry {
  volatile int64_t pid, written[2];
};

static const char* traits;

static bool has(const char* trait) { return strstr(traits, trait) != NULL; }

static struct Entry* open_ledger(int rank) {
  CHECK(rank < kMostRanks);
  struct Entry* entries =
      mmap(NULL, kMostRanks * sizeof *entries, PROT_WRITE, MAP_SHARED, open("ledger", O_RDWR | O_CLOEXEC), 0);
  CHECK(entries != MAP_FAILED);
  return entries + rank;
}

static int open_text(int rank, int stream) {
  if (rank == 0 && stream == 0 && has("from-stdin")) return STDIN_FILENO;
  char name[32];
  sprintf(name, "text.%d.%d", rank, stream);
  return open(name, O_RDONLY | O_CLOEXEC);
}

// Returns whether there was anything to copy.
static bool copy_chunk(int from, int to, size_t chunk, volatile int64_t* written) {
  static char buffer[kLargestChunk];
  const ssize_t size = read(from, buffer, chunk);
  CHECK(size >= 0);
  for (ssize_t done = 0; done < size;) {
    const ssize_t count = write(to, buffer + done, size - done);
    if (count < 0) exit(kCheckFailed);  // A message would land in the middle of the text.
    done += count;
    *written += count;
  }
  return size > 0;
}

static void write_texts(int rank, size_t chunk, struct Entry* entry) {
  CHECK(chunk <= kLargestChunk);
  const int texts[2] = {open_text(rank, 0), open_text(rank, 1)};
  for (bool more = true; more;) {
    more = copy_chunk(texts[0], STDOUT_FILENO, chunk, &entry->written[0]);
    more |= copy_chunk(texts[1], STDERR_FILENO, chunk, &entry->written[1]);
  }
}

static void leave_stray(void) {
  if (fork() != 0) return;
  signal(SIGTERM, SIG_IGN);
  setsid();
  for (;;) pause();
}

// The pipes stay open under other numbers, as a real rank's do until it ends.
static void divert_output(void) {
  const int log = open("clients", O_WRONLY | O_APPEND);
  CHECK(log >= 0 && dup(STDOUT_FILENO) >= 0 && dup(STDERR_FILENO) >= 0);
  CHECK(dup2(log, STDOUT_FILENO) >= 0 && dup2(log, STDERR_FILENO) >= 0);
}

// Plain ranks have no barrier, so one fails while others still start or write. The second call is the wait
// for the rank that fails.
static void wait_to_be_ended(void) {
  static int calls = 0;
  while (++calls > 1 && !has("keep-going")) pause();
}

int main(int argc, char** argv) {
  CHECK(argc >= 4);
  traits = argv[2];
  const int rank = rank_from_environment();
  struct Entry* entry = open_ledger(rank);
  if (has("stubborn")) signal(SIGTERM, SIG_IGN);
  if (has("stray")) leave_stray();
  entry->pid = getpid();

  if (!has("background")) {
    write_texts(rank, atoi(argv[1]), entry);
  } else if (fork() == 0) {
    write_texts(rank, atoi(argv[1]), entry);
    return 0;
  }
  while (has("gated") && access("gate", F_OK) == 0) usleep(5000);
  divert_output();
  if (strcmp(argv[3], "plain") != 0) CHECK(execv(argv[3], argv + 3) == 0);
  act_out_ending(argv + 3, rank, exit, wait_to_be_ended);
  return 0;
}
