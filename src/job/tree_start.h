// The front end's view of the agents starting: who is up, who failed, who is awaited, and for how long.
//
// Its owner passes on the tree's messages with receive(), and calls on_time() at each deadline(), until there
// is a result(). It says what is awaited, and why a start has failed, through LaunchEffects.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "job/host_names.h"
#include "job/wait_notice.h"

namespace rankrun::job {

class TreeStart {
 public:
  // The front end's own attempts that have neither succeeded nor failed.
  using Stalled = std::function<std::vector<wire::StartFailed>()>;

  TreeStart(const HostNames& names, Duration timeout, LaunchEffects& effects, Stalled stalled, Instant now,
            std::optional<IdSet> hosts = {});  // none: all of `names`

  void receive(const wire::Message& message, Instant now);
  void on_time(Instant now);
  std::optional<Instant> deadline() const;
  // A login has only now got its turn, and is given the whole time limit.
  void restart_time_limit(Instant now);
  // For a restart, which can do without some: one host's failure does not cut the others' time short.
  void wait_for_each() { waits_for_each_ = true; }
  // Gives up, and says who was awaited.
  void cancel(const Error& cause);

  // 0 when every agent is up; otherwise the status, and the reasons have been said.
  std::optional<int> result() const { return result_; }

 private:
  IdSet blocking_hosts() const;
  std::string follow_scheduler(Instant now);
  void conclude(int status);
  void say_failures();

  const HostNames& names_;
  Duration timeout_;
  LaunchEffects& effects_;
  Stalled stalled_;
  WaitNotice notice_;
  Instant give_up_at_;
  bool was_pending_ = false;
  bool waits_for_each_ = false;
  IdSet awaited_;
  std::vector<wire::StartFailed> failures_;
  std::optional<int> result_;
};

}  // namespace rankrun::job
