#include "ranks/segments.h"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <climits>
#include <csignal>
#include <set>

#include "base/format.h"
#include "os/files.h"
#include "pmix/names.h"

namespace rankrun::ranks {
namespace {

constexpr std::string_view kSharedMemory = "/dev/shm/";
// These have the job's number in their name, and end in a rank's.
constexpr auto kPerRankNames = std::to_array<std::string_view>({"vader_segment.*.*.*", "sm_segment.*.*.*"});
constexpr auto kOtherNames = std::to_array<std::string_view>({
    "open_mpi.*", "osc_sm.*", "osc_rdma.*",                                // Open MPI
    "mpich_shm_*", "mpich_shar_tmp*", "mpich_s_shar_tmp*", "mpich_vci_*",  // MPICH and its relatives
    "ib_shmem-*.tmp", "ib_pool-*.tmp", "ib_shmem_coll-*.tmp", "Intel_MPI_*", "ucx_shm_posix_*", "psm_shm.*",
    "psm2_shm.*", "psm3_shm.*", "fi_shm_*",  // transports
});

bool has_segment_name(std::string_view name) {
  // libfabric's are called PID:UID:INDEX.
  return matches_any(kPerRankNames, name) || matches_any(kOtherNames, name) ||
         (name.find_first_not_of("0123456789:") == std::string_view::npos &&
          matches(format("*:{}:*", getuid()), name));
}

// LLVM's OpenMP runtime, which PyTorch and Intel's compilers use, notes each process in a file that it does
// not keep open.
bool is_note_of_dead_process(std::string_view name) {
  constexpr std::string_view kPrefix = "__KMP_REGISTERED_LIB_";
  if (!name.starts_with(kPrefix)) return false;
  const std::optional<pid_t> pid = parse_integer<pid_t>(split(name.substr(kPrefix.size()), '_').front());
  return pid && *pid > 0 && kill(*pid, 0) != 0 && errno == ESRCH;
}

// Without following it, which could hang on another file system.
std::string link_target(const std::string& link) {
  std::array<char, PATH_MAX> target;
  const ssize_t size = readlink(link.c_str(), target.data(), target.size());
  return {target.data(), static_cast<size_t>(std::max<ssize_t>(size, 0))};
}

std::string_view without_rank(std::string_view name) { return name.substr(0, name.rfind('.')); }

std::set<std::string_view> families_of(const std::map<std::string, ino_t>& segments) {
  std::set<std::string_view> families;
  for (const auto& [name, inode] : segments) {
    if (matches_any(kPerRankNames, name)) families.insert(without_rank(name));
  }
  return families;
}

uint32_t fnv1a_hash(std::string_view text) {
  uint32_t hash = 2166136261U;
  for (const char c : text) hash = (hash ^ static_cast<unsigned char>(c)) * 16777619U;
  return hash;
}

uint32_t one_at_a_time_hash(std::string_view text) {
  uint32_t hash = 0;
  for (const char c : text) {
    hash += static_cast<unsigned char>(c);
    hash += hash << 10;
    hash ^= hash >> 6;
  }
  hash += hash << 3;
  hash ^= hash >> 11;
  return hash + (hash << 15);
}

// Libraries number a job by a hash of the name that rankrun gives it. These patterns find its segments even
// if every rank has crashed before anyone saw them mapped.
std::array<std::string, 4> names_made_from(std::string_view job_id) {
  const std::string name = pmix::namespace_of(job_id);
  const uint32_t mpich = fnv1a_hash(name);
  const uint32_t open_mpi = one_at_a_time_hash(name);
  return {format("mpich_shm_{:x}_*", mpich), format("mpich_vci_{:x}_*", mpich),
          format("vader_segment.*.{:x}.*", open_mpi & ~0x8000U),                // Open MPI 4
          format("sm_segment.*.{:x}.*", (open_mpi ^ (open_mpi >> 16)) << 16)};  // Open MPI 5
}

}  // namespace

Segments Segments::from_record(std::string_view record) {
  Segments segments;
  for (const std::string_view line : split(record, '\n')) {
    if (const auto fields = words(line); fields.size() == 2)
      segments.inodes_[std::string(fields[0])] = parse_integer<ino_t>(fields[1]).value_or(0);
  }
  return segments;
}

std::string Segments::record() const {
  std::string text;
  for (const auto& [name, inode] : inodes_) text += format("{} {}\n", name, inode);
  return text;
}

bool Segments::look_for(const std::function<std::vector<pid_t>()>& processes) {
  const auto families = families_of(inodes_);
  std::set<std::string, std::less<>> unclaimed;
  for (std::string& name : os::list_directory(std::string(kSharedMemory))) {
    const bool is_known = inodes_.contains(name) || families.contains(without_rank(name));
    if (!is_known && has_segment_name(name)) unclaimed.insert(std::move(name));
  }
  if (unclaimed.empty()) return false;
  const size_t known = inodes_.size();
  for (const pid_t pid : processes()) {
    if (unclaimed.empty()) break;
    const std::string maps = os::read_system_file(format("/proc/{}/maps", pid));
    for (const std::string_view line : split(maps, '\n')) {
      const auto found = unclaimed.find(base_name(line));
      if (found == unclaimed.end()) continue;
      const auto fields = words(line);  // addresses mode offset device inode path
      if (fields.size() != 6 || !fields[5].starts_with(kSharedMemory)) continue;
      const std::string name = std::move(unclaimed.extract(found).value());
      inodes_[name] = parse_integer<ino_t>(fields[4]).value_or(0);
      if (matches_any(kPerRankNames, name))
        std::erase_if(unclaimed,
                      [&](const std::string& other) { return without_rank(other) == without_rank(name); });
    }
  }
  return inodes_.size() > known;
}

void Segments::look_before_end(const std::function<std::vector<pid_t>()>& processes) {
  if (!older_than_end_) {
    const std::vector<std::string> names = os::list_directory(std::string(kSharedMemory));
    older_than_end_.emplace(names.begin(), names.end());
  }
  // One that has only just been made is open and not yet mapped. So descriptors are read first, and then the
  // maps.
  look_for([&] {
    std::vector<pid_t> pids = processes();
    for (const pid_t pid : pids) {
      for (const std::string& fd : os::list_directory(format("/proc/{}/fd", pid))) {
        const std::string path = link_target(format("/proc/{}/fd/{}", pid, fd));
        if (path.starts_with(kSharedMemory)) older_than_end_->erase(path.substr(kSharedMemory.size()));
      }
    }
    return pids;
  });
}

void Segments::remove(std::string_view job_id) const {
  const auto own_names = names_made_from(job_id);
  const auto families = families_of(inodes_);
  for (const std::string& name : os::list_directory(std::string(kSharedMemory))) {
    const bool needs_no_sighting =
        matches_any(own_names, name) || is_note_of_dead_process(name) ||
        (older_than_end_ && !older_than_end_->contains(name) && has_segment_name(name)) ||
        (families.contains(without_rank(name)) && parse_integer<uint32_t>(name.substr(name.rfind('.') + 1)));
    if (!needs_no_sighting && !inodes_.contains(name)) continue;
    const std::string path = std::string(kSharedMemory) + name;
    const auto file = os::open_file(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK);
    const auto status = file ? os::file_status(file->get()) : std::nullopt;
    if (!status || status->st_uid != geteuid() || (!needs_no_sighting && status->st_ino != inodes_.at(name)))
      continue;
    // The kernel grants a write lease only on a file that nobody else holds.
    if (fcntl(file->get(), F_SETLEASE, F_WRLCK) == 0) unlink(path.c_str());
  }
}

}  // namespace rankrun::ranks
