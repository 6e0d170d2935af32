// What libpmix is told about a job, and passes on to its ranks: its size, hosts and programs, and the place
// of each rank on this host. docs/environment.md lists the keys.
//
// describe_job() gives two lists, which Library registers one after the other. From the maps in the first,
// libpmix derives the host and the local number of every rank, but only if that list says nothing else about
// any rank. So the second has the rest, and its size follows the ranks of this host and not of the job.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "base/error.h"
#include "plan/job_spec.h"
#include "pmix/info_list.h"
#include "pmix/locator.h"

namespace rankrun::pmix {

struct JobInfo {
  InfoList job;
  InfoList local_ranks;
  std::string hosts;  // their names, with commas between them
};

// The job's part on the host of this server.
struct LocalPart {
  HostId host = 0;
  std::string system_name;  // what the host calls itself
  uint64_t memory = 0;      // in bytes
  bool is_oversubscribed = false;
  std::string directory;
  std::string topology_xml;             // may be empty
  std::vector<Location> locations;      // by local rank
  std::vector<pmix_proc_t> neighbours;  // the ranks here of the launch's other jobs
};

// `local` is null for a job whose ranks this server does not serve.
Result<JobInfo> describe_job(const plan::JobSpec& spec, const LocalPart* local);

// libpmix can be told which program a rank of another host runs only rank by rank, in 1.5 kB each, of which
// it keeps little. So `take` is called with a few at a time. With one program there is nothing to tell.
Result<> describe_other_ranks(const plan::JobSpec& spec, const IdSet& local_ranks,
                              const std::function<Result<>(InfoList)>& take);

// The rank's own temporary directory, within the job's.
std::string rank_directory(const std::string& job_directory, Rank rank);

}  // namespace rankrun::pmix
