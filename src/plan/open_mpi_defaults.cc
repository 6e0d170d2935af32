#include "plan/open_mpi_defaults.h"

namespace rankrun::plan::open_mpi {
namespace {

using MapKind = MapRule::Kind;
using RankKind = RankRule::Kind;

Level level_of_a_cpu(const JobToMap& job) { return job.counts_threads ? Level::kThread : Level::kCore; }

// Both versions keep a job of one or two ranks to single CPUs.
Level level_by_job_size(const JobToMap& job, uint64_t rank_count) {
  return rank_count <= 2 ? level_of_a_cpu(job) : Level::kNuma;
}

Level default_binding_level(const JobToMap& job, const MapRule& map, uint64_t rank_count) {
  if (job.cpus_per_rank > 0) return level_of_a_cpu(job);
  const bool follows_mapping =
      map.kind == MapKind::kUnit || (map.kind == MapKind::kPerUnit && job.rules.is_version_5);
  return follows_mapping && map.level != Level::kNone ? map.level : level_by_job_size(job, rank_count);
}

OpenMpiBinding::ListUse use_of_cpu_list(const JobToMap& job) {
  using enum OpenMpiBinding::ListUse;
  const Rules& rules = job.rules;
  if (rules.cpu_list.empty()) return kLimit;
  if (rules.is_cpu_list_ordered) return kOneEach;
  // A list overrides --bind-to. Version 4 refuses it beside PE, which here chooses from it.
  return rules.is_version_5 || job.cpus_per_rank <= 1 ? kShared : kLimit;
}

OpenMpiBinding::Order order_on_a_host(RankKind kind) {
  using enum OpenMpiBinding::Order;
  if (kind == RankKind::kFill) return kUnitByUnit;
  return kind == RankKind::kUnit || kind == RankKind::kSpan ? kUnitsInTurn : kAsMapped;
}

}  // namespace

MapRule mapping_of(const JobToMap& job) {
  const Rules& rules = job.rules;
  // Open MPI refuses a unit that is smaller than a process, where older versions took it for a slot.
  const bool is_too_small =
      rules.map.kind == MapKind::kUnit && job.cpus_per_rank > 1 && rules.map.level <= level_of_a_cpu(job);
  if (is_too_small) return {MapKind::kSlot};
  if (rules.map.kind != MapKind::kDefault) return rules.map;
  if (job.per_host) return {MapKind::kPerUnit, Level::kNone, *job.per_host};
  if (rules.per_socket > 0) return {MapKind::kPerUnit, Level::kSocket, rules.per_socket};
  if (!rules.is_version_5) return job.cpus_per_rank > 1 ? MapRule{MapKind::kUnit, Level::kNuma} : MapRule();
  if (job.cpus_per_rank > 1 || !rules.cpu_list.empty() || rules.bind.level == Level::kNone)
    return {MapKind::kSlot};
  return {MapKind::kUnit, rules.bind.level.value_or(level_of_a_cpu(job)), 0, rules.map.spans};
}

RankRule ranking_of(const JobToMap& job, const MapRule& map) {
  const RankRule& given = job.rules.rank;
  if (given.kind != RankKind::kDefault) return {given.kind, given.level.value_or(map.level)};
  if (map.kind == MapKind::kNode) return {RankKind::kNode, Level::kNone};
  if (map.kind != MapKind::kUnit || !job.rules.is_version_5) return {RankKind::kSlot, Level::kNone};
  return {map.spans ? RankKind::kSpan : RankKind::kFill, map.level};
}

bool is_limited_by_cpus(const JobToMap& job) {
  const Rules& rules = job.rules;
  if (rules.bind.level == Level::kNone || rules.bind.may_overload) return false;
  // Version 4 fails where it has too few CPUs, so the limit changes no job that it would run.
  if (!rules.is_version_5) return job.cpus_per_rank > 1 && !job.oversubscribes;
  if (rules.bind.level || job.cpus_per_rank > 1) return true;
  return !job.oversubscribes && mapping_of(job).kind == MapKind::kUnit;
}

std::optional<OpenMpiBinding> binding_of(const JobToMap& job, uint64_t rank_count, bool is_oversubscribed) {
  const Rules& rules = job.rules;
  const bool has_list = !rules.cpu_list.empty();
  const bool is_required = rules.bind.level || has_list || job.cpus_per_rank > (rules.is_version_5 ? 1U : 0U);
  if (rules.bind.level == Level::kNone && !has_list) return std::nullopt;
  if (!is_required && (is_oversubscribed || (rules.is_version_5 && job.oversubscribes))) return std::nullopt;

  const MapRule map = mapping_of(job);
  const RankRule rank = ranking_of(job, map);
  return OpenMpiBinding{
      .is_version_5 = rules.is_version_5,
      .map_level = map.kind == MapKind::kDefault ? level_by_job_size(job, rank_count) : map.level,
      .per_unit = map.kind == MapKind::kPerUnit ? map.count : 0,
      .order = order_on_a_host(rank.kind),
      .order_level = *rank.level,
      .level = rules.bind.level.value_or(default_binding_level(job, map, rank_count)),
      .is_required = is_required,
      .may_overload = rules.bind.may_overload,
      .cpu_list = rules.cpu_list,
      .list_use = use_of_cpu_list(job)};
}

}  // namespace rankrun::plan::open_mpi
