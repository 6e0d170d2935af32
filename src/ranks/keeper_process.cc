// The keeper is the parent of a job's ranks on one host, and adopts their orphans, so no process of the job
// can escape it. It outlives an agent that is killed, and cleans up. Holding few descriptors, it also starts
// the thousandth rank as cheaply as the first, while the agent is already serving the others.
#include <fcntl.h>
#include <poll.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <map>
#include <set>

#include "os/files.h"
#include "os/loop.h"
#include "os/packet.h"
#include "os/processes.h"
#include "os/terminal.h"
#include "ranks/caller_descriptors.h"
#include "ranks/hooks.h"
#include "ranks/job_processes.h"
#include "ranks/keeper_protocol.h"
#include "ranks/rank_processes.h"
#include "ranks/segments.h"

namespace rankrun::ranks {
namespace {

constexpr Duration kShortestLookPause{20};
constexpr Duration kLongestLookPause{250};
constexpr Duration kSignOfLifeInterval{500};
// Scripts use 3 to 9 for their own redirections.
constexpr int kLowestPmiFd = 10;
constexpr Duration kEchoTime{500};
constexpr Duration kForever{-1};

std::vector<pid_t> mpi_processes() {
  std::vector<pid_t> found = os::descendants_of(getpid());
  std::erase_if(found, [](pid_t pid) { return !mapped_mpi_library(pid); });
  return found;
}

class KeeperProcess {
 public:
  KeeperProcess(const KeeperPlan& plan, int socket, bool has_callers_input)
      : plan_(plan),
        socket_(socket),
        passes_on_input_(has_callers_input || plan.streams.input_inherited),
        hooks_(plan.commands, [this](Duration longest) { return wait_for_hooks(longest); }),
        processes_(plan.grace, plan.keep_strays,
                   [this](const wire::Casualty& casualty) { tell_casualty(casualty); }),
        running_(processes_.ranks()) {
    sigset_t watched;
    sigemptyset(&watched);
    sigaddset(&watched, SIGCHLD);
    sigaddset(&watched, SIGCONT);  // for os::now()
    child_signals_ = os::Fd(signalfd(-1, &watched, SFD_CLOEXEC | SFD_NONBLOCK));
  }

  void run() {
    start_ranks();
    while (!running_.empty()) wait_for_news(kForever);
    wait_for_strays();
    if (plan_.commands.policy().has_hooks()) run_epilogs();
    remove_directory();
    segments_.remove(plan_.job_id);
    tell({KeeperEvent::Kind::kFinished});
  }

 private:
  void tell(const KeeperEvent& event, std::string_view text = {}, const std::vector<int>& fds = {}) const {
    const std::string bytes = std::string(packet_bytes(event)).append(text);
    // The kernel limits how many descriptors one user has in flight.
    while (os::send_packet(socket_, bytes, fds) == ETOOMANYREFS) usleep(1000);
  }

  void tell_not_started(Rank rank, const Error& error) const {
    tell({KeeperEvent::Kind::kNotStarted, rank, 0, error.status}, error.message + '\0' + error.advice);
  }

  void tell_casualty(const wire::Casualty& casualty) {
    if (!casualty.rank && !told_casualties_.emplace(casualty.kind, casualty.name).second) return;
    tell({KeeperEvent::Kind::kCasualty, casualty.rank.value_or(0), casualty.rank ? 1 : 0,
          static_cast<int>(casualty.kind)},
         casualty.name);
  }

  // Without these signs of life, the agent would soon give this process up for stuck.
  void tell_waiting(const wire::Lingering& strays = {}) {
    if (os::now() - told_waiting_at_ < kSignOfLifeInterval && strays.names.empty() == told_no_strays_) return;
    told_waiting_at_ = os::now();
    told_no_strays_ = strays.names.empty();
    tell({KeeperEvent::Kind::kWaiting, 0, 0, strays.are_filters ? 1 : 0},
         join(strays.names, std::string(1, '\0')));
  }

  bool is_ending() const { return terminating_ || killing_; }

  void wait_while_suspended() {
    if (!suspended_) return;
    const Instant began = os::now();
    while (suspended_) {
      tell({KeeperEvent::Kind::kWaiting});
      wait_for_news(kSignOfLifeInterval, !in_hooks_);
    }
    os::leave_out_time(os::now() - began);
  }

