#include "pool/pool_server.h"

#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "agent/signal_sorter.h"
#include "frontend/own_tree.h"
#include "job/grace.h"
#include "job/pool_scheduler.h"
#include "os/files.h"
#include "os/foreground.h"
#include "os/host.h"
#include "os/limits.h"
#include "os/local_socket.h"
#include "os/network.h"
#include "pool/pool_client.h"

namespace rankrun::pool {
namespace {

// Clients that are stopped by the same Ctrl-Z get this long to have their ranks stopped.
constexpr Duration kTimeToSuspendJobs{300};
// For jobs that outlast the command, beyond their own grace.
constexpr Duration kTimeToEndJobs = std::chrono::seconds(30);

void complain(const Error& error) { os::write_all(STDERR_FILENO, render(error)); }

// An agent under srun has the pool's environment as its node has changed it, and passes those changes on.
// Where a job differs from the pool, that is the job's own doing, and the agent's value is out of date.
void keep_own_variables(plan::JobSpec& job, const Environment& of_pool) {
  const Environment& of_job = job.inherited.environment;
  for (const std::string& entry : of_job.entries()) {
    const std::string_view name = Environment::name_of(entry);
    if (of_pool.get(name) != of_job.get(name)) job.node_variables.withheld.emplace_back(name);
  }
  for (const std::string& entry : of_pool.entries()) {
    const std::string_view name = Environment::name_of(entry);
    if (!of_job.has(name)) job.node_variables.withheld.emplace_back(name);
  }
}

std::vector<uint32_t> slots_of(const plan::Inventory& inventory, const cli::Request& request) {
  std::vector<uint32_t> slots = inventory.capacities();
  if (request.ranks_per_host) std::ranges::fill(slots, *request.ranks_per_host);
  return slots;
}

class Pool {
 public:
  Pool(os::Loop& loop, os::Signals& signals, const cli::Request& request, const Environment& caller,
       const frontend::TreePlan& plan, std::vector<std::string> command)
      : loop_(loop),
        signals_(signals),
        request_(request),
        environment_(caller),
        inventory_(plan.hosts.inventory),
        folded_names_(plan.names.fold(plan.names.all())),
        command_(std::move(command)),
        tree_(loop, signals, request, plan),
        scheduler_(slots_of(inventory_, request),
                   {[this](uint64_t client, const wire::Envelope& envelope) { to_client(client, envelope); },
                    [this](wire::Envelope envelope) { tree_.send(std::move(envelope)); }}),
        suspension_(loop, [this] { os::stop_self(is_stopped_at_terminal_); }),
        last_call_(loop, [this] { shut_down(); }) {
    signals.on_signal([this](os::CaughtSignal caught) { on_signal(caught); });
  }

  [[noreturn]] void run() {
    const auto log = [this](const std::string& text) {
      if (request_.verbose) complain({text});
    };
    const auto waiting = [said = false](const std::string& text) mutable {
      if (text.empty() || said) return;
      said = true;
      complain({text});
    };
    tree_.start_all(
        {[this](wire::Envelope envelope) { from_tree(std::move(envelope)); }, complain, waiting, log,
         [this] { exit(); }, [](const std::string& text) { os::write_all(STDOUT_FILENO, text); }},
        [this](const std::optional<job::Cause>& failure) { on_agents_up(failure); });
    loop_.run();
    exit();
  }

 private:
  struct Client {
    std::unique_ptr<links::Link> link;
    std::optional<pid_t> pid;
  };

  void on_agents_up(const std::optional<job::Cause>& failure) {
    if (failure) {
      close(failure->status);  // the tree has said why
      return;
    }
    const Result<> opened = open();
    if (opened) return;
    complain(opened.error());
    close(opened.error().status);
  }

  // Listens for clients, and runs the command.
  Result<> open() {
    for (const auto& [alias, main] : tree_.names().main_hosts()) {
      scheduler_.join_hosts(alias, main);
      aliases_.push_back({alias, main});
    }
    const std::string name = "rankrun.pool." + to_hex(os::random_bytes(8));
    RANKRUN_ASSIGN(os::Fd socket, os::listen_locally(name));
    listener_ = std::make_unique<os::Watch>(loop_, std::move(socket), [this] { admit(); });
    Environment environment = environment_;
    environment.set(frontend::kPoolVariable, name);
    RANKRUN_ASSIGN(command_pid_, os::start_in_foreground(command_, environment));
    os::use_all_open_files();                  // only now, so that the command keeps the caller's limit
    os::keep_inherited_descriptors_private();  // each job brings its own
    signals_.watch_child(command_pid_, [this](int wait_status) {
      died_of_interrupt_ = WIFSIGNALED(wait_status) && WTERMSIG(wait_status) == SIGINT;
      close(os::exit_status_of(wait_status));
    });
    return {};
  }

