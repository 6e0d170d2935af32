#include "step/step_front_end.h"

#include <unistd.h>

#include <csignal>

#include "base/host_list.h"
#include "frontend/launch.h"
#include "frontend/own_tree.h"
#include "frontend/submission.h"
#include "links/agent_listener.h"
#include "os/files.h"
#include "os/helper_process.h"
#include "os/host.h"
#include "os/limits.h"
#include "policy/built_in.h"

namespace rankrun::step {
namespace {

// Slurm finds out whether a node is lost, or only suspended, and knows how long a start may take.
constexpr Duration kNoLimit = std::chrono::hours(24 * 365);
constexpr Duration kTimeUntilNotice = std::chrono::seconds(10);
// For what the launch may still have to say, once srun has gone.
constexpr Duration kTimeForLastMessage{300};
// That may dial at the same moment.
constexpr size_t kMostNodesAtOnce = 4096;

void tell_user(const Error& note) { os::write_all(STDERR_FILENO, render(note)); }

// A policy's defaults for placing ranks, or for their streams, are for launches in which rankrun does that.
cli::Request part_for_step(const cli::Request& whole) {
  cli::Request request;
  request.programs = whole.programs;
  request.oversubscribe = true;  // by spawns, since the step's own ranks fill its slots
  request.timeout = whole.timeout;
  request.grace = whole.grace;
  request.keep_going = whole.keep_going;
  request.policy = whole.policy;
  request.tree.start_timeout = request.tree.lost_timeout = kNoLimit;
  return request;
}

class StepFrontEnd {
 public:
  StepFrontEnd(os::Loop& loop, cli::Request request, const Environment& caller, plan::StepKind kind)
      : loop_(loop),
        request_(std::move(request)),
        caller_(caller),
        kind_(kind),
        notice_timer_(loop, [this] { say_who_is_awaited(); }),
        exit_timer_(loop, [] { os::exit_now(0); }) {}

  Result<std::string> listen() {
    const std::string key = os::random_bytes(wire::kKeySize);
    const auto on_arrival = [this](const std::string& /*name*/, std::unique_ptr<links::Link> link) {
      admit(std::move(link));
    };
    RANKRUN_ASSIGN(listener_,
                   links::AgentListener::open(loop_, request_.tree, key, kMostNodesAtOnce, on_arrival));
    return std::string(trim(wire::ticket_line({key, "", listener_->addresses()})));
  }

  Result<> run(pid_t srun) {
    os::use_all_open_files();
    RANKRUN_ASSIGN(const auto signals, os::Signals::claim(loop_));
    signals->on_signal([srun](os::CaughtSignal /*caught*/) {
      if (getppid() != srun) os::exit_now(0);
    });
    loop_.run();  // until every node is ready

    listener_.reset();
    const cli::Request request = part_for_step(request_);
    frontend::LaunchPlan plan = make_plan();
    frontend::OwnTree tree(loop_, *signals, request, plan);
    frontend::Launch launch(loop_, request, std::move(plan), tree, os::now());
    // Signals are srun's business, and Slurm sends the tasks their own.
    signals->on_signal([this, srun](os::CaughtSignal /*caught*/) {
      if (getppid() != srun && !exit_timer_.is_running()) exit_timer_.start(kTimeForLastMessage);
    });
    launch.run();
  }

 private:
  struct Node {
    std::unique_ptr<links::Link> link;
    std::optional<plan::StepNode> report;
    bool is_ready = false;
  };

  // ---- Gathering the nodes ----

  void admit(std::unique_ptr<links::Link> link) {
    Node& node = nodes_.emplace_back(Node{std::move(link)});
    node.link->redirect({[this, &node](const wire::Envelope& envelope) { receive(node, envelope.message); },
                         [this, &node](const std::string& /*reason*/) { note_departure(node); }});
  }

  void receive(Node& node, const wire::Message& message) {
    if (layout_) return;  // the Welcome is about to go out
    if (const auto* report = std::get_if<wire::StepReport>(&message)) {
      on_report(node, report->node);
    } else if (node.report && std::holds_alternative<wire::StepReady>(message)) {
      node.is_ready = true;
      ++ready_count_;
      if (ready_count_ == node.report->node_count && !departed_ && !verdict_) finish_gathering();
    } else if (node.report && std::holds_alternative<wire::StepWaiting>(message)) {
      if (!waiting_) notice_timer_.start(kTimeUntilNotice);
      waiting_ = node.report->name;
      check_for_stranded();
    } else if (std::holds_alternative<wire::StepLeaving>(message)) {
      node.link->close();
      note_departure(node);
    }
  }

  void on_report(Node& node, const plan::StepNode& report) {
    node.report = report;
    const bool is_first = by_id_.empty();
    const bool is_new = by_id_.try_emplace(report.id, &node).second;
    if (is_first) {
      if (const Result<> planned = plan_job(report); !planned) return end_step(planned.error());
    }
    if (verdict_) return send_end(node);
    if (!is_new) return end_step({format("two nodes of the step have the SLURM_NODEID {}", report.id)});
    node.link->send({wire::kTree, wire::StepSetup{spec_for_nodes_}});
  }

  // The policy's scripts need the job's size, which only the first report gives.
  Result<> plan_job(const plan::StepNode& report) {
    RANKRUN_TRY(describe_job(report));
    std::vector<std::string> messages;
    const auto changed = frontend::submit(request_, spec_, messages);
    for (const std::string& message : messages) tell_user({message});
    if (!changed) return fail(changed.error());
    const std::string id = spec_.id;  // which the scripts have seen
    RANKRUN_TRY(describe_job(report));
    spec_.id = id;
    RANKRUN_TRY(policy::check_transport(spec_));
    plan::JobSpec for_nodes = spec_;
    for_nodes.inherited = {};
    for_nodes.layout = {};
    spec_for_nodes_ = Shared(std::move(for_nodes));
    return {};
  }