  void start_ranks() {
    in_hooks_ = true;
    const auto failure = hooks_.run_prologs();
    in_hooks_ = false;
    if (failure) return tell_not_started(failure->rank, failure->error);
    for (const Rank rank : plan_.ranks) {
      wait_for_news(Duration(0));
      wait_while_suspended();
      if (is_ending()) return;
      if (const auto started = start(rank); !started) return tell_not_started(rank, started.error());
    }
  }

  // Returns whether the job goes on.
  bool wait_for_hooks(Duration longest) {
    tell_waiting();
    wait_for_news(longest, false);
    wait_while_suspended();
    return !is_ending();
  }

  void run_epilogs() {
    in_hooks_ = true;
    const std::string report = hooks_.run_epilogs();
    in_hooks_ = false;
    // A reader that is stuck must not keep the job alive.
    if (epilog_output_) {
      os::set_nonblocking(epilog_output_.get());
      os::write_some(epilog_output_.get(), report);
      epilog_output_.close();
    }
    wait_for_strays();
  }

  Result<os::Pipe> make_output(bool as_terminal) const {
    if (!as_terminal) return os::make_pipe();
    // A host has a few thousand terminals at most. The ranks beyond them get pipes.
    auto terminal = os::make_terminal_pipe({plan_.streams.terminal_rows, plan_.streams.terminal_columns});
    return terminal ? std::move(terminal) : os::make_pipe();
  }

  Result<> start(Rank rank) {
    const plan::Streams& streams = plan_.streams;
    RANKRUN_ASSIGN(os::Command command, plan_.commands.command_for(rank, hooks_.exports(rank)));
    plan_.add_wire_up_variables(command.environment, rank);
    RANKRUN_ASSIGN(auto pmi, os::make_socket_pair(SOCK_STREAM));
    if (pmi.second.get() < kLowestPmiFd) {
      RANKRUN_ASSIGN(pmi.second, os::duplicate(pmi.second.get(), kLowestPmiFd));
    }
    RANKRUN_ASSIGN(const os::Pipe output,
                   make_output(streams.output_terminal || plan_.commands.needs_terminal(rank)));
    std::vector<int> agent_ends{pmi.first.get(), output.read.get()};
    command.extra_fd = pmi.second.get();
    command.environment.set("PMI_FD", std::to_string(command.extra_fd));
    command.standard = {STDIN_FILENO, output.write.get(), output.write.get()};

    os::Pipe errors;
    if (!streams.merged) {
      RANKRUN_ASSIGN(errors, make_output(streams.error_terminal));
      command.standard[2] = errors.write.get();
      agent_ends.push_back(errors.read.get());
    }
    os::Pipe input;
    if (!streams.input_ranks.contains(rank)) {
      command.standard[0] = STDOUT_FILENO;  // which is /dev/null here
    } else if (passes_on_input_) {
      processes_.note_job_input(STDIN_FILENO);
    } else {
      RANKRUN_ASSIGN(input, os::make_pipe());
      command.standard[0] = input.read.get();
      agent_ends.push_back(input.write.get());
      processes_.note_job_input(input.read.get());
    }
    if (plan_.commands.policy().has_hooks()) {
      os::write_all(command.standard[1], hooks_.printed(rank));
      if (!epilog_output_) {
        RANKRUN_ASSIGN(epilog_output_, os::duplicate(command.standard[2]));
      }
    }
    // First, so that what the rank writes outlasts this process if it is killed at once.
    tell({KeeperEvent::Kind::kStarting, rank}, {}, agent_ends);
    RANKRUN_ASSIGN(const pid_t pid, os::spawn(command));
    running_[pid] = rank;
    tell({KeeperEvent::Kind::kStarted, rank, pid});
    return {};
  }

  void wait_for_news(Duration longest, bool may_reap = true) {
    std::array<pollfd, 2> watched{
        {{child_signals_.get(), POLLIN, 0}, {agent_gone_ ? -1 : socket_, POLLIN, 0}}};
    if (poll(watched.data(), watched.size(), static_cast<int>(longest.count())) <= 0) return;
    if (watched[0].revents != 0) {
      signalfd_siginfo info{};
      os::now();
      if (read(child_signals_.get(), &info, sizeof info) > 0 && may_reap) reap();
    }
    if (watched[1].revents != 0) take_order();
  }

  // Returns whether any child is left.
  bool reap() {
    int status = 0;
    rusage usage{};
    pid_t pid = 0;
    while ((pid = wait4(-1, &status, WNOHANG, &usage)) > 0) {
      if (const auto rank = running_.extract(pid)) {
        hooks_.note_exit(rank.mapped(), status);
        tell({KeeperEvent::Kind::kExited, rank.mapped(), pid, status, usage.ru_maxrss,
              (usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) * 1000 +
                  (usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) / 1000});
      }
    }
    return pid == 0;
  }

