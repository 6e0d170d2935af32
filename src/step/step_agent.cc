#include "step/step_agent.h"

#include <sys/socket.h>
#include <unistd.h>

#include "agent/agent.h"
#include "job/job_group.h"
#include "links/dialer.h"
#include "os/host.h"
#include "os/limits.h"
#include "os/network.h"
#include "os/own_variables.h"
#include "ranks/hooks.h"
#include "ranks/keeper_process.h"

namespace rankrun::step {
namespace {

// For the other nodes, once the tasks here have ended. A step in which all have met can be seen by rankctl.
constexpr Duration kTimeForOtherNodes = std::chrono::seconds(2);
// For the front end to close the link, after the last message.
constexpr Duration kTimeToPart = std::chrono::seconds(5);
// More than any host has. The kernel keeps to those that the step may use.
constexpr uint32_t kMostCpus = 8192;

bool needs_front_end(const wire::Message& message) {
  const auto* failure = std::get_if<wire::Failure>(&message);
  return std::holds_alternative<wire::Fence>(message) || std::holds_alternative<plan::Call>(message) ||
         std::holds_alternative<wire::ModexRequest>(message) ||
         (failure != nullptr && failure->kind != wire::Failure::Kind::kUnfinalized);
}

class StepAgent {
 public:
  StepAgent(os::Loop& loop, os::Signals& signals, const TaskStart& start, os::Fd listener,
            const std::vector<pid_t>& siblings)
      : loop_(loop),
        signals_(signals),
        start_(start),
        host_(start.host()),
        tasks_(loop, std::move(listener), start.node.ranks, siblings,
               {.changed = [this] { review(); },
                .wants_wire_up = [this] { on_request(); },
                .terminated = [this] { on_termination(); }}),
        dialer_(loop, start.ticket.addresses, start.ticket.key,
                [this](Result<std::unique_ptr<links::Link>> link) { on_dialled(std::move(link)); }),
        patience_timer_(loop, [this] { part(); }),
        parting_timer_(loop, [this] { on_link_ended(); }) {}

 private:
  // ---- Before the Welcome ----

  void on_dialled(Result<std::unique_ptr<links::Link>> link) {
    if (!link) {
      is_alone_ = true;
      return end_tasks({link.error().message,
                        "Nodes need a TCP connection to the host where srun runs. A policy's iface and "
                        "port-range choose the network and the ports."});
    }
    link_ = std::move(*link);
    link_->redirect({[this](wire::Envelope envelope) { from_front_end(std::move(envelope)); },
                     [this](const std::string& /*reason*/) { on_link_ended(); }});
    send(wire::Hello{host_.name});
    send(wire::StepReport{start_.node});
  }

  // It blocks while the node's prologs run, and until then there is nothing else to do.
  Result<> set_up(plan::JobSpec of_step) {
    of_step.layout = plan::provisional_layout(start_.node);
    spec_ = start_.job(of_step);
    ranks::StepTasks::Setup setup{.has_pmi_ports = spec_.has_pmi_ports()};
    wire::KeeperPrepared& news = setup.prepared;
    RANKRUN_ASSIGN(commands_, ranks::prepare_commands(spec_, host_, news));
    const auto wait = [](Duration longest) {
      usleep(static_cast<useconds_t>(std::chrono::microseconds(longest).count()));
      return true;
    };
    hooks_.emplace(*commands_, wait, ranks::Hooks::Scope::kNode);
    if (const auto failure = hooks_->run_prologs()) return fail(failure->error);

    Environment variables;
    if (auto port = spec_.is_wired_up() ? pmix::open_port() : os::Fd(); port && *port) {
      const uint16_t number = os::Endpoint::local_end_of(port->get()).value_or(os::Endpoint()).port();
      pmix::add_client_variables(variables, spec_.id, host_, number, start_.rank);
      setup.pmix_port = std::move(*port);
    }
    setup.for_task = [this, spec = Shared(std::move(of_step)), variables](Rank rank) {
      return wire::TaskSetup{spec, variables, hooks_->exports(rank), hooks_->printed(rank)};
    };
    os::use_all_open_files();
    tasks_.set_up(std::move(setup));
    is_set_up_ = true;
    return {};
  }

  void on_request() {
    if (is_alone_) end_tasks_for_lack_of_front_end();
    if (!awaits_front_end_ && !agent_) send(wire::StepWaiting{});
    awaits_front_end_ = true;
  }

  void on_welcome(wire::Welcome welcome) {
    patience_timer_.stop();
    parting_timer_.stop();
    welcome.settings.lost_timeout = plan::TreeSettings{}.lost_timeout;  // here it is only the PMIx server's
    agent_.emplace(loop_, signals_, links::TreeSetup{std::move(welcome.settings)}, host_,
                   agent::Agent::Parent{[this](const wire::Envelope& envelope) { to_front_end(envelope); },
                                        [] {}, [this] { on_agent_finished(); }});
    agent_->serve_step(tasks_);
    agent_->start();
  }

  // ---- The link ----

  void send(wire::Message message) {
    if (!is_alone_) link_->send({wire::kTree, std::move(message)});
  }

  void from_front_end(wire::Envelope envelope) {
    wire::Message& message = envelope.message;
    if (is_alone_) return;
    if (const auto* setup = std::get_if<wire::StepSetup>(&message)) {
      if (const Result<> done = set_up(*setup->spec); !done) end_tasks(done.error());
    } else if (auto* welcome = std::get_if<wire::Welcome>(&message)) {
      on_welcome(std::move(*welcome));
    } else if (const auto* shutdown = std::get_if<wire::Shutdown>(&message)) {
      // A launch that has only failed to start has no say in how plain tasks end.
      if (tasks_.is_told_to_end() || tasks_.is_awaiting_verdict() || has_served_spawn_)
        tasks_.settle(shutdown->verdict);
      is_alone_ = true;
    } else if (const auto* end = std::get_if<wire::End>(&message); end != nullptr && !agent_) {
      tasks_.end(*end);
    } else if (agent_ && !is_parting_) {
      pass_down(std::move(envelope));
    }
    review();
  }

