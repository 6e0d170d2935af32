// One host's ranks, which follow their scripts. It stands for agent::LocalJob.
#pragma once

#include <deque>

#include "simulation/parts.h"
#include "simulation/world.h"

namespace rankrun::simulation {

class FakeRanks final : private job::Ranks {
 public:
  FakeRanks(World& world, const Process& agent, const Shared<plan::JobSpec>& spec, HostId host,
            job::HostJob::Report report, Task on_ended);

  job::HostJob& logic() { return logic_; }
  // What the keeper does when its agent dies.
  void orphan();

 private:
  enum class State : uint8_t { kRunning, kInFence, kInSpawn, kBlockedOnPipe, kFrozen, kDead };
  struct FakeRank {
    Rank rank = 0;
    State state = State::kRunning;
    size_t next_step = 0;
    size_t in_pipe = 0;
  };

  void prepare() override;
  void start(const wire::Start& order) override;
  void signal(int number) override;
  void freeze(int /*pid*/) override {}  // a rank that aborts goes no further in its script
  void end(const wire::End& order) override;
  void resume_output() override;
  void feed_input(const wire::Input& /*input*/) override {}
  void wire_up(const job::WireUpMessage& message) override;

  const Script& script_of(const FakeRank& rank) const;
  RankRecord& record_of(const FakeRank& rank);
  void note_attempt_begun();
  void note_gone(const FakeRank& rank);
  void wake(FakeRank& rank, Duration delay);
  void take_step(FakeRank& rank, Step step);
  void write(FakeRank& rank, size_t size);
  void enter_fence(FakeRank& rank);
  void spawn(FakeRank& rank, size_t index);
  void seal_fate(FakeRank& rank, RankRecord::Fate fate, int code);
  void die(FakeRank& rank, RankRecord::Fate fate, const job::RankExit& exit);

  World& world_;
  const Process& agent_;
  const JobScene& scene_;
  Shared<plan::JobSpec> spec_;
  HostId host_;
  Task on_ended_;
  job::HostJob logic_;
  Timer review_timer_;
  std::vector<FakeRank> ranks_;
  std::map<Rank, RankRecord> own_records_;  // with restarts, since a rank then runs many times
  std::deque<std::pair<FakeRank*, std::string>> unread_;
  size_t alive_ = 0;
  size_t in_fence_ = 0;
  size_t fence_bytes_ = 0;  // that have come down so far
  bool is_ending_ = false;
  bool is_draining_ = false;
};

}  // namespace rankrun::simulation
