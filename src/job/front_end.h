// Everything that a launch's logic asks of the process that it runs in. frontend::Launch does these things
// with the tree, threads and files; tests/simulation only pretends to.
//
// No call blocks, and none comes back into the logic before it returns. What takes time is answered later,
// through the method that its comment names.
#pragma once

#include <optional>
#include <string>
#include <variant>

#include "job/supervisor.h"

namespace rankrun::job {

// The messages that tell the front end something for rankctl, the report, --dry-run, standard input or the
// output files.
using Observation =
    std::variant<wire::Prepared, wire::Joined, wire::Suspension, wire::Ended, wire::Surveyed, wire::Query,
                 wire::InputTaken, wire::FileWish, wire::FileStall, wire::FileFailure, wire::RankError,
                 wire::HostLost, wire::RankPids, wire::DebugReply>;

// A system call on a file of --output, --error or --report, which has not returned yet.
struct FileCall {
  std::string path;
  uint64_t number = 0;  // tells it from the next call on the same file
  std::string host;     // empty unless a rank's own host makes the call

  bool operator==(const FileCall&) const = default;
};

class FrontEnd : public SupervisorEffects {
 public:
  // ---- The tree ----

  // Finds hosts and agents for the job that `call` asks for. The answer is JobGroup::placed().
  virtual void place_spawned(wire::JobKey key, const plan::JobSpec& parent, const plan::Call& call) = 0;
  // The same for a job whose hosts are settled: another attempt, or the check of spares.
  virtual void place_again(wire::JobKey key, const Shared<plan::JobSpec>& spec) = 0;
  // Gives up whatever is being placed. If that is the first job, it says `cause` and what was still awaited.
  virtual void cancel_placing(const Cause& cause) = 0;
  // The answer is LaunchLogic::tree_down().
  virtual void shut_down_tree() = 0;

  // ---- Jobs ----

  // The jobs so far are all over and are forgotten, and the next that is added is the first of a new attempt.
  virtual void end_attempt() = 0;
  // `job` lasts until then, or until job_removed(), which never comes for a first job.
  virtual void job_added(Supervisor& job) = 0;
  virtual void job_removed(wire::JobKey key) = 0;
  virtual void observe(wire::JobKey key, Observation observation) = 0;

  // ---- Output ----

  virtual void write(wire::JobKey key, wire::Output output) = 0;
  // After a false answer from either, LaunchLogic::advance() is called when asking again may do.
  virtual bool has_room() = 0;
  virtual bool is_written() = 0;
  // Grows whenever something has been written, or a call on a file has begun.
  virtual uint64_t progress() const = 0;
  virtual std::optional<FileCall> file_call() const = 0;
  // Forgets the opening, closing or report that is under way. Its answer never comes.
  virtual void abandon_file_work() = 0;

  // ---- The last steps, in their order ----

  // Every job is over, so no more output comes.
  virtual void finish_output() = 0;
  // The answers are LaunchLogic::files_closed() and report_written(), even where there is no file. Errors go
  // to LaunchLogic::fail() first.
  virtual void close_files() = 0;
  virtual void write_report() = 0;
  virtual void exit(int status) = 0;
};

}  // namespace rankrun::job
