#include "sweep/job_request.h"

#include <algorithm>
#include <array>
#include <map>
#include <set>

#include "base/format.h"
#include "cli/command_line.h"
#include "frontend/submission.h"
#include "frontend/user_files.h"
#include "pool/pool_client.h"

namespace rankrun::sweep {
namespace {

Result<cli::Request> parse_line(const std::vector<std::string>& line, const Environment& caller,
                                cli::Request defaults) {
  if (base_name(line.front()) == "rankrun")
    return fail("the line begins with rankrun", "Write only what would follow it.");
  RANKRUN_ASSIGN(cli::Request request,
                 cli::parse_command_line("rankrun", line, caller, std::move(defaults),
                                         frontend::read_user_file, frontend::local_file_lookup(caller)));
  if (request.action != cli::Request::Action::kLaunch || request.dry_run || !request.policy.explained.empty())
    return fail("the line starts no job", "Try it with rankrun itself.");
  const std::string& first = line.front();
  if (first == "cd" || (first.find('=') != std::string::npos && first.find_first_of("-/") > first.find('=')))
    return fail(format("no shell reads the line, so {} would be its program", in_quotes(first)),
                "Use --env NAME=VALUE or --wdir DIR, or write sh -c '...'.");
  request.is_in_sweep = true;
  // By a pool's own default, each line would take the whole pool.
  const bool says_size = request.ranks_per_host || !request.hosts.empty() || !request.dialect.empty() ||
                         request.programs.size() != 1 || request.programs.front().rank_count;
  if (!says_size) request.programs.front().rank_count = 1;
  return request;
}

std::string demand_of(const cli::Request& request) {
  std::string text = format("{} {} {}", request.ranks_per_host.value_or(0), request.binding.cpus_per_rank,
                            request.binding.gpus_per_rank);
  for (const cli::ProgramRequest& program : request.programs)
    text += format(" {}", program.rank_count.value_or(0));
  for (const cli::HostSource& hosts : request.hosts) text += " " + hosts.text;
  return text;
}

Error at_line_of(const ListedJob& job, std::string_view source, const Error& error) {
  return located(format("{}:{}", source, job.line), error);
}

// Lines that differ only in their names and their last program's arguments are planned alike.
std::vector<std::string> shape_of(std::vector<std::string> line, const cli::Request& request) {
  if (!request.programs.empty())
    line.resize(line.size() - std::min(line.size(), request.programs.back().arguments.size()));
  if (!request.name.empty())
    std::erase_if(line, [&](const std::string& word) { return word == "--name=" + request.name; });
  const auto option = std::ranges::find(line, "--name");
  if (line.end() - option >= 2) line.erase(option, option + 2);
  return line;
}

}  // namespace

Result<cli::Request> request_of(const ListedJob& job, const Environment& caller) {
  const std::vector<std::string> line = job.words();
  return frontend::request_with_policy(
      [&](cli::Request defaults) { return parse_line(line, caller, std::move(defaults)); }, caller);
}

Result<> check_options(std::vector<ListedJob>& jobs, std::string_view source, const Environment& caller) {
  std::map<std::string, uint32_t> demands;
  for (ListedJob& job : jobs) {
    // Only the policy's defaults can make a line right that is wrong alone, and reading it takes far longer.
    Result<cli::Request> request = parse_line(job.words(), caller, {});
    if (!request) request = request_of(job, caller);
    if (!request) return fail(at_line_of(job, source, request.error()));
    job.demand = demands.try_emplace(demand_of(*request), demands.size()).first->second;
  }
  return {};
}

std::optional<Error> shell_syntax_warning(const std::vector<ListedJob>& jobs, std::string_view source) {
  constexpr auto kOperators =
      std::to_array<std::string_view>({">", ">>", "<", "|", "&", "&&", "||", "2>", "2>&1"});
  for (const ListedJob& job : jobs) {
    const std::vector<std::string> line = job.words();
    for (const std::string_view word : words(job.text)) {
      if (std::ranges::count(kOperators, word) == 0 || std::ranges::count(line, word) == 0) continue;
      return at_line_of(job, source,
                        {format("warning: no shell reads the line, so {} goes to the program as an argument",
                                in_quotes(word)),
                         "For a shell, write sh -c '...'. For the word itself, put it in quotes."});
    }
  }
  return std::nullopt;
}

Result<> check_plans(const std::vector<ListedJob>& jobs, std::string_view source, const Environment& caller,
                     os::Loop& loop, const std::shared_ptr<pool::PoolLink>& link,
                     const std::function<bool(size_t)>& is_wanted) {
  RANKRUN_ASSIGN(const plan::Inventory hosts, link->inventory());
  const auto check = [&](const cli::Request& request) -> Result<> {
    std::vector<std::string> notes;
    RANKRUN_ASSIGN(const frontend::LaunchPlan plan,
                   frontend::make_launch_plan(request, caller, &hosts, notes));
    pool::PoolClient client(loop, link);
    RANKRUN_TRY(client.adopt(request, plan));
    return client.check_fit(*plan.spec);
  };
  std::set<std::vector<std::string>> checked;
  for (size_t place = 0; place < jobs.size(); ++place) {
    if (!is_wanted(place)) continue;
    const std::vector<std::string> line = jobs[place].words();
    const Result<cli::Request> bare = parse_line(line, caller, {});
    if (bare && !checked.insert(shape_of(line, *bare)).second) continue;
    const Result<> plan = request_of(jobs[place], caller).and_then(check);
    if (!plan) return fail(at_line_of(jobs[place], source, plan.error()));
  }
  return {};
}

}  // namespace rankrun::sweep
