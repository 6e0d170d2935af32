#include "views/report.h"

#include <algorithm>
#include <set>

#include "base/version.h"
#include "views/status_view.h"

namespace rankrun::views {
namespace {

using wire::Microseconds;

double seconds_of(Microseconds duration) { return std::chrono::duration<double>(duration).count(); }

// Hosts count from the order to start, which left the front end at the milestone `ready`.
std::optional<Microseconds> since_launch(const JobRecord& record, std::optional<Microseconds> on_host) {
  if (!on_host || !record.milestones.ready) return std::nullopt;
  return *record.milestones.ready + *on_host;
}

// Each phase with its length. It lasts from the end of the one before until the slowest rank has passed it.
std::vector<std::pair<std::string_view, Microseconds>> phases_of(const JobRecord& record) {
  const auto latest = [&](std::optional<Microseconds> wire::RankView::* moment) {
    std::optional<Microseconds> found;
    for (const wire::RankView& rank : record.job.ranks) found = std::max(found, rank.*moment);
    return since_launch(record, found);
  };
  const Milestones& at = record.milestones;
  const std::pair<std::string_view, std::optional<Microseconds>> ends[] = {
      {"plan", at.planned},
      {"agents", at.agents_up},
      {"queue", at.dequeued},
      {"earlier_attempts", at.restarted},
      {"check", at.ready},
      {"spawn", latest(&wire::RankView::started_at)},
      {"init", latest(&wire::RankView::joined_at)},
      {"run", latest(&wire::RankView::ended_at)},
      {"end", at.ended}};
  std::vector<std::pair<std::string_view, Microseconds>> phases;
  Microseconds previous{0};
  for (const auto& [name, end] : ends) {
    if (!end) continue;
    phases.emplace_back(name, std::max(*end, previous) - previous);
    previous = std::max(*end, previous);
  }
  return phases;
}

Json rank_record_json(const JobRecord& record, const wire::RankView& rank, const job::HostNames& names) {
  const auto moment = [&](std::optional<Microseconds> on_host) {
    const auto since = since_launch(record, on_host);
    return since ? Json(seconds_of(*since)) : Json();
  };
  const bool exited = rank.stage == wire::RankStage::kExited;
  return Json::Object{{"rank", rank.rank},
                      {"host", names[rank.host]},
                      {"pid", rank.pid != 0 ? Json(rank.pid) : Json()},
                      {"status", exited ? Json(rank.exit_status()) : Json()},
                      {"signal", exited && rank.signaled ? Json(rank.code) : Json()},
                      {"protocol", rank.protocol.empty() ? Json() : Json(rank.protocol)},
                      {"start_seconds", moment(rank.started_at)},
                      {"init_seconds", moment(rank.joined_at)},
                      {"end_seconds", moment(rank.ended_at)},
                      {"cpu_seconds", exited ? Json(seconds_of(rank.cpu_time)) : Json()},
                      {"peak_memory_bytes", exited ? Json(rank.memory_kib << 10) : Json()}};
}

Json cause_json(const job::Cause& cause, const job::HostNames& names) {
  return Json::Object{{"kind", job::name_of(cause.kind)},
                      {"rank", cause.rank ? Json(*cause.rank) : Json()},
                      {"host", cause.host ? Json(names[*cause.host]) : Json()},
                      {"message", cause.message},
                      {"detail", cause.advice},
                      {"exception", cause.exception.empty() ? Json() : Json(cause.exception)},
                      {"stderr", cause.rank ? Json(cause.last_lines) : Json()}};
}

Json attempts_json(const JobRecord& record, const job::HostNames& names) {
  Json::Array attempts;
  for (const job::AttemptRecord& attempt : record.attempts) {
    attempts.emplace_back(
        Json::Object{{"attempt", attempts.size()},
                     {"exit_status", attempt.cause ? attempt.cause->status : 0},
                     {"first_cause", attempt.cause ? cause_json(*attempt.cause, names) : Json()},
                     {"size", attempt.size},
                     {"hosts", names.fold(attempt.hosts)},
                     {"start_seconds", seconds_of(attempt.began - record.launched_at)},
                     {"end_seconds", seconds_of(attempt.ended - record.launched_at)}});
  }
  return attempts;
}

Json deaths_json(const JobRecord& record, const job::HostNames& names) {
  Json::Array deaths;
  for (const job::Death& death : record.deaths) {
    for (const Rank rank : death.ranks.ids())
      deaths.emplace_back(
          Json::Object{{"job", death.job}, {"rank", rank}, {"cause", cause_json(death.cause, names)}});
  }
  return deaths;
}

}  // namespace

std::string phases_text(const JobRecord& record) {
  std::vector<std::string> parts;
  for (const auto& [name, length] : phases_of(record))
    parts.push_back(format("{} {:.1f} ms", name, seconds_of(length) * 1000));
  return join(parts, ", ");
}

Json report_json(const JobRecord& record) {
  const job::HostNames names = names_in(record.job);
  Json::Object phases;
  for (const auto& [name, length] : phases_of(record)) phases.emplace_back(name, seconds_of(length));
  Json::Array ranks;
  std::set<std::string> protocols;
  for (const wire::RankView& rank : record.job.ranks) {
    ranks.push_back(rank_record_json(record, rank, names));
    if (!rank.protocol.empty()) protocols.insert(rank.protocol);
  }
  return Json::Object{
      {"version", kReportVersion},
      {"rankrun_version", version()},
      {"job", record.job.id},
      {"command", record.job.command},
      {"exit_status", record.exit_status},
      {"first_cause", record.cause ? cause_json(*record.cause, names) : Json()},
      {"size", record.job.size},
      {"hosts", names.fold(record.job.hosts)},
      {"lost_hosts", record.lost_hosts.empty() ? Json() : Json(names.fold(record.lost_hosts))},
      {"attempts", attempts_json(record, names)},
      {"dead_ranks", deaths_json(record, names)},
      {"starter", record.starter},
      {"protocol", protocols.empty() ? Json() : Json(join(protocols, ","))},
      {"start_time", static_cast<double>(record.began_at_ms) / 1000},
      {"phases", std::move(phases)},
      {"ranks", std::move(ranks)}};
}

}  // namespace rankrun::views
