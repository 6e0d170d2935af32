// One job as the front end sees it, from the wait for its hosts to its exit status. It starts the ranks once
// every host is ready, keeps the first cause of failure, and ends the job with TERM, a grace and KILL.
//
// Its JobGroup drives it, always with the time as an argument:
//   1. placed(), once the job has hosts and agents. It sends Prepare.
//   2. receive(), with what the hosts report. When all are ready it asks for SupervisorEffects::open_outputs.
//   3. outputs_opened(). It sends Start.
//   4. receive() again, and on_time() whenever deadline() has passed, until is_over(). Then verdict() holds.
// A signal, a failure of the front end or rankctl may end the job in any phase. docs/architecture.md has a
// diagram of the phases.
#pragma once

#include <optional>
#include <variant>

#include "job/deaths.h"
#include "job/exit_rule.h"
#include "job/failing_hosts.h"
#include "job/grace.h"
#include "job/host_checks.h"
#include "job/stray_news.h"
#include "job/wait_notice.h"

namespace rankrun::job {

struct Deadlines {
  Duration start_timeout{};
  plan::GraceTime grace;
  std::optional<Duration> timeout;
  Instant launched_at{};  // `timeout` counts from here, for every job of the launch

  bool is_queued = false;  // in a pool, whose wait does not count: `launched_at` is set anew after it

  std::optional<Instant> time_limit() const {
    return timeout && !is_queued ? std::optional(launched_at + *timeout) : std::nullopt;
  }
};

// A job's spec with its final layout; or why it got no hosts, which has been said already.
using Placement = tl::expected<Shared<plan::JobSpec>, Cause>;

class SupervisorEffects : public LaunchEffects {
 public:
  // Every host is ready. This is the moment for what a refused launch must not do, such as emptying files.
  // The answer is outputs_opened().
  virtual void open_outputs(wire::JobKey key) = 0;
  // The job is about to be ended for being stuck, or for a failure under --backtrace: show where its ranks
  // are. The answer is finish_inspection().
  virtual void inspect(wire::JobKey key) = 0;
  // Why the launch ends. The same cause may come twice: early if the end is slow, and after the last output.
  virtual void say_cause(const Error& cause) = 0;
  // Adds to a rank's failure what the job's output shows, which may be that another rank failed first.
  virtual void explain_by_output(wire::JobKey /*key*/, Cause& /*cause*/) {}
};

class Supervisor {
 public:
  // The messages from hosts that bear on the job's course.
  using News = std::variant<wire::Prepared, wire::Failure, wire::DeathCheckDone, wire::EndHeard,
                            wire::Lingering, wire::Terminated, wire::Suspension, wire::Note, wire::Ended,
                            wire::Drained, wire::HostLost, wire::WiredUp, wire::CopyTaken>;

  // Until placed(), the layout of `spec` is only what was planned.
  Supervisor(wire::JobKey key, Shared<plan::JobSpec> spec, const HostNames& names, Deadlines deadlines,
             SupervisorEffects& effects);

  void placed(const Placement& placement, Instant now);
  void start_time_limit(std::optional<Instant> limit) { time_limit_ = limit; }
  void outputs_opened(const Result<>& opened, Instant now);
  void receive(const News& news, Instant now);
  // Some rank has begun its init.
  void note_joined() { has_joined_ = true; }
  void on_time(Instant now);
  std::optional<Instant> deadline() const;

  // rankrun has got a signal that ends the job.
  void interrupt(int signal_number, Instant now, bool by_scheduler = false);
  // Any other signal is for the ranks.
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
  // For a job that is over, and had gone on without every one of its ranks.
  void fail_for_deaths(const Cause& cause) { replace_cause(cause); }
  // Those that the launch's jobs are now to be told of.
  std::vector<Death> take_deaths(Instant now) { return deaths_.take_due(is_over() ? Instant::max() : now); }
  // Stops waiting for output.
  void abandon_output() { finish(); }

  wire::JobKey key() const { return key_; }
  const plan::JobSpec& spec() const { return *spec_; }
  // Adds to a message which job it is about, if that is a spawned one.
  Error about_job(Error note) const;

  bool is_placed() const { return is_placed_; }
  bool has_started() const { return started_; }
  bool has_joined() const { return has_joined_; }
  bool is_running() const { return phase_ == Phase::kRunning && !alive_.empty(); }
  bool is_suspended() const { return suspended_at_.has_value(); }
  bool has_processes() const { return started_ && !is_over() && !alive_.empty(); }
  // For some cause, rather than because its ranks are done.
  bool is_ending() const { return is_ending_; }
  // Someone has asked for an end, so a reader that takes nothing must not hold it up.
  bool is_end_requested() const { return end_requested_; }
  // Otherwise its cause is another job's.
  bool tells_cause() const { return tells_cause_; }
  // Every process has ended and all output has arrived, as far as either ever will.
  bool is_over() const { return phase_ == Phase::kOver; }
  // As rankctl shows it.
  std::string_view state_name() const;

