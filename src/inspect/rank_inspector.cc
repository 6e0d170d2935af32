#include "inspect/rank_inspector.h"

#include <algorithm>

#include "inspect/isolation.h"
#include "os/processes.h"
#include "ranks/rank_processes.h"

namespace rankrun::inspect {
namespace {

constexpr Duration kSamplingTime{250};
// No debugger could attach to a job that is over by then.
constexpr Duration kLifeOfShortJob{100};

bool is_alive(const wire::RankView& view) { return view.pid != 0 && view.stage != wire::RankStage::kExited; }

void measure(wire::RankView& view) {
  if (!is_alive(view)) return;
  std::vector<pid_t> family = os::descendants_of(view.pid);
  family.push_back(view.pid);
  view.cpu_time = {};
  view.memory_kib = 0;
  for (const pid_t pid : family) {
    const os::ProcessStatus status = os::process_status(pid).value_or(os::ProcessStatus{});
    view.cpu_time += status.cpu_time;
    view.memory_kib += status.resident_kib;
  }
}

}  // namespace

RankInspector::RankInspector(os::Loop& loop, HostId host, const plan::JobSpec& spec, job::HostJob& job,
                             CrashCatcher& crashes, ranks::StepTasks* tasks)
    : host_(host),
      is_held_(spec.is_held),
      job_(job),
      crashes_(crashes),
      stacks_(loop),
      tasks_(tasks),
      timer_(loop, [this] { step(); }),
      pids_timer_(loop, [this] { report_pids(); }) {
  for (const Rank rank : spec.layout.ranks_on(host).ids()) records_[rank];
}

void RankInspector::rank_started(Rank rank, int /*pid*/) {
  records_.at(rank).started_at = elapsed();
  // A step has Slurm's srun for a debugger to attach to.
  if (rank == records_.rbegin()->first && tasks_ == nullptr)
    pids_timer_.start(is_held_ ? Duration(0) : kLifeOfShortJob);
}

void RankInspector::report_pids() {
  wire::RankPids news{host_};
  for (const auto& [rank, record] : records_) news.pids.push_back(job_.view_of(rank).pid);
  job_.report(std::move(news));
}

void RankInspector::begin() { began_ = std::chrono::steady_clock::now(); }

wire::Microseconds RankInspector::elapsed() const {
  return std::chrono::duration_cast<wire::Microseconds>(std::chrono::steady_clock::now() - began_);
}

void RankInspector::rank_joined(Rank rank) {
  if (auto& moment = records_.at(rank).joined_at; !moment) moment = elapsed();
}

void RankInspector::rank_exited(Rank rank, const job::RankExit& exit) {
  Record& record = records_.at(rank);
  record.ended_at = elapsed();
  record.exit = exit;
}

std::vector<wire::RankView> RankInspector::views() const {
  std::vector<wire::RankView> all;
  for (const auto& [rank, record] : records_) {
    wire::RankView& view = all.emplace_back(job_.view_of(rank));
    view.started_at = record.started_at;
    view.joined_at = record.joined_at;
    view.ended_at = record.ended_at;
    if (record.wrote_at) view.silent_for = os::now() - *record.wrote_at;
    view.signaled = record.exit.signaled;
    view.code = record.exit.code;
    view.cpu_time = record.exit.cpu_time;
    view.memory_kib = record.exit.peak_memory_kib;
  }
  return all;
}

void RankInspector::survey(const wire::Survey& request) {
  work_.push_back({request, os::now()});
  if (work_.size() == 1) step();
}

void RankInspector::begin_work(Work& work) const {
  work.has_begun = true;
  work.views = views();
  const IdSet& chosen = work.request.ranks;
  std::erase_if(work.views,
                [&](const wire::RankView& view) { return !chosen.empty() && !chosen.contains(view.rank); });
  for (wire::RankView& view : work.views)
    view.is_stopped = is_alive(view) && ranks::is_rank_stopped(view.pid);
  if (work.request.with_usage) note_isolation(work.views);
}

void RankInspector::step() {
  Work& work = work_.front();
  if (!work.has_begun) begin_work(work);
  if (work.request.with_usage && !work.sampled_at) {
    for (wire::RankView& view : work.views) measure(view);
    work.sampled_at = os::now();
    timer_.start(kSamplingTime);
    return;
  }
  if (work.request.with_usage) {
    work.request.with_usage = false;
    const Duration interval = std::max(os::now() - *work.sampled_at, kSamplingTime);
    for (wire::RankView& view : work.views) {
      const Duration before = view.cpu_time;
      measure(view);
      view.cpu_percent =
          static_cast<uint32_t>(std::max(view.cpu_time - before, Duration(0)) * 100 / interval);
    }
  }
  if (work.request.stack_time && work.stacks_taken < work.views.size()) return take_next_stack(work);
  job_.report(wire::Surveyed{host_, work.request.request_id, std::move(work.views)});
  work_.pop_front();
  stacks_.forget();
  if (!work_.empty()) timer_.start(Duration(0));
}

void RankInspector::take_next_stack(Work& work) {
  wire::RankView& view = work.views[work.stacks_taken];
  ++work.stacks_taken;
  const auto note = [this, &view, &work](const wire::RankStacks& stacks) {
    view.stack = stacks.main;
    view.stack_problem = stacks.problem;
    view.side_stacks = stacks.others;
    // A rank that has lost its peer can be gone before it is asked.
    const auto crash = work.request.with_last_stacks ? crashes_.crash_of(view.rank) : std::nullopt;
    if (crash && view.stack.empty()) {
      view.stack = crash->stack;
      view.stack_problem = crash->problem;
    }
    timer_.start(Duration(0));
  };
  const bool with_side_stacks = work.request.with_side_stacks;
  if (!is_alive(job_.view_of(view.rank))) {
    note({.problem = view.pid == 0 ? "it has not started" : "it has exited"});
  } else if (os::now() - work.asked_at > *work.request.stack_time) {
    note({.problem = "the time for taking stacks ran out"});
  } else if (tasks_ != nullptr) {
    tasks_->take_stack(view.rank, with_side_stacks, note);
  } else {
    crashes_.borrow(view.rank, [this, &view, with_side_stacks, note] {
      stacks_.take(view.pid, with_side_stacks, [this, &view, note](const wire::RankStacks& stacks) {
        crashes_.give_back(view.rank);
        note(stacks);
      });
    });
  }
}

}  // namespace rankrun::inspect
