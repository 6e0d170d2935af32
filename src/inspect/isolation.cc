#include "inspect/isolation.h"

#include <unistd.h>

#include <algorithm>
#include <optional>
#include <string>

#include "base/format.h"
#include "base/text.h"
#include "os/files.h"
#include "os/processes.h"
#include "ranks/rank_processes.h"

namespace rankrun::inspect {
namespace {

struct Namespaces {
  ino_t mount = 0, user = 0, network = 0, pid = 0, ipc = 0;

  bool operator==(const Namespaces&) const = default;
};

// None if the process has gone, or is on its way out.
std::optional<Namespaces> namespaces_of(pid_t pid) {
  const auto id_of = [&](std::string_view kind) -> ino_t {
    const auto status = os::file_status(format("/proc/{}/ns/{}", pid, kind));
    return status ? status->st_ino : 0;
  };
  // The mount namespace is asked for last, so that it vouches for the others.
  Namespaces found{.user = id_of("user"), .network = id_of("net"), .pid = id_of("pid"), .ipc = id_of("ipc")};
  found.mount = id_of("mnt");
  return found.mount == 0 ? std::nullopt : std::optional(found);
}

// The device and the folder on it that are mounted at /dev/shm, or else at /dev.
std::string shm_folder_of(pid_t pid) {
  const std::string table = os::read_system_file(format("/proc/{}/mountinfo", pid));
  std::string folder;
  for (const std::string_view line : split(table, '\n')) {
    const auto fields = words(line);  // id, parent, device, root, mount point
    if (fields.size() < 5) continue;
    if (fields[4] == "/dev/shm" || (fields[4] == "/dev" && folder.empty()))
      folder = format("{} {}", fields[2], fields[3]);
  }
  return folder;
}

// `pid` is in a user namespace below ours.
bool sees_other_user_id(pid_t pid) {
  const std::string map = os::read_system_file(format("/proc/{}/uid_map", pid));
  for (const std::string_view line : split(map, '\n')) {
    const auto fields = words(line);  // first inside, first outside, count
    if (fields.size() < 3) continue;
    const uint64_t first = parse_integer<uint64_t>(fields[1]).value_or(0);
    if (geteuid() >= first && geteuid() < first + parse_integer<uint64_t>(fields[2]).value_or(0))
      return fields[0] != fields[1];
  }
  return false;
}

// The process that does the rank's work, if any of the rank's is in a container. Otherwise the rank's own.
pid_t process_to_look_at(pid_t rank_pid, const std::optional<Namespaces>& own) {
  const auto is_elsewhere = [&](pid_t pid) {
    return namespaces_of(pid).value_or(own.value_or(Namespaces())) != own;
  };
  return std::ranges::any_of(os::descendants_of(rank_pid), is_elsewhere) ? ranks::working_process(rank_pid)
                                                                         : rank_pid;
}

bool has_process(const wire::RankView& view) {
  return view.pid != 0 && view.stage != wire::RankStage::kExited;
}

}  // namespace

std::vector<wire::Isolation> isolation_of(std::span<const pid_t> pids) {
  struct Seen {
    size_t index;
    Namespaces namespaces;
    std::string shm_folder;
  };
  std::vector<wire::Isolation> all(pids.size());
  const std::optional<Namespaces> own = namespaces_of(getpid());
  if (!own) return all;

  std::vector<Seen> contained;
  for (size_t i = 0; i < pids.size(); ++i) {
    const std::optional<Namespaces> found = namespaces_of(pids[i]);
    all[i] = {.is_known = found.has_value(), .is_contained = found && found != own};
    if (all[i].is_contained) contained.push_back({i, *found, shm_folder_of(pids[i])});
  }
  for (const Seen& one : contained) {
    wire::Isolation& isolation = all[one.index];
    isolation.has_other_network = one.namespaces.network != own->network;
    isolation.has_other_user_id = one.namespaces.user != own->user && sees_other_user_id(pids[one.index]);
    for (const Seen& other : contained) {
      isolation.has_own_user_namespace |= one.namespaces.user != other.namespaces.user;
      isolation.has_own_pids |= one.namespaces.pid != other.namespaces.pid;
      isolation.has_own_ipc |= one.namespaces.ipc != other.namespaces.ipc;
      isolation.has_own_shm_folder |=
          !one.shm_folder.empty() && !other.shm_folder.empty() && one.shm_folder != other.shm_folder;
    }
  }
  return all;
}

wire::Isolation isolation_at_failure(const job::HostJob& job, const IdSet& local_ranks, Rank failed) {
  constexpr size_t kRanksLookedAt = 4;
  const std::optional<Namespaces> own = namespaces_of(getpid());
  std::vector<pid_t> pids;
  const auto add = [&](Rank rank) {
    if (const wire::RankView view = job.view_of(rank); has_process(view))
      pids.push_back(process_to_look_at(view.pid, own));
  };
  add(failed);
  for (const Rank rank : local_ranks.ids()) {
    if (rank != failed && pids.size() < kRanksLookedAt) add(rank);
  }
  std::vector<wire::Isolation> all = isolation_of(pids);
  // A runtime that has yet to start its container, or has left it, says nothing about the ones that are in
  // theirs.
  if (std::ranges::any_of(all, &wire::Isolation::is_contained))
    std::erase_if(all, [](const wire::Isolation& each) { return !each.is_contained; });
  std::erase_if(all, [](const wire::Isolation& each) { return !each.is_known; });
  if (all.empty()) return {};
  // With no other container to compare it with, the lack of a barrier is no finding.
  all[0].is_known = all.size() > 1 || local_ranks.size() == 1 || !all[0].is_contained;
  return all[0];
}

void note_isolation(std::span<wire::RankView> views) {
  const std::optional<Namespaces> own = namespaces_of(getpid());
  std::vector<wire::RankView*> chosen;
  std::vector<pid_t> pids;
  for (wire::RankView& view : views) {
    if (!has_process(view)) continue;
    const pid_t pid = process_to_look_at(view.pid, own);
    if (namespaces_of(pid) == own || !ranks::mapped_mpi_library(pid)) continue;
    chosen.push_back(&view);
    pids.push_back(pid);
  }
  const std::vector<wire::Isolation> found = isolation_of(pids);
  for (size_t i = 0; i < chosen.size(); ++i) chosen[i]->isolation = found[i];
}

}  // namespace rankrun::inspect
