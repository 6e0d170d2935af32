// The rank of the differential test. It writes what it finds to a new file in "records", a folder beside the
// program, and prints one line each to stdout and stderr. Two of its arguments have a meaning:
//
//   read              it reads stdin to the end, and records how many bytes came
//   fail=RANK:CODE    RANK exits with CODE, or dies of signal -CODE, once every rank has made its record
//
// A record's fields each end with a NUL: host, directory, mask of fake CPUs, bytes read, the number of
// arguments, the arguments, and the variables.

#include <dirent.h>
#include <libgen.h>
#include <limits.h>

#include "fake_cpus.h"
#include "probe.h"

static int first_number(const char* first, const char* second, const char* third) {
  const char* names[] = {first, second, third};
  for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
    const char* value = getenv(names[i]);
    if (value != NULL) return atoi(value);
  }
  return 0;
}

static size_t read_input(void) {
  size_t bytes = 0;
  while (getchar() != EOF) bytes++;
  return bytes;
}

static void write_record(const char* folder, size_t input_bytes, int argc, char** argv) {
  char host[HOST_NAME_MAX + 1], directory[PATH_MAX];
  char *unfinished, *path;
  CHECK(gethostname(host, sizeof host) == 0 && getcwd(directory, sizeof directory) != NULL);
  CHECK(asprintf(&unfinished, "%s/.%d", folder, getpid()) > 0);
  CHECK(asprintf(&path, "%s/%d", folder, getpid()) > 0);
  FILE* file = fopen(unfinished, "w");
  CHECK(file != NULL);
  fprintf(file, "%s%c%s%c%u%c%zu%c%d%c", host, 0, directory, 0, fake_mask_of(0), 0, input_bytes, 0, argc - 1,
          0);
  for (int i = 1; i < argc; i++) fprintf(file, "%s%c", argv[i], 0);
  for (char** variable = environ; *variable != NULL; variable++) fprintf(file, "%s%c", *variable, 0);
  CHECK(fclose(file) == 0 && rename(unfinished, path) == 0);
}

static int count_records(const char* folder) {
  DIR* listing = opendir(folder);
  CHECK(listing != NULL);
  int count = 0;
  for (struct dirent* entry = readdir(listing); entry != NULL; entry = readdir(listing)) {
    if (entry->d_name[0] != '.') count++;
  }
  closedir(listing);
  return count;
}

int main(int argc, char** argv) {
  const int rank = first_number("OMPI_COMM_WORLD_RANK", "PMI_RANK", "SLURM_PROCID");
  const int size = first_number("OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS");
  size_t input_bytes = 0;
  int failing_rank = -1, code = 0;
  for (int i = 1; i < argc; i++) {
    if (strcmp(argv[i], "read") == 0) input_bytes = read_input();
    sscanf(argv[i], "fail=%d:%d", &failing_rank, &code);
  }

  printf("rank %d prints\n", rank);
  fflush(stdout);
  fprintf(stderr, "rank %d warns\n", rank);

  char* folder;
  CHECK(asprintf(&folder, "%s/records", dirname(realpath("/proc/self/exe", NULL))) > 0);
  write_record(folder, input_bytes, argc, argv);
  if (rank != failing_rank) return 0;
  while (count_records(folder) < size) usleep(2000);
  if (code < 0) raise(-code);
  return code;
}
