#include "pmix/job_info.h"

#include <algorithm>

#include "base/host_list.h"
#include "base/text.h"
#include "plan/rank_environment.h"
#include "pmix/names.h"

namespace rankrun::pmix {
namespace {

// Spelled out, because older headers lack them or newer ones have retired the names.
constexpr std::string_view kOversubscribedKey = "pmix.ndosub";
constexpr std::string_view kTopologyKey = "pmix.hwlocxml2";
constexpr std::string_view kOlderTopologyKey = "pmix.ltopo";

void describe_layout(InfoList& job, const plan::JobSpec& spec, const std::vector<std::string>& names) {
  std::vector<std::string> rank_lists;
  rank_lists.reserve(names.size());
  for (const IdSet& ranks : spec.layout.ranks_by_node()) rank_lists.push_back(ranks.listed());
  job.add_uint32(PMIX_JOB_SIZE, spec.layout.size());
  job.add_uint32(PMIX_UNIV_SIZE, spec.universe_size);
  job.add_uint32(PMIX_MAX_PROCS, spec.universe_size);
  job.add_rank(PMIX_NPROC_OFFSET, spec.rank_offset);
  job.add_text(PMIX_NODE_MAP, "raw:" + join(names, ","));
  job.add_text(PMIX_PROC_MAP, "raw:" + join(rank_lists, ";"));
  job.add_flag(PMIX_HOSTNAME_KEEP_FQDN, true);
}

void describe_programs(InfoList& job, const plan::JobSpec& spec) {
  job.add_uint32(PMIX_JOB_NUM_APPS, spec.programs.size());
  for (uint32_t index = 0; index < spec.programs.size(); ++index) {
    const plan::Program& program = spec.programs[index];
    InfoList info;
    info.add_uint32(PMIX_APPNUM, index);
    info.add_uint32(PMIX_APP_SIZE, program.rank_count);
    info.add_rank(PMIX_APPLDR, spec.first_rank_of(index));
    info.add_text(PMIX_WDIR, program.directory);
    info.add_text(PMIX_APP_ARGV, join(program.arguments, " "));
    job.add_list(PMIX_APP_INFO_ARRAY, std::move(info));
  }
  if (spec.programs.size() == 1) job.add_uint32(PMIX_APPNUM, 0);
  // Open MPI's own keys, from which it fills MPI_INFO_ENV.
  job.add_text("OMPI_APP_SIZES", plan::program_sizes(spec));
  job.add_text("OMPI_FIRST_RANKS", plan::program_first_ranks(spec));
}

void describe_host(InfoList& job, const plan::JobSpec& spec, const LocalPart& local,
                   const std::vector<std::string>& names) {
  job.add_text(PMIX_SERVER_NSPACE, std::string(kServerName));
  job.add_rank(PMIX_SERVER_RANK, local.host);
  job.add_text(PMIX_TMPDIR, local.directory);
  job.add_text(PMIX_NSDIR, local.directory);
  job.add_flag(PMIX_TDIR_RMCLEAN, true);
  if (local.is_oversubscribed) job.add_flag(kOversubscribedKey, true);
  if (!local.topology_xml.empty()) {
    job.add_text(kTopologyKey, local.topology_xml);
    job.add_text(kOlderTopologyKey, local.topology_xml);
  }

  std::vector<pmix_proc_t> procs = local.neighbours;
  for (const Rank rank : spec.layout.ranks_on(local.host).ids())
    procs.push_back(make_proc(namespace_of(spec.id), rank));
  const uint32_t node = spec.layout.node_of(local.host);
  InfoList info;
  info.add_text(PMIX_HOSTNAME, names.at(node));
  // libpmix would take two hosts that share a name for one.
  if (std::ranges::count(names, local.system_name) == 0)
    info.add_text(PMIX_HOSTNAME_ALIASES, local.system_name);
  info.add_uint32(PMIX_NODEID, node);
  info.add_uint32(PMIX_NODE_SIZE, procs.size());
  info.add_procs(PMIX_LOCAL_PROCS, std::move(procs));
  info.add(PMIX_AVAIL_PHYS_MEMORY, PMIX_UINT64).data.uint64 = local.memory;
  job.add_list(PMIX_NODE_INFO_ARRAY, std::move(info));
}

// The start of any list about one rank.
InfoList identify(Rank rank, uint32_t program) {
  InfoList info;
  info.add_rank(PMIX_RANK, rank);
  info.add_uint32(PMIX_APPNUM, program);
  return info;
}

InfoList describe_local_rank(const plan::JobSpec& spec, Rank rank, const LocalPart& local,
                             const Location& location) {
  const uint32_t program = spec.program_of(rank);
  InfoList info = identify(rank, program);
  // libpmix 4.2 does not find these two in the program's own list when it is asked about a rank.
  info.add_uint32(PMIX_APP_SIZE, spec.programs[program].rank_count);
  info.add_rank(PMIX_APPLDR, spec.first_rank_of(program));
  info.add_rank(PMIX_APP_RANK, rank - spec.first_rank_of(program));
  info.add_rank(PMIX_GLOBAL_RANK, spec.rank_offset + rank);
  info.add_uint32(PMIX_REINCARNATION, 0);
  info.add_text(PMIX_PROCDIR, rank_directory(local.directory, rank));
  if (!spec.parent_id.empty()) {
    info.add_flag(PMIX_SPAWNED, true);
    info.add_proc(PMIX_PARENT_ID, make_proc(namespace_of(spec.parent_id), spec.parent_rank));
  }
  if (!location.cpus.empty()) info.add_text(PMIX_CPUSET, location.cpus.text());
  if (!location.locality.empty()) info.add_text(PMIX_LOCALITY_STRING, location.locality);
  if (!location.devices.empty()) info.add_distances(PMIX_DEVICE_DISTANCES, location.devices);
  return info;
}

InfoList describe_local_ranks(const plan::JobSpec& spec, const LocalPart* local) {
  const IdSet local_ranks = local != nullptr ? spec.layout.ranks_on(local->host) : IdSet();
  InfoList all;
  for (const Rank rank : local_ranks.ids()) {
    const Location& location = local->locations.at(local_ranks.position(rank));
    all.add_list(PMIX_PROC_DATA, describe_local_rank(spec, rank, *local, location));
  }
  return all;
}

}  // namespace

Result<JobInfo> describe_job(const plan::JobSpec& spec, const LocalPart* local) {
  RANKRUN_ASSIGN(const auto names, expand_host_list(spec.host_names));
  InfoList job;
  job.add_text(PMIX_JOBID, spec.id);
  job.add_text(PMIX_CREDENTIAL, spec.fabric_key);
  describe_layout(job, spec, names);
  describe_programs(job, spec);
  if (local != nullptr) describe_host(job, spec, *local, names);
  return JobInfo{std::move(job), describe_local_ranks(spec, local), join(names, ",")};
}

Result<> describe_other_ranks(const plan::JobSpec& spec, const IdSet& local_ranks,
                              const std::function<Result<>(InfoList)>& take) {
  constexpr size_t kRanksAtOnce = 64;
  if (spec.programs.size() == 1) return {};
  InfoList some;
  Rank rank = 0;
  for (uint32_t program = 0; program < spec.programs.size(); ++program) {
    for (const Rank end = rank + spec.programs[program].rank_count; rank < end; ++rank) {
      if (local_ranks.contains(rank)) continue;
      some.add_list(PMIX_PROC_DATA, identify(rank, program));
      if (some.size() == kRanksAtOnce) RANKRUN_TRY(take(std::exchange(some, {})));
    }
  }
  return some.size() == 0 ? Result<>() : take(std::move(some));
}

std::string rank_directory(const std::string& job_directory, Rank rank) {
  return format("{}/{}", job_directory, rank);
}

}  // namespace rankrun::pmix
