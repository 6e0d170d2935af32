// One job on one host. It follows each rank's state, and decides what is worth reporting. It makes no system
// call.
//
// Orders from the front end arrive by receive(): Prepare, Start, perhaps End, and last Release. HostJob
// carries them out through Ranks. Whoever runs the ranks tells it what they do, from started() to exited()
// for each and then all_ended() and all_drained(). What it has to say goes up the tree through its Report.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "job/credit.h"
#include "job/rank_observer.h"
#include "job/wait_book.h"
#include "wire/messages.h"

namespace rankrun::job {

// What comes down the tree for the PMI and PMIx servers.
using WireUpMessage =
    std::variant<wire::Fence, wire::ModexRequest, wire::ModexReply, plan::Return, wire::RanksDied>;

using CopyMessage = std::variant<wire::CopyOffer, wire::CopyRound, wire::CopyPiece, wire::CopyEnd>;

// What a host job does to its processes.
class Ranks {
 public:
  virtual ~Ranks() = default;
  // Checks all that can be known before a rank starts. Answered by HostJob::prepared.
  virtual void prepare() = 0;
  virtual void start(const wire::Start& order) = 0;
  virtual void signal(int number) = 0;
  // Stops a rank without closing its connections, which its peers would report as their own failure.
  virtual void freeze(int pid) = 0;
  // Whether a rank, or the MPI program behind its script, has begun to exit. exited() should follow
  // unprompted.
  virtual bool is_dying(int /*pid*/) { return false; }
  virtual void end(const wire::End& order) = 0;
  virtual void resume_output() = 0;
  // Answered by InputTaken.
  virtual void feed_input(const wire::Input& input) = 0;
  // The rest are messages that this logic has no part in.
  virtual void wire_up(const WireUpMessage& message) = 0;
  virtual void signal_chosen(const wire::Signal& /*signal*/) {}
  virtual void survey(const wire::Survey& /*request*/) {}
  virtual void answer_query(const wire::Answer& /*answer*/) {}
  virtual void take_file(const wire::FileGrant& /*grant*/) {}
  virtual void let_go() {}
  virtual void copy(const CopyMessage& /*message*/) {}
  virtual void debug(const wire::DebugCall& /*call*/) {}
};

class HostJob {
 public:
  using Report = std::function<void(wire::Message)>;

  HostJob(Shared<plan::JobSpec> spec, HostId host, Ranks& ranks, Report report);
  HostJob(const HostJob&) = delete;
  HostJob& operator=(const HostJob&) = delete;

  void receive(const wire::Message& message);
  // Released, and with no process left: it can be destroyed.
  bool is_over() const { return released_ && (!started_ || ended_); }

  // It must outlive the calls below.
  void add_observer(RankObserver& observer) { observers_.push_back(&observer); }

  void prepared(wire::Prepared outcome);
  void started(Rank rank, int pid);
  void joined(Rank rank, std::string_view protocol = "PMI-1");
  // It has shown itself to be an MPI library, which waits for every rank as it starts, with or without a
  // fence.
  void needs_peers(Rank rank);
  // PMI's fence of the whole job, which lasts until the Fence comes down.
  void entered_fence(Rank rank);
  void entered_barrier(const WaitId& id, const wire::Barrier& barrier) { waits_.enter_barrier(id, barrier); }
  void awaits_value(const WaitId& id, IdSet owners, std::optional<Duration> timeout) {
    waits_.await_value(id, std::move(owners), timeout);
  }
  void wait_ended(const WaitId& id, bool succeeded = true);
  void committed(Rank rank) { waits_.committed(rank); }
  // Due kWaitReviewInterval after any wait has begun, and again for as long as it returns true.
  bool review_waits() { return !is_ending_ && waits_.review(); }
  void finalized(Rank rank);
  // Without a code, the rank's own exit status is taken, or 1 after abort_overdue().
  void aborted(Rank rank, std::optional<int> code, std::string_view message);
  void abort_overdue();
  void exited(Rank rank, const RankExit& exit);
  // rankrun's own failure, or a rank's breach of protocol.
  void failed(std::optional<Rank> rank, const Error& error);
  void all_ended(wire::Ended ended = {});

