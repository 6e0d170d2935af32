#include "simulation/fake_ranks.h"

#include <csignal>
#include "plan/launch_id.h"

namespace rankrun::simulation {

using Fate = RankRecord::Fate;

FakeRanks::FakeRanks(World& world, const Process& agent, const Shared<plan::JobSpec>& spec, HostId host,
                     job::HostJob::Report report, Task on_ended)
    : world_(world),
      agent_(agent),
      scene_(world.jobs.at(spec->is_spare_check ? plan::launch_of(spec->id) : spec->id)),
      spec_(spec),
      host_(host),
      on_ended_(std::move(on_ended)),
      logic_(make_host_job(spec, host, *this, std::move(report))),
      review_timer_(world, agent, [this] { logic_.review_waits(); }) {}

const Script& FakeRanks::script_of(const FakeRank& rank) const {
  using enum Step::Kind;
  static const Script kSuccess{{{kInit}, {kFence}, {kSleep, 3000}, {kFence}, {kFinalize}, {kExit, 0}}};
  if (spec_->restarts > 0 && spec_->attempt >= scene_.launch->failing_attempts) return kSuccess;
  return scene_.scripts->at(rank.rank % scene_.scripts->size());
}

RankRecord& FakeRanks::record_of(const FakeRank& rank) {
  return spec_->restarts > 0 ? own_records_[rank.rank]
                             : scene_.outcome->ranks[scene_.first_record + rank.rank];
}

void FakeRanks::note_attempt_begun() {
  for (const auto& [number, attempt] : world_.attempts) {
    if (number != spec_->attempt && attempt.running > 0) ++world_.outcome.overlapping_attempts;
  }
  world_.attempts.try_emplace(spec_->attempt, World::Attempt{0, spec_->layout.size()})
      .first->second.running += ranks_.size();
}

void FakeRanks::note_gone(const FakeRank& rank) {
  if (spec_->restarts == 0) return;
  World::Attempt& attempt = world_.attempts.at(spec_->attempt);
  --attempt.running;
  if (record_of(rank).fate == Fate::kExited && record_of(rank).code == 0) --attempt.yet_to_succeed;
}

void FakeRanks::prepare() {
  if (spec_->parent_id.empty()) scene_.outcome->hosts[host_].prepared_at = world_.now();
  wire::Prepared outcome;
  if (scene_.hosts->at(host_).lacks_program) outcome.problem = {"./app is missing", "", kStatusNotFound};
  logic_.prepared(outcome);
}

void FakeRanks::start(const wire::Start& /*order*/) {
  for (const Rank rank : spec_->layout.ranks_on(host_).ids()) ranks_.push_back({rank});
  alive_ = ranks_.size();
  if (spec_->restarts > 0) note_attempt_begun();
  for (FakeRank& rank : ranks_) {
    record_of(rank).started_at = world_.now();
    logic_.started(rank.rank, static_cast<int>(rank.rank) + 1000);
    const auto start_time = world_.scenario.pace.value_or(Pace{}).spawn;
    wake(rank, std::chrono::ceil<Duration>(start_time * (rank.rank - ranks_.front().rank + 1)));
    if (const auto delay = script_of(rank).crashes_after)
      world_.after(*delay, agent_, [this, &rank] { die(rank, Fate::kCrashed, {true, SIGSEGV}); });
  }
}

void FakeRanks::wake(FakeRank& rank, Duration delay) {
  rank.state = State::kRunning;
  world_.after(delay, agent_, [this, &rank] {
    while (rank.state == State::kRunning) {
      const Step step = script_of(rank).steps.at(rank.next_step++);
      take_step(rank, step);
      if (step.kind == Step::Kind::kSleep) break;
    }
  });
}

void FakeRanks::take_step(FakeRank& rank, Step step) {
  switch (step.kind) {
    case Step::Kind::kSleep:
      return wake(rank, Duration(step.amount));
    case Step::Kind::kWrite:
      return write(rank, step.amount);
    case Step::Kind::kSpawn:
      return spawn(rank, step.amount);
    case Step::Kind::kInit:
      record_of(rank).has_joined = true;
      record_of(rank).is_between_init_and_finalize = true;
      return logic_.joined(rank.rank);
    case Step::Kind::kFence:
      return enter_fence(rank);
    case Step::Kind::kFinalize:
      record_of(rank).is_between_init_and_finalize = false;
      return logic_.finalized(rank.rank);
    case Step::Kind::kAbort:
      rank.state = State::kFrozen;
      seal_fate(rank, Fate::kAborted, step.amount);
      return logic_.aborted(rank.rank, step.amount, "");
    case Step::Kind::kExit:
      return die(rank, Fate::kExited, {false, step.amount});
    case Step::Kind::kHang:
      rank.state = State::kFrozen;
  }
}

void FakeRanks::write(FakeRank& rank, size_t size) {
  std::string piece(size, static_cast<char>(rank.next_step));
  record_of(rank).written.add(piece);
  rank.in_pipe += size;
  unread_.emplace_back(&rank, std::move(piece));
  resume_output();
  if (rank.in_pipe >= kLargestWrite) rank.state = State::kBlockedOnPipe;
}

void FakeRanks::resume_output() {
  while (!unread_.empty() && logic_.wants_output()) {
    auto [rank, piece] = std::move(unread_.front());
    unread_.pop_front();
    rank->in_pipe -= piece.size();
    logic_.output({rank->rank, wire::Stream::kOutput, std::move(piece)});
    if (rank->state == State::kBlockedOnPipe) wake(*rank, Duration(0));
  }
  if (unread_.empty() && std::exchange(is_draining_, false)) logic_.all_drained();
}

void FakeRanks::enter_fence(FakeRank& rank) {
  rank.state = State::kInFence;
  record_of(rank).fences_entered_at.push_back(world_.now());
  logic_.entered_fence(rank.rank);
  if (!review_timer_.is_running()) review_timer_.start(job::kWaitReviewInterval);
  if (++in_fence_ < ranks_.size()) return;
  logic_.report(wire::Fence{wire::Protocol::kPmi, IdSet::between(0, spec_->layout.size()),
                            Shared(std::string(ranks_.size() * kFenceBytesPerRank, 'k'))});
}

void FakeRanks::spawn(FakeRank& rank, size_t index) {
  rank.state = State::kInSpawn;
  plan::Call call{.kind = plan::Call::Kind::kSpawn,
                  .rank = rank.rank,
                  .label = std::to_string(index),
                  .from = host_,
                  .request_id = static_cast<uint64_t>(&rank - ranks_.data())};
  if (scene_.launch->spawns.at(index).is_from_mpi) call.values.push_back({"PARENT_ROOT_PORT_NAME"});
  logic_.report(std::move(call));
}

void FakeRanks::wire_up(const job::WireUpMessage& message) {
  if (const auto* answer = std::get_if<plan::Return>(&message)) {
    FakeRank& caller = ranks_.at(answer->request_id);
    if (caller.state == State::kInSpawn) wake(caller, Duration(0));
    return;
  }
  const auto& fence = std::get<wire::Fence>(message);
  fence_bytes_ += fence.data->size();
  if (fence.has_more) return;
  const size_t size = std::exchange(fence_bytes_, 0);
  if (std::exchange(in_fence_, 0) != ranks_.size() || size != spec_->layout.size() * kFenceBytesPerRank)
    ++world_.outcome.wrong_fences;
  for (FakeRank& rank : ranks_) {
    if (rank.state == State::kInFence) wake(rank, Duration(0));
  }
}

void FakeRanks::signal(int number) {
  for (const FakeRank& rank : ranks_) {
    if (rank.state != State::kDead && number == SIGUSR1) ++record_of(rank).warnings;
  }
}

void FakeRanks::end(const wire::End& order) {
  const bool kill = order.kill;
  is_ending_ = true;
  for (FakeRank& rank : ranks_) {
    if (!kill && script_of(rank).ignores_term) continue;
    world_.after(world_.dice.up_to(Duration(kill ? 2 : 50)), agent_, [this, &rank, kill] {
      die(rank, Fate::kEndedByLauncher, {true, kill ? SIGKILL : SIGTERM});
    });
  }
}

void FakeRanks::seal_fate(FakeRank& rank, Fate fate, int code) {
  RankRecord& record = record_of(rank);
  if (record.fate != Fate::kNone) return;
  record.fate = is_ending_ ? Fate::kEndedByLauncher : fate;
  record.code = code;
  record.ended_at = world_.now();
  record.end_order = ++world_.ranks_ended;
}

void FakeRanks::die(FakeRank& rank, Fate fate, const job::RankExit& exit) {
  if (std::exchange(rank.state, State::kDead) == State::kDead) return;
  seal_fate(rank, fate, exit.code);
  note_gone(rank);
  logic_.exited(rank.rank, exit);
  if (--alive_ > 0) return;
  logic_.all_ended();
  is_draining_ = true;
  resume_output();
  on_ended_();
}

void FakeRanks::orphan() {
  for (FakeRank& rank : ranks_) {
    seal_fate(rank, Fate::kEndedByLauncher, SIGKILL);
    if (rank.state != State::kDead) note_gone(rank);
  }
}

}  // namespace rankrun::simulation
