// Rank 1 fails in the way that the argument names, once the others wait. With "handled", every rank only
// survives faults of its own, as a Java program does.
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int* volatile nowhere;
static void (*volatile no_function)(void);
static sigjmp_buf before_fault;

static void* fault(void* unused) {
  *nowhere = 1;  // the fault
  return unused;
}

static int recurse(int depth) { return depth < 0 ? 0 : recurse(depth + 1) + depth; }

static void recover(int number) { siglongjmp(before_fault, number); }

static void raise_again(int number) {
  signal(number, SIG_DFL);
  raise(number);
}

static void wait_for_ever(void) {
  fclose(fopen("waiting", "w"));
  for (;;) pause();
}

static int survive_faults(void) {
  signal(SIGSEGV, recover);
  volatile int count = 0;
  if (sigsetjmp(before_fault, 1) != 0) ++count;
  if (count < 1000) fault(NULL);
  printf("survived %d\n", count);
  return 0;
}

int main(int argc, char** argv) {
  const char* way = argv[argc - 1];
  if (strcmp(way, "handled") == 0) return survive_faults();
  const char* rank = getenv("RANKRUN_RANK");
  if (rank == NULL || strcmp(rank, "1") != 0) wait_for_ever();
  while (access("waiting", F_OK) != 0) usleep(1000);

  if (strcmp(way, "overflow") == 0) return recurse(0);
  if (strcmp(way, "call") == 0) no_function();
  if (strcmp(way, "exit") == 0) exit(3);
  if (strcmp(way, "handler") == 0) signal(SIGSEGV, raise_again);
  pthread_t thread;
  if (strcmp(way, "thread") == 0 && pthread_create(&thread, NULL, fault, NULL) == 0)
    pthread_join(thread, NULL);
  fault(NULL);
}
