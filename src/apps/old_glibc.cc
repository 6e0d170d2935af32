// What the tarball's programs would otherwise take from a glibc after 2.28. cmake/OldGlibc.cmake links it
// into them. All of it is hidden, so the libraries that they load still use the host's own.
#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <pthread.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <cstdint>
#include <cstdlib>
#include <ctime>
#include <span>

namespace {

int stat_at(int folder, const char* path, void* status, int flags) {
  return static_cast<int>(syscall(SYS_newfstatat, folder, path, status, flags));
}

std::chrono::nanoseconds as_duration(const timespec& time) {
  return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

std::chrono::nanoseconds time_on(clockid_t clock) {
  timespec now{};
  clock_gettime(clock, &now);
  return as_duration(now);
}

struct FrameSearch {
  uintptr_t address = 0;
  uintptr_t unwind_table = 0;
};

int find_unwind_table(dl_phdr_info* object, size_t /*size*/, void* argument) {
  auto& search = *static_cast<FrameSearch*>(argument);
  bool has_address = false;
  uintptr_t table = 0;
  for (const ElfW(Phdr) & segment : std::span(object->dlpi_phdr, object->dlpi_phnum)) {
    const uintptr_t begin = object->dlpi_addr + segment.p_vaddr;
    has_address |= segment.p_type == PT_LOAD && search.address - begin < segment.p_memsz;
    if (segment.p_type == PT_GNU_EH_FRAME) table = begin;
  }
  if (has_address) search.unwind_table = table;
  return has_address ? 1 : 0;
}

}  // namespace

// These are glibc's names and types.
// NOLINTBEGIN(bugprone-reserved-identifier,readability-inconsistent-declaration-parameter-name,performance-no-int-to-ptr)
extern "C" {

// libstdc++ skips its atomic operations while this is set. Never setting it is always right.
char __libc_single_threaded = 0;

int stat(const char* path, struct stat* status) noexcept { return stat_at(AT_FDCWD, path, status, 0); }
int stat64(const char* path, struct stat64* status) noexcept { return stat_at(AT_FDCWD, path, status, 0); }
int lstat(const char* path, struct stat* status) noexcept {
  return stat_at(AT_FDCWD, path, status, AT_SYMLINK_NOFOLLOW);
}
int lstat64(const char* path, struct stat64* status) noexcept {
  return stat_at(AT_FDCWD, path, status, AT_SYMLINK_NOFOLLOW);
}
int fstat(int fd, struct stat* status) noexcept { return static_cast<int>(syscall(SYS_fstat, fd, status)); }
int fstat64(int fd, struct stat64* status) noexcept {
  return static_cast<int>(syscall(SYS_fstat, fd, status));
}
int fstatat(int folder, const char* path, struct stat* status, int flags) noexcept {
  return stat_at(folder, path, status, flags);
}
int fstatat64(int folder, const char* path, struct stat64* status, int flags) noexcept {
  return stat_at(folder, path, status, flags);
}

// Straight from the kernel, which spares every launch the loading of librt. There is no SIGEV_THREAD.
int timer_create(clockid_t clock, sigevent* event, timer_t* timer) noexcept {
  int id = 0;
  if (syscall(SYS_timer_create, clock, event, &id) != 0) return -1;
  *timer = reinterpret_cast<timer_t>(static_cast<intptr_t>(id));
  return 0;
}

int timer_settime(timer_t timer, int flags, const itimerspec* value, itimerspec* earlier) noexcept {
  return static_cast<int>(syscall(SYS_timer_settime, timer, flags, value, earlier));
}

int timer_delete(timer_t timer) noexcept { return static_cast<int>(syscall(SYS_timer_delete, timer)); }

// For std::condition_variable, whose own clock is the real one.
int pthread_cond_clockwait(pthread_cond_t* condition, pthread_mutex_t* mutex, clockid_t clock,
                           const timespec* deadline) {
  using std::chrono::nanoseconds;
  const nanoseconds end =
      time_on(CLOCK_REALTIME) + std::max(as_duration(*deadline) - time_on(clock), nanoseconds(0));
  const timespec real_deadline{end.count() / std::nano::den, end.count() % std::nano::den};
  return pthread_cond_timedwait(condition, mutex, &real_deadline);
}

// For std::random_device.
uint32_t arc4random() noexcept {
  uint32_t value = 0;
  while (getrandom(&value, sizeof value, 0) != sizeof value) {
    if (errno != EINTR) std::abort();
  }
  return value;
}

#if __GLIBC_PREREQ(2, 35)
// For the unwinder of exceptions, which on x86-64 reads only this member.
int _dl_find_object(void* address, dl_find_object* result) noexcept {
  FrameSearch search{reinterpret_cast<uintptr_t>(address)};
  if (dl_iterate_phdr(find_unwind_table, &search) == 0) return -1;
  *result = {.dlfo_eh_frame = reinterpret_cast<void*>(search.unwind_table)};
  return 0;
}
#endif

}  // extern "C"
// NOLINTEND(bugprone-reserved-identifier,readability-inconsistent-declaration-parameter-name,performance-no-int-to-ptr)