  void take_order() {
    os::Packet packet;
    const os::Transfer got = os::receive_packet(socket_, packet);
    if (got.would_block) return;
    agent_gone_ = got.is_closed();
    const auto order =
        agent_gone_ ? KeeperOrder{KeeperOrder::Kind::kKill} : packet_value<KeeperOrder>(packet.bytes);
    if (order.kind != KeeperOrder::Kind::kSignal) {
      end(order);
    } else if (order.signal_number == SIGSTOP || order.signal_number == SIGCONT) {
      suspended_ = order.signal_number == SIGSTOP;
      processes_.signal_all(order.signal_number);
    } else if (!was_sent_to_everyone(order.signal_number)) {
      for (const auto& [pid, rank] : running_) kill(pid, order.signal_number);
    }
  }

  // Some schedulers signal every process of a job, and others only the one they started. If this process got
  // the signal, so did the ranks, and the orders that it causes must not repeat it.
  bool was_sent_to_everyone(int number) {
    sigset_t only;
    sigemptyset(&only);
    sigaddset(&only, number);
    const timespec at_once{};
    if (sigtimedwait(&only, nullptr, &at_once) == number) echo_ends_at_[number] = os::now() + kEchoTime;
    return echo_ends_at_.contains(number) && os::now() < echo_ends_at_[number];
  }

  void end(const KeeperOrder& order) {
    (order.kind == KeeperOrder::Kind::kKill ? killing_ : terminating_) = true;
    // A prolog is abandoned by itself, and the order may arrive after the epilogs of a failed job have begun.
    if (std::exchange(suspended_, false) && in_hooks_) processes_.signal_all(SIGCONT);
    if (in_hooks_) return;
    segments_.look_for(mpi_processes);
    if (order.kind == KeeperOrder::Kind::kTerminate)
      return processes_.terminate(order.spares_strays, was_sent_to_everyone(SIGTERM));
    processes_.kill(order.spares_strays);
    // Whatever killed the agent may be about to kill this process too.
    if (agent_gone_) remove_directory();
  }

  void remove_directory() {
    segments_.add(Segments::recorded_in(plan_.directory));
    os::remove_tree(plan_.directory);
  }

  void wait_for_strays() {
    processes_.begin_wait();
    for (Duration pause = kShortestLookPause; reap();
         pause = std::min(pause + pause / 4, kLongestLookPause)) {
      const JobProcesses::Verdict verdict = processes_.review();
      if (verdict.is_over) return;
      if (verdict.is_patient) tell_waiting(verdict.strays);
      wait_for_news(verdict.is_patient ? pause : kShortestLookPause);
      wait_while_suspended();
    }
  }

  const KeeperPlan& plan_;
  int socket_;
  bool passes_on_input_;
  Hooks hooks_;
  JobProcesses processes_;
  std::map<pid_t, Rank>& running_;
  Segments segments_;
  os::Fd epilog_output_;  // the first rank's stderr
  os::Fd child_signals_;
  std::set<std::pair<wire::Casualty::Kind, std::string>> told_casualties_;
  Instant told_waiting_at_{};
  bool told_no_strays_ = true;
  std::map<int, Instant> echo_ends_at_;
  bool suspended_ = false;
  bool terminating_ = false;
  bool killing_ = false;
  bool agent_gone_ = false;
  bool in_hooks_ = false;
};

}  // namespace

void run_keeper(const KeeperPlan& plan, int socket) {
  // Away from the terminal and the launcher's process group: what is aimed at those must miss the job.
  setsid();
  sigset_t all;
  sigfillset(&all);
  sigprocmask(SIG_BLOCK, &all, nullptr);
  os::adopt_orphans();
  os::rename_process("rank-keeper");  // pkill rankrun must spare the one process that can clean up afterwards
  os::close_private_descriptors(socket);
  // If this process gets stuck, whoever reads rankrun's output must not be kept waiting for its end.
  if (const auto nothing = os::open_file("/dev/null", O_RDONLY)) {
    for (const int fd : {STDOUT_FILENO, STDERR_FILENO}) dup2(nothing->get(), fd);
  }
  const bool has_callers_input = take_caller_descriptors(plan.streams, socket);
  KeeperProcess(plan, socket, has_callers_input).run();
  _exit(0);
}

}  // namespace rankrun::ranks