  HostId host() const { return host_; }
  size_t rank_count() const { return states_.size(); }
  bool has_joined() const { return any_joined_; }
  bool is_ending() const { return is_ending_; }
  wire::RankView view_of(Rank rank) const;

  bool wants_output() const { return released_ || allowance_.is_open(); }
  void output(wire::Output output);
  // For output that this host writes to a file itself.
  void note_output(Rank rank);
  void all_drained() { report(wire::Drained{IdSet::of(host_)}); }
  void input_taken(uint64_t received, bool is_hungry) {
    report(wire::InputTaken{host_, received, is_hungry});
  }
  void warn(Error text) { report(wire::Note{host_, std::move(text)}); }
  void report(wire::Message message);

 private:
  enum class Stage : uint8_t { kOutside, kJoined, kFinalized };
  struct RankState {
    int pid = 0;
    Stage stage = Stage::kOutside;
    std::string_view protocol;
    bool needs_peers = false;
    bool passed_fence = false;
    bool exited = false;
    bool aborted = false;
    std::optional<std::string> abort_message;  // while its code is awaited
  };

  // One for each message whose route ends at a host.
  void on(const wire::Prepare& order);
  void on(const wire::Start& order);
  void on(const wire::Signal& order);
  void on(const wire::DeathCheck& order);
  void on(const wire::End& order);
  void on(const wire::Release& order);
  void on(const wire::RoundAwaited& awaited) { waits_.receive(awaited); }
  void on(const wire::RoundMissed& missed) { waits_.receive(missed); }
  void on(const wire::FinishedHostsLost& lost) { waits_.receive(lost); }
  void on(const wire::RanksDied& deaths);
  void on(const wire::Fence& fence);
  void on(const wire::ModexRequest& request);
  void on(const wire::ModexReply& reply);
  void on(const wire::Credit& credit);
  void on(const wire::Input& input) { ranks_.feed_input(input); }
  void on(const wire::Survey& request) { ranks_.survey(request); }
  void on(const wire::Answer& answer) { ranks_.answer_query(answer); }
  void on(const plan::Return& result) { ranks_.wire_up(result); }
  void on(const wire::FileGrant& grant) { ranks_.take_file(grant); }
  void on(const wire::LetGo& /*order*/) {
    if (started_) ranks_.let_go();
  }
  void on(const wire::DebugCall& call) { ranks_.debug(call); }
  void on(const CopyMessage& message) { ranks_.copy(message); }

  void end(const wire::End& order);
  void note_the_dying();
  bool is_left_to_slurm(const RankState& state, const RankExit& exit) const;
  bool can_others_outlive(const RankState& state) const;
  void report_exit(Rank rank, const RankExit& exit);
  void report_failure(wire::Failure::Kind kind, std::optional<Rank> rank, int code, std::string detail);
  void report_stranding(Rank waiter, wire::GoneRank gone);
  IdSet all_ranks() const { return IdSet::between(0, spec_->layout.size()); }

  Shared<plan::JobSpec> spec_;
  HostId host_;
  Ranks& ranks_;
  Report report_;
  std::vector<RankObserver*> observers_;
  std::map<Rank, RankState> states_;
  Allowance allowance_;
  WaitBook waits_;
  bool started_ = false;
  bool any_joined_ = false;
  bool is_wired_up_ = false;      // as the front end has been told, if it needs to know
  bool have_all_joined_ = false;  // on every host, as a completed fence shows
  bool has_called_out_ = false;   // so even a lone rank may have peers, in other jobs
  IdSet dying_;                   // at the death check
  bool is_ending_ = false;        // the job is ending, so nothing that a rank does now is a cause
  bool is_told_to_end_ = false;
  bool is_terminated_ = false;  // from outside
  bool ended_ = false;
  bool released_ = false;
};

}  // namespace rankrun::job
