#include "links/collective_source.h"

#include <algorithm>

#include "base/shell_words.h"
#include "links/agent_command.h"

namespace rankrun::links {

// ---- Running the command ----

void CollectiveSource::request(const IdSet& hosts) {
  awaited_.add(hosts.first());
  const Result<> requested = try_request(hosts);
  if (!requested) events_.failed(hosts.first(), requested.error());
}

Result<> CollectiveSource::try_request(const IdSet& hosts) {
  const HostId host = hosts.first();
  RANKRUN_TRY(open_listener());
  if (!setup_.is_root) {
    events_.pass_up(wire::Redirect{host, listener_addresses()});
    return {};
  }
  for (const HostId each : hosts.ids()) {
    if (run_of(each) != nullptr) continue;
    RANKRUN_TRY(run_command_for(target(each)));
  }
  std::unique_ptr<Link> parked = unpark(host);
  if (parked) {
    hand_over(host, std::move(parked));
  } else if (auto failure = failure_of(host)) {
    return fail(std::move(*failure));
  }
  return {};
}

Result<> CollectiveSource::run_command_for(const plan::AgentTarget& target) {
  RANKRUN_ASSIGN(const auto words, agent_command(setup_.settings, target, {}));
  log("running " + command_text(words));
  StarterProcess::Events events{
      .greeted = [] {},
      .misspoke = [](const Error&) {},
      .exited = [this] { on_news(); },
      .complained = [this,
                     handle = target.handle](std::string_view line) { return read_complaint(handle, line); },
      .printed = [this, host = target.id](
                     std::string text) { events_.pass_up(wire::StarterOutput{host, std::move(text)}); }};
  RANKRUN_ASSIGN(auto command, StarterProcess::start(loop_, signals_, setup_.settings.method.streams, words,
                                                     setup_.starter_environment, std::move(events)));
  command->write(shared_ticket());
  command->end_input();
  runs_[target.handle].command = std::move(command);
  return {};
}

const CollectiveSource::Run* CollectiveSource::run_of(HostId host) const {
  const auto run = runs_.find(target(host).handle);
  return run == runs_.end() ? nullptr : &run->second;
}

bool CollectiveSource::has_processes() const {
  return std::ranges::any_of(runs_, [](const auto& run) { return !run.second.has_ended(); });
}

void CollectiveSource::kill_processes() {
  for (auto& [handle, run] : runs_) loop_.dispose(std::move(run.command));
}

// ---- Following it ----

bool CollectiveSource::read_complaint(const std::string& handle, std::string_view line) {
  job::StepProgress& progress = runs_.at(handle).progress;
  const size_t failures_before = progress.failure_count();
  const bool may_explain_failure = progress.read(line);
  if (progress.failure_count() != failures_before) on_news();
  return may_explain_failure;
}

// Deferred, because a report reads the command's stderr, and this may be called from such a read.
void CollectiveSource::on_news() {
  loop_.defer([this] { report_failures(false); });
  events_.changed();
}

// srun may announce a task's end before what the task said. So while it runs, it gets a moment to say more.
void CollectiveSource::report_failures(bool has_waited) {
  for (const HostId host : awaited_.ids()) {
    const std::optional<Error> failure = failure_of(host);
    if (!failure) continue;
    if (has_waited || run_of(host)->has_ended()) {
      events_.failed(host, *failure);
    } else if (!last_words_.is_running()) {
      last_words_.start(kTimeForLastWords);
    }
  }
}

std::optional<Error> CollectiveSource::failure_of(HostId host) const {
  const plan::StartMethod& method = setup_.settings.method;
  const Run* run = run_of(host);
  if (run == nullptr) return std::nullopt;
  if (run->progress.has_failed(target(host).name))
    return Error{format("{}'s task ended before the agent was up", method.name), method.advice};
  if (!run->command || !run->command->wait_status()) return std::nullopt;
  return early_exit_error(setup_.settings, *run->command->wait_status());
}

AgentSource::CommandReport CollectiveSource::report_on(HostId host) {
  const auto words = agent_command(setup_.settings, target(host), {});
  CommandReport report{.text = words ? command_text(*words) : ""};
  const Run* run = run_of(host);
  if (run != nullptr && run->command) report.said = run->command->said();
  return report;
}

Error CollectiveSource::explain_delay(HostId /*host*/) {
  const plan::StartMethod& method = setup_.settings.method;
  return {method.name + " started no agent", method.advice};
}

// srun passes the ticket on only once all its tasks have started, so any node can hold up all the others.
std::optional<wire::StartFailed> CollectiveSource::pending() const {
  wire::StartFailed report{.error = {"Slurm to start the step", "a node's Prolog may be running"},
                           .is_pending = true};
  for (const plan::AgentTarget& each : setup_.below) {
    const Run* run = run_of(each.id);
    if (run != nullptr && run->progress.is_starting(each.name) && !failure_of(each.id))
      report.hosts.add(each.id);
  }
  if (report.hosts.empty()) return std::nullopt;
  return report;
}

// ---- Receiving agents ----

void CollectiveSource::on_dialled(HostId host, std::unique_ptr<Link> link) {
  if (awaited_.contains(host)) {
    hand_over(host, std::move(link));
  } else if (setup_.is_root && !arrived_.contains(host) && !parked_.contains(host)) {
    park(host, std::move(link));
  } else {
    discard(loop_, std::move(link));
  }
}

void CollectiveSource::hand_over(HostId host, std::unique_ptr<Link> link) {
  awaited_.remove(host);
  arrived_.add(host);
  events_.arrived(host, std::move(link));
}

void CollectiveSource::park(HostId host, std::unique_ptr<Link> link) {
  const auto on_closed = [this, host](const std::string&) { discard(loop_, unpark(host)); };
  link->redirect({[](const wire::Envelope&) {}, on_closed});
  parked_[host] = std::move(link);
  const auto early = early_redirects_.extract(host);
  if (early) redirect(early.mapped());
}

std::unique_ptr<Link> CollectiveSource::unpark(HostId host) {
  auto entry = parked_.extract(host);
  return entry ? std::move(entry.mapped()) : nullptr;
}

void CollectiveSource::redirect(const wire::Redirect& redirect) {
  if (const auto waiting = parked_.find(redirect.host); waiting != parked_.end()) {
    waiting->second->send({wire::kTree, redirect});
  } else {
    early_redirects_[redirect.host] = redirect;
  }
}

void CollectiveSource::forget(HostId host) {
  awaited_.remove(host);
  arrived_.remove(host);
}

void CollectiveSource::stop_receiving() {
  close_listener();
  for (auto& [host, link] : parked_) discard(loop_, std::move(link));
  parked_.clear();
}

}  // namespace rankrun::links
