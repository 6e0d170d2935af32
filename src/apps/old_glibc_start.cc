// Starts the tarball's programs in the way that glibc had before 2.34, and still accepts: the program hands
// it a function that runs the constructors. The linker sends the start-up code's call here
// (cmake/OldGlibc.cmake).

// These are the names that glibc and the linker use.
// NOLINTBEGIN(bugprone-reserved-identifier)
extern "C" {

using Main = int(int count, char** arguments, char** environment);
using Constructor = void(int count, char** arguments, char** environment);
using Finisher = void();

extern Constructor* __init_array_start[];
extern Constructor* __init_array_end[];

int old_start_main(Main* main, int count, char** arguments, Constructor* init, Finisher* fini,
                   Finisher* loader_fini, void* stack_end);
__asm__(".symver old_start_main, __libc_start_main@GLIBC_2.2.5");

static void run_constructors(int count, char** arguments, char** environment) {
  for (Constructor** next = __init_array_start; next != __init_array_end; ++next)
    (*next)(count, arguments, environment);
}

int __wrap___libc_start_main(Main* main, int count, char** arguments, Constructor* /*init*/, Finisher* fini,
                             Finisher* loader_fini, void* stack_end) {
  return old_start_main(main, count, arguments, run_constructors, fini, loader_fini, stack_end);
}

}  // extern "C"
// NOLINTEND(bugprone-reserved-identifier)
