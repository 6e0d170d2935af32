#include "agent/job_folder.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <cstdio>

#include "agent/segments.h"
#include "base/text.h"
#include "os/files.h"
#include "os/host.h"

namespace rankrun::agent {
namespace {

constexpr std::string_view kFolderPrefix = "rankrun-";

// Named for the host, because on a shared file system another host's lock may not be seen from this one.
std::string lock_path(const std::string& folder) { return format("{}/held-on-{}", folder, os::host_name()); }

bool try_lock(const os::Fd& file) { return flock(file.get(), LOCK_EX | LOCK_NB) == 0; }

// The file gets its name only once it is locked. Where it cannot be, the folder is never taken for abandoned.
os::Fd lock_folder(const std::string& folder, const std::string& job_id) {
  const std::string draft = folder + "/held";
  auto file = os::open_file(draft, O_RDWR | O_CREAT | O_EXCL);
  if (!file || !try_lock(*file) || os::write_all(file->get(), job_id) != 0 ||
      rename(draft.c_str(), lock_path(folder).c_str()) != 0)
    return {};
  return std::move(*file);
}

void remove_abandoned_folders(const std::string& parent) {
  for (const std::string& name : os::list_directory(parent)) {
    if (!name.starts_with(kFolderPrefix)) continue;
    const std::string folder = os::resolve_path(parent, name);
    struct stat status{};
    if (lstat(folder.c_str(), &status) != 0 || !S_ISDIR(status.st_mode) || status.st_uid != geteuid())
      continue;
    const auto file = os::open_file(lock_path(folder), O_RDWR | O_NOFOLLOW | O_NONBLOCK);
    if (!file || !try_lock(*file)) continue;
    constexpr size_t kLongestId = 64;
    Segments::recorded_in(folder).remove(os::read_part(lock_path(folder), 0, kLongestId));
    os::remove_tree(folder);
  }
}

}  // namespace

JobFolder::JobFolder(std::string parent, std::string job_id)
    : parent_(std::move(parent)),
      job_id_(std::move(job_id)),
      path_(os::resolve_path(parent_, format("{}{}", kFolderPrefix, to_hex(os::random_bytes(8))))) {}

JobFolder::~JobFolder() {
  lock_.close();  // NFS keeps an open file, and so its folder
  if (is_made_) os::remove_tree(path_);
}

Result<> JobFolder::make() {
  if (is_made_) return {};
  remove_abandoned_folders(parent_);
  RANKRUN_TRY(os::make_private_directory(path_));
  is_made_ = true;
  lock_ = lock_folder(path_, job_id_);
  return {};
}

}  // namespace rankrun::agent
