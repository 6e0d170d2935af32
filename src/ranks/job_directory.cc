#include "ranks/job_directory.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <cstdio>

#include "base/text.h"
#include "os/files.h"
#include "os/host.h"
#include "ranks/segments.h"

namespace rankrun::ranks {
namespace {

constexpr std::string_view kDirectoryPrefix = "rankrun-";

// Named for the host, because on a shared file system another host's lock may not be seen from this one.
std::string lock_path(const std::string& directory) {
  return format("{}/held-on-{}", directory, os::host_name());
}

bool try_lock(const os::Fd& file) { return flock(file.get(), LOCK_EX | LOCK_NB) == 0; }

// The file gets its name only once it is locked. Where it cannot be, the folder is never taken for abandoned.
os::Fd lock_directory(const std::string& directory, const std::string& job_id) {
  const std::string draft = directory + "/held";
  auto file = os::open_file(draft, O_RDWR | O_CREAT | O_EXCL);
  if (!file || !try_lock(*file) || os::write_all(file->get(), job_id) != 0 ||
      rename(draft.c_str(), lock_path(directory).c_str()) != 0)
    return {};
  return std::move(*file);
}

void remove_abandoned_directories(const std::string& parent) {
  for (const std::string& name : os::list_directory(parent)) {
    if (!name.starts_with(kDirectoryPrefix)) continue;
    const std::string directory = os::resolve_path(parent, name);
    struct stat status{};
    if (lstat(directory.c_str(), &status) != 0 || !S_ISDIR(status.st_mode) || status.st_uid != geteuid())
      continue;
    const auto file = os::open_file(lock_path(directory), O_RDWR | O_NOFOLLOW | O_NONBLOCK);
    if (!file || !try_lock(*file)) continue;
    constexpr size_t kLongestId = 64;
    Segments::recorded_in(directory).remove(os::read_part(lock_path(directory), 0, kLongestId));
    os::remove_tree(directory);
  }
}

}  // namespace

JobDirectory::JobDirectory(std::string parent, std::string job_id)
    : parent_(std::move(parent)),
      job_id_(std::move(job_id)),
      path_(os::resolve_path(parent_, format("{}{}", kDirectoryPrefix, to_hex(os::random_bytes(8))))) {}

JobDirectory::~JobDirectory() {
  lock_.close();  // NFS keeps an open file, and so its folder
  if (is_made_) os::remove_tree(path_);
}

Result<> JobDirectory::make() {
  if (is_made_) return {};
  remove_abandoned_directories(parent_);
  RANKRUN_TRY(os::make_private_directory(path_));
  is_made_ = true;
  lock_ = lock_directory(path_, job_id_);
  return {};
}

}  // namespace rankrun::ranks
