#include "job/host_checks.h"

#include <algorithm>

namespace rankrun::job {

void HostChecks::add(const wire::Prepared& prepared) {
  awaited_.remove(prepared.hosts);
  if (prepared.problem) problems_[*prepared.problem].add(prepared.hosts);
  for (const Error& warning : prepared.findings.warnings) warnings_[warning].add(prepared.hosts);
}

std::optional<Error> HostChecks::add(const wire::Note& note) {
  const bool is_known = warnings_.contains(note.text);
  warnings_[note.text].add(note.host);
  if (is_known) return std::nullopt;
  return lines_of({{note.text, IdSet::of(note.host)}}, "warning: ").front();
}

std::optional<Cause> HostChecks::first_problem() const {
  if (problems_.empty()) return std::nullopt;
  const auto first_host = [](const auto& entry) { return entry.second.first(); };
  const auto& [problem, hosts] = *std::ranges::min_element(problems_, {}, first_host);
  return Cause{problem, Cause::Kind::kError, std::nullopt, hosts.first()};
}

std::vector<Error> HostChecks::lines_of(const HostsByFinding& findings, std::string_view lead) const {
  std::vector<Error> lines;
  lines.reserve(findings.size());
  for (const auto& [finding, hosts] : findings)
    lines.push_back({format("{}on {}: {}", lead, names_.fold(hosts), finding.message), finding.advice});
  return lines;
}

}  // namespace rankrun::job
