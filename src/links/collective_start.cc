#include "links/collective_start.h"

#include <algorithm>

#include "base/shell_words.h"
#include "links/agent_command.h"

namespace rankrun::links {

Result<> CollectiveStart::run_for(const plan::AgentTarget& target, const Environment& environment,
                                  std::string_view ticket,
                                  const std::function<void(const std::string&)>& log) {
  if (runs_.contains(target.handle)) return {};
  RANKRUN_ASSIGN(const auto command, agent_command(settings_, target, {}));
  if (log) log("running " + command_text(command));
  const auto complained = [this, handle = target.handle](std::string_view line) {
    return read_complaint(handle, line);
  };
  const auto printed = [this, id = target.id](std::string text) { on_output_({id, std::move(text)}); };
  RANKRUN_ASSIGN(auto process,
                 StarterProcess::start(loop_, signals_, settings_.method.streams, command, environment,
                                       {[] {}, [](const Error&) {}, on_news_, complained, printed}));
  process->write(ticket);
  process->end_input();
  runs_[target.handle] = std::move(process);
  return {};
}

StarterProcess* CollectiveStart::process_of(const plan::AgentTarget& target) const {
  const auto run = runs_.find(target.handle);
  return run == runs_.end() ? nullptr : run->second.get();
}

bool CollectiveStart::read_complaint(const std::string& handle, std::string_view line) {
  job::StepProgress& progress = progress_[handle];
  const size_t failures_before = progress.failure_count();
  const bool is_telling = progress.read(line);
  if (progress.failure_count() != failures_before) on_news_();
  return is_telling;
}

bool CollectiveStart::is_starting(const plan::AgentTarget& target) const {
  const auto progress = progress_.find(target.handle);
  return progress != progress_.end() && progress->second.is_starting(target.name) && !failure_of(target);
}

std::optional<Error> CollectiveStart::failure_of(const plan::AgentTarget& target) const {
  const plan::StartMethod& method = settings_.method;
  const auto progress = progress_.find(target.handle);
  if (progress != progress_.end() && progress->second.has_failed(target.name))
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

}  // namespace rankrun::links
