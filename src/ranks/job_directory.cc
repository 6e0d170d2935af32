#include "ranks/job_directory.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>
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
    JobDirectory::remove_abandoned(directory, os::read_part(lock_path(directory), 0, kLongestId));
  }
}

std::string record_path(const std::string& directory) { return directory + "/segments"; }

std::string name_during_removal(const std::string& directory) { return directory + "-ended"; }

// The PMIx server may still be making the ranks' folders in it, which the new name stops.
void remove_directory(const std::string& directory, const JobDirectory::Progress& on_progress) {
  const std::string renamed = name_during_removal(directory);
  if (rename(directory.c_str(), renamed.c_str()) != 0) {
    if (errno != ENOENT) os::remove_tree(directory, on_progress);
    return;
  }
  os::remove_tree(renamed, on_progress);
  os::remove_tree(renamed, on_progress);  // for a call that was under way
}

}  // namespace

std::string JobDirectory::new_path_under(const std::string& parent) {
  return os::resolve_path(parent, format("{}{}", kDirectoryPrefix, to_hex(os::random_bytes(8))));
}

void JobDirectory::remove_abandoned(const std::string& path, std::string_view job_id,
                                    const Progress& on_progress) {
  constexpr size_t kLongestRecord = size_t{64} << 20;
  Segments::from_record(os::read_private_file(record_path(path), kLongestRecord).value_or("")).remove(job_id);
  os::remove_tree(name_during_removal(path), on_progress);
  remove_directory(path, on_progress);
}

Result<> JobDirectory::make() {
  if (is_removed_) return fail("the job has ended");
  if (is_made_) return {};
  remove_abandoned_directories(path_.substr(0, path_.size() - base_name(path_).size()));
  RANKRUN_TRY(os::make_private_directory(path_));
  is_made_ = true;
  lock_ = lock_directory(path_, job_id_);
  return {};
}

Result<plan::JobPaths> JobDirectory::make_with_topology(const std::string& topology) {
  RANKRUN_TRY(make());
  const std::string file = path_ + "/topology.xml";
  const bool has_topology = !topology.empty() && os::write_private_file(file, topology);
  return plan::JobPaths{path_, has_topology ? file : ""};
}

void JobDirectory::record(const Segments& seen) {
  segments_.add(seen);
  const std::string draft = record_path(path_) + ".part";
  if (make() && os::write_private_file(draft, segments_.record()))
    rename(draft.c_str(), record_path(path_).c_str());
}

void JobDirectory::remove(const Progress& on_progress) {
  is_removed_ = true;
  lock_.close();  // NFS keeps an open file, and so its directory
  remove_directory(path_, on_progress);
}

}  // namespace rankrun::ranks
