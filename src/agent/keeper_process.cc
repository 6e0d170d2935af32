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

#include "agent/hooks.h"
#include "agent/keeper_protocol.h"
#include "agent/leftovers.h"
#include "os/files.h"
#include "os/loop.h"
#include "os/packet.h"
#include "os/processes.h"
#include "os/terminal.h"

namespace rankrun::agent {
namespace {

// A stray may be a filter that is still writing a rank's output. It gets this long to finish, and as long
// again after SIGTERM.
constexpr Duration kStrayPatience{200};
constexpr Duration kKillRound{20};
constexpr Duration kEchoTime{500};
constexpr Duration kForever{-1};

class KeeperProcess {
 public:
  KeeperProcess(const KeeperPlan& plan, int socket)
      : plan_(plan),
        socket_(socket),
        hooks_(plan.commands, [this](Duration longest) { return wait_for_hooks(longest); }) {
    sigset_t children;
    sigemptyset(&children);
    sigaddset(&children, SIGCHLD);
    child_signals_ = os::Fd(signalfd(-1, &children, SFD_CLOEXEC | SFD_NONBLOCK));
  }

  void run() {
    const time_t started_at = time(nullptr);
    start_ranks();
    while (!running_.empty()) wait_for_news(kForever);
    if (!plan_.keep_strays) {
      end_strays();
    } else {
      end_rank_groups();
    }
    if (plan_.commands.policy().has_hooks()) run_epilogs();
    os::remove_tree(plan_.directory);
    remove_abandoned_segments(started_at);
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

  void start_ranks() {
    if (const auto failure = hooks_.run_prologs()) return tell_not_started(failure->rank, failure->error);
    for (const Rank rank : plan_.ranks) {
      wait_for_news(Duration(0));
      while (suspended_ && !terminating_ && !killing_) wait_for_news(kForever);
      if (terminating_ || killing_) return;
      if (const auto started = start(rank); !started) return tell_not_started(rank, started.error());
    }
  }

  // Returns whether the job goes on.
  bool wait_for_hooks(Duration longest) {
    wait_for_news(longest, false);
    return !terminating_ && !killing_;
  }

  void run_epilogs() {
    in_epilogs_ = true;
    const std::string report = hooks_.run_epilogs();
    in_epilogs_ = false;
    // A reader that is stuck must not keep the job alive.
    if (epilog_output_) {
      os::set_nonblocking(epilog_output_.get());
      os::write_some(epilog_output_.get(), report);
      epilog_output_.close();
    }
    if (!plan_.keep_strays) end_strays();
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
    RANKRUN_ASSIGN(const auto pmi, os::make_socket_pair(SOCK_STREAM));
    RANKRUN_ASSIGN(const os::Pipe output, make_output(streams.output_terminal));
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
    if (is_fed_input(streams, rank)) {
      RANKRUN_ASSIGN(input, os::make_pipe());
      command.standard[0] = input.read.get();
      agent_ends.push_back(input.write.get());
    } else if (!streams.input_ranks.contains(rank)) {
      if (!nothing_) {
        RANKRUN_ASSIGN(nothing_, os::open_file("/dev/null", O_RDONLY));
      }
      command.standard[0] = nothing_.get();
    }

    if (plan_.commands.policy().has_hooks()) {
      os::write_all(command.standard[1], hooks_.printed(rank));
      if (!epilog_output_) {
        RANKRUN_ASSIGN(epilog_output_, os::duplicate(command.standard[2]));
      }
    }
    RANKRUN_ASSIGN(const pid_t pid, os::spawn(command));
    running_[pid] = rank;
    tell({KeeperEvent::Kind::kStarted, rank, pid}, {}, agent_ends);
    return {};
  }

  void wait_for_news(Duration longest, bool may_reap = true) {
    std::array<pollfd, 2> watched{
        {{child_signals_.get(), POLLIN, 0}, {agent_gone_ ? -1 : socket_, POLLIN, 0}}};
    if (poll(watched.data(), watched.size(), static_cast<int>(longest.count())) <= 0) return;
    if (watched[0].revents != 0) {
      signalfd_siginfo info{};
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
    if (order.kind == KeeperOrder::Kind::kKill) {
      killing_ = true;
      signal_groups(SIGKILL);
      // Whatever killed the agent may be about to kill this process too.
      if (agent_gone_) os::remove_tree(plan_.directory);
    } else if (order.kind == KeeperOrder::Kind::kTerminate) {
      terminating_ = true;
      terminate_all();
    } else if (order.signal_number == SIGSTOP || order.signal_number == SIGCONT) {
      suspended_ = order.signal_number == SIGSTOP;
      signal_all(order.signal_number);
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

  void signal_groups(int number) {
    for (const auto& [pid, rank] : running_) {
      if (kill(-pid, number) != 0 || getpgid(pid) != pid) kill(pid, number);  // it may have left its group
      if (number == SIGTERM || number == SIGKILL) signalled_groups_.push_back(pid);
    }
  }

  // Each process once. Groups go first, since a signal to a group cannot miss a child that is being forked.
  void signal_all(int number) {
    signal_groups(number);
    // The order to end a job that failed may arrive after its epilogs have begun.
    if (plan_.keep_strays || in_epilogs_) return;
    for (const pid_t pid : os::descendants_of(getpid())) {
      if (!running_.contains(pid) && !running_.contains(getpgid(pid))) kill(pid, number);
    }
  }

  void terminate_all() {
    if (!was_sent_to_everyone(SIGTERM)) signal_all(SIGTERM);
    if (std::exchange(suspended_, false)) signal_all(SIGCONT);
  }

  // Returns whether any child is left.
  bool wait_for_strays(Duration patience) {
    const Instant deadline = os::now() + patience;
    while (reap()) {
      const Duration left = deadline - os::now();
      if (killing_ || left <= Duration(0)) return true;
      wait_for_news(left);
    }
    return false;
  }

  void end_strays() {
    // A wrapper script dies of SIGTERM at once. The program under it still gets the whole grace time.
    while (terminating_ && !killing_ && reap()) wait_for_news(kForever);
    if (!wait_for_strays(kStrayPatience)) return;
    if (!killing_) terminate_all();
    wait_for_strays(kStrayPatience);
    while (reap()) {
      bool reached_any = false;
      for (const pid_t pid : os::descendants_of(getpid()))
        reached_any |= kill(pid, SIGKILL) == 0 || errno != EPERM;
      if (!reached_any) return;  // all that is left runs as another user
      wait_for_news(kKillRound);
    }
  }

  // --keep-strays spares what a rank leaves, but not the program under a wrapper that the job's end killed.
  void end_rank_groups() {
    const auto is_empty = [](pid_t group) { return kill(-group, 0) != 0; };
    while (!killing_ && !signalled_groups_.empty()) {
      wait_for_news(kKillRound);
      std::erase_if(signalled_groups_, is_empty);
    }
    for (const pid_t group : signalled_groups_) kill(-group, SIGKILL);
  }

  const KeeperPlan& plan_;
  int socket_;
  Hooks hooks_;
  os::Fd epilog_output_;  // the first rank's stderr
  os::Fd child_signals_;
  os::Fd nothing_;
  std::map<pid_t, Rank> running_;
  std::vector<pid_t> signalled_groups_;
  std::map<int, Instant> echo_ends_at_;
  bool suspended_ = false;
  bool terminating_ = false;
  bool killing_ = false;
  bool agent_gone_ = false;
  bool in_epilogs_ = false;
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
  KeeperProcess(plan, socket).run();
  _exit(0);
}

}  // namespace rankrun::agent
