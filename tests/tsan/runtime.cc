// Linked into the programs that tools/tsan builds. Nothing is suppressed: libpmix is not instrumented, but
// ThreadSanitizer sees its locks, and all of our code that runs on its thread.

// Compiled in, because agents that ssh starts do not get the tests' environment.
extern "C" const char* __tsan_default_options() { return "log_path='" REPORTS "/report' exitcode=0"; }

// ThreadSanitizer turns vfork into fork. libuv's handler for that would close two descriptors whose numbers
// the keeper has since used again, and one is a rank's PMI socket.
extern "C" int __wrap_pthread_atfork(void (*)(), void (*)(), void (*)()) { return 0; }