  Result<> describe_job(const plan::StepNode& report) {
    spec_ = frontend::new_job(part_for_step(request_), caller_);
    const cli::ProgramRequest& program = request_.programs.front();
    RANKRUN_ASSIGN(std::string directory, os::current_directory(caller_.get("PWD")));
    spec_.programs = {
        {program.arguments, std::move(directory), request_.every_program.edits, report.step_size}};
    std::ranges::copy(program.edits, std::back_inserter(spec_.programs.front().edits));
    spec_.layout = plan::provisional_layout(report);
    spec_.host_names = counted(report.node_count, "node");
    spec_.step = kind_;
    spec_.starter = spec_.scheduler = "slurm";
    spec_.node_variables.follows_changes = true;  // for spawns
    spec_.universe_size = report.step_size;
    spec_.keeps_records = true;  // so that rankctl can show the ranks of a node that has left
    return {};
  }

  void finish_gathering() {
    for (const auto& [id, node] : by_id_) reports_.push_back(*node->report);
    const auto layout = plan::layout_of_step(reports_);
    if (!layout) return end_step(layout.error());
    layout_ = *layout;
    notice_timer_.stop();
    loop_.stop();
  }

  // Plain tasks go on. It is only wire-up that needs every node.
  void note_departure(const Node& node) {
    if (layout_) os::exit_now(0);  // too late to tell the launch; the agents go on by themselves
    if (node.report && !departed_) departed_ = node.report;
    check_for_stranded();
  }

  void check_for_stranded() {
    if (!departed_ || !waiting_) return;
    end_step({format("rank {} on {} exited before init, and a rank on {} is waiting for it",
                     departed_->ranks.first(), departed_->name, *waiting_),
              "If one rank calls MPI_Init, every rank must.", kStatusLeftEarly});
  }

  void say_who_is_awaited() const {
    std::vector<std::string> slow;
    IdSet unheard = IdSet::between(0, spec_.layout.size());
    for (const auto& [id, node] : by_id_) {
      unheard.remove(node->report->ranks);
      if (!node->is_ready) slow.push_back(node->report->name);
    }
    std::vector<std::string> awaited;
    if (!unheard.empty())
      awaited.push_back(format("{} {}", unheard.size() == 1 ? "task" : "tasks", printable(unheard.text())));
    if (!slow.empty()) awaited.push_back("the rest of the tasks on " + fold_host_list(slow));
    tell_user({format("MPI ranks have been waiting {} for Slurm to start {}", seconds_text(kTimeUntilNotice),
                      join(awaited, ", and ")),
               "A Prolog or a TaskProlog may be running there, or may have failed."});
  }

  void end_step(const Error& cause) {
    if (verdict_) return;
    verdict_ = {cause.status};
    notice_timer_.stop();
    tell_user(cause);
    for (const Node& node : nodes_) {
      if (node.report) send_end(node);
    }
  }

  void send_end(const Node& node) const {
    node.link->send({wire::kTree, wire::End{.kill = true}});
    node.link->send({wire::kTree, wire::Shutdown{*verdict_}});
  }

  // ---- Handing over to the launch ----

  frontend::LaunchPlan make_plan() {
    frontend::LaunchPlan plan;
    plan::Inventory& inventory = plan.hosts.inventory;
    for (const plan::StepNode& report : reports_) {
      const auto slots = static_cast<uint32_t>(report.ranks.size());
      inventory.hosts.push_back({{report.name, "", slots}, slots});
      plan.tree.below.push_back({report.id, report.name});
    }
    plan.names = job::HostNames(inventory.names());
    plan.tree.is_root = true;
    plan.tree.settings = {.method = {.name = "srun", .name_variable = "SLURMD_NODENAME"},
                          .fanout = static_cast<uint32_t>(reports_.size()),
                          .start_timeout = kNoLimit,
                          .lost_timeout = kNoLimit};
    plan.tree.take_link = [this](HostId host) { return std::move(by_id_.at(host)->link); };
    job::set_layout(spec_, *layout_, plan.names);
    plan.spec = Shared(std::move(spec_));
    return plan;
  }

  os::Loop& loop_;
  cli::Request request_;
  const Environment& caller_;
  plan::StepKind kind_;
  std::unique_ptr<links::AgentListener> listener_;
  std::list<Node> nodes_;
  std::map<HostId, Node*> by_id_;
  uint32_t ready_count_ = 0;
  plan::JobSpec spec_;
  Shared<plan::JobSpec> spec_for_nodes_;
  std::optional<plan::StepNode> departed_;  // the first node to leave before all were ready
  std::optional<std::string> waiting_;      // a node on which a rank wants wire-up
  std::optional<wire::Verdict> verdict_;    // if the step has been ended before all were ready
  // Once all are ready.
  std::vector<plan::StepNode> reports_;
  std::optional<plan::Layout> layout_;
  os::Timer notice_timer_;
  os::Timer exit_timer_;
};

}  // namespace

Result<std::string> start_front_end(const cli::Request& request, const Environment& caller,
                                    plan::StepKind kind) {
  RANKRUN_ASSIGN(os::Loop* const loop, os::Loop::create());
  // Never destroyed: the two processes share its epoll set, and this one is about to be replaced.
  static auto* const front_end = new StepFrontEnd(*loop, request, caller, kind);
  RANKRUN_ASSIGN(std::string ticket, front_end->listen());
  const pid_t srun = getpid();
  RANKRUN_TRY(os::fork_companion("rankrun", SIGTERM, [srun] { tell_user(front_end->run(srun).error()); }));
  return ticket;
}

}  // namespace rankrun::step
