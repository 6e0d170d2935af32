// The hosts that a user lists, on the command line or in a file (docs/hosts.md). Lists and files are added to
// a HostTable one after another, which checks each name and adds up repeats; hosts() then has the result.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "base/error.h"

namespace rankrun::plan {

inline constexpr size_t kMaxHostFileSize = size_t{64} << 20;

struct Host {
  std::string name;
  std::string user;    // empty: as ssh decides
  uint32_t slots = 1;  // a mention without a count is one slot
  bool slots_given = false;
  uint16_t port = 0;    // of its sshd; 0: as ssh decides
  std::string binding;  // Hydra's -bind-to for this host alone

  bool operator==(const Host&) const = default;
};

// So many consecutive ranks on one host.
struct HostTurn {
  std::string name;
  uint32_t ranks = 1;

  bool operator==(const HostTurn&) const = default;
};

// "n[1-4]".
std::string fold_names(const std::vector<Host>& hosts);

// Hosts in the order of their first mention. Repeats add up.
class HostTable {
 public:
  // From now on a list may say "n1:0" and "binding=core", as mpiexec's can.
  void allow_hydras_forms() { allows_hydras_forms_ = true; }
  Result<> add(Host host);
  // "n1:2,user@n[2-4] slots=8".
  Result<> add_list(std::string_view list);
  // Lines of such lists. Errors name `file_name` and the line.
  Result<> add_file(std::string_view contents, std::string_view file_name);

  const std::vector<Host>& hosts() const { return hosts_; }
  // One for each mention, in order.
  std::vector<HostTurn> turns() const;
  const Host* find(const std::string& name) const;

 private:
  std::vector<Host> hosts_;
  std::unordered_map<std::string, size_t> positions_;
  std::vector<std::pair<size_t, uint32_t>> mentions_;  // a host's position, and the slots given there
  bool allows_hydras_forms_ = false;
};

}  // namespace rankrun::plan
