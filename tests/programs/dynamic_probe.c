// Uses MPI's dynamic processes and sessions. Its modes:
//
//   spawn COUNT [KEY=VALUE...] PROGRAM [ARGUMENT...] [: COUNT ...]
//                     spawns, and prints "spawned N" or "refused"; a further "then" starts another spawn
//   child [WORD...]   prints where it runs, its directory and its words
//   serve, join       the two sides of MPI_Comm_accept and MPI_Comm_connect, which find each other by name
//   meet              the even ranks serve and the odd ones join
//   names             publishes, looks up and unpublishes
//   universe          prints MPI_UNIVERSE_SIZE
//   session [RANK...] makes a communicator of these ranks, or of all, without MPI_Init
//
// A child also takes the endings of probe.h.

#include <limits.h>
#include <mpi.h>

#include "probe.h"

enum { kMostPrograms = 4, kMostRanks = 64 };

static const char kService[] = "dynamic-probe";

static int rank_in(MPI_Comm comm) {
  int rank;
  MPI_Comm_rank(comm, &rank);
  return rank;
}

// Proves that every rank on both sides can be reached, and returns how many are on the other.
static int greet(MPI_Comm others) {
  int one = 1, count = 0, size = 0;
  MPI_Allreduce(&one, &count, 1, MPI_INT, MPI_SUM, others);
  MPI_Comm_remote_size(others, &size);
  CHECK(count == size);
  return count;
}

static bool ends_program(const char* word) {
  return word == NULL || strcmp(word, ":") == 0 || strcmp(word, "then") == 0;
}

// Returns the words of the next spawn, if there is one.
static char** spawn(char** words) {
  char *programs[kMostPrograms], **arguments[kMostPrograms];
  int counts[kMostPrograms], total = 0;
  MPI_Info infos[kMostPrograms];
  const char* separator;
  do {
    CHECK(total < kMostPrograms);
    counts[total] = atoi(*words++);
    MPI_Info_create(&infos[total]);
    for (; strchr(*words, '=') != NULL; words++) {
      const char* key = strsep(words, "=");
      MPI_Info_set(infos[total], key, *words);
    }
    programs[total] = *words++;
    arguments[total++] = words;
    while (!ends_program(*words)) words++;
    separator = *words;
    *words++ = NULL;
  } while (separator != NULL && separator[0] == ':');

  MPI_Comm children;
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
  const int outcome = total == 1 ? MPI_Comm_spawn(programs[0], arguments[0], counts[0], infos[0], 0,
                                                  MPI_COMM_WORLD, &children, MPI_ERRCODES_IGNORE)
                                 : MPI_Comm_spawn_multiple(total, programs, arguments, counts, infos, 0,
                                                           MPI_COMM_WORLD, &children, MPI_ERRCODES_IGNORE);
  if (outcome == MPI_SUCCESS) {
    printf("spawned %d\n", greet(children));
    MPI_Comm_disconnect(&children);
  } else {
    say("refused");
  }
  while (total > 0) MPI_Info_free(&infos[--total]);
  return separator == NULL ? NULL : words;
}

static void describe_child(char** words) {
  char host[HOST_NAME_MAX + 1], directory[PATH_MAX];
  CHECK(gethostname(host, sizeof host) == 0 && getcwd(directory, sizeof directory) != NULL);
  int *program, is_set;
  MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_APPNUM, &program, &is_set);
  printf("child %d of program %d on %s in %s:", rank_in(MPI_COMM_WORLD), is_set ? *program : -1, host,
         basename(directory));
  for (; *words != NULL; words++) printf(" [%s]", *words);
  say("");
}

static bool is_published(char* port) { return MPI_Lookup_name(kService, MPI_INFO_NULL, port) == MPI_SUCCESS; }

static void return_errors(void) {
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
  MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
}

