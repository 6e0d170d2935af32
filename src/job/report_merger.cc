#include "job/report_merger.h"

#include <algorithm>
#include <iterator>

#include "wire/codec.h"

namespace rankrun::job {
namespace {

template <class T, class... Kinds>
constexpr bool kIsOneOf = (std::is_same_v<T, Kinds> || ...);

template <class T>
constexpr bool kIsMerged = kIsOneOf<T, wire::HostsUp, wire::Prepared, wire::DeathCheckDone, wire::EndHeard,
                                    wire::Ended, wire::Drained>;

IdSet hosts_of(const auto& report) { return report.hosts; }

IdSet hosts_of(const wire::HostsUp& report) {
  IdSet hosts;
  for (const wire::HostUp& agent : report.agents) hosts.add(agent.host);
  return hosts;
}

// Each common_part() leaves out what its add_to() adds up. Reports are merged if the rest is equal.

template <class T>
T common_part(T report) {
  report.hosts = {};
  return report;
}
void add_to(auto& sum, const auto& report) { sum.hosts.add(report.hosts); }

wire::HostsUp common_part(const wire::HostsUp& /*report*/) { return {}; }
void add_to(wire::HostsUp& sum, const wire::HostsUp& report) {
  std::ranges::copy(report.agents, std::back_inserter(sum.agents));
}

wire::Ended common_part(const wire::Ended& report) {
  return {.singleton_finding = report.singleton_finding, .casualties = report.casualties};
}
void add_to(wire::Ended& sum, const wire::Ended& report) {
  sum.hosts.add(report.hosts);
  std::ranges::copy(report.ranks, std::back_inserter(sum.ranks));
  sum.input_used = std::max(sum.input_used, report.input_used);
}

}  // namespace

void ReportMerger::expect(wire::JobKey key, IdSet hosts) {
  if (hosts.size() > 1) jobs_[key].hosts = std::move(hosts);
}

void ReportMerger::send(LinkId link, wire::Envelope envelope) {
  if (link != kParentLink) return links_.send(link, std::move(envelope));
  // A host that has reported its end before it is lost has lost nothing.
  if (std::holds_alternative<wire::HostLost>(envelope.message)) {
    for (auto& [key, job] : jobs_) send_held(key, job);
  }
  const auto job = jobs_.find(envelope.job);
  const auto hold_if_merged = [&, this]<class T>(T& body) {
    if constexpr (kIsMerged<T>) this->hold(job->first, job->second, std::move(body));
    return kIsMerged<T>;
  };
  const bool is_held = job != jobs_.end() && std::visit(hold_if_merged, envelope.message);
  if (!is_held) links_.send(link, std::move(envelope));
}

template <class T>
void ReportMerger::hold(wire::JobKey key, Job& job, T report) {
  const wire::Envelope common{key, common_part(report)};
  IdSet& reported = job.reported[common.message.index()];
  reported.add(hosts_of(report));
  const auto [place, is_new] = job.places.try_emplace(wire::encode(common), job.held.size());
  if (is_new) {
    job.held.emplace_back(std::move(report));
  } else {
    add_to(std::get<T>(job.held[place->second]), report);
  }
  if (reported == job.hosts) {
    send_held(key, job);
  } else if (!is_timer_running_) {
    is_timer_running_ = true;
    links_.start_report_timer();
  }
}

void ReportMerger::send_held(wire::JobKey key, Job& job) {
  job.places.clear();
  for (wire::Message& report : std::exchange(job.held, {}))
    links_.send(kParentLink, {key, std::move(report)});
}

void ReportMerger::send_all_held() {
  is_timer_running_ = false;
  for (auto& [key, job] : jobs_) send_held(key, job);
}

}  // namespace rankrun::job
