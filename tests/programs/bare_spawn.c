// bare_spawn [-h HOSTS] [-o PREFIX] [-p] COUNT PROGRAM [ARGUMENT...]
//
// Starts COUNT copies of PROGRAM and waits for them: the floor under any launcher's time.
//
//   -h HOSTS    does that on each of n1 to nHOSTS, all at once, by ssh
//   -o PREFIX   gives each copy the file PREFIXrank as its stdout, or with "-" /dev/null
//   -p          answers pmi1_client's wire-up, with values that it makes up in place of exchanging them

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "probe.h"

enum { kValueBytes = 200, kLineBytes = 4096, kMostWords = 64, kPmiFd = 3 };

struct Options {
  int hosts;
  int host;  // which of them this is, from 1; 0 on the launch host
  const char* prefix;
  bool answers_pmi;
};

static void set_number(const char* name, int value) {
  char text[16];
  snprintf(text, sizeof text, "%d", value);
  CHECK(setenv(name, text, 1) == 0);
}

static void start_hosts(int hosts, int argc, char** argv) {
  CHECK(argc < kMostWords - 5);
  for (int host = 1; host <= hosts; host++) {
    char name[16];
    snprintf(name, sizeof name, "n%d", host);
    char* words[kMostWords] = {"ssh", name, argv[0], "-H", name + 1};
    memcpy(words + 5, argv + 1, argc * sizeof *argv);
    pid_t child;
    CHECK(posix_spawnp(&child, "ssh", NULL, NULL, words, environ) == 0);
  }
}

// Returns our end of its PMI socket, or -1.
static int start_copy(const struct Options* options, int rank, char** command) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  int ends[2] = {-1, -1};
  if (options->answers_pmi) {
    CHECK(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0);
    posix_spawn_file_actions_adddup2(&actions, ends[1], kPmiFd);
    set_number("PMI_RANK", rank);
  }
  char path[kLineBytes] = "/dev/null";
  if (options->prefix != NULL) {
    if (strcmp(options->prefix, "-") != 0) snprintf(path, sizeof path, "%s%d", options->prefix, rank);
    posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, path, O_WRONLY | O_CREAT | O_TRUNC, 0666);
  }
  pid_t child;
  CHECK(posix_spawn(&child, command[0], &actions, NULL, command, environ) == 0);
  posix_spawn_file_actions_destroy(&actions);
  if (options->answers_pmi) close(ends[1]);
  return ends[0];
}

// Returns whether the client is still there.
static bool answer(int client) {
  char line[kLineBytes];
  const ssize_t size = read(client, line, sizeof line - 1);
  if (size <= 0) return false;
  line[size] = '\0';
  const char* key = strstr(line, "key=card-0-");
  int length;
  if (strncmp(line, "cmd=get ", strlen("cmd=get ")) == 0 && key != NULL) {
    const int rank = atoi(key + strlen("key=card-0-"));
    const int start = sprintf(line, "cmd=get_result rc=0 value=");
    const int mark = sprintf(line + start, "[%d#0$]", rank);
    memset(line + start + mark, 'a' + rank % 26, kValueBytes - mark);
    length = start + kValueBytes + 1;
    line[length - 1] = '\n';
  } else {
    length = sprintf(line, "cmd=barrier_out rc=0 kvsname=none\n");  // it satisfies every other request too
  }
  CHECK(write(client, line, length) == length);
  return true;
}

static void answer_all(struct pollfd* clients, int count) {
  for (int left = count; left > 0;) {
    CHECK(poll(clients, count, -1) > 0);
    for (int i = 0; i < count; i++) {
      if (clients[i].revents == 0 || answer(clients[i].fd)) continue;
      clients[i].fd = -1;
      left--;
    }
  }
}

static void start_copies(const struct Options* options, int count, char** command) {
  const int first = options->host > 0 ? (options->host - 1) * count : 0;
  if (options->answers_pmi) {
    set_number("PMI_FD", kPmiFd);
    set_number("PMI_SIZE", options->hosts > 0 ? options->hosts * count : count);
  }
  struct pollfd* clients = calloc(count, sizeof *clients);
  for (int i = 0; i < count; i++)
    clients[i] = (struct pollfd){start_copy(options, first + i, command), POLLIN, 0};
  if (options->answers_pmi) answer_all(clients, count);
  free(clients);
}

int main(int argc, char** argv) {
  struct Options options = {0};
  for (int letter; (letter = getopt(argc, argv, "+h:H:o:p")) != -1;) {
    CHECK(letter != '?');
    if (letter == 'h') options.hosts = atoi(optarg);
    if (letter == 'H') options.host = atoi(optarg);
    if (letter == 'o') options.prefix = optarg;
    if (letter == 'p') options.answers_pmi = true;
  }
  CHECK(argc - optind >= 2);
  if (options.hosts > 0 && options.host == 0) {
    start_hosts(options.hosts, argc, argv);
  } else {
    start_copies(&options, atoi(argv[optind]), argv + optind + 1);
  }
  for (int status; wait(&status) > 0;) CHECK(status == 0);
  return 0;
}
