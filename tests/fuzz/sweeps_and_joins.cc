// A sweep's two files, and what hosts that join a job say and are told.
#include <set>

#include "base/shell_words.h"
#include "job/join_roll.h"
#include "starters/platforms.h"
#include "sweep/result_line.h"
#include "target.h"

namespace rankrun::fuzz {
namespace {

void fuzz_job_lists(std::string_view input) {
  const auto jobs = sweep::read_job_list(input, "jobs");
  if (!jobs) return;
  std::set<std::string> ids;
  for (const sweep::ListedJob& job : *jobs) {
    require(ids.insert(job.id).second, "no two jobs have one id");
    require(!job.words().empty() && without_comment(job.text) == job.text, "a job has words, and no comment");
    const views::JobRecord record{.exit_status = 3};
    const std::string line =
        sweep::result_line(job, {std::string(job.text), 2, "", "", record, job::HostNames({})});
    const auto stored = sweep::read_result_line(line);
    require(line.find('\n') == line.size() - 1, "a result is one line");
    require(stored && stored->id == job.id && stored->attempt == 2 && !stored->has_succeeded,
            "a result can be read back");
  }
}

void fuzz_result_lines(std::string_view input) {
  if (const auto stored = sweep::read_result_line(input))
    require(stored->attempt + 1 > stored->attempt, "the next attempt has a number");
}

void fuzz_join_claims(std::string_view input) {
  const wire::JoinAnswer answer = wire::parse_answer(input);
  require(wire::parse_answer(wire::answer_text(answer)).error == answer.error, "an answer can be read back");
  job::JoinRoll roll(4, "first", "1");
  for (const std::string_view line : split(input, '\n')) {
    const auto claim = wire::parse_claim(line);
    if (!claim || roll.admit(*claim)) continue;
    require(roll.index_of(roll.names().at(claim->index)) == claim->index, "a host's name is its own");
    require(roll.admit(*claim).has_value(), "an index is given once");
    if (claim->index == 1) roll.vacate(1);
  }
}

void fuzz_platforms(std::string_view input) {
  const std::vector<std::string_view> entries = split(take_part(input), '\n');
  const auto rest = [input] { return std::string(input); };
  const auto join = starters::complete_join({}, Environment({entries.begin(), entries.end()}), {rest, rest});
  require(!join || join->index < join->host_count, "a host's index is within the job");
}

}  // namespace

std::vector<Target> sweep_and_join_targets() {
  return {
      {"job-lists", fuzz_job_lists, {"-n 2 ./app 'a b' # c\r\n\n-n 2 ./app \"a b\"\n"}, "\\ ' \" #"},
      {"result-lines",
       fuzz_result_lines,
       {R"({"version":1,"id":"a","attempt":0,"exit_status":0})"},
       "null -1 4294967295"},
      {"join-claims",
       fuzz_join_claims,
       {"1 1 4 a\n1 2 4 a.b\n1 1 4 first\n", "125 1\nno\nsorry"},
       "localhost host-2"},
      {"platforms",
       fuzz_platforms,
       {"PET_NODE_RANK=1\nPET_NNODES=2\nPET_MASTER_ADDR=a", "SM_CURRENT_HOST=b\nSM_HOSTS=[\"a\",\"b\"]",
        "JOB_COMPLETION_INDEX=1\fa-1.b", "\f{\"current_host\":\"a\",\"hosts\":[\"a\"]}"},
       "JAX_PROCESS_ID= JAX_NUM_PROCESSES= JAX_COORDINATOR_ADDRESS= SKYPILOT_NODE_RANK= SKYPILOT_NUM_NODES= "
       "SKYPILOT_NODE_IPS="},
  };
}

}  // namespace rankrun::fuzz
