// Counts the cores, sockets and other units of a launch's hosts, for a placement that depends on them.
//
// A launch places its ranks before it has agents. So count() answers for another host with this machine's
// numbers, until ask() has found the true ones by a dry run of rankrun there.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "cli/request.h"
#include "plan/inventory.h"

namespace rankrun::frontend {

class HostSurvey {
 public:
  HostSurvey(const cli::Request& request, const Environment& caller, const plan::Inventory& inventory)
      : request_(request), caller_(caller), inventory_(inventory) {}

  // At least 1. The first call loads hwloc, and failure() tells if that went wrong.
  uint32_t count(HostId host, plan::Level level);
  const std::optional<Error>& failure() const { return failure_; }

  // The CPUs' worth of time that a host's cgroup allows. None for another host until it has been asked.
  std::optional<uint32_t> cpu_quota(HostId host);

  // It blocks while agents start on `hosts`.
  Result<> ask(const IdSet& hosts);

 private:
  using UnitCounts = std::map<plan::Level, uint32_t>;

  uint32_t count_here(plan::Level level);

  const cli::Request& request_;
  const Environment& caller_;
  const plan::Inventory& inventory_;
  std::optional<Hardware> own_hardware_;
  UnitCounts own_counts_;
  std::map<HostId, UnitCounts> answers_;
  std::map<HostId, std::optional<uint32_t>> quotas_;
  std::optional<Error> failure_;
};

}  // namespace rankrun::frontend