  void admit() {
    auto socket = os::accept_from(listener_->fd());
    if (!socket) listener_->want_read(false);  // out of descriptors, until a client leaves
    if (!socket || !*socket || os::peer_user(socket->get()) != geteuid()) return;
    const uint64_t client = ++last_client_;
    const auto on_message = [this, client](wire::Envelope envelope) {
      from_client(client, std::move(envelope));
    };
    const auto on_closed = [this, client](const std::string&) {
      links::discard(loop_, std::move(clients_.extract(client).mapped().link));
      scheduler_.client_gone(client);
      if (!status_) listener_->want_read(true);
      if (status_ && clients_.empty()) shut_down();
    };
    clients_[client].pid = os::peer_process(socket->get());
    clients_[client].link =
        std::make_unique<links::Link>(loop_, std::move(*socket), os::Fd(), wire::Side::kParent,
                                      pool_link_key(), links::Link::Events{on_message, on_closed});
  }

  void from_client(uint64_t client, wire::Envelope envelope) {
    if (std::holds_alternative<wire::Hello>(envelope.message)) {
      to_client(client,
                {wire::kTree, wire::PoolOffer{folded_names_, scheduler_.slots(), inventory_.starter,
                                              inventory_.scheduler, inventory_.node_variables, aliases_}});
      return;
    }
    auto* prepare = std::get_if<wire::Prepare>(&envelope.message);
    if (prepare != nullptr) longest_grace_ = std::max(longest_grace_, prepare->spec->grace.time);
    if (prepare != nullptr && !inventory_.scheduler.empty()) {
      plan::JobSpec job = *prepare->spec;

      for (plan::SoftLimit& limit : job.inherited.limits)
        limit.is_changed_in_pool = limit.value != os::initial_limit(limit.resource);
      if (job.node_variables.follows_changes) keep_own_variables(job, environment_);
      prepare->spec = Shared(std::move(job));
    }
    scheduler_.from_client(client, std::move(envelope));
  }

  void to_client(uint64_t client, const wire::Envelope& envelope) {
    if (const auto found = clients_.find(client); found != clients_.end()) found->second.link->send(envelope);
  }

  void from_tree(wire::Envelope envelope) {
    if (const auto* lost = std::get_if<wire::HostLost>(&envelope.message);
        lost != nullptr && command_pid_ != 0) {
      complain({"the pool has " + job::explain_loss(*lost, tree_.names()).message, "It goes on without it."});
    }
    if (const auto* terminated = std::get_if<wire::Terminated>(&envelope.message))
      is_ended_by_scheduler_ |= terminated->by_scheduler;
    scheduler_.from_tree(std::move(envelope));
  }

  void on_signal(os::CaughtSignal caught) {
    if (caught.number == SIGTSTP) {
      is_stopped_at_terminal_ = caught.from_terminal;
      suspension_.start(kTimeToSuspendJobs);
    } else if (command_pid_ == 0) {
      if (os::is_ending_signal(caught.number)) tree_.cancel(job::explain_interruption(caught.number));
    } else if (!caught.from_terminal && !status_) {
      kill(command_pid_, caught.number);  // the terminal's signals reach it by themselves
    }
    is_ended_by_scheduler_ |=
        caught.number == SIGTERM && agent::is_from_scheduler(caught, !inventory_.scheduler.empty());
    interrupted_at_terminal_ |= caught.number == SIGINT && caught.from_terminal;
  }

  void close(int status) {
    status_ = status;
    if (listener_) listener_->close();
    // Each ends its job as it would outside a pool, so that the ranks get their grace and are heard.
    for (const auto& [id, client] : clients_) {
      if (!client.pid) continue;
      kill(*client.pid, SIGCONT);  // first, so that it cannot reach one that is already exiting
      kill(*client.pid, SIGTERM);
    }
    if (!is_ended_by_scheduler_) last_call_.start(longest_grace_ + kTimeToEndJobs);
    if (clients_.empty()) shut_down();
  }

  void shut_down() {
    if (is_shutting_down_) return;
    is_shutting_down_ = true;
    tree_.shut_down({});
  }

  [[noreturn]] void exit() const {
    if (died_of_interrupt_ && interrupted_at_terminal_) os::die_of(SIGINT);
    os::exit_now(status_.value_or(kStatusOwnFailure));
  }

  os::Loop& loop_;
  os::Signals& signals_;
  const cli::Request& request_;
  const Environment& environment_;
  const plan::Inventory& inventory_;
  std::string folded_names_;
  std::vector<std::string> command_;
  frontend::OwnTree tree_;
  job::PoolScheduler scheduler_;
  std::vector<wire::HostAlias> aliases_;
  os::Timer suspension_;
  os::Timer last_call_;
  std::unique_ptr<os::Watch> listener_;
  std::map<uint64_t, Client> clients_;
  uint64_t last_client_ = 0;
  pid_t command_pid_ = 0;
  std::optional<int> status_;
  Duration longest_grace_ = job::kOutsideSignalGrace;
  bool is_ended_by_scheduler_ = false;
  bool is_stopped_at_terminal_ = false;
  bool is_shutting_down_ = false;
  bool died_of_interrupt_ = false;
  bool interrupted_at_terminal_ = false;
};

}  // namespace

void serve(os::Loop& loop, os::Signals& signals, const cli::Request& request, const Environment& caller,
           const frontend::TreePlan& plan, std::vector<std::string> command) {
  Pool(loop, signals, request, caller, plan, std::move(command)).run();
}

}  // namespace rankrun::pool
