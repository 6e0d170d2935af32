#include "pool/hardware_survey.h"

#include "frontend/launch_plan.h"
#include "job/moved_job.h"
#include "job/pool_scheduler.h"

namespace rankrun::pool {

void HardwareSurvey::start(const plan::Inventory& inventory, const Environment& environment) {
  if (is_done_ || deadline_.is_running()) return;
  plan::Layout layout;
  for (HostId host = 0; host < slots_.size(); ++host) {
    if (slots_[host] != 0) layout.append(host, 1);
  }
  awaited_ = layout.hosts();
  deadline_.start(awaited_.empty() ? Duration() : patience_);
  if (awaited_.empty()) return;
  plan::JobSpec spec = frontend::new_job({}, environment);
  spec.id += "-survey";
  spec.programs.push_back({{"/bin/sh"}, "/", {}, layout.size()});
  job::set_layout(spec, std::move(layout), tree_.names());
  spec.starter = inventory.starter;
  spec.scheduler = inventory.scheduler;
  spec.node_variables = inventory.node_variables;
  spec.only_inspect = spec.binding.describe = spec.binding.lists_gpus = true;
  tree_.send({job::kPoolsOwnJob, wire::Prepare{Shared(std::move(spec))}});
}

void HardwareSurvey::receive(const wire::Envelope& envelope) {
  if (awaited_.empty() || is_done_) return;
  if (const auto* lost = std::get_if<wire::HostLost>(&envelope.message)) awaited_.remove(lost->all());
  const auto* prepared = std::get_if<wire::Prepared>(&envelope.message);
  if (prepared != nullptr && envelope.job == job::kPoolsOwnJob) {
    for (const HostId host : prepared->hosts.ids())
      found_[host] = plan::hardware_of_slots(slots_.at(host), prepared->findings.binding);
    awaited_.remove(prepared->hosts);
  }
  if (awaited_.empty()) deadline_.start(Duration());
}

void HardwareSurvey::finish() {
  is_done_ = true;
  tree_.send({job::kPoolsOwnJob, wire::Release{}});
  on_done_(found_, awaited_);
}

}  // namespace rankrun::pool
