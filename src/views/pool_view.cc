#include "views/pool_view.h"

#include <map>
#include <tuple>

#include "base/format.h"
#include "views/status_view.h"

namespace rankrun::views {
namespace {

// Hosts that are alike share a row.
std::string pool_host_rows(const wire::PoolView& pool, const job::HostNames& names, const IdSet& shown) {
  constexpr std::string_view kRow = "  {:>12} {:>12}  {}\n";
  std::map<std::tuple<uint32_t, uint64_t, uint64_t, uint64_t>, IdSet> alike;
  for (const HostId id : shown.ids()) {
    const wire::PoolView::Host& host = pool.hosts.at(id);
    alike[{host.slots, host.free_slots, host.gpus, host.free_gpus}].add(id);
  }
  std::string text = "hosts:\n" + format(kRow, "FREE SLOTS", "FREE GPUS", "ON EACH OF");
  for (const auto& [counts, hosts] : alike) {
    const auto& [slots, free_slots, gpus, free_gpus] = counts;
    text += format(kRow, slots == 0 ? "lost" : format("{} of {}", free_slots, slots),
                   gpus == 0 ? "-" : format("{} of {}", free_gpus, gpus), names.fold(hosts));
  }
  return text;
}

std::string pool_job_rows(std::string_view title, const std::vector<wire::PoolView::Job>& jobs,
                          const job::HostNames& names, size_t most_rows) {
  constexpr std::string_view kRow = "  {:<10} {:>6} {:>5} {:>9}  {:<16} {}\n";
  std::string text = format("{}: {}\n", title, counted(jobs.size(), "job"));
  if (!jobs.empty()) text += format(kRow, "JOB", "RANKS", "GPUS", "TIME", "HOSTS", "COMMAND");
  for (size_t row = 0; row < std::min(jobs.size(), most_rows); ++row) {
    const wire::PoolView::Job& job = jobs[row];
    text += format(kRow, job.id, job.ranks, job.gpus, clock_text(job.elapsed),
                   job.hosts.empty() ? "-" : names.fold(job.hosts), printable(job.command));
  }
  if (jobs.size() > most_rows) text += format("  and {} more; --all lists them\n", jobs.size() - most_rows);
  return text;
}

Json pool_jobs_json(const std::vector<wire::PoolView::Job>& jobs, const job::HostNames& names) {
  Json::Array list;
  for (const wire::PoolView::Job& job : jobs) {
    list.emplace_back(Json::Object{{"job", job.id},
                                   {"command", job.command},
                                   {"size", job.ranks},
                                   {"gpus", job.gpus},
                                   {"hosts", job.hosts.empty() ? Json() : Json(names.fold(job.hosts))},
                                   {"elapsed_seconds", std::chrono::duration<double>(job.elapsed).count()}});
  }
  return list;
}

}  // namespace

std::string pool_text(const wire::JobView& summary, const wire::PoolView& pool, size_t most_rows) {
  const job::HostNames names = names_in(summary);
  return format("{}, up for {}: {}\n", summary.id, clock_text(summary.elapsed), printable(summary.command)) +
         pool_host_rows(pool, names, summary.hosts) +
         pool_job_rows("running", pool.running, names, most_rows) +
         pool_job_rows("waiting", pool.waiting, names, most_rows);
}

Json pool_json(const wire::JobView& summary, const wire::PoolView& pool) {
  const job::HostNames names = names_in(summary);
  Json::Array hosts;
  for (const HostId id : summary.hosts.ids()) {
    const wire::PoolView::Host& host = pool.hosts.at(id);
    hosts.emplace_back(Json::Object{{"host", names[id]},
                                    {"lost", host.slots == 0},
                                    {"slots", host.slots},
                                    {"free_slots", host.free_slots},
                                    {"gpus", host.gpus},
                                    {"free_gpus", host.free_gpus}});
  }
  return Json::Object{{"pool", summary.id},
                      {"command", summary.command},
                      {"pid", summary.pid},
                      {"elapsed_seconds", std::chrono::duration<double>(summary.elapsed).count()},
                      {"hosts", std::move(hosts)},
                      {"running", pool_jobs_json(pool.running, names)},
                      {"waiting", pool_jobs_json(pool.waiting, names)}};
}

}  // namespace rankrun::views
