#include "job/isolation_advice.h"

#include <algorithm>
#include <array>
#include <vector>

#include "base/format.h"
#include "base/text.h"

namespace rankrun::job {
namespace {

constexpr auto kMemoryComplaints = std::to_array<std::string_view>(
    {"*process_vm_readv*", "*process_vm_writev*", "*shared memory error*",
     "*unable to allocate shared memory*", "*/proc/*/fd/*permission denied*", "*shm_open*no such file*"});
constexpr auto kWireUpComplaints = std::to_array<std::string_view>(
    {"*no pmix server was reachable*", "*error: unreachable in file*client.c*", "*pmi*bad file descriptor*",
     "*write_line error*", "*pmiu_write error*"});
constexpr auto kContainerRuntimes = std::to_array<std::string_view>(
    {"ch-run", "apptainer", "singularity", "podman", "podman-hpc", "docker", "enroot", "shifter", "bwrap"});

constexpr std::string_view kFromWireUp = "from rankrun's wire-up";
constexpr std::string_view kFromMemory = "from the memory of the other ranks on its host";
constexpr std::string_view kWireUpRemedy =
    "Open MPI needs the host's network and your own user id there, and MPICH the open descriptor $PMI_FD.";
constexpr std::string_view kMemoryRemedy =
    "Let a host's ranks share one container, as with 'ch-run --join' or 'apptainer exec --sharens'.";

std::string barrier_text(std::string_view from, const std::vector<std::string_view>& facts,
                         std::string_view remedy) {
  if (facts.empty()) return "";
  return format("Its container cuts it off {}: it has {}.\n{}", from, join(facts, ", "), remedy);
}

bool complains_of(std::span<const std::string_view> complaints, std::string_view last_words) {
  const std::string text = lowercase(last_words);
  return std::ranges::any_of(split(text, '\n'),
                             [&](std::string_view line) { return matches_any(complaints, line); });
}

// Where the namespaces show no barrier, or the processes had gone before they could be looked at.
std::string suspicion_text(const wire::Isolation& isolation, std::span<const std::string> command,
                           std::string_view from, std::string_view remedy) {
  const auto is_runtime = [](const std::string& word) {
    return matches_any(kContainerRuntimes, base_name(word));
  };
  if (isolation.is_contained || std::ranges::any_of(command, is_runtime))
    return format("By what it wrote, its container probably cuts it off {}.\n{}", from, remedy);
  if (isolation.is_known) return "";
  return format("If it runs in a container, that probably cuts it off {}.\n{}", from, remedy);
}

}  // namespace

std::string wire_up_barrier_text(const wire::Isolation& isolation) {
  std::vector<std::string_view> facts;
  if (isolation.has_other_network) facts.emplace_back("another network than the host's");
  if (isolation.has_other_user_id) facts.emplace_back("another user id than yours");
  return barrier_text(kFromWireUp, facts, kWireUpRemedy);
}

std::string memory_barrier_text(const wire::Isolation& isolation) {
  std::vector<std::string_view> facts;
  if (isolation.has_own_user_namespace) facts.emplace_back("its own user namespace");
  if (isolation.has_own_pids) facts.emplace_back("its own pid namespace");
  if (isolation.has_own_ipc) facts.emplace_back("its own IPC namespace");
  if (isolation.has_own_shm_folder) facts.emplace_back("its own /dev/shm");
  return barrier_text(kFromMemory, facts, kMemoryRemedy);
}

std::string container_advice(const wire::Isolation& isolation, std::span<const std::string> command,
                             std::string_view last_words) {
  if (complains_of(kWireUpComplaints, last_words)) {
    const std::string seen = wire_up_barrier_text(isolation);
    return seen.empty() ? suspicion_text(isolation, command, kFromWireUp, kWireUpRemedy) : seen;
  }
  if (!complains_of(kMemoryComplaints, last_words)) return "";
  std::string seen = memory_barrier_text(isolation);
  // Ranks that are seen to share a container have some other trouble, such as Yama or a full /dev/shm.
  if (!seen.empty() || isolation.is_known) return seen;
  return suspicion_text(isolation, command, kFromMemory, kMemoryRemedy);
}

}  // namespace rankrun::job
