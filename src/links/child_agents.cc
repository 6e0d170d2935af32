#include "links/child_agents.h"

#include <algorithm>

#include "base/shell_words.h"
#include "links/agent_command.h"
#include "os/files.h"
#include "os/host.h"
#include "os/spawn.h"
#include "starters/ssh_proxy.h"

namespace rankrun::links {
namespace {

// An agent that cannot start a child this quickly leaves it to the front end.
constexpr Duration kAgentPatience = std::chrono::seconds(4);
// After a link closes, its starter usually exits and says why.
constexpr Duration kTimeForLastWords{500};

Error turned_away(const plan::StartMethod& method) {
  return {format("{} was turned away before the login, at each of its attempts", method.name),
          "An sshd, there or on a jump host, sheds connections beyond its MaxStartups, or refuses this "
          "host.\nStart fewer jobs at once, lower --fanout, or share agents with rankctl pool."};
}

}  // namespace

ChildAgents::ChildAgents(os::Loop& loop, os::Signals& signals, TreeSetup setup, job::TreeNode& node,
                         os::Task on_change)
    : loop_(loop),
      signals_(signals),
      setup_(std::move(setup)),
      node_(node),
      on_change_(std::move(on_change)),
      collective_(
          loop, signals, setup_.settings, [this] { tell([this] { on_collective_news(); }); },
          [this](wire::StarterOutput output) {
            tell([this, output = std::move(output)] { node_.pass_up(output); });
          }) {
  if (setup_.settings.method.runs_proxies && !setup_.below.empty())
    starters::stand_in_for_shell(setup_.starter_environment);
  for (const plan::AgentTarget& target : setup_.below) {
    targets_[target.id] = &target;
    ids_[target.name] = target.id;
  }
}

ChildAgents::~ChildAgents() { stop_receiving(); }

// Never from inside a call that the node made.
void ChildAgents::tell(std::function<void()> news) {
  loop_.defer([this, news = std::move(news)] {
    news();
    on_change_();
  });
}

// ---- Starting ----

void ChildAgents::start(const IdSet& hosts) {
  const HostId id = hosts.first();
  Child& child = children_[id];
  child.hosts = hosts;
  child.timer = std::make_unique<os::Timer>(loop_, [this, id] { on_timer(id); });
  if (!setup_.is_root) child.timer->start(std::min(kAgentPatience, setup_.settings.start_timeout / 3));
  if (const auto started = try_start(id, child); !started) not_started(id, started.error());
}

Result<> ChildAgents::try_start(HostId id, Child& child) {
  const plan::StartMethod& method = setup_.settings.method;
  if (setup_.settings.links_by_tcp()) {
    RANKRUN_TRY(open_listener());
  }
  if (method.is_collective()) return start_collectively(id);
  if (method.streams == plan::StarterStreams::kNothing) {
    RANKRUN_TRY(write_ticket_files());
  }
  RANKRUN_ASSIGN(const auto command, agent_command(setup_.settings, *targets_.at(id), ticket_files_));
  if (setup_.log) setup_.log("running " + command_text(command));
  RANKRUN_ASSIGN(child.starter,
                 StarterProcess::start(loop_, signals_, method.streams, command, setup_.starter_environment,
                                       {[this, id] { on_greeted(id); },
                                        [this, id](const Error& error) { not_started(id, error); },
                                        [this, id] { on_starter_exit(id); }}));
  return {};
}

Result<> ChildAgents::start_collectively(HostId id) {
  if (!setup_.is_root) {
    tell([this, id, addresses = listener_->addresses()] { node_.pass_up(wire::Redirect{id, addresses}); });
    return {};
  }
  const std::string ticket = shared_ticket();
  for (const HostId host : children_.at(id).hosts.ids()) {
    RANKRUN_TRY(collective_.run_for(*targets_.at(host), setup_.starter_environment, ticket, setup_.log));
  }
  if (auto waiting = collective_.claim(id)) {
    on_arrival(targets_.at(id)->name, std::move(waiting));
  } else if (auto failure = collective_.failure_of(*targets_.at(id))) {
    return fail(std::move(*failure));
  }
  return {};
}

std::string ChildAgents::shared_ticket() const {
  return wire::ticket_line({setup_.key, "", listener_->addresses()});
}

Result<> ChildAgents::open_listener() {
  if (listener_) return {};
  const auto arrival = [this](const std::string& name, std::unique_ptr<Link> link) {
    on_arrival(name, std::move(link));
  };
  RANKRUN_ASSIGN(listener_,
                 AgentListener::open(loop_, setup_.settings, setup_.key, setup_.below.size(), arrival));
  if (setup_.log) setup_.log("listening on " + join(listener_->addresses(), ", "));
  return {};
}

Result<> ChildAgents::write_ticket_files() {
  if (!ticket_files_.empty()) return {};
  Result<> written = fail("there is no directory for the agents' ticket");
  for (const std::string& directory : setup_.settings.method.ticket_directories) {
    const std::string path = os::resolve_path(directory, ".rankrun-ticket-" + to_hex(os::random_bytes(8)));
    written = os::write_private_file(path, shared_ticket());
    if (written) ticket_files_.push_back(path);
  }
  return ticket_files_.empty() ? written : Result<>();
}

void ChildAgents::stop_receiving() {
  loop_.dispose(std::move(listener_));
  for (const std::string& path : std::exchange(ticket_files_, {})) os::remove_tree(path);
  collective_.dismiss_parked();
}

// ---- Linking ----

Link::Events ChildAgents::events_for(HostId id) {
  const auto on_message = [this, id](wire::Envelope envelope) {
    if (children_.at(id).is_linked) {
      node_.receive(id, std::move(envelope));
    } else {
      welcome(id);
    }
  };
  const auto on_closed = [this, id](const std::string& reason) {
    Child& child = children_.at(id);
    child.link_ended = reason;
    child.timer->start(kTimeForLastWords);
    if (!child.starter || child.starter->wait_status()) on_timer(id);
  };
  return {on_message, on_closed, [this, id] { node_.heard_from(id); }};
}

void ChildAgents::on_greeted(HostId id) {
  Child& child = children_.at(id);
  if (setup_.settings.method.streams != plan::StarterStreams::kBothWays) return;
  const auto addresses = listener_ ? listener_->addresses() : std::vector<std::string>();
  child.starter->write(wire::ticket_line({setup_.key, targets_.at(id)->name, addresses}));
  if (setup_.settings.links_by_tcp()) return;
  child.link = std::make_unique<Link>(loop_, child.starter->take_socket(), os::Fd(), wire::Side::kParent,
                                      setup_.key, events_for(id));
}

void ChildAgents::on_arrival(const std::string& name, std::unique_ptr<Link> link) {
  const auto known = ids_.find(name);
  const auto child = known == ids_.end() ? children_.end() : children_.find(known->second);
  if (child != children_.end() && !child->second.link) {
    child->second.link = std::move(link);
    child->second.link->redirect(events_for(child->first));
    welcome(child->first);
  } else if (setup_.is_root && setup_.settings.method.is_collective() && known != ids_.end() &&
             child == children_.end()) {
    collective_.park(known->second, std::move(link));
  } else {
    discard(loop_, std::move(link));
  }
}

void ChildAgents::welcome(HostId id) {
  Child& child = children_.at(id);
  child.is_linked = true;
  child.timer->stop();
  wire::Welcome welcome{setup_.settings, *targets_.at(id), {}, setup_.is_root};
  for (const HostId host : child.hosts.ids()) {
    if (host != id) welcome.below.push_back(*targets_.at(host));
  }
  child.link->send({wire::kTree, std::move(welcome)});
  tell([this, id] { node_.child_linked(id); });
}

void ChildAgents::send(HostId child, const wire::Envelope& envelope) {
  if (const auto found = children_.find(child); found != children_.end() && found->second.link) {
    found->second.link->send(envelope);
  }
}

// ---- Failing and ending ----

wire::StartFailed ChildAgents::failure_of(Child& child, Error error) {
  const plan::AgentTarget& target = *targets_.at(child.hosts.first());
  StarterProcess* starter = child.starter ? child.starter.get() : collective_.process_of(target);
  const auto command = agent_command(setup_.settings, target, ticket_files_);
  return {child.hosts, std::move(error), command ? command_text(*command) : "",
          starter != nullptr ? starter->said() : ""};
}

void ChildAgents::not_started(HostId id, const Error& error) {
  if (std::exchange(children_.at(id).has_failed, true)) return;
  tell([this, failure = failure_of(children_.at(id), error)] { node_.child_not_started(failure); });
}

void ChildAgents::on_starter_exit(HostId id) {
  Child& child = children_.at(id);
  // Some schedulers' commands return 0 as soon as they have passed the request on.
  const bool may_follow =
      setup_.settings.method.streams == plan::StarterStreams::kNothing && child.starter->wait_status() == 0;
  if (child.link_ended) {
    on_timer(id);
  } else if (!child.is_linked && !may_follow && !try_again_later(id, child)) {
    not_started(id, early_exit_error(setup_.settings, *child.starter->wait_status()));
  }
}

// An agent does nothing without its ticket, which answers its greeting. So no host can get two.
bool ChildAgents::try_again_later(HostId id, Child& child) {
  const plan::TreeSettings& settings = setup_.settings;
  if (settings.method.streams != plan::StarterStreams::kBothWays || child.starter->has_greeted() ||
      !job::was_turned_away(child.starter->errors())) {
    return false;
  }
  const auto pause = child.back_off.next_pause(settings.start_timeout, os::random_bytes(1)[0]);
  if (!pause) {
    not_started(id, turned_away(settings.method));
    return true;
  }
  if (setup_.log) {
    setup_.log(format("{} to {} was turned away; attempt {} follows in {}", settings.method.name,
                      targets_.at(id)->name, child.back_off.failures() + 1, seconds_text(*pause)));
  }
  child.refusal = child.starter->said();
  loop_.dispose(std::move(child.starter));
  child.retry = std::make_unique<os::Timer>(loop_, [this, id] {
    if (const auto started = try_start(id, children_.at(id)); !started) not_started(id, started.error());
  });
  child.retry->start(*pause);
  return true;
}

void ChildAgents::on_collective_news() {
  for (auto& [id, child] : children_) {
    const plan::AgentTarget& target = *targets_.at(id);
    if (child.is_linked || !collective_.failure_of(target)) continue;
    const StarterProcess* process = collective_.process_of(target);
    if (process == nullptr || process->wait_status()) {
      on_timer(id);
    } else if (!child.timer->is_running()) {
      child.timer->start(kTimeForLastWords);  // srun may announce a task's end before what the task said
    }
  }
}

void ChildAgents::on_timer(HostId id) {
  Child& child = children_.at(id);
  const bool has_exited = child.starter && child.starter->wait_status();
  if (!child.is_linked) {
    const Error silence{child.link_ended.value_or("it did not answer")};
    not_started(id, has_exited ? early_exit_error(setup_.settings, *child.starter->wait_status())
                               : collective_.failure_of(*targets_.at(id)).value_or(silence));
    return;
  }
  std::string reason = format("its agent has gone ({})", child.link_ended.value_or(""));
  if (has_exited)
    reason +=
        format("; {} {}", setup_.settings.method.name, os::wait_status_text(*child.starter->wait_status()));
  if (const std::string said = failure_of(child, {}).said; !said.empty()) reason += "\n" + said;
  tell([this, id, reason] { node_.child_gone(id, reason); });
}

void ChildAgents::drop(HostId child) {
  auto entry = children_.extract(child);
  if (!entry) return;
  discard(loop_, std::move(entry.mapped().link));
  loop_.dispose(std::make_unique<Child>(std::move(entry.mapped())));
}

wire::StartFailed ChildAgents::stall_of(Child& child) {
  const plan::StartMethod& method = setup_.settings.method;
  const bool has_exited = child.starter && child.starter->wait_status();
  const bool has_greeted = child.starter && child.starter->has_greeted();
  if (child.retry && !has_greeted) {
    wire::StartFailed failure = failure_of(child, turned_away(method));
    failure.said = child.refusal;
    return failure;
  }
  const std::string_view what = has_exited    ? "reported success, but no agent answered"
                                : has_greeted ? "started the agent, but it did not connect back"
                                              : "started no agent";
  return failure_of(child, {format("{} {}", method.name, what), method.advice});
}

std::vector<wire::StartFailed> ChildAgents::stalled() {
  std::vector<wire::StartFailed> attempts;
  for (auto& [id, child] : children_) {
    if (!child.is_linked) attempts.push_back(stall_of(child));
  }
  if (attempts.empty() || !setup_.settings.method.is_collective()) return attempts;
  // srun passes the ticket on only once all its tasks have started, so any node can hold up all the others.
  wire::StartFailed pending{.error = {"Slurm to start the step", "a node's Prolog may be running"},
                            .is_pending = true};
  for (const plan::AgentTarget& target : setup_.below) {
    if (collective_.is_starting(target)) pending.hosts.add(target.id);
  }
  if (!pending.hosts.empty()) attempts.push_back(std::move(pending));
  return attempts;
}

}  // namespace rankrun::links
