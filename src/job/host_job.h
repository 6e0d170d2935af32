// One job on one host: it follows each rank's state, and decides what is worth reporting.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "job/credit.h"
#include "wire/messages.h"

namespace rankrun::job {

// What a host job does to its processes.
class Ranks {
 public:
  virtual ~Ranks() = default;
  // Checks all that can be known before a rank starts.
  virtual Result<> prepare(wire::Findings& findings) = 0;
  virtual void start(const wire::Start& order) = 0;
  virtual void signal(int number) = 0;
  // Stops a rank without closing its connections, which its peers would report as their own failure.
  virtual void freeze(int pid) = 0;
  // Whether a rank has begun to exit, so that exited() will follow unprompted.
  virtual bool is_dying(int /*pid*/) { return false; }
  virtual void end(const wire::End& order) = 0;
  virtual void resume_output() = 0;
  // Answered by InputTaken.
  virtual void feed_input(const wire::Input& input) = 0;
  // What this logic has no part in: a completed fence, direct modex, a survey, a signal for chosen ranks.
  virtual void wire_up(const wire::Message& message) = 0;
};

struct RankExit {
  bool signaled = false;
  int code = 0;          // the exit status or the signal
  std::string evidence;  // of the cause, such as a lack of memory
};

class HostJob {
 public:
  using Report = std::function<void(wire::Message)>;

  HostJob(Shared<plan::JobSpec> spec, HostId host, Ranks& ranks, Report report);

  void receive(const wire::Message& message);
  // Released, and with no process left: it can be destroyed.
  bool is_over() const { return released_ && (!started_ || ended_); }

  void started(Rank rank, int pid) { states_.at(rank).pid = pid; }
  void joined(Rank rank, std::string_view protocol = "PMI-1");
  // It has shown itself to be an MPI library, which waits for every rank as it starts, with or without a
  // fence.
  void needs_peers(Rank rank);
  void entered_fence(Rank rank);
  // For rankctl's view alone.
  void set_waiting(Rank rank, bool is_in_fence);
  void finalized(Rank rank) { states_.at(rank).stage = Stage::kFinalized; }
  // Without a code, the rank's own exit status is taken, or 1 after abort_overdue().
  void aborted(Rank rank, std::optional<int> code, std::string_view message);
  void abort_overdue();
  void exited(Rank rank, const RankExit& exit);
  // rankrun's own failure, or a rank's breach of protocol.
  void failed(std::optional<Rank> rank, const Error& error);
  void all_ended(wire::Ended ended = {});

  bool has_joined() const { return any_joined_; }
  wire::RankView view_of(Rank rank) const;

  bool wants_output() const { return released_ || allowance_.is_open(); }
  void output(wire::Output output);
  void all_drained() { report(wire::Drained{host_}); }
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
    uint32_t fences = 0;
    std::string_view protocol;
    bool needs_peers = false;
    bool in_fence = false;
    bool passed_fence = false;
    bool exited = false;
    bool aborted = false;
    std::optional<std::string> abort_message;  // while its code is awaited
  };

  void prepare();
  void end(const wire::End& order);
  void note_the_dying();
  void report_exit(Rank rank, const RankExit& exit);
  void report_failure(wire::Failure::Kind kind, std::optional<Rank> rank, int code, std::string detail);
  void check_stranded(Rank rank);

  Shared<plan::JobSpec> spec_;
  HostId host_;
  Ranks& ranks_;
  Report report_;
  std::map<Rank, RankState> states_;
  Allowance allowance_;
  std::optional<wire::Departed> earliest_departure_;
  bool started_ = false;
  bool any_joined_ = false;
  bool has_called_out_ = false;  // so even a lone rank may have peers, in other jobs
  IdSet dying_;                  // at the inquest
  bool doomed_ = false;          // the job is ending, so nothing that a rank does now is a cause
  bool is_told_to_end_ = false;
  bool ended_ = false;
  bool released_ = false;
};

}  // namespace rankrun::job
