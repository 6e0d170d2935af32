#include "ranks/keeper_process.h"

#include <poll.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <map>
#include <set>

#include "os/clock.h"
#include "os/files.h"
#include "os/helper_process.h"
#include "os/packet_channel.h"
#include "os/processes.h"
#include "ranks/caller_descriptors.h"
#include "ranks/file_receiver.h"
#include "ranks/job_directory.h"
#include "ranks/pipe_rescue.h"
#include "ranks/rank_processes.h"
#include "ranks/rank_starter.h"
#include "ranks/torch_job.h"

namespace rankrun::ranks {
namespace {

// Between looks at the processes that outlast the ranks.
constexpr Duration kShortestLookPause{20};
constexpr Duration kLongestLookPause{250};
// Without these signs, the agent would soon give a waiting keeper up for stuck.
constexpr Duration kSignOfLifeInterval{500};
// After a signal that went to every process, orders for the same signal are its echoes for this long.
constexpr Duration kEchoTime{500};
constexpr Duration kForever{-1};

// Takes one of the signals in `set`, if one is pending.
bool take_pending(const sigset_t& set) {
  const timespec at_once{};
  return sigtimedwait(&set, nullptr, &at_once) > 0;
}

// A keeper from the order to start until the end. It has no event loop: run() goes through the job's stages,
// and every wait is a wait_for_news(), which reaps ranks and obeys orders.
class RunningKeeper {
 public:
  RunningKeeper(const plan::JobSpec& spec, const RankCommands& commands, const std::string& directory,
                os::PacketChannel& channel, int socket, bool has_callers_input)
      : commands_(commands),
        channel_(channel),
        socket_(socket),
        signals_groups_(spec.conventions.signals_process_groups),
        ties_groups_(spec.strict_timeout && !spec.keep_strays),
        is_held_(spec.is_held),
        may_have_errors_(spec.binding.torch_variables ? commands.ranks() : IdSet()),
        directory_(directory, spec.id),
        hooks_(commands, [this](Duration longest) { return wait_for_hooks(longest); }),
        processes_(spec.grace.time, spec.keep_strays,
                   [this](const wire::Casualty& casualty) { tell_casualty(casualty); }),
        starter_(spec.streams, has_callers_input || spec.streams.input_inherited, commands, hooks_,
                 processes_) {
    sigset_t watched;
    sigemptyset(&watched);
    sigaddset(&watched, SIGCHLD);
    sigaddset(&watched, SIGTERM);
    sigaddset(&watched, SIGCONT);  // for os::now()
    signals_ = os::Fd(signalfd(-1, &watched, SFD_CLOEXEC | SFD_NONBLOCK));
  }

  void obey_any(const wire::KeeperOrder& order) {
    std::visit([this](const auto& body) { this->obey(body); }, order);
  }

  void run(const Environment& wire_up_variables) {
    start_ranks(wire_up_variables);
    while (!processes_.ranks().empty()) wait_for_news(kForever);
    wait_for_strays();
    if (rescue_.is_active()) hand_over_rescued_pipes();
    if (commands_.policy().has_hooks()) run_epilogs();
    directory_.remove([this] { tell_waiting({}); });
    directory_.remove_segments();
    tell(wire::KeeperFinished{});
  }

 private:
  // ---- The stages ----

  void start_ranks(const Environment& wire_up_variables) {
    in_hooks_ = true;
    const auto failure = hooks_.run_prologs();
    in_hooks_ = false;
    if (failure) return tell(wire::RankNotStarted{failure->rank, failure->error});
    forget_early_signals();
    // Without it a rank only fails to leave its exception, and says so.
    if (!may_have_errors_.empty()) std::ignore = directory_.make();
    for (const Rank rank : commands_.ranks().ids()) {
      wait_for_news(Duration(0));
      wait_while_suspended();
      if (is_ending_) return;
      const auto hand_over = [&](const std::vector<int>& ends) {
        for (const int end : ends) rescue_.note_agents_pipe(end);
        tell(wire::RankStarting{rank}, ends);
      };
      const auto pid = starter_.start(rank, wire_up_variables, hand_over);
      if (!pid) return tell(wire::RankNotStarted{rank, pid.error()});
      processes_.ranks()[*pid] = rank;
      if (ties_groups_) ties_.push_back(os::tie_group_to_this_process(*pid));
      rescue_.note_rank(*pid, rank);
      tell(wire::RankStarted{rank, *pid});
    }
  }

