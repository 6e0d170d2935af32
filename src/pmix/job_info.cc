#include "pmix/job_info.h"

#include "base/host_list.h"
#include "base/text.h"

namespace rankrun::pmix {
namespace {

// libpmix derives all this from the maps for a job of one program. Given for any rank, it must be complete.
void describe_ranks(InfoList& job, const plan::JobSpec& spec, const std::vector<std::string>& names,
                    const std::vector<IdSet>& ranks_by_node) {
  for (size_t node = 0; node < names.size(); ++node) {
    size_t local_rank = 0;
    for (const Rank rank : ranks_by_node[node].ids()) {
      InfoList info;
      info.add_rank(PMIX_RANK, rank);
      info.add_uint32(PMIX_APPNUM, spec.program_of(rank));
      info.add_uint16(PMIX_LOCAL_RANK, local_rank);
      info.add_uint16(PMIX_NODE_RANK, local_rank);
      info.add_uint32(PMIX_NODEID, node);
      info.add_text(PMIX_HOSTNAME, names[node]);
      job.add_list(PMIX_PROC_DATA, std::move(info));
      ++local_rank;
    }
  }
}

void describe_programs(InfoList& job, const plan::JobSpec& spec) {
  Rank first_rank = 0;
  for (size_t index = 0; index < spec.programs.size(); ++index) {
    const plan::Program& program = spec.programs[index];
    InfoList info;
    info.add_uint32(PMIX_APPNUM, index);
    info.add_uint32(PMIX_APP_SIZE, program.rank_count);
    info.add_rank(PMIX_APPLDR, first_rank);
    info.add_text(PMIX_WDIR, program.directory);
    info.add_text(PMIX_APP_ARGV, join(program.arguments, " "));
    job.add_list(PMIX_APP_INFO_ARRAY, std::move(info));
    first_rank += program.rank_count;
  }
}

}  // namespace

Result<InfoList> describe_job(const plan::JobSpec& spec, const std::string& directory, bool is_oversubscribed,
                              const std::string& topology_xml) {
  RANKRUN_ASSIGN(const auto names, expand_host_list(spec.host_names));
  const std::vector<IdSet> ranks_by_node = spec.layout.ranks_by_node();
  std::vector<std::string> rank_lists;
  rank_lists.reserve(ranks_by_node.size());
  for (const IdSet& ranks : ranks_by_node) rank_lists.push_back(ranks.listed());

  InfoList job;
  job.add_text(PMIX_JOBID, spec.id);
  job.add_uint32(PMIX_JOB_SIZE, spec.layout.size());
  job.add_uint32(PMIX_UNIV_SIZE, spec.universe_size);
  job.add_uint32(PMIX_MAX_PROCS, spec.universe_size);
  job.add_uint32(PMIX_JOB_NUM_APPS, spec.programs.size());
  job.add_text(PMIX_NODE_MAP, "raw:" + join(names, ","));
  job.add_text(PMIX_PROC_MAP, "raw:" + join(rank_lists, ";"));
  job.add_text(PMIX_TMPDIR, directory);
  job.add_text(PMIX_NSDIR, directory);
  job.add_flag(PMIX_TDIR_RMCLEAN, true);
  job.add_text(PMIX_CREDENTIAL, spec.fabric_key);
  // Spelled out, because older headers lack them and newer ones have retired the names.
  if (is_oversubscribed) job.add_flag("pmix.ndosub", true);
  if (!topology_xml.empty()) {
    job.add_text("pmix.hwlocxml2", topology_xml);
    job.add_text("pmix.ltopo", topology_xml);
  }
  describe_programs(job, spec);
  if (spec.programs.size() > 1) {
    describe_ranks(job, spec, names, ranks_by_node);
  } else {
    job.add_uint32(PMIX_APPNUM, 0);
  }
  return job;
}

}  // namespace rankrun::pmix
