#include "step/task.h"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>

#include "os/files.h"
#include "os/helper_process.h"
#include "os/local_socket.h"
#include "os/packet_channel.h"
#include "os/processes.h"
#include "os/signals.h"
#include "os/stack_reader.h"
#include "ranks/rank_processes.h"
#include "ranks/rank_stacks.h"
#include "ranks/rank_starter.h"
#include "step/step_agent.h"
#include "wire/channel.h"
#include "wire/task_messages.h"

namespace rankrun::step {
namespace {

constexpr Duration kUntilNews{-1};
constexpr Duration kTimeBetweenLooks{20};
// Slurm signals a step's processes one by one, so the program may die before this process has its own signal.
constexpr Duration kTimeForSameSignal{50};

// Whichever task first takes the socket's name starts the agent.
Result<os::Fd> reach_agent(const TaskStart& start) {
  constexpr int kMostTries = 1000;
  const std::string name =
      "rankrun.step." + wire::keyed_name(start.ticket.key, std::to_string(start.node.id));
  if (auto listener = os::listen_locally(name, SOCK_SEQPACKET)) {
    const std::vector<pid_t> siblings = os::children_of(getppid());
    RANKRUN_TRY(os::fork_daemon("rankrun", [&] { run_step_agent(start, std::move(*listener), siblings); }));
  }
  auto socket = os::connect_locally(name, SOCK_SEQPACKET);
  // The task that has the name may not be listening yet.
  for (int tries = 1; !socket && tries < kMostTries; ++tries) {
    usleep(static_cast<useconds_t>(tries * 20));
    socket = os::connect_locally(name, SOCK_SEQPACKET);
  }
  if (!socket) return fail(located("this node's agent cannot be reached", socket.error()));
  if (os::peer_user(socket->get()) != geteuid())
    return fail("another user has taken the name of this node's agent");
  os::set_blocking(socket->get());
  return socket;
}

// Slurm runs a program by its absolute path, and a script sees that as $0.
void name_as_slurm_does(os::Command& command, const plan::Program& program) {
  if (command.arguments != program.arguments) return;  // it is run through sh
  if (command.path.starts_with('.'))
    command.path = os::current_directory().value_or(".") + "/" + command.path;
  command.arguments.front() = command.path;
}

// A task whose exec fails exits with the errno.
int slurm_status_for(const Error& error) {
  if (error.status == kStatusNotFound) return ENOENT;
  return error.status == kStatusNotExecutable ? EACCES : error.status;
}

[[noreturn]] void end_like(int wait_status) {
  if (WIFEXITED(wait_status)) os::exit_now(WEXITSTATUS(wait_status));
  const rlimit no_core{0, 0};  // it could overwrite the program's
  setrlimit(RLIMIT_CORE, &no_core);
  prctl(PR_SET_DUMPABLE, 0);  // nor for a core_pattern that is a pipe
  std::signal(WTERMSIG(wait_status), SIG_DFL);
  os::die_of(WTERMSIG(wait_status));
}

// It has no event loop: run() goes through the stages, and every wait is a wait_for_news().
class Task {
 public:
  Task(const TaskStart& start, os::Fd socket)
      : start_(start), host_(start.host()), socket_(std::move(socket)), channel_(socket_.get()) {
    host_.only_rank = start.rank;
    exit_.rank = start.rank;
  }

  [[noreturn]] void run() {
    tell(wire::TaskHello{start_.rank, getpid(), host_.cpus});
    while (!setup_ && !is_ending_ && !channel_.is_closed()) wait_for_news(kUntilNews);
    const Result<> started = start_program();
    if (!started) {
      os::write_all(STDERR_FILENO,
                    render(located(format("rank {} on {}", start_.rank, host_.name), started.error())));
      exit_.wait_status = W_EXITCODE(slurm_status_for(started.error()), 0);
    }
    while (is_running()) wait_for_news(kUntilNews);
    const bool died_of_term = WIFSIGNALED(exit_.wait_status) && WTERMSIG(exit_.wait_status) == SIGTERM;
    wait_for_news(died_of_term && !is_terminated_ && !is_ending_ ? kTimeForSameSignal : Duration(0));
    tell(exit_);
    if (processes_ && is_ending_) wait_for_leftovers();
    if (hooks_) run_epilogs();

    tell(wire::KeeperFinished{});
    while (!channel_.is_closed()) wait_for_news(kUntilNews);
    if (chosen_status_) os::exit_now(*chosen_status_);
    end_like(exit_.wait_status);
  }

 private:
  // ---- The stages ----

  Result<> start_program() {
    if (is_ending_) return {};
    if (!setup_) return fail("this node's agent has gone");
    spec_ = start_.job(*setup_->spec);
    wire::Findings findings;  // the agent reports the same
    RANKRUN_ASSIGN(commands_, ranks::RankCommands::prepare(spec_, host_, findings));
    const auto wait = [this](Duration longest) {
      wait_for_news(longest);
      return !is_ending_;
    };
    hooks_.emplace(*commands_, wait, ranks::Hooks::Scope::kRanks, setup_->exports);
    if (const auto failure = hooks_->run_prologs()) return fail(failure->error);
    if (is_ending_) return {};
    os::write_all(STDOUT_FILENO, setup_->printed + hooks_->printed(start_.rank));

    RANKRUN_ASSIGN(os::Command command, commands_->command_for(start_.rank, hooks_->exports(start_.rank)));
    name_as_slurm_does(command, spec_.programs.front());
    command.stays_in_group = true;  // some sites' Slurm knows a step's processes by that
    ranks::PmiConnection pmi;
    if (spec_.is_wired_up()) {
      ranks::lead_to_pmix(command, start_.rank, setup_->wire_up_variables);
      RANKRUN_ASSIGN(pmi, spec_.has_pmi_ports() ? ranks::lead_to_pmi_port(command, start_.rank)
                                                : ranks::lead_to_pmi_socket(command));
    }
    take_over_signals();
    os::adopt_orphans();
    RANKRUN_ASSIGN(exit_.pid, os::spawn(command));
    processes_.emplace(spec_.grace.time, false, [this](const wire::Casualty& casualty) { tell(casualty); });
    processes_->ranks()[exit_.pid] = start_.rank;
    processes_->note_job_input(STDIN_FILENO);
    tell(wire::RankStarted{start_.rank, exit_.pid},
         pmi.agent_end ? std::vector{pmi.agent_end.get()} : std::vector<int>());
    // Slurm must see it when the program closes these.
    for (const int fd : {STDIN_FILENO, STDOUT_FILENO}) os::replace_with_null(fd);
    return {};
  }