  void wait_for_strays() {
    processes_.begin_wait();
    Duration pause = kShortestLookPause;
    while (reap()) {
      const JobProcesses::Verdict verdict = processes_.review();
      if (verdict.is_over) return;
      if (verdict.is_patient) tell_waiting(verdict.strays);
      wait_for_news(verdict.is_patient ? pause : kShortestLookPause);
      wait_while_suspended();
      pause = std::min(pause + pause / 4, kLongestLookPause);
    }
  }

  void run_epilogs() {
    in_hooks_ = true;
    const std::string printed = hooks_.run_epilogs();
    in_hooks_ = false;
    starter_.write_epilog_output(printed);
    wait_for_strays();
  }

  // ---- Waiting ----

  void wait_for_news(Duration longest) {
    if (lease_ends_at_) {
      const Duration left = std::max(*lease_ends_at_ - os::now(), Duration(0));
      if (left == Duration(0)) set_out_of_lease(true);
      longest = longest == kForever ? left : std::min(longest, left);
    }
    if (rescue_.is_active()) {
      hand_over_rescued_pipes();
      longest = longest == kForever ? kShortestLookPause : std::min(longest, kShortestLookPause);
    }
    std::array<pollfd, 2> watched{
        {{signals_.get(), POLLIN, 0}, {channel_.is_closed() ? -1 : socket_, POLLIN, 0}}};
    if (poll(watched.data(), watched.size(), static_cast<int>(longest.count())) <= 0) return;
    if (watched[0].revents != 0) {
      os::now();  // while a SIGCONT is still pending
      signalfd_siginfo info{};
      if (read(signals_.get(), &info, sizeof info) > 0) on_signal(static_cast<int>(info.ssi_signo));
    }
    if (watched[1].revents != 0) take_order();
  }

  void on_signal(int number) {
    if (number == SIGTERM) {
      has_unmatched_term_ = true;
      rescue_.begin();
    } else if (!in_hooks_) {  // Hooks waits for its own children
      reap();
    }
  }

  void hand_over_rescued_pipes() {
    for (const PipeRescue::Pipe& pipe : rescue_.take_unread())
      tell(wire::PipeRescued{pipe.rank}, {pipe.reading_end.get()});
  }

  // Returns whether the job goes on.
  bool wait_for_hooks(Duration longest) {
    tell_waiting({});
    wait_for_news(longest);
    wait_while_suspended();
    return !is_ending_;
  }

  void wait_while_suspended() {
    if (!is_suspended_) return;
    const Instant began = os::now();
    while (is_suspended_) {
      tell(wire::Lingering{});
      wait_for_news(kSignOfLifeInterval);
    }
    os::leave_out_time(os::now() - began);
  }

  // Returns whether any child is left.
  bool reap() {
    while (true) {
      const os::Reaped child = os::reap_any_child(true);
      if (child.pid <= 0) return child.pid == 0;
      if (WIFSTOPPED(child.wait_status)) {
        if (!is_ending_ && !is_paused()) tell(wire::RankStopped{});
        continue;
      }
      const auto rank = processes_.ranks().extract(child.pid);
      if (!rank) continue;
      hooks_.note_exit(rank.mapped(), child.wait_status);
      tell_errors(IdSet::of(rank.mapped()));
      tell(wire::RankExited{rank.mapped(), child.pid, child.wait_status, child.peak_memory_kib,
                            child.cpu_time, starter_.take_input_used(rank.mapped())});
    }
  }

  // ---- Orders ----

  void take_order() {
    if (const auto packet = channel_.receive()) {
      const auto order = wire::decode_order(packet->bytes);
      if (order) obey_any(*order);
    } else if (channel_.is_closed()) {
      obey(wire::End{.kill = true});
      // Whatever killed the agent may be about to kill this process too.
      if (!in_hooks_) directory_.remove();
    }
  }

  void obey(const wire::StartRanks& /*order*/) {}  // that is run()

  void obey(const wire::Signal& order) {
    if (order.number == SIGSTOP || order.number == SIGCONT) {
      is_suspended_ = order.number == SIGSTOP;
      stop_or_continue();
    } else if (!was_sent_to_everyone(order.number)) {
      for (const auto& [pid, rank] : processes_.ranks()) kill(signals_groups_ ? -pid : pid, order.number);
    }
  }

