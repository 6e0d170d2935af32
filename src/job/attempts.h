// Whether a job that has ended is started again, and on which hosts (docs/resilience.md).
//
// LaunchLogic tells it of each lost host, and calls conclude() when an attempt is over.
#pragma once

#include <optional>
#include <vector>

#include "job/exit_rule.h"
#include "job/host_names.h"
#include "plan/restart_rules.h"

namespace rankrun::job {

struct AttemptRecord {
  IdSet hosts;
  uint32_t size = 0;
  Instant began{};
  Instant ended{};
  std::optional<Cause> cause;  // none, or one with status 0, if it succeeded
};

class Attempts {
 public:
  // How an attempt has gone.
  struct Outcome {
    const plan::JobSpec& spec;
    std::optional<Cause> cause;
    bool has_started = false;
    bool is_end_requested = false;  // by the user, a time limit or the front end's own failure
    IdSet evicted_hosts;
  };

  struct Decision {
    std::optional<plan::JobSpec> next;
    Instant not_before{};  // by when the lost hosts have ended their ranks
    Error note;            // what is done, or why nothing is; may be empty
  };

  Attempts(plan::RestartRules rules, const HostNames& names, Instant now)
      : rules_(std::move(rules)), names_(names), began_(now) {}

  // `spec` is the present attempt's. Returns a line to say if a spare is among the lost.
  std::optional<Error> note_loss(const wire::HostLost& lost, const plan::JobSpec& spec, Instant now);
  Decision conclude(const Outcome& outcome, Instant now);

  // Of those that have been concluded. One that a lost host kept from starting does not count.
  const std::vector<AttemptRecord>& records() const { return records_; }

 private:
  bool is_worth_retrying(const Outcome& outcome) const;
  std::optional<HostId> take_spare(plan::JobSpec& spec) const;
  // Each adds to `steps` what it has done.
  Result<> replace_lost_hosts(plan::JobSpec& spec, std::vector<std::string>& steps) const;
  void replace_failing_host(plan::JobSpec& spec, std::vector<std::string>& steps) const;

  plan::RestartRules rules_;
  const HostNames& names_;
  std::vector<AttemptRecord> records_;
  Instant began_;
  Instant safe_at_{};
  IdSet lost_;
  IdSet may_return_;           // of those
  bool has_new_loss_ = false;  // since the present attempt was planned
};

}  // namespace rankrun::job