  // Until now a signal has ended this process, as it would have ended the program.
  void take_over_signals() {
    os::block_all_signals();
    sigset_t watched;
    sigemptyset(&watched);
    for (const int number : {SIGCHLD, SIGTERM, SIGCONT}) sigaddset(&watched, number);
    signals_ = os::Fd(signalfd(-1, &watched, SFD_CLOEXEC | SFD_NONBLOCK));
  }

  bool is_running() { return processes_ && !processes_->ranks().empty(); }

  // Only after rankrun has ended the program. What a program leaves by itself is Slurm's to end.
  void wait_for_leftovers() {
    processes_->begin_wait();
    while (reap() && !processes_->review().is_over) wait_for_news(kTimeBetweenLooks);
  }

  void run_epilogs() {
    if (processes_) hooks_->note_exit(start_.rank, exit_.wait_status);
    processes_.reset();  // Hooks waits for its own children
    os::write_all(STDERR_FILENO, hooks_->run_epilogs());
  }

  // ---- Waiting ----

  void wait_for_news(Duration longest) {
    std::array<pollfd, 2> watched{
        {{signals_.get(), POLLIN, 0}, {channel_.is_closed() ? -1 : socket_.get(), POLLIN, 0}}};
    if (poll(watched.data(), watched.size(), static_cast<int>(longest.count())) <= 0) return;
    if (watched[0].revents != 0) take_signals();
    if (watched[1].revents == 0) return;
    const auto packet = channel_.receive();
    const auto order = wire::decode_task_order(packet ? packet->bytes : "");
    if (order) std::visit([this](const auto& body) { this->obey(body); }, *order);
  }

  void take_signals() {
    os::now();  // while a SIGCONT is still pending
    for (signalfd_siginfo info{}; read(signals_.get(), &info, sizeof info) > 0;) {
      if (info.ssi_signo != SIGTERM) continue;
      is_terminated_ = true;
      tell(wire::Terminated{true});
    }
    if (processes_) reap();
  }

  // Returns whether any child is left.
  bool reap() {
    while (true) {
      const os::Reaped child = os::reap_any_child();
      if (child.pid <= 0) return child.pid == 0;
      if (child.pid != exit_.pid) continue;
      processes_->ranks().clear();
      exit_ = {start_.rank, child.pid, child.wait_status, child.peak_memory_kib, child.cpu_time};
    }
  }

  // ---- Orders ----

  void obey(const wire::TaskSetup& setup) { setup_ = setup; }

  void obey(const wire::End& order) {
    is_ending_ = true;
    if (!processes_) return;
    if (order.kill) {
      processes_->kill(order.spares_strays);
    } else {
      processes_->terminate(order.spares_strays, is_terminated_);
    }
  }

  void obey(const wire::TakeStack& order) {
    const auto reader = is_running() ? os::StackReader::create() : fail("it has exited");
    tell(reader ? ranks::take_stacks(**reader, exit_.pid, order.with_side_stacks)
                : wire::RankStacks{.problem = reader.error().message});
  }

  void obey(const wire::BringOutLines& /*order*/) {
    if (is_running()) ranks::bring_out_whole_lines(ranks::working_process(exit_.pid));
  }

  void obey(const wire::TaskRelease& order) {
    os::write_all(STDERR_FILENO, order.errors);
    chosen_status_ = order.status;
  }

  void tell(const wire::TaskEvent& event, const std::vector<int>& fds = {}) {
    channel_.send(wire::encode_task_event(event), fds);
  }

  const TaskStart& start_;
  plan::HostFacts host_;
  os::Fd socket_;
  os::PacketChannel channel_;
  os::Fd signals_;
  std::optional<wire::TaskSetup> setup_;
  plan::JobSpec spec_;
  std::optional<ranks::RankCommands> commands_;
  std::optional<ranks::Hooks> hooks_;
  std::optional<ranks::JobProcesses> processes_;  // from the program's start until the epilogs
  wire::RankExited exit_;
  std::optional<int> chosen_status_;
  bool is_terminated_ = false;  // by Slurm
  bool is_ending_ = false;      // by rankrun
};

}  // namespace

void run_task(std::vector<std::string> command) {
  const auto give_up = [](const Error& error) {
    os::write_all(STDERR_FILENO, render(located(os::host_name(), error)));
    os::exit_now(error.status);
  };
  const Result<TaskStart> start = read_task_start(std::move(command));
  if (!start) give_up(start.error());
  Result<os::Fd> socket = reach_agent(*start);
  if (!socket) give_up(socket.error());
  // "pkill app", "pgrep -f app" and the like must find only the program.
  os::rename_process("rank-task");
  Task(*start, std::move(*socket)).run();
}

}  // namespace rankrun::step
