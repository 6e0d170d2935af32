#include "agent/orphaned_jobs.h"

#include "os/files.h"
#include "plan/output_pattern.h"

namespace rankrun::agent {

OrphanedJobs::OrphanedJobs(const wire::Welcome& welcome) {
  names_[welcome.self.id] = welcome.self.name;
  for (const plan::AgentTarget& target : welcome.below) names_[target.id] = target.name;
  for (const auto& [id, name] : names_) hosts_.add(id);
}

void OrphanedJobs::note(const wire::Envelope& envelope) {
  const wire::Message& message = envelope.message;
  if (const auto* prepare = std::get_if<wire::Prepare>(&message))
    jobs_.insert({envelope.job, {prepare->spec}});
  if (const auto* lost = std::get_if<wire::HostLost>(&message)) {
    hosts_.remove(lost->all());
    for (auto& [key, job] : jobs_) job.undrained.remove(lost->all());
  }
  const auto job = jobs_.find(envelope.job);
  if (job == jobs_.end()) return;
  if (std::holds_alternative<wire::Start>(message))
    job->second.undrained = hosts_.common(job->second.spec->layout.hosts());
  if (const auto* drained = std::get_if<wire::Drained>(&message))
    job->second.undrained.remove(drained->hosts);
  if (std::holds_alternative<wire::Release>(message)) jobs_.erase(job);
}

std::vector<wire::JobKey> OrphanedJobs::unfinished() const {
  std::vector<wire::JobKey> keys;
  for (const auto& [key, job] : jobs_) {
    if (!job.undrained.empty()) keys.push_back(key);
  }
  return keys;
}

plan::GraceTime OrphanedJobs::grace() const {
  plan::GraceTime longest{Duration(0), true};
  for (const wire::JobKey key : unfinished()) {
    const plan::GraceTime& own = jobs_.at(key).spec->grace;
    longest = {std::max(longest.time, own.time), longest.is_chosen && own.is_chosen};
  }
  return longest;
}

std::string OrphanedJobs::expand(const std::string& pattern, const plan::JobSpec& spec,
                                 views::Source source) const {
  const HostId host = spec.layout.host_of(source.rank);
  return plan::expand_pattern(pattern, {source.rank, spec.layout.node_of(host), names_.at(host), spec.id,
                                        source.stream == wire::Stream::kError})
      .value_or("");
}

void OrphanedJobs::write(wire::JobKey key, const wire::Output& output) {
  const Shared<plan::JobSpec>& spec = jobs_.at(key).spec;
  const plan::RescueFiles& rescue = spec->streams.rescue;
  const views::Source source{output.rank, output.stream};
  const std::string path =
      expand(output.stream == wire::Stream::kOutput ? rescue.output : rescue.errors, *spec, source);
  if (path.empty()) return;
  views::LineMerger::Options options;
  if (!rescue.label.empty())
    options.label = [this, spec](views::Source of) { return expand(spec->streams.rescue.label, *spec, of); };
  // Only to a file that is there: the front end or the scheduler has made it, and this host shares it.
  const auto append = [path](const std::string& bytes) {
    if (os::exists_unplanted(path).value_or(false)) std::ignore = os::append_to_file(path, bytes);
  };
  files_.try_emplace({key, path}, std::move(options), append).first->second.add(source, output.bytes);
}

void OrphanedJobs::flush() {
  for (auto& [place, merger] : files_) merger.finish();
}

}  // namespace rankrun::agent
