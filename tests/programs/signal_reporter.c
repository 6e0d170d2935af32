// signal_reporter [stubborn]
//
// Prints "ready", then "rank R got NAME" for every signal. Exits 0 after TERM, unless stubborn.

#include "probe.h"

int main(int argc, char** argv) {
  (void)argc;
  const int reported[] = {SIGHUP, SIGINT, SIGTERM, SIGUSR1, SIGUSR2};
  sigset_t signals;
  sigemptyset(&signals);
  for (size_t i = 0; i < sizeof reported / sizeof *reported; i++) sigaddset(&signals, reported[i]);
  CHECK(sigprocmask(SIG_BLOCK, &signals, NULL) == 0);
  say("ready");

  for (;;) {
    int number;
    CHECK(sigwait(&signals, &number) == 0);
    printf("rank %d got %s\n", rank_from_environment(), sigabbrev_np(number));
    fflush(stdout);
    if (number == SIGTERM && !mode_is(argv, "stubborn")) return 0;
  }
}
