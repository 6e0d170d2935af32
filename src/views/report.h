// The account of a finished job that --report writes and -v sums up (docs/report.md). The front end fills in
// a JobRecord as the launch ends, and these functions only format it.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/json.h"
#include "job/attempts.h"
#include "job/exit_rule.h"
#include "wire/messages.h"

namespace rankrun::views {

inline constexpr int kReportVersion = 1;

// When the launch had its plan, had all its agents, had every host prepared, and ended. Each is since rankrun
// began; none for a point that it never reached.
struct Milestones {
  std::optional<wire::Microseconds> planned, agents_up, ready, ended;
  std::optional<wire::Microseconds> dequeued;   // in a pool: when the wait for slots was over
  std::optional<wire::Microseconds> restarted;  // when the last attempt began, if it was not the first
};

struct JobRecord {
  wire::JobView job;
  std::string starter;
  int64_t began_at_ms = 0;  // since 1970
  Milestones milestones;
  int exit_status = 0;
  std::optional<job::Cause> cause;  // what decided the status, if the job failed
  IdSet lost_hosts;
  std::vector<job::AttemptRecord> attempts;
  Instant launched_at{};  // on the clock of those
  std::vector<job::Death> deaths;
};

// How long each phase took: "plan 0.2 ms, agents 310.4 ms, ...".
std::string phases_text(const JobRecord& record);
Json report_json(const JobRecord& record);

}  // namespace rankrun::views
