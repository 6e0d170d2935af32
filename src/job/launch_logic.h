// A launch from its plan to its exit status. While the jobs run, their JobGroup decides. This adds restarts,
// and what comes after them: the last output, closing files, the report, and how long any of those may take
// once someone has asked for an end.
//
// The front end gives each event to the method for it, here or in jobs(), and then calls advance(). It calls
// on_time() whenever deadline() has passed. The launch ends with FrontEnd::exit.
#pragma once

#include <memory>
#include <optional>

#include "job/attempts.h"
#include "job/job_group.h"

namespace rankrun::job {

class LaunchLogic {
 public:
  // `uses_files` is whether there is an --output, --error or --report.
  LaunchLogic(const HostNames& names, Deadlines deadlines, bool uses_files, FrontEnd& front_end,
              plan::RestartRules restarts = {});

  // Those of the present attempt.
  JobGroup& jobs() { return *jobs_; }
  const JobGroup& jobs() const { return *jobs_; }

  // Every message that reaches the front end.
  void receive(wire::Envelope envelope, Instant now);
  // rankrun has got a signal that ends the launch.
  void interrupt(int signal_number, Instant now, bool by_scheduler = false);
  // The front end's own failure, such as output that cannot be written.
  void fail(const Error& error, Instant now);
  // The FrontEnd's answers.
  void tree_down() { is_tree_down_ = true; }
  void files_closed(Instant now);
  void report_written(Instant now);

  // Takes whatever step the last event has made possible.
  void advance(Instant now);
  void on_time(Instant now);
  std::optional<Instant> deadline() const;

  std::optional<Cause> first_cause() const;
  int status() const;
  // Over all attempts.
  const std::vector<AttemptRecord>& attempts() const { return attempts_.records(); }
  IdSet lost_hosts() const;

 private:
  // A launch goes through all of them, in this order.
  enum class Phase : uint8_t {
    kRunning,    // some job is not over
    kDraining,   // the agents leave, and the reader takes the last output
    kClosing,    // the files of --output and --error
    kReporting,  // the file of --report
    kLeaving,    // the last messages are written
    kOver
  };

  void end_attempt(Instant now);
  void restart(Attempts::Decision decision);
  void wind_up(const Error& note);
  void enter(Phase phase, Instant now);
  void request_end(const Cause& cause);
  void look_at_files(Instant now);
  Duration patience() const;
  void expect_progress(Instant now);
  void check_progress(Instant now);
  void give_up_output(Instant now);
  void give_up_file(Instant now);
  void fail_for_end_request(Instant now);

  const HostNames& names_;

  FrontEnd& front_end_;
  std::unique_ptr<JobGroup> jobs_;
  Attempts attempts_;
  IdSet lost_earlier_;
  bool has_failed_itself_ = false;
  Phase phase_ = Phase::kRunning;
  bool is_tree_down_ = false;
  bool is_output_given_up_ = false;
  std::optional<Cause> end_request_;  // the first signal, or the time limit
  std::optional<Cause> late_cause_;   // replaces the jobs' success, and never their failure

  // Once an end is requested, whatever is still awaited must move between one check and the next.
  std::optional<Instant> check_progress_at_;
  uint64_t last_progress_ = 0;

  // A file has stalled if the same call on it is seen twice.
  std::optional<Instant> look_at_files_at_;
  std::optional<FileCall> last_file_call_;
  WaitNotice file_notice_;
};

}  // namespace rankrun::job
