#include "sweep/result_line.h"

#include <algorithm>

#include "base/format.h"
#include "base/shell_words.h"

namespace rankrun::sweep {
namespace {

double in_seconds(wire::Microseconds time) { return std::chrono::duration<double>(time).count(); }

// The files have the whole of it.
Json short_cause_json(const job::Cause& cause, const job::HostNames& names) {
  constexpr size_t kLongestText = 400;
  return Json::Object{
      {"kind", job::name_of(cause.kind)},
      {"rank", cause.rank ? Json(*cause.rank) : Json()},
      {"host", cause.host ? Json(names[*cause.host]) : Json()},
      {"message", cause.message.substr(0, kLongestText)},
      {"exception", cause.exception.empty() ? Json() : Json(cause.exception.substr(0, kLongestText))}};
}

}  // namespace

std::string result_line(const ListedJob& job, const FinishedAttempt& attempt) {
  const views::JobRecord& record = attempt.record;
  const views::Milestones& at = record.milestones;
  const bool has_run = at.ready.has_value();
  const wire::Microseconds ended = at.ended.value_or(wire::Microseconds());
  const wire::Microseconds started = at.dequeued.value_or(ended);
  const auto clock_time = [&](wire::Microseconds moment) {
    return static_cast<double>(record.began_at_ms + std::chrono::floor<Duration>(moment).count()) / 1000;
  };
  uint64_t peak_memory_kib = 0;
  wire::Microseconds cpu_time{};
  for (const wire::RankView& rank : record.job.ranks) {
    peak_memory_kib = std::max<uint64_t>(peak_memory_kib, rank.memory_kib);
    cpu_time += rank.cpu_time;
  }
  const bool has_cause = record.cause && record.exit_status != 0;
  return Json(Json::Object{
                  {"version", kResultsVersion},
                  {"id", job.id},
                  {"line", job.line},
                  {"name", attempt.name.empty() ? Json() : Json(attempt.name)},
                  {"command", trim(job.text)},
                  {"attempt", attempt.number},
                  {"exit_status", record.exit_status},
                  {"first_cause", has_cause ? short_cause_json(*record.cause, attempt.names) : Json()},
                  {"size", record.job.size},
                  {"hosts", has_run ? Json(attempt.names.fold(record.job.hosts)) : Json()},
                  {"start_time", clock_time(started)},
                  {"end_time", clock_time(ended)},
                  {"run_seconds", in_seconds(ended - started)},
                  {"cpu_seconds", in_seconds(cpu_time)},
                  {"peak_memory_bytes", has_run ? Json(peak_memory_kib << 10) : Json()},
                  {"output", attempt.output_file},
                  {"error", attempt.error_file}})
      .line();
}

size_t result_line_size(const ListedJob& job) { return 4096 + 4 * job.text.size(); }

Result<StoredResult> read_result_line(std::string_view line) {
  RANKRUN_ASSIGN(const Json json, Json::parse(line));
  const auto* version = json["version"].as<int64_t>();
  if (version != nullptr && *version > kResultsVersion) {
    return fail(format("it has version {}, and this rankctl reads up to {}", *version, kResultsVersion),
                "Use the rankctl that wrote it.");
  }
  const auto* id = json["id"].as<std::string>();
  const auto* attempt = json["attempt"].as<int64_t>();
  const auto* status = json["exit_status"].as<int64_t>();
  if (version == nullptr || id == nullptr || attempt == nullptr || status == nullptr || *attempt < 0 ||
      *attempt > INT32_MAX)
    return fail("it is not the result of a sweep's job");
  return StoredResult{*id, static_cast<uint32_t>(*attempt), *status == 0};
}

}  // namespace rankrun::sweep