static void use_names(void) {
  const bool publishes = rank_in(MPI_COMM_WORLD) == 0;
  char port[MPI_MAX_PORT_NAME] = "a-port", found[MPI_MAX_PORT_NAME];
  return_errors();
  CHECK(!is_published(found));
  MPI_Barrier(MPI_COMM_WORLD);
  if (publishes) CHECK(MPI_Publish_name(kService, MPI_INFO_NULL, port) == MPI_SUCCESS);
  MPI_Barrier(MPI_COMM_WORLD);
  CHECK(is_published(found));
  MPI_Barrier(MPI_COMM_WORLD);
  if (publishes) CHECK(MPI_Unpublish_name(kService, MPI_INFO_NULL, port) == MPI_SUCCESS);
  MPI_Barrier(MPI_COMM_WORLD);
  printf("found %s, ", found);
  say(is_published(found) ? "which stays" : "which is gone");
}

static void meet(MPI_Comm side, bool serves) {
  char port[MPI_MAX_PORT_NAME] = "";
  MPI_Comm others;
  return_errors();
  if (rank_in(side) == 0 && serves) {
    CHECK(MPI_Open_port(MPI_INFO_NULL, port) == MPI_SUCCESS);
    CHECK(MPI_Publish_name(kService, MPI_INFO_NULL, port) == MPI_SUCCESS);
  }
  while (rank_in(side) == 0 && !serves && !is_published(port)) usleep(20000);
  CHECK((serves ? MPI_Comm_accept : MPI_Comm_connect)(port, MPI_INFO_NULL, 0, side, &others) == MPI_SUCCESS);
  printf("%s %d\n", serves ? "accepted" : "connected to", greet(others));
  MPI_Comm_disconnect(&others);
}

#ifdef MPI_SESSION_NULL
static void use_session(char** words) {
  MPI_Session session;
  MPI_Group group;
  int set_count = 0, ranks[kMostRanks], count = 0, rank;
  MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
  MPI_Session_get_num_psets(session, MPI_INFO_NULL, &set_count);
  CHECK(set_count >= 2);
  MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
  for (; *words != NULL && count < kMostRanks; words++) ranks[count++] = atoi(*words);
  if (count > 0) {
    MPI_Group world = group;
    MPI_Group_incl(world, count, ranks, &group);
    MPI_Group_free(&world);
  }
  MPI_Group_rank(group, &rank);
  if (rank != MPI_UNDEFINED) {
    MPI_Comm comm;
    int one = 1;
    MPI_Comm_create_from_group(group, kService, MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    MPI_Allreduce(&one, &count, 1, MPI_INT, MPI_SUM, comm);
    printf("member %d of %d\n", rank, count);
    fflush(stdout);
    MPI_Comm_free(&comm);
  }
  MPI_Group_free(&group);
  MPI_Session_finalize(&session);
}
#else
static void use_session(char** words) {
  (void)words;
  say("this library has no sessions");
}
#endif

static void abort_world(int code) { MPI_Abort(MPI_COMM_WORLD, code); }
static void barrier(void) { MPI_Barrier(MPI_COMM_WORLD); }

int main(int argc, char** argv) {
  if (mode_is(argv, "session")) {
    use_session(argv + 2);
    return 0;
  }
  MPI_Init(&argc, &argv);
  static char buffer[BUFSIZ];
  setvbuf(stdout, buffer, _IOLBF, sizeof buffer);  // MPICH has just turned buffering off.
  MPI_Comm parent;
  MPI_Comm_get_parent(&parent);
  const int rank = rank_in(MPI_COMM_WORLD);
  act_out_ending(argv, rank, abort_world, barrier);
  if (parent != MPI_COMM_NULL) {
    greet(parent);
    MPI_Comm_disconnect(&parent);
  }
  if (mode_is(argv, "spawn")) {
    for (char** words = argv + 2; words != NULL;) words = spawn(words);
  } else if (mode_is(argv, "child")) {
    describe_child(argv + 2);
  } else if (mode_is(argv, "names")) {
    use_names();
  } else if (mode_is(argv, "serve") || mode_is(argv, "join")) {
    meet(MPI_COMM_WORLD, mode_is(argv, "serve"));
  } else if (mode_is(argv, "meet")) {
    MPI_Comm side;
    MPI_Comm_split(MPI_COMM_WORLD, rank % 2, rank, &side);
    meet(side, rank % 2 == 0);
    MPI_Comm_free(&side);
  } else if (mode_is(argv, "universe")) {
    int *size, is_set;
    MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_UNIVERSE_SIZE, &size, &is_set);
    printf("universe %d\n", is_set ? *size : -1);
  }
  MPI_Finalize();
  return 0;
}