  void pass_down(wire::Envelope envelope) {
    const bool is_release = std::holds_alternative<wire::Release>(envelope.message);
    if (envelope.job != job::kFirstJob) {
      if (std::holds_alternative<wire::Prepare>(envelope.message)) spawned_jobs_.insert(envelope.job);
      if (is_release) has_served_spawn_ |= spawned_jobs_.erase(envelope.job) > 0;
    } else if (is_release && !tasks_.are_all_finished() && !tasks_.is_told_to_end()) {
      return;  // the launch has failed to start, which is no reason to kill plain tasks
    }
    const auto* fence = std::get_if<wire::Fence>(&envelope.message);
    if (fence != nullptr && !fence->has_more) awaits_front_end_ = false;
    agent_->from_parent(std::move(envelope));
  }

  void to_front_end(const wire::Envelope& envelope) {
    awaits_front_end_ |= needs_front_end(envelope.message);
    if (!is_alone_ && !is_parting_) link_->send(envelope);
    is_drained_ |= envelope.job == job::kFirstJob && std::holds_alternative<wire::Drained>(envelope.message);
    if (is_drained_ || is_alone_) loop_.defer([this] { review(); });
  }

  void on_termination() {
    if (agent_) agent_->report_for_jobs(wire::Terminated{true});
  }

  void on_link_ended() {
    link_->close();
    is_alone_ = true;
    review();
  }

  // ---- The end ----

  void end_tasks(const Error& error) {
    if (has_ended_tasks_) return;
    has_ended_tasks_ = true;
    tasks_.say(render(located(host_.name, error)));
    tasks_.end({.kill = true});
    tasks_.settle({error.status});
  }

  void end_tasks_for_lack_of_front_end() {
    end_tasks({"the ranks cannot go on without rankrun's process beside srun, which has gone"});
  }

  void review() {
    if (is_set_up_ && !has_said_ready_ && tasks_.are_all_known()) {
      has_said_ready_ = true;
      send(wire::StepReady{});
    }
    const bool waits_in_vain = awaits_front_end_ && !tasks_.are_all_finished() && !tasks_.is_told_to_end();
    if (is_alone_ && (waits_in_vain || tasks_.is_awaiting_verdict())) end_tasks_for_lack_of_front_end();
    if (!tasks_.are_all_finished() || tasks_.is_awaiting_verdict()) return;
    if (is_alone_) {
      finish();
    } else if (!agent_ && !patience_timer_.is_running() && !parting_timer_.is_running()) {
      patience_timer_.start(is_set_up_ ? kTimeForOtherNodes : Duration(0));
    } else if (is_drained_ && spawned_jobs_.empty() && !has_served_spawn_) {
      part();
    }
  }

  // To close the link at once could lose the last messages, or cross with a Welcome.
  void part() {
    if (parting_timer_.is_running()) return;
    parting_timer_.start(kTimeToPart);
    if (!agent_) return send(wire::StepLeaving{});
    is_parting_ = true;
    shutdown(link_->fd(), SHUT_WR);
  }

  void finish() {
    if (is_finishing_) return;
    is_finishing_ = true;
    if (link_) link_->close();
    if (agent_) {
      agent_->parent_gone();
    } else {
      on_agent_finished();
    }
  }

  [[noreturn]] void on_agent_finished() {
    if (hooks_) {
      for (const auto& [rank, wait_status] : tasks_.wait_statuses()) hooks_->note_exit(rank, wait_status);
      tasks_.say(hooks_->run_epilogs());
    }
    tasks_.leave();
    os::exit_now(0);
  }

  os::Loop& loop_;
  os::Signals& signals_;
  const TaskStart& start_;
  plan::HostFacts host_;
  ranks::StepTasks tasks_;
  links::Dialer dialer_;
  std::unique_ptr<links::Link> link_;
  // The node's part of the policy.
  plan::JobSpec spec_;
  std::optional<ranks::RankCommands> commands_;
  std::optional<ranks::Hooks> hooks_;
  std::optional<agent::Agent> agent_;
  std::set<wire::JobKey> spawned_jobs_;

  bool is_set_up_ = false;
  bool has_said_ready_ = false;
  bool awaits_front_end_ = false;  // a rank cannot go on without an answer
  bool has_served_spawn_ = false;  // and so it stays for the launch's status, which may be that job's
  bool is_drained_ = false;        // the front end has been told all about the tasks
  bool is_parting_ = false;
  bool is_alone_ = false;  // nothing more will come from the front end
  bool has_ended_tasks_ = false;
  bool is_finishing_ = false;
  os::Timer patience_timer_;
  os::Timer parting_timer_;
};

}  // namespace

void run_step_agent(const TaskStart& start, os::Fd listener, const std::vector<pid_t>& siblings) {
  os::replace_own_environment(start.environment);
  os::bind_to_cpus(IdSet::between(0, kMostCpus));  // it serves all tasks, and must not slow down one
  const auto loop = os::Loop::create();
  if (!loop) return;
  const auto signals = os::Signals::claim(**loop);
  if (!signals) return;
  StepAgent agent(**loop, **signals, start, std::move(listener), siblings);
  (*loop)->run();
}

}  // namespace rankrun::step