  void obey(const wire::End& order) {
    if (is_suspended_ && in_hooks_) processes_.signal_all(SIGCONT);
    is_suspended_ = false;
    is_ending_ = true;
    // Hooks abandons a prolog by itself, and the order may arrive after the epilogs of a failed job have
    // begun.
    if (in_hooks_) return;
    tell_errors(may_have_errors_);
    directory_.segments().look_before_end([] { return mpi_processes_below(getpid()); });
    if (order.kill) {
      processes_.kill(order.spares_strays);
    } else {
      processes_.terminate(order.spares_strays, was_sent_to_everyone(SIGTERM));
    }
  }

  void obey(const wire::Lease& lease) {
    const Instant ends_at = os::now() + lease.time;  // first, since continuing the ranks can take time
    set_out_of_lease(lease.time == Duration(0));
    if (!is_out_of_lease_) lease_ends_at_ = ends_at;
  }

  // The front end may have given this host up, and be about to start its ranks on another.
  void set_out_of_lease(bool is_out) {
    lease_ends_at_.reset();
    if (is_out == is_out_of_lease_) return;
    is_out_of_lease_ = is_out;
    stop_or_continue();
  }

  void obey(const wire::LetGo& /*order*/) {
    if (std::exchange(is_held_, false)) stop_or_continue();
  }

  bool is_paused() const { return is_suspended_ || is_out_of_lease_ || (is_held_ && !in_hooks_); }
  void stop_or_continue() { processes_.signal_all(is_paused() ? SIGSTOP : SIGCONT); }

  void obey(const wire::MakeFiles& order) {
    const auto paths = directory_.make_with_topology(order.topology);
    tell(paths ? wire::FilesMade{.paths = *paths} : wire::FilesMade{.problem = paths.error()});
  }

  void obey(const wire::SegmentsSeen& seen) { directory_.record(Segments::from_record(seen.record)); }

  // Some schedulers signal every process of a job, and others only the one they started. If this process got
  // the signal, so did the ranks, and the orders that it causes must not repeat it.
  bool was_sent_to_everyone(int number) {
    sigset_t only;
    sigemptyset(&only);
    sigaddset(&only, number);
    const bool was_pending = take_pending(only);
    if (was_pending && number == SIGTERM) on_signal(SIGTERM);
    if (was_pending || (number == SIGTERM && has_unmatched_term_))
      echo_ends_at_[number] = os::now() + kEchoTime;
    if (number == SIGTERM) has_unmatched_term_ = false;
    return echo_ends_at_.contains(number) && os::now() < echo_ends_at_[number];
  }

  // No rank was there to get them.
  void forget_early_signals() {
    has_unmatched_term_ = false;
    sigset_t early;
    sigfillset(&early);
    sigdelset(&early, SIGCHLD);
    sigdelset(&early, SIGCONT);
    while (take_pending(early)) {
    }
  }

  // ---- Telling the agent ----

  void tell(const wire::KeeperEvent& event, const std::vector<int>& fds = {}) {
    channel_.send(wire::encode_event(event), fds);
  }

  void tell_errors(const IdSet& ranks) {
    for (const Rank rank : ranks.common(may_have_errors_).ids()) {
      const std::optional<wire::RankError> error = read_error_file(directory_.path(), rank);
      if (!error) continue;
      may_have_errors_.remove(rank);
      tell(*error);
    }
  }

  // A job may leave thousands of processes with one name.
  void tell_casualty(const wire::Casualty& casualty) {
    const bool is_new_name = told_casualties_.emplace(casualty.kind, casualty.name).second;
    if (is_new_name || casualty.rank) tell(casualty);
  }

  void tell_waiting(const wire::Lingering& strays) {
    const bool has_strays = !strays.names.empty();
    if (os::now() - told_waiting_at_ < kSignOfLifeInterval && has_strays == told_of_strays_) return;
    told_waiting_at_ = os::now();
    told_of_strays_ = has_strays;
    tell(strays);
  }

