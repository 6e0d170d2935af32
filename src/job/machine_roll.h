// Which machine each agent is on. Only that tells two names of one machine from two machines, and shows an
// agent that was started on the wrong one.
//
// Each agent's report is added as it comes. When a start is over, take_misplaced() and then settle() judge
// the new ones.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "job/host_names.h"
#include "wire/messages.h"

namespace rankrun::job {

// Whether a machine that calls itself `system_name` is surely not `name`: "n2" is not "n3-ib". It may well be
// "n2-ib", "gpu3" or an address.
bool is_sibling_of(std::string_view name, std::string_view system_name);

class MachineRoll {
 public:
  void add(wire::HostUp up) { new_.push_back(std::move(up)); }
  bool has_news() const { return !new_.empty(); }

  // Of the hosts added since the last `settle`, those that are on another host's machine, with its name. They
  // are struck off.
  std::map<HostId, std::string> take_misplaced(const HostNames& names);
  // Gives those that are aliases, each with the host that is to run its ranks. That is the one that was
  // settled earlier, or else `preferred`, or else the first listed.
  std::map<HostId, HostId> settle(std::optional<HostId> preferred);

 private:
  std::vector<wire::HostUp> new_;
  std::map<std::string, HostId> main_hosts_;  // by machine
};

Error explain_misplacement(const std::map<HostId, std::string>& misplaced, const HostNames& names,
                           const plan::StartMethod& method);

}  // namespace rankrun::job
