// The only file that knows how the job logic's classes are constructed.
#pragma once

#include <memory>

#include "job/host_job.h"
#include "job/launch_logic.h"
#include "job/tree_node.h"
#include "job/tree_start.h"
#include "simulation/scenario.h"

namespace rankrun::simulation {

inline job::HostNames make_names(size_t count) {
  std::vector<std::string> names(count);
  for (size_t host = 0; host < count; ++host) names[host] = format("n{}", host);
  return job::HostNames(std::move(names));
}

inline Shared<plan::JobSpec> make_spec(std::string id, std::string parent_id,
                                       const std::vector<HostPlan>& hosts, bool keep_going,
                                       const job::HostNames& names) {
  plan::JobSpec spec{.id = std::move(id), .parent_id = std::move(parent_id), .keep_going = keep_going};
  for (HostId host = 0; host < hosts.size(); ++host) {
    if (hosts[host].ranks > 0) spec.layout.append(host, hosts[host].ranks);
  }
  spec.programs.push_back({.arguments = {"./app"}, .directory = "/work", .rank_count = spec.layout.size()});
  spec.host_names = names.fold(spec.layout.hosts());
  return Shared(std::move(spec));
}

inline job::TreeStart make_tree_start(const Scenario& scenario, const job::HostNames& names,
                                      job::LaunchEffects& effects, job::TreeStart::Stalled stalled) {
  return {names, scenario.start_timeout, effects, std::move(stalled), Instant(0)};
}

inline job::LaunchLogic make_launch_logic(const Scenario& scenario, const job::HostNames& names,
                                          job::FrontEnd& front_end) {
  const bool uses_files = scenario.open_time > Duration(0) || scenario.report_hangs;
  return {names,
          {scenario.start_timeout, {scenario.grace, true}, scenario.timeout},
          uses_files,
          front_end,
          scenario.restarts};
}

inline job::TreeNode make_tree_node(const Scenario& scenario, std::optional<HostId> host, IdSet below,
                                    bool is_root, job::Links& links) {
  return {{.own_host = host,
           .below = std::move(below),
           .fanout = scenario.fanout,
           .is_root = is_root,
           .lost_timeout = scenario.lost_timeout},
          links};
}

inline job::HostJob make_host_job(const Shared<plan::JobSpec>& spec, HostId host, job::Ranks& ranks,
                                  job::HostJob::Report report) {
  return {spec, host, ranks, std::move(report)};
}

}  // namespace rankrun::simulation
