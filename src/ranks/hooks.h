// The prologs and epilogs that a policy names (docs/policy-hooks.md).
//
// The keeper calls run_prologs() before it starts any rank, asks what they exported and printed for each
// rank, tells note_exit() as ranks end, and calls run_epilogs() when all have. Both calls block. While they
// do, the keeper's `Wait` function is called, so that it can still obey orders.
#pragma once

#include <functional>
#include <map>

#include "ranks/rank_commands.h"

namespace rankrun::ranks {

// Whether each program is there, before the job starts anywhere.
Result<> check_hooks(const RankCommands& commands);

class Hooks {
 public:
  struct Failure {
    Rank rank = 0;
    Error error;
  };

  // Sleeps until a child ends, or at most so long, and reaps nothing. Returns whether the job goes on.
  using Wait = std::function<bool(Duration)>;

  // In a step, the agent runs the node's hooks and each task its own.
  enum class Scope : uint8_t { kAll, kNode, kRanks };

  // `node_exports` are from the node's prologs, where another process has run those.
  Hooks(const RankCommands& commands, Wait wait, Scope scope = Scope::kAll,
        std::vector<plan::Change> node_exports = {})
      : commands_(commands), wait_(std::move(wait)), scope_(scope), node_exports_(std::move(node_exports)) {}

  // The node's, and then every rank's. They are cut short, without a failure, if the job is ended.
  std::optional<Failure> run_prologs();
  std::vector<plan::Change> exports(Rank rank) const;
  // For the rank's stdout. It fits in a pipe or terminal that nobody reads yet.
  std::string printed(Rank rank) const;

  void note_exit(Rank rank, int wait_status);
  // Every rank's, and then the node's. Gives what they printed, and how any failed.
  std::string run_epilogs();

 private:
  struct Run;

  std::vector<std::vector<Run>> rounds(plan::Hook::Moment moment) const;
  void run_together(std::vector<Run>& runs);
  Result<> start(Run& run) const;
  Result<> follow_prolog(const Run& run);

  const RankCommands& commands_;
  Wait wait_;
  Scope scope_;
  std::vector<plan::Change> node_exports_;
  std::map<Rank, std::vector<plan::Change>> rank_exports_;
  std::map<Rank, std::string> printed_;
  std::map<Rank, int> statuses_;
  int first_failure_ = 0;
  bool interrupted_ = false;
};

}  // namespace rankrun::ranks
