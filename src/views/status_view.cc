#include "views/status_view.h"

#include <algorithm>
#include <array>
#include <map>

#include "job/isolation_advice.h"

namespace rankrun::views {
namespace {

using wire::RankStage;
using wire::RankView;

// How ranks are grouped: by RankStage, with these two after it.
constexpr size_t kStopped = 5;
constexpr size_t kWithoutMpi = 6;
constexpr auto kStageTexts = std::to_array<std::string_view>(
    {"not yet in init", "waiting in a fence", "running", "finalized", "exited", "stopped", "running"});
constexpr auto kStageKeys =
    std::to_array<std::string_view>({"before_init", "in_fence", "running", "finalized", "exited", "stopped"});

size_t state_of(const RankView& rank) { return rank.is_stopped ? kStopped : static_cast<size_t>(rank.stage); }

struct RankGroup {
  IdSet ranks;
  IdSet hosts;
  std::vector<const RankView*> members;

  void add(const RankView& rank) {
    ranks.add(rank.rank);
    hosts.add(rank.host);
    members.push_back(&rank);
  }
  std::string text(const job::HostNames& names) const {
    return format("{} {} on {}", ranks.size() == 1 ? "rank" : "ranks", ranks.text(), names.fold(hosts));
  }
};

template <class Predicate>
RankGroup ranks_where(const wire::JobView& job, Predicate predicate) {
  RankGroup group;
  for (const RankView& rank : job.ranks) {
    if (predicate(rank)) group.add(rank);
  }
  return group;
}

RankGroup in_fence(const wire::JobView& job) {
  return ranks_where(job, [](const RankView& rank) { return rank.stage == RankStage::kInFence; });
}

RankGroup outside_fence(const wire::JobView& job) {
  return ranks_where(job, [](const RankView& rank) { return rank.stage != RankStage::kInFence; });
}

RankGroup among(const wire::JobView& job, const IdSet& chosen) {
  return ranks_where(job, [&](const RankView& rank) { return chosen.empty() || chosen.contains(rank.rank); });
}

std::map<size_t, RankGroup> by_stage(const RankGroup& ranks) {
  std::map<size_t, RankGroup> groups;
  for (const RankView* rank : ranks.members) groups[state_of(*rank)].add(*rank);
  return groups;
}

std::string memory_text(uint64_t kib) {
  return kib < (10U << 20) ? format("{} MiB", (kib + 512) >> 10) : format("{} GiB", kib >> 20);
}

std::string row_text(const RankView& rank, const job::HostNames& names) {
  const std::string use = rank.stage == RankStage::kExited ? format("exit {}", rank.exit_status())
                                                           : format("{}%", rank.cpu_percent);
  return format("  {:>6}  {:<12} {:>8} {:>8} {:>10}  {}\n", rank.rank, names[rank.host], rank.pid, use,
                memory_text(rank.memory_kib),
                rank.silent_for ? clock_text(*rank.silent_for) + " ago" : "none");
}

// One line in place of a large group's rows.
std::string range_text(const RankGroup& group) {
  const auto cpu = std::ranges::minmax(group.members, {}, &RankView::cpu_percent);
  const auto memory = std::ranges::minmax(group.members, {}, &RankView::memory_kib);
  std::optional<Duration> latest;
  for (const RankView* rank : group.members) {
    if (rank->silent_for && (!latest || *rank->silent_for < *latest)) latest = rank->silent_for;
  }
  return format("    CPU {}% to {}%, memory {} to {}, {}\n", cpu.min->cpu_percent, cpu.max->cpu_percent,
                memory_text(memory.min->memory_kib), memory_text(memory.max->memory_kib),
                latest ? format("last output {} ago", clock_text(*latest)) : "no output");
}

// A rank that has made contact is past any barrier to the wire-up.
std::string container_text(const RankGroup& ranks, const job::HostNames& names) {
  std::map<std::string, RankGroup> groups;
  for (const RankView* rank : ranks.members) {
    std::string barrier = rank->protocol.empty() ? job::wire_up_barrier_text(rank->isolation) : "";
    if (barrier.empty()) barrier = job::memory_barrier_text(rank->isolation);
    if (!barrier.empty()) groups[barrier].add(*rank);
  }
  std::string text;
  for (const auto& [barrier, group] : groups) {
    text += format("isolated: {}{}\n", group.ranks.size() > 1 ? "each of " : "", group.text(names));
    for (const std::string_view line : split(barrier, '\n')) text += format("  {}\n", line);
  }
  return text;
}

double in_seconds(Duration duration) { return std::chrono::duration<double>(duration).count(); }

Json rank_json(const RankView& rank, const job::HostNames& names) {
  return Json::Object{{"rank", rank.rank},
                      {"host", names[rank.host]},
                      {"pid", rank.pid},
                      {"state", kStageKeys.at(state_of(rank))},
                      {"cpu_percent", rank.cpu_percent},
                      {"cpu_seconds", in_seconds(rank.cpu_time)},
                      {"memory_bytes", rank.memory_kib << 10},
                      {"seconds_since_output", rank.silent_for ? Json(in_seconds(*rank.silent_for)) : Json()},
                      {"exit_status", rank.stage == RankStage::kExited ? Json(rank.exit_status()) : Json()}};
}

}  // namespace

job::HostNames names_in(const wire::JobView& job) {
  return job::HostNames(expand_host_list(job.host_names).value_or(std::vector<std::string>()));
}

std::string clock_text(Duration duration) {
  const int64_t seconds = duration.count() / 1000;
  if (seconds < 3600) return format("{}:{:02}", seconds / 60, seconds % 60);
  return format("{}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60);
}

std::string named_command(const std::string& name, const std::string& command) {
  return name.empty() ? command : name + ": " + command;
}

Json::Object summary_json(const wire::JobView& job) {
  return {{"job", job.id},
          {"name", job.name.empty() ? Json() : Json(job.name)},
          {"parent", job.parent.empty() ? Json() : Json(job.parent)},
          {"state", job.state},
          {"size", job.size},
          {"hosts", names_in(job).fold(job.hosts)},
          {"launch_host", job.launch_host},
          {"pid", job.pid},
          {"elapsed_seconds", in_seconds(job.elapsed)},
          {"command", job.command},
          {"attempt", job.attempt},
          {"restarts", job.restarts},
          {"spares", names_in(job).fold(job.spares)},
          {"dead_ranks", job.dead_ranks.text()}};
}

std::string status_text(const wire::JobView& job, size_t most_rows, const IdSet& chosen) {
  const job::HostNames names = names_in(job);
  std::string text =
      format("job {}: {} on {}, {} for {}: {}\n", job.id, counted(job.size, "rank"), names.fold(job.hosts),
             job.state, clock_text(job.elapsed), printable(named_command(job.name, job.command)));
  if (job.restarts > 0) {
    text += format("attempt {}, with {} left; spares: {}\n", job.attempt,
                   counted(job.restarts - job.attempt, "restart"),
                   job.spares.empty() ? "none" : names.fold(job.spares));
  }
  if (!job.dead_ranks.empty()) text += format("going on without: {}\n", job.dead_ranks.text());
  const bool has_init = std::ranges::any_of(job.ranks, [](const RankView& rank) {
    return !rank.protocol.empty() ||
           (rank.stage != RankStage::kBeforeInit && rank.stage != RankStage::kExited);
  });
  for (const auto& [stage, group] : by_stage(among(job, chosen))) {
    text +=
        format("{}: {}\n", kStageTexts.at(stage == 0 && !has_init ? kWithoutMpi : stage), group.text(names));
    if (group.members.size() > most_rows) {
      text += range_text(group);
      continue;
    }
    text += format("  {:>6}  {:<12} {:>8} {:>8} {:>10}  {}\n", "RANK", "HOST", "PID", "CPU", "MEMORY",
                   "LAST OUTPUT");
    for (const RankView* rank : group.members) text += row_text(*rank, names);
  }
  if (const RankGroup missing = outside_fence(job); !in_fence(job).ranks.empty() && !missing.ranks.empty()) {
    text += format("not arrived at the open fence: {}\n", missing.text(names));
  }
  text += container_text(among(job, chosen), names);
  if (!job.unanswered.empty()) text += format("no answer from {}\n", names.fold(job.unanswered));
  return text;
}

Json status_json(const wire::JobView& job, const IdSet& chosen) {
  const RankGroup shown = among(job, chosen);
  const job::HostNames names = names_in(job);
  Json::Object states;
  for (const auto& [stage, group] : by_stage(shown))
    states.emplace_back(kStageKeys.at(stage), group.ranks.text());
  Json::Array ranks;
  for (const RankView* rank : shown.members) ranks.push_back(rank_json(*rank, names));
  const IdSet waiting = in_fence(job).ranks;
  Json::Object status = summary_json(job);
  status.emplace_back("states", std::move(states));
  status.emplace_back("open_fence", waiting.empty()
                                        ? Json()
                                        : Json::Object{{"waiting", waiting.text()},
                                                       {"missing", outside_fence(job).ranks.text()}});
  status.emplace_back("unanswered_hosts", names.fold(job.unanswered));
  status.emplace_back("ranks", std::move(ranks));
  return status;
}

std::optional<std::string> stalled_start_text(const wire::JobView& job) {
  const bool fence_is_open = std::ranges::any_of(job.ranks, [](const RankView& rank) {
    return rank.stage == RankStage::kInFence && !rank.passed_fence;
  });
  // Some libraries wait for their peers in shared memory, with no fence.
  const bool library_waits = std::ranges::any_of(
      job.ranks, [](const RankView& rank) { return rank.needs_peers && rank.stage < RankStage::kFinalized; });
  RankGroup missing =
      ranks_where(job, [](const RankView& rank) { return rank.stage == RankStage::kBeforeInit; });
  if (missing.ranks.empty() && fence_is_open) missing = outside_fence(job);
  if (missing.ranks.empty() || !(fence_is_open || library_waits)) return std::nullopt;
  return format("start-up is still waiting for {} after {}; see rankctl stacks {}",
                missing.text(names_in(job)), clock_text(job.elapsed), job.id);
}

}  // namespace rankrun::views
