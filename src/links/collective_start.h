// The front end's side of a start in which one command, such as srun, starts the agents of many hosts. They
// all dial the front end, and wait there until it takes them or sends them on to their parent in the tree.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>

#include "job/starter_talk.h"
#include "links/link.h"
#include "links/starter_process.h"
#include "plan/tree_settings.h"

namespace rankrun::links {

class CollectiveStart {
 public:
  // `on_news` follows each thing that may change `failure_of` or `has_processes`.
  CollectiveStart(os::Loop& loop, os::Signals& signals, const plan::TreeSettings& settings, os::Task on_news,
                  std::function<void(wire::StarterOutput)> on_output)
      : loop_(loop),
        signals_(signals),
        settings_(settings),
        on_news_(std::move(on_news)),
        on_output_(std::move(on_output)) {}

  // Runs the command that starts `target`, unless that has been done for another of its hosts.
  Result<> run_for(const plan::AgentTarget& target, const Environment& environment, std::string_view ticket,
                   const std::function<void(const std::string&)>& log);
  // Null if it has not been run.
  StarterProcess* process_of(const plan::AgentTarget& target) const;
  // Why `target` will have no agent, if that is known.
  std::optional<Error> failure_of(const plan::AgentTarget& target) const;
  // Whether the scheduler says that it has yet to start the task there.
  bool is_starting(const plan::AgentTarget& target) const;

  void park(HostId id, std::unique_ptr<Link> link);
  // Null if that agent is not waiting.
  std::unique_ptr<Link> claim(HostId id);
  void redirect(const wire::Redirect& redirect);
  void dismiss_parked();

  bool has_processes() const;
  void kill_processes();

 private:
  bool read_complaint(const std::string& handle, std::string_view line);

  os::Loop& loop_;
  os::Signals& signals_;
  const plan::TreeSettings& settings_;
  os::Task on_news_;
  std::function<void(wire::StarterOutput)> on_output_;
  std::map<std::string, std::unique_ptr<StarterProcess>> runs_;  // by the handle that their hosts share
  std::map<std::string, job::StepProgress> progress_;            // likewise
  std::map<HostId, std::unique_ptr<Link>> parked_;
  std::map<HostId, wire::Redirect> redirects_;  // for those that have not dialled yet
};

}  // namespace rankrun::links
