#include "pool/pool_server.h"

#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "agent/signal_sorter.h"
#include "base/shell_words.h"
#include "frontend/own_tree.h"
#include "inspect/control_port.h"
#include "job/grace.h"
#include "job/pool_scheduler.h"
#include "os/clock.h"
#include "os/files.h"
#include "os/foreground.h"
#include "os/host.h"
#include "os/limits.h"
#include "os/local_socket.h"
#include "os/network.h"
#include "plan/gpus.h"
#include "pool/hardware_survey.h"
#include "pool/pool_link.h"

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
       const frontend::TreePlan& plan, Owner owner)
      : loop_(loop),
        signals_(signals),
        request_(request),
        environment_(caller),
        inventory_(plan.hosts.inventory),
        folded_names_(plan.names.fold(plan.names.all())),
        owner_(std::move(owner)),
        tree_(loop, signals, request, plan),
        scheduler_(slots_of(inventory_, request),
                   {[this](uint64_t client, const wire::Envelope& envelope) { to_client(client, envelope); },
                    [this](wire::Envelope envelope) { tree_.send(std::move(envelope)); },
                    [this] { survey_.start(inventory_, environment_); }, os::now}),
        survey_(loop, tree_, scheduler_.slots(), request.tree.start_timeout,
                std::bind_front(&Pool::on_surveyed, this)),
        suspension_(loop, [this] { os::stop_self(is_stopped_at_terminal_); }),
        last_call_(loop, [this] { shut_down(); }) {
    signals.on_signal([this](os::CaughtSignal caught) { on_signal(caught); });
  }

  [[noreturn]] void run() {
    os::use_all_open_files();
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
    port_ = inspect::ControlPort::open(loop_, id_, [this](const wire::Query& query) { on_query(query); });
    RANKRUN_TRY(owner_.sweep ? tell_sweep(name) : run_command(name));
    os::keep_inherited_descriptors_private();  // each job brings its own
    most_clients_ = room_for_clients();
    return {};
  }

  Result<> run_command(const std::string& name) {
    Environment environment = environment_;
    environment.set(frontend::kPoolVariable, name);
    RANKRUN_ASSIGN(command_pid_, os::start_in_foreground(owner_.command, environment));
    signals_.watch_child(command_pid_, [this](int wait_status) {
      died_of_interrupt_ = WIFSIGNALED(wait_status) && WTERMSIG(wait_status) == SIGINT;
      close(os::exit_status_of(wait_status));
    });
    return {};
  }

  Result<> tell_sweep(const std::string& name) {
    command_pid_ = getppid();
    if (const int error = os::write_all(owner_.sweep.get(), name); error != 0)
      return os::system_failure("reach the sweep", error);
    sweep_ = std::make_unique<os::Watch>(loop_, std::move(owner_.sweep), [this] {
      sweep_->close();
      close(0);
    });
    return {};
  }

  // Ranks that run here take their descriptors from this process, and jobs that only wait must leave them
  // those.
  size_t room_for_clients() const {
    constexpr uint64_t kOwn = 32;
    constexpr uint64_t kForSlot = 16;  // a rank's, and a job's
    constexpr uint64_t kEnough = 1 << 20;
    uint64_t reserved = kOwn + inventory_.hosts.size();  // links that move to TCP
    for (HostId host = 0; host < inventory_.hosts.size(); ++host) {
      if (inventory_.hosts[host].is_own) reserved += kForSlot * scheduler_.slots()[host];
    }
    const uint64_t spare = os::spare_descriptors(kEnough);
    const uint64_t unreserved = spare - std::min(spare, reserved);
    return std::max({unreserved, spare / kForSlot, uint64_t{1}});
  }

  void on_surveyed(const HardwareSurvey::Found& found, const IdSet& silent) {
    if (!silent.empty()) {
      complain({format("{} did not list its cores and GPUs within {} (--start-timeout)",
                       tree_.names().fold(silent), seconds_text(request_.tree.start_timeout)),
                "The pool gives out no GPUs there."});
    }
    scheduler_.hardware_found(found);
    for (const wire::Query& query : std::exchange(held_queries_, {})) on_query(query);
  }

  void on_query(const wire::Query& query) {
    using enum wire::Query::Kind;
    if (query.kind == kStatus && !survey_.is_done()) {
      held_queries_.push_back(query);
      survey_.start(inventory_, environment_);
      return;
    }
    wire::Answer answer{.request_id = query.request_id};
    if (query.kind != kStatus && query.kind != kSummary)
      answer.error = Error{"it is a pool, and has no ranks of its own", "rankctl ps lists its jobs."};
    IdSet hosts = tree_.names().all();
    for (const wire::HostAlias& alias : aliases_) hosts.remove(alias.alias);
    answer.job = {.id = id_,
                  .command = command_text(owner_.command),
                  .launch_host = os::host_name(),
                  .pid = getpid(),
                  .state = "pool",
                  .elapsed = os::now() - began_at_,
                  .host_names = folded_names_,
                  .hosts = hosts};
    if (query.kind == kStatus) answer.pool = scheduler_.view();
    port_->answer(answer);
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
    if (clients_.size() + 1 >= most_clients_) listener_->want_read(false);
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
    }
    // A list that it has only inherited from the pool says nothing of other hosts, whose scheduler may give
    // them another.
    if (auto* claim = std::get_if<plan::SlotClaim>(&envelope.message);
        claim != nullptr && !claim->listed_gpus.empty() &&
        claim->listed_gpus == plan::listed_gpus(environment_))
      claim->listed_gpus.clear();
    auto* prepare = std::get_if<wire::Prepare>(&envelope.message);
    if (prepare != nullptr) longest_grace_ = std::max(longest_grace_, prepare->spec->grace.time);
    // The watch on the links is the whole pool's, so a job may not overrule what was chosen for it.
    if (prepare != nullptr && prepare->spec->strict_timeout && request_.is_lost_timeout_chosen) {
      plan::JobSpec job = *prepare->spec;
      job.strict_timeout = request_.tree.lost_timeout;
      prepare->spec = Shared(std::move(job));
    }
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
    survey_.receive(envelope);
    scheduler_.from_tree(std::move(envelope));
  }

  void on_signal(os::CaughtSignal caught) {
    if (caught.number == SIGTSTP) {
      is_stopped_at_terminal_ = caught.from_terminal;
      suspension_.start(kTimeToSuspendJobs);
    } else if (command_pid_ == 0) {
      if (os::is_ending_signal(caught.number)) tree_.cancel(job::explain_interruption(caught.number));
    } else if (sweep_ && caught.number != SIGTERM) {
      return;  // it was most likely sent to the process group, and the sweep must not get it twice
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
      if (!client.pid || sweep_) continue;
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
  Owner owner_;
  std::string id_ = std::string(inspect::kPoolIdPrefix) + to_hex(os::random_bytes(2));
  Instant began_at_ = os::now();
  frontend::OwnTree tree_;
  job::PoolScheduler scheduler_;
  HardwareSurvey survey_;
  std::vector<wire::HostAlias> aliases_;
  os::Timer suspension_;
  os::Timer last_call_;
  std::unique_ptr<os::Watch> listener_;
  std::unique_ptr<os::Watch> sweep_;
  std::unique_ptr<inspect::ControlPort> port_;
  std::vector<wire::Query> held_queries_;  // until the GPUs are known
  std::map<uint64_t, Client> clients_;
  size_t most_clients_ = 0;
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
           const frontend::TreePlan& plan, Owner owner) {
  Pool(loop, signals, request, caller, plan, std::move(owner)).run();
}

}  // namespace rankrun::pool
