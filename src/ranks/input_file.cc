#include "ranks/input_file.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/format.h"
#include "os/files.h"

namespace rankrun::ranks {

std::optional<plan::InputFile> describe_input_file(int fd) {
  constexpr int64_t kNanosecondsPerSecond = 1'000'000'000;
  const auto status = os::file_status(fd);
  // The files of /proc seem empty, and each host has its own.
  if (!status || !S_ISREG(status->st_mode) || status->st_size == 0) return std::nullopt;
  const auto path = os::real_path(format("/proc/self/fd/{}", fd));
  const off_t offset = lseek(fd, 0, SEEK_CUR);
  if (!path || offset < 0) return std::nullopt;
  return plan::InputFile{*path, static_cast<uint64_t>(offset), status->st_ino,
                         static_cast<uint64_t>(status->st_size),
                         status->st_mtim.tv_sec * kNanosecondsPerSecond + status->st_mtim.tv_nsec};
}

os::Fd open_input_file(const plan::InputFile& file) {
  // Whatever else has that name here might block on being opened.
  const auto status = os::file_status(file.path);
  if (!status || status->st_ino != file.inode || !S_ISREG(status->st_mode)) return {};
  auto opened = os::open_file(file.path, O_RDONLY);
  if (!opened) return {};
  lseek(opened->get(), static_cast<off_t>(file.offset), SEEK_SET);
  auto found = describe_input_file(opened->get());
  if (found) found->path = file.path;  // hosts may mount it in different places
  return found == file ? std::move(*opened) : os::Fd();
}

uint64_t used_of_input_file(const plan::InputFile& file, const os::Fd& opened) {
  const auto offset = static_cast<uint64_t>(std::max<off_t>(lseek(opened.get(), 0, SEEK_CUR), 0));
  return offset - std::min(offset, file.offset);
}

}  // namespace rankrun::ranks
