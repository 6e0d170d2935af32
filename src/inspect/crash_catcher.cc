#include "inspect/crash_catcher.h"

#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <csignal>

#include "os/processes.h"
#include "ranks/rank_processes.h"

namespace rankrun::inspect {
namespace {

// A script's helpers fail or are ended all the time, and that is no crash of the rank.
bool is_of_interest(pid_t pid, bool is_rank, int wait_status) {
  if (ranks::is_wrapper(pid)) return false;
  if (is_rank) return true;
  if (!WIFSIGNALED(wait_status)) return ranks::mapped_mpi_library(pid).has_value();
  constexpr std::array kFaults{SIGSEGV, SIGBUS, SIGFPE,  SIGILL,  SIGABRT,
                               SIGTRAP, SIGSYS, SIGKILL, SIGXCPU, SIGXFSZ};
  return std::ranges::count(kFaults, WTERMSIG(wait_status)) > 0;
}

}  // namespace

// The process's connections are still open, so however long this takes, no peer fails before it.
void CrashCatcher::Shared::on_death(Rank rank, pid_t rank_pid, pid_t pid, pid_t thread, int wait_status) {
  // Reading a stack takes memory, and there is none until this process has gone. After 2 s the kernel would
  // take its pages, and the record of its peak with them.
  const bool is_killed = WIFSIGNALED(wait_status) && WTERMSIG(wait_status) == SIGKILL;
  if (is_killed && os::out_of_memory_kills() != earlier_memory_kills) return;
  if (is_ending || !is_of_interest(thread, pid == rank_pid, wait_status)) return;
  Crash crash{.wait_status = wait_status};
  if (pid != rank_pid) crash.process = os::process_status(pid).value_or(os::ProcessStatus{}).name;
  {
    const std::scoped_lock lock(reading);
    if (!reader) reader = os::StackReader::create();
    if (is_ending) return;
    Result<os::Stack> stack = *reader ? (**reader)->read_dying(pid, thread) : fail(reader->error());
    if (stack) crash.stack = std::move(stack->frames);
    if (!stack) crash.problem = stack.error().message;
  }
  const std::scoped_lock lock(listing);
  // A parent that exits with a failure is often only passing on its child's crash.
  const auto earlier = crashes.find(rank);
  if (earlier == crashes.end() || WIFSIGNALED(wait_status) || !WIFSIGNALED(earlier->second.wait_status))
    crashes[rank] = std::move(crash);
}

CrashCatcher::~CrashCatcher() { note_ending(); }

void CrashCatcher::note_ending() {
  if (shared_) shared_->is_ending = true;
}

void CrashCatcher::rank_started(Rank rank, int pid) {
  if (!spec_.takes_backtrace || pid == 0) return;
  if (!shared_) {
    shared_ = std::make_shared<Shared>();
    shared_->earlier_memory_kills = os::out_of_memory_kills();
  }
  ranks_[rank].pid = pid;
  trace(rank, !spec_.is_held);
}

void CrashCatcher::trace(Rank rank, bool continues) {
  Traced& traced = ranks_.at(rank);
  traced.tracer.emplace(
      traced.pid, continues,
      [shared = shared_, rank, rank_pid = traced.pid](pid_t pid, pid_t thread, int wait_status) {
        shared->on_death(rank, rank_pid, pid, thread, wait_status);
      });
}

std::optional<CrashCatcher::Crash> CrashCatcher::crash_of(Rank rank) const {
  if (!shared_) return std::nullopt;
  const std::scoped_lock lock(shared_->listing);
  const auto found = shared_->crashes.find(rank);
  return found == shared_->crashes.end() ? std::nullopt : std::optional(found->second);
}

void CrashCatcher::borrow(Rank rank, os::Task then) {
  const auto traced = ranks_.find(rank);
  if (traced == ranks_.end()) return then();
  ++traced->second.loans;
  borrowers_.emplace_back(rank, std::move(then));
  timer_.start(Duration(0));
}

void CrashCatcher::hand_over_loans() {
  for (auto& [rank, then] : std::exchange(borrowers_, {})) {
    const auto traced = ranks_.find(rank);
    if (traced != ranks_.end() && traced->second.tracer && !traced->second.tracer->try_to_let_go()) {
      borrowers_.emplace_back(rank, std::move(then));
      timer_.start(Duration(1));
      continue;
    }
    if (traced != ranks_.end()) traced->second.tracer.reset();
    then();
  }
}

void CrashCatcher::give_back(Rank rank) {
  const auto traced = ranks_.find(rank);
  if (traced == ranks_.end()) return;
  --traced->second.loans;
  if (traced->second.loans == 0 && !shared_->is_ending) trace(rank, false);
}

}  // namespace rankrun::inspect
