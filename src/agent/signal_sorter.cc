#include "agent/signal_sorter.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>

#include "os/processes.h"
#include "os/signals.h"

namespace rankrun::agent {
namespace {

// The front end's order can outrun the scheduler's own signal to this host, which the keeper must see first.
constexpr Duration kOrderPause{300};
// Long enough for the front end's order to arrive, if it was signalled too.
constexpr Duration kWarningPause{700};

bool is_warning(int number) { return number == SIGUSR1 || number == SIGUSR2 || number == SIGURG; }

bool is_recent(Instant moment) { return os::now() - moment < kWarningPause; }

// sbatch --signal can name any signal, and it is meant for the ranks.
void block_unhandled_signals() {
  sigset_t blocked;
  sigemptyset(&blocked);
  for (const int number : {SIGALRM, SIGXCPU, SIGVTALRM, SIGPWR}) sigaddset(&blocked, number);
  for (int number = SIGRTMIN; number <= SIGRTMAX; ++number) sigaddset(&blocked, number);
  sigprocmask(SIG_BLOCK, &blocked, nullptr);
}

}  // namespace

bool is_from_scheduler(const os::CaughtSignal& caught, bool in_allocation) {
  constexpr auto kSenders =
      std::to_array<std::string_view>({"slurmstepd*", "slurmd", "salloc", "sge_shepherd", "sge_execd",
                                       "pbs_mom", "sbatchd", "res", "flux-shell", "flux-imp"});
  // Many sites hide root's processes from users.
  if (in_allocation && caught.from_root && geteuid() != 0) return true;
  const auto sender = os::process_status(caught.sender);
  return sender && matches_any(kSenders, sender->name);
}

SignalSorter::SignalSorter(os::Loop& loop, const plan::StartMethod& method, bool parent_is_front_end,
                           Events events)
    : events_(std::move(events)),
      in_scheduler_(method.streams != plan::StarterStreams::kBothWays),
      signals_reach_ranks_(method.is_collective()),
      parent_is_front_end_(parent_is_front_end),
      warning_timer_(loop, [this] { release_warnings(); }),
      order_timer_(loop, [this] { release_orders(); }) {
  if (signals_reach_ranks_) block_unhandled_signals();
}

void SignalSorter::caught(int number) {
  if (number == SIGCONT) continued_at_ = os::now();
  if (number == SIGTERM) ending_ = true;
  if (os::is_ending_signal(number) && !signals_reach_ranks_) {
    events_.end(number);
  } else if (os::is_ending_signal(number) || is_warning(number)) {
    const auto ordered = ordered_at_.find(number);
    if (!signals_reach_ranks_ && ordered != ordered_at_.end() && is_recent(ordered->second)) return;
    warnings_.push_back(number);
    if (!warning_timer_.is_running()) warning_timer_.start(kWarningPause);
  }
  // Slurm cancels with SIGCONT and SIGTERM, which may be read in either order. SIGTERM alone is a warning.
  const bool is_cancelled =
      continued_at_ && is_recent(*continued_at_) && std::ranges::count(warnings_, SIGTERM) > 0;
  if (!is_cancelled) return;
  std::erase(warnings_, SIGTERM);
  events_.end(SIGTERM);
}

void SignalSorter::release_warnings() {
  for (const int number : std::exchange(warnings_, {})) events_.warn(number);
}

bool SignalSorter::should_hold(const wire::Message& message) const {
  if (!in_scheduler_ || !parent_is_front_end_) return false;
  if (const auto* end = std::get_if<wire::End>(&message)) return signals_reach_ranks_ && !end->kill;
  const auto* signal = std::get_if<wire::Signal>(&message);
  return signal != nullptr && is_warning(signal->number);
}

void SignalSorter::from_parent(wire::Envelope envelope) {
  const wire::Message& message = envelope.message;
  const bool ends = std::holds_alternative<wire::End>(message);
  if (ends || std::holds_alternative<wire::Prepare>(message)) ending_ = ends;
  if (should_hold(message)) {
    orders_.push_back(std::move(envelope));
    if (!order_timer_.is_running()) order_timer_.start(kOrderPause);
    return;
  }
  if (ends || std::holds_alternative<wire::Release>(message)) release_orders();
  obey(std::move(envelope));
}

void SignalSorter::obey(wire::Envelope envelope) {
  if (const auto* signal = std::get_if<wire::Signal>(&envelope.message); signal != nullptr && in_scheduler_) {
    ordered_at_[signal->number] = os::now();
    std::erase(warnings_, signal->number);
  }
  events_.obey(std::move(envelope));
}

void SignalSorter::release_orders() {
  for (wire::Envelope& order : std::exchange(orders_, {})) obey(std::move(order));
}

}  // namespace rankrun::agent
