// A job as the front end sees it, from the check on every host to the exit status. The first cause decides.
#pragma once

#include <map>
#include <optional>

#include "job/exit_rule.h"
#include "job/grace.h"
#include "job/stray_news.h"
#include "job/wait_notice.h"

namespace rankrun::job {

struct Deadlines {
  Duration start_timeout{};
  plan::GraceTime grace;
  std::optional<Duration> timeout;
};

class Supervisor {
 public:
  Supervisor(wire::JobKey key, Shared<plan::JobSpec> spec, const HostNames& names, Deadlines deadlines,
             LaunchEffects& effects);

  // The time limit counts from `launched_at`.
  void begin(Instant launched_at, Instant now);
  void receive(const wire::Message& message, Instant now);
  void on_time(Instant now);
  std::optional<Instant> deadline() const;

  // A signal that ends the job.
  void interrupt(int signal_number, Instant now, bool by_scheduler = false);
  void forward_signal(int signal_number);
  // The front end cannot go on. Lost output also overrules a success.
  void fail(const Error& error, Instant now);

  // Like a signal, from someone who is not at the terminal.
  void cancel(const Cause& cause, Instant now);
  // Fixes the cause now, and ends the job once it has been looked at.
  void end_after_inspection(const Cause& cause, Instant now);
  void finish_inspection(Instant now);

  // Another job of the same launch is ending, for a cause that it will tell.
  void join_ending(const Cause& cause, bool kill, Instant now);

  bool has_started() const { return started_; }
  // For some cause, rather than because its ranks are done.
  bool is_ending() const { return is_ending_; }
  bool is_running() const { return phase_ == Phase::kRunning && !alive_.empty(); }
  std::string_view state_name() const {
    return phase_ == Phase::kPreparing ? "starting" : phase_ <= Phase::kInspecting ? "running" : "ending";
  }
  bool is_suspended() const { return suspended_at_.has_value(); }
  bool has_processes() const { return started_ && !is_over() && !alive_.empty(); }
  // Someone has asked for an end, so a reader that takes nothing must not hold it up.
  bool is_end_requested() const { return end_requested_; }
  // Every process has ended and all output has arrived, as far as either ever will.
  bool is_over() const { return phase_ == Phase::kOver; }
  // Stops waiting for output.
  void abandon_output() { finish(); }
  // The status, and the text to show after the ranks' last output, which may be empty.
  Error verdict() const;
  const std::optional<Cause>& first_cause() const { return cause_; }
  const IdSet& lost_hosts() const { return lost_; }

 private:
  enum class Phase : uint8_t {
    kPreparing,
    kRunning,
    kInspecting,
    kCheckingDeaths,
    kTerminating,
    kKilling,
    kOver
  };
  enum class Wait : uint8_t { kNothing, kChecks, kScheduler, kStrays, kEnd };

  void send(wire::Message message) { effects_.send({key_, std::move(message)}); }
  void on_prepared(const wire::Prepared& prepared);
  void on_failure(const wire::Failure& failure, Instant now);
  void on_loss(const wire::HostLost& lost, Instant now);
  void on_suspension(bool has_begun, Instant now);
  void on_time_limit(Instant now);
  void end(const Cause& cause, bool kill, Instant now);
  void begin_ending(Phase phase, Instant now);
  void time_the_grace();
  Wait present_wait() const;
  std::string wait_text() const;
  void review_notice(Instant now);
  void abandon_hosts();
  void say_folded(const std::map<Error, IdSet>& reports, std::string_view lead);
  void finish();

  wire::JobKey key_;
  Shared<plan::JobSpec> spec_;
  const HostNames& names_;
  Deadlines deadlines_;
  LaunchEffects& effects_;
  WaitNotice notice_;
  Wait noticed_ = Wait::kNothing;
  Grace grace_;
  StrayNews strays_;

  Phase phase_ = Phase::kPreparing;
  bool started_ = false;
  bool is_ending_ = false;
  bool end_requested_ = false;
  bool spares_strays_ = true;  // as the hosts were last told
  bool tells_cause_ = true;
  wire::Start start_order_;
  IdSet unprepared_;
  IdSet alive_;
  IdSet unheard_;  // at the death check
  IdSet silent_;   // since the job began to end
  IdSet lost_;
  IdSet undrained_;
  std::map<Error, IdSet> problems_;
  std::map<Error, IdSet> warnings_;
  std::optional<wire::Departed> earliest_departure_;
  std::optional<Cause> cause_;
  Error last_words_;  // about the cause, or about what ended a job that had kept going
  IdSet failed_ranks_;
  std::optional<Instant> time_limit_;
  std::optional<Instant> phase_ends_at_;
  std::optional<Instant> tell_cause_at_;
  std::optional<Instant> suspended_at_;
  Instant terminated_at_{};
  Duration grace_given_{};
};

}  // namespace rankrun::job
