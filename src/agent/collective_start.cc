#include "agent/collective_start.h"

#include <algorithm>

#include "agent/agent_command.h"
#include "base/host_list.h"
#include "base/shell_words.h"

namespace rankrun::agent {

Result<> CollectiveStart::run_for(const plan::AgentTarget& target, const Environment& environment,
                                  std::string_view ticket,
                                  const std::function<void(const std::string&)>& log) {
  if (runs_.contains(target.handle)) return {};
  RANKRUN_ASSIGN(const auto command, agent_command(settings_, target, {}));
  if (log) log("running " + command_text(command));
  RANKRUN_ASSIGN(auto process,
                 StarterProcess::start(loop_, signals_, settings_.method.carriage, command, environment,
                                       {[] {}, [](const Error&) {}, on_news_,
                                        [this](std::string_view line) { read_complaint(line); }}));
  process->write(ticket);
  process->end_input();
  runs_[target.handle] = std::move(process);
  return {};
}

StarterProcess* CollectiveStart::process_of(const plan::AgentTarget& target) const {
  const auto run = runs_.find(target.handle);
  return run == runs_.end() ? nullptr : run->second.get();
}

// srun lives on while any of its tasks does, and only says "srun: error: n[1-2]: tasks 0-1: Killed". Without
// this, such hosts would be found out at the start timeout.
void CollectiveStart::read_complaint(std::string_view line) {
  const std::string lead = settings_.method.name + ": error: ";
  const size_t end = line.find(": task", lead.size());
  if (!line.starts_with(lead) || end == std::string_view::npos) return;
  const auto hosts = expand_host_list(line.substr(lead.size(), end - lead.size()));
  if (!hosts) return;
  failed_hosts_.insert(hosts->begin(), hosts->end());
  on_news_();
}

std::optional<Error> CollectiveStart::failure_of(const plan::AgentTarget& target) const {
  const plan::StartMethod& method = settings_.method;
  if (failed_hosts_.contains(target.name))
    return Error{format("{}'s task ended before the agent was up", method.name), method.advice};
  const StarterProcess* process = process_of(target);
  if (process == nullptr || !process->wait_status()) return std::nullopt;
  return early_exit_error(settings_, *process->wait_status());
}

void CollectiveStart::park(HostId id, std::unique_ptr<Link> link) {
  if (parked_.contains(id)) {
    discard(loop_, std::move(link));
    return;
  }
  link->redirect(
      {[](const wire::Envelope&) {}, [this, id](const std::string&) { discard(loop_, claim(id)); }});
  parked_[id] = std::move(link);
  if (const auto early = redirects_.extract(id)) redirect(early.mapped());
}

std::unique_ptr<Link> CollectiveStart::claim(HostId id) {
  auto waiting = parked_.extract(id);
  return waiting ? std::move(waiting.mapped()) : nullptr;
}

void CollectiveStart::redirect(const wire::Redirect& redirect) {
  if (const auto waiting = parked_.find(redirect.host); waiting != parked_.end()) {
    waiting->second->send({wire::kTree, redirect});
  } else {
    redirects_[redirect.host] = redirect;
  }
}

void CollectiveStart::dismiss_parked() {
  for (auto& [id, link] : std::exchange(parked_, {})) discard(loop_, std::move(link));
}

bool CollectiveStart::has_processes() const {
  return std::ranges::any_of(runs_, [](const auto& run) { return !run.second->wait_status(); });
}

void CollectiveStart::kill_processes() {
  for (auto& [handle, process] : std::exchange(runs_, {})) loop_.dispose(std::move(process));
}

}  // namespace rankrun::agent