  // The status, and the text to show after the ranks' last output, which may be empty.
  Error verdict() const;
  const std::optional<Cause>& first_cause() const { return cause_; }
  const IdSet& lost_hosts() const { return lost_; }
  // Those whose agents have gone after their ranks had.
  const IdSet& departed_hosts() const { return departed_; }
  const IdSet& dead_ranks() const { return deaths_.ranks(); }
  // Those whose agents the scheduler had just sent SIGTERM as the job failed.
  const IdSet& evicted_hosts() const { return evicted_; }
  // Those of its spec that have not been lost since.
  IdSet spares() const;
  // For how long the scheduler has had it stopped.
  Duration time_suspended() const { return time_suspended_; }

 private:
  // A job goes through them in this order, and may skip any.
  enum class Phase : uint8_t {
    kPlacing,    // agents are starting, or a pool has no slots free yet
    kPreparing,  // the hosts check the job
    kOpening,    // the front end opens the job's files
    kRunning,
    kInspecting,      // it is about to be ended, and its stacks are being taken
    kCheckingDeaths,  // a rank has aborted, and the hosts look for one that died first
    kTerminating,     // TERM has been sent, and the grace is running
    kKilling,
    kOver
  };
  // What the notice of a long wait is about.
  enum class Wait : uint8_t { kNothing, kChecks, kScheduler, kStrays, kEnd };

  // One for each kind of News.
  void on(const wire::Prepared& prepared, Instant now);
  void on(const wire::Failure& failure, Instant now);
  void on(const wire::DeathCheckDone& answer, Instant now);
  void on(const wire::EndHeard& heard, Instant /*now*/) { silent_.remove(heard.hosts); }
  void on(const wire::Lingering& lingering, Instant /*now*/) { strays_.add(lingering); }
  void on(const wire::Terminated& terminated, Instant now);
  void on(const wire::Suspension& suspension, Instant now) { set_suspended(suspension.has_begun, now); }
  void on(const wire::Note& note, Instant now);
  void on(const wire::Ended& ended, Instant now);
  void on(const wire::CopyTaken& taken, Instant now);
  void on(const wire::Drained& drained, Instant /*now*/) { undrained_.remove(drained.hosts); }
  void on(const wire::HostLost& lost, Instant now);
  void on(const wire::WiredUp& /*wired_up*/, Instant /*now*/) { is_wired_up_ = true; }

  void send(wire::Message message) { effects_.send({key_, std::move(message)}); }
  void say(const Error& note) { effects_.say(about_job(note)); }
  void replace_cause(const Cause& cause);
  void explain_by_output();
  void blame_failing_hosts(Instant now);
  void go_on_without(const IdSet& ranks, const Cause& cause, Instant tell_at);
  void note_departure(const IdSet& hosts, Instant now);
  void leave_to_slurm(const IdSet& gone, Instant now);
  void set_suspended(bool suspended, Instant now);
  void on_time_limit(Instant now);
  void on_phase_overdue(Instant now);
  void end(const Cause& cause, bool kill, Instant now);
  void end_for_failure(const Cause& cause, bool kill, Instant now);
  void begin_ending(Phase phase, Instant now);
  void send_end(bool kill);
  void time_the_grace();
  Wait present_wait() const;
  std::string wait_text() const;
  std::string slowest_to_copy() const;
  void review_notice(Instant now);
  bool may_have_caused_failure(const IdSet& hosts) const;
  void blame_lost_host(Cause loss);
  void abandon_hosts();
  void finish();

  wire::JobKey key_;
  Shared<plan::JobSpec> spec_;
  const HostNames& names_;
  Deadlines deadlines_;
  SupervisorEffects& effects_;
  WaitNotice notice_;
  Wait noticed_ = Wait::kNothing;
  HostChecks checks_;
  Grace grace_;
  StrayNews strays_;
  Deaths deaths_;
  FailingHosts failing_hosts_;

  Phase phase_ = Phase::kPlacing;
  bool is_placed_ = false;
  bool started_ = false;
  bool has_joined_ = false;
  bool is_wired_up_ = false;
  bool kills_after_inspection_ = false;
  bool is_ending_ = false;
  bool end_requested_ = false;
  bool spares_strays_ = true;  // as the hosts were last told
  bool tells_cause_ = true;    // unless another job does
  wire::Start start_order_;

  // Hosts.
  IdSet alive_;      // that may still have processes
  IdSet undrained_;  // that may still have output
  IdSet unheard_;    // at the death check
  IdSet silent_;     // since the job began to end
  IdSet lost_;
  IdSet departed_;
  IdSet newly_departed_;  // of which the other hosts have yet to be told
  IdSet evicted_;
  IdSet lost_spares_;
  IdSet slowest_to_copy_;

  std::optional<Cause> cause_;
  Error last_words_;              // about the cause, or about what ended a job that had kept going
  IdSet failed_ranks_;            // under --keep-going
  std::optional<Cause> suspect_;  // a failure that may_be_harmless()

  std::optional<Instant> time_limit_;
  std::optional<Instant> phase_ends_at_;
  std::optional<Instant> tell_cause_at_;
  std::optional<Instant> tell_hosts_at_;  // of `newly_departed_`
  std::optional<Instant> blame_suspect_at_;
  std::optional<Instant> suspended_at_;
  Instant terminated_at_{};
  Duration grace_given_{};
  Instant evicted_at_{};
  Duration time_suspended_{};
};

}  // namespace rankrun::job