  const RankCommands& commands_;
  os::PacketChannel& channel_;
  int socket_;
  bool signals_groups_;
  // Even if the agent is killed too, nothing of this attempt may run on beside the next.
  bool ties_groups_;
  std::vector<std::pair<os::Fd, os::Fd>> ties_;
  bool is_held_;
  IdSet may_have_errors_;  // the ranks whose error files are still to be read
  JobDirectory directory_;
  Hooks hooks_;
  JobProcesses processes_;
  RankStarter starter_;
  PipeRescue rescue_;
  os::Fd signals_;
  std::set<std::pair<wire::Casualty::Kind, std::string>> told_casualties_;
  Instant told_waiting_at_{};
  bool told_of_strays_ = false;
  std::map<int, Instant> echo_ends_at_;  // by signal
  bool has_unmatched_term_ = false;      // SIGTERM has come, and no order for it yet
  bool is_suspended_ = false;
  std::optional<Instant> lease_ends_at_;
  bool is_out_of_lease_ = false;
  bool is_ending_ = false;
  bool in_hooks_ = false;  // prologs or epilogs are running, and no rank is
};

// Gives the orders up to StartRanks, which is the last. There are none if the agent goes first.
std::vector<wire::KeeperOrder> wait_for_start(os::PacketChannel& channel, int socket) {
  std::vector<wire::KeeperOrder> orders;
  while (orders.empty() || !std::holds_alternative<wire::StartRanks>(orders.back())) {
    os::wait_until_ready(socket, POLLIN);
    const auto packet = channel.receive();
    if (channel.is_closed()) return {};
    if (!packet) continue;
    if (auto order = wire::decode_order(packet->bytes)) orders.push_back(std::move(*order));
  }
  return orders;
}

}  // namespace

Result<RankCommands> prepare_commands(const plan::JobSpec& spec, const plan::HostFacts& host,
                                      wire::KeeperPrepared& news) {
  RANKRUN_ASSIGN(RankCommands commands, RankCommands::prepare(spec, host, news.prepared.findings));
  RANKRUN_TRY(check_hooks(commands));
  news.directory = JobDirectory::new_path_under(commands.temporary_root());
  news.agent_changes = commands.policy().agent_effects().changes;
  news.agent_limits = commands.policy().agent_effects().limits;
  news.mpi_libraries = commands.mpi_libraries();
  news.rank_cpus = commands.rank_cpus();
  news.has_hooks = commands.policy().has_hooks();
  return commands;
}

void run_keeper(const plan::JobSpec& spec, const plan::HostFacts& host, int socket) {
  // Away from the terminal and the launcher's process group: what is aimed at those must miss the job.
  setsid();
  const bool has_callers_input = take_caller_descriptors(spec.streams, socket);
  os::PacketChannel channel(socket);

  wire::KeeperPrepared news;
  auto commands = prepare_commands(spec, host, news);
  if (!commands) news.prepared.problem = commands.error();
  channel.send(wire::encode_event(news));
  const std::vector<wire::KeeperOrder> orders = wait_for_start(channel, socket);
  if (orders.empty() || !commands) return;
  const auto& start = std::get<wire::StartRanks>(orders.back());

  os::outlive_parent();
  os::adopt_orphans();
  const os::Fd copies = hold_copies(host.copies);
  commands->agree(start.agreement);
  commands->set_directory(news.directory);
  RunningKeeper keeper(spec, *commands, news.directory, channel, socket, has_callers_input);
  for (const wire::KeeperOrder& order : orders) keeper.obey_any(order);
  keeper.run(start.wire_up_variables);
}

void run_second_keeper(const plan::JobSpec& spec, const plan::HostFacts& host,
                       const wire::KeeperPrepared& prepared, const plan::BindingAgreement& agreement,
                       int socket) {
  setsid();
  os::outlive_parent();
  os::PacketChannel channel(socket);
  if (prepared.has_hooks) {
    const auto wait = [&](Duration longest) {
      channel.send(wire::encode_event(wire::Lingering{}));
      usleep(static_cast<useconds_t>(std::chrono::microseconds(longest).count()));
      return true;
    };
    wire::Findings unused;
    if (auto commands = RankCommands::prepare(spec, host, unused)) {
      commands->agree(agreement);
      Hooks(*commands, wait).run_epilogs();
    }
  }
  Instant told_at = os::now();
  JobDirectory::remove_abandoned(prepared.directory, spec.id, [&] {
    if (os::now() - told_at < kSignOfLifeInterval) return;
    told_at = os::now();
    channel.send(wire::encode_event(wire::Lingering{}));
  });
  channel.send(wire::encode_event(wire::KeeperFinished{}));
}

}  // namespace rankrun::ranks
