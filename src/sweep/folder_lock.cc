#include "sweep/folder_lock.h"

#include <fcntl.h>
#include <unistd.h>

#include <utility>

#include "base/format.h"
#include "base/text.h"
#include "os/clock.h"

namespace rankrun::sweep {
namespace {

// Far past the file's end, since on some file systems a lock keeps readers from its bytes.
constexpr off_t kInUseByte = off_t{1} << 48;
constexpr off_t kAtWorkByte = kInUseByte + 1;
// A sweep that has just been sent TERM or KILL may not have had its turn on a CPU.
constexpr Duration kTimeToBeginEnding = std::chrono::seconds(2);
constexpr useconds_t kTimeBetweenTries = 20'000;

bool try_lock_both(const os::Fd& results) {
  struct flock lock{.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = kInUseByte, .l_len = 2};
  return fcntl(results.get(), F_OFD_SETLK, &lock) == 0;
}

bool is_another_at_work(const os::Fd& results) {
  struct flock lock{.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = kAtWorkByte, .l_len = 1};
  return fcntl(results.get(), F_OFD_GETLK, &lock) != 0 || lock.l_type != F_UNLCK;
}

}  // namespace

Result<> lock_folder(const os::Fd& results, const std::string& folder) {
  const Instant began = os::now();
  for (bool has_told = false; !try_lock_both(results); usleep(kTimeBetweenTries)) {
    if (const int error = errno; error != EAGAIN && error != EACCES)
      return fail(os::system_failure("lock the results in " + in_quotes(folder), error).value().message,
                  "Choose a file system that has locks. Lustre has them when it is mounted with 'flock'.");
    if (os::now() - began < kTimeToBeginEnding) continue;
    if (is_another_at_work(results))
      return fail(format("another sweep is using {}", in_quotes(folder)),
                  "Wait for it to end, or choose another --results.");
    if (!std::exchange(has_told, true))
      os::write_all(STDERR_FILENO,
                    render({format("waiting for another sweep in {}, which is ending", in_quotes(folder))}));
  }
  return {};
}

void let_others_wait(const os::Fd& results) {
  struct flock lock{.l_type = F_UNLCK, .l_whence = SEEK_SET, .l_start = kAtWorkByte, .l_len = 1};
  fcntl(results.get(), F_OFD_SETLK, &lock);
}

}  // namespace rankrun::sweep
