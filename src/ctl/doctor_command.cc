// rankctl doctor. It launches itself on every host through rankrun, so that it tests the path that a real
// launch takes. Each host reports its findings (ctl/host_check.h), and equal ones are shown once.
#include <algorithm>
#include <array>
#include <atomic>
#include <thread>

#include "cli/command_line.h"
#include "ctl/host_check.h"
#include "ctl/interruption.h"
#include "ctl/probe.h"
#include "ctl/words.h"
#include "frontend/launch_plan.h"
#include "os/files.h"
#include "os/host.h"
#include "os/spawn.h"

namespace rankrun::ctl {
namespace {

constexpr std::string_view kOnHost = "--on-host";
constexpr size_t kMaxAtOnce = 16;
constexpr auto kSeverityNames = std::to_array<std::string_view>({"ok", "warning", "problem"});

// The rankrun command that runs the checks, in parts, so that it can be run on all hosts or on one.
struct CheckLaunch {
  std::string rankrun;
  Arguments options;               // for rankrun, apart from the hosts
  Arguments host_command;          // the command for each host
  std::vector<std::string> hosts;  // as --hosts takes them
  job::HostNames names{{}};
  bool may_copy = false;
};

std::string sibling(const std::string& path, std::string_view name) {
  return path.substr(0, path.size() - base_name(path).size()).append(name);
}

Result<CheckLaunch> plan_checks(const Words& given) {
  const Environment caller = os::own_environment();
  RANKRUN_ASSIGN(const std::string self, os::own_executable());
  RANKRUN_ASSIGN(const std::string here, os::current_directory(caller.get("PWD")));
  CheckLaunch checks{sibling(self, "rankrun"), {"--ppn=1", "--wdir=/", "--stdin=none", "--start-timeout=15"}};
  Arguments all = checks.options;
  for (const auto& [name, value] : given.options()) {
    if (name == "--json" || name == "--wdir") continue;
    all.push_back(format("{}={}", name, value));
    if (name != "--hosts" && name != "--hostfile") checks.options.push_back(all.back());
  }
  all.emplace_back("true");
  RANKRUN_ASSIGN(const cli::Request request, cli::parse_command_line("rankrun", all, caller));
  RANKRUN_ASSIGN(const frontend::TreePlan launch, frontend::make_tree_plan(request, caller));
  checks.names = launch.names;
  checks.may_copy = request.tree.may_copy_agent;
  for (HostId host = 0; host < launch.names.size(); ++host) checks.hosts.push_back(launch.names[host]);
  for (const plan::AgentTarget& target : launch.tree.below) {
    if (!target.user.empty()) checks.hosts[target.id] = target.user + "@" + target.name;
  }
  checks.host_command = {sibling(given.value("--agent-path").value_or(self), "rankctl"), "doctor",
                         std::string(kOnHost),
                         given.has("--wdir") ? os::resolve_path(here, *given.value("--wdir")) : here,
                         given.operands().empty() ? "" : given.operands()[0]};
  return checks;
}

// rankrun's message, whose last line is its advice.
Error launch_error(std::string_view errors, std::string_view host) {
  std::vector<std::string> lines;
  for (const std::string_view line : split(trim(errors), '\n')) {
    if (!line.starts_with("rankrun: waiting") && !line.starts_with("  command: "))
      lines.emplace_back(trim(line));
  }
  Error error{"", lines.size() > 1 ? lines.back() : "Run rankrun -v on that host alone to see more."};
  if (lines.size() > 1) lines.pop_back();
  error.message = join(lines, "; ");
  const std::string lead = format("rankrun: cannot start on {}: ", host);
  if (error.message.starts_with(lead)) error.message.erase(0, lead.size());
  return error;
}

// One result for each of `hosts`, in order.
Result<std::vector<HostCheck>> check_together(const CheckLaunch& checks, const IdSet& hosts,
                                              bool copies = false) {
  constexpr Duration kPatience = std::chrono::minutes(5);
  os::Command command{checks.rankrun, {checks.rankrun}, os::own_environment()};
  command.arguments.insert(command.arguments.end(), checks.options.begin(), checks.options.end());
  if (copies) command.arguments.emplace_back("--copy");
  for (const HostId host : hosts.ids()) command.arguments.push_back("--hosts=" + checks.hosts[host]);
  command.arguments.insert(command.arguments.end(), checks.host_command.begin(), checks.host_command.end());
  RANKRUN_ASSIGN(const os::Captured captured,
                 os::run_and_capture(std::move(command), kPatience, kMaxProbeSize));
  if (captured.timed_out)
    return fail("the check did not finish within " + seconds_text(kPatience),
                "A file system may be hanging there.");
  // Only where it is missing, since a copy needs the temporary space that is being checked.
  if (checks.may_copy && !copies && os::exit_status_of(captured.wait_status) == kStatusNotFound)
    return check_together(checks, hosts, true);
  if (captured.wait_status != 0) return fail(launch_error(captured.errors, checks.names[hosts.first()]));
  RANKRUN_ASSIGN(const auto records, records_in(captured.output));
  if (records.size() != hosts.size())
    return fail("the rankctl there gave no answer", "Install rankctl beside rankrun on every host.");
  std::vector<HostCheck> results;
  for (const std::string& record : records) {
    RANKRUN_ASSIGN(results.emplace_back(), Json::parse(record).and_then(host_check_from));
  }
  return results;
}

// One bad host fails a whole launch, so then each is checked alone.
std::vector<HostCheck> check_all(const CheckLaunch& checks) {
  if (checks.hosts.size() > 1) {
    if (auto together = check_together(checks, IdSet::between(0, static_cast<HostId>(checks.hosts.size()))))
      return std::move(*together);
  }
  std::vector<HostCheck> results(checks.hosts.size());
  std::atomic<HostId> next = 0;
  const auto check_next = [&] {
    while (true) {
      const HostId host = next++;
      if (host >= results.size()) return;
      const auto alone = check_together(checks, IdSet::of(host));
      results[host] =
          alone ? alone->front()
                : HostCheck{{{"agent", Severity::kProblem, alone.error().message, alone.error().advice}}};
    }
  };
  std::vector<std::thread> threads(std::min(results.size(), kMaxAtOnce));
  for (std::thread& thread : threads) thread = std::thread(check_next);
  for (std::thread& thread : threads) thread.join();
  return results;
}

// A file that is not the same everywhere is a finding about the hosts in the minority.
void compare_files(std::vector<HostCheck>& results, const job::HostNames& names) {
  // By a file's name and then its digest, the hosts that have it so.
  std::map<std::string, std::map<std::string, IdSet>> holders;
  IdSet examined;
  for (HostId host = 0; host < results.size(); ++host) {
    for (const auto& [name, digest] : results[host].digests) holders[name][digest].add(host);
    if (!results[host].digests.empty()) examined.add(host);
  }
  // For each host, its files that differ, by the hosts that have the usual copy.
  std::map<HostId, std::map<IdSet, std::vector<std::string>>> odd;
  for (const auto& [name, by_digest] : holders) {
    const auto usual = std::ranges::min_element(by_digest, {}, [](const auto& entry) {
      return std::pair(-static_cast<int64_t>(entry.second.size()), entry.second.first());
    });
    for (const auto& [digest, hosts] : by_digest) {
      if (digest == usual->first) continue;
      for (const HostId host : hosts.ids()) odd[host][usual->second].push_back(name);
    }
  }
  if (examined.size() < 2) return;
  for (const HostId host : examined.ids()) {
    std::vector<Finding>& findings = results[host].findings;
    if (!odd.contains(host))
      findings.push_back({"sameness", Severity::kGood, "the program and its libraries match"});
    for (const auto& [usual, files] : odd[host]) {
      findings.push_back({"sameness", Severity::kProblem,
                          format("{} {} from the copy on {}", join(files, ", "),
                                 files.size() == 1 ? "differs" : "differ", names.fold(usual)),
                          "Install the same files on every host, or use a shared file system."});
    }
  }
}

// Each distinct finding with its hosts, in the order in which they are shown.
std::vector<std::pair<Finding, IdSet>> folded(const std::vector<HostCheck>& results) {
  constexpr auto kOrder =
      std::to_array<std::string_view>({"agent", "directory", "program", "libraries", "sameness", "MPI",
                                       "memlock", "temporary space", "fabric"});
  std::map<Finding, IdSet> hosts_by_finding;
  for (HostId host = 0; host < results.size(); ++host) {
    for (const Finding& finding : results[host].findings) hosts_by_finding[finding].add(host);
  }
  std::vector<std::pair<Finding, IdSet>> findings(hosts_by_finding.begin(), hosts_by_finding.end());
  std::ranges::stable_sort(findings, {},
                           [&](const auto& entry) { return std::ranges::find(kOrder, entry.first.check); });
  return findings;
}

}  // namespace

Result<int> run_doctor(const Arguments& arguments) {
  if (arguments.size() == 3 && arguments[0] == kOnHost) {
    const std::string sender =
        format("{:0>8}", os::own_environment().get("RANKRUN_RANK").value_or("0"));  // sorts as the hosts do
    return show(join(
        record_lines(sender, host_check_json(examine_this_host(arguments[1], arguments[2])).text()), ""));
  }
  RANKRUN_ASSIGN(const Words given, Words::parse(arguments, kDoctorOptions));
  if (given.operands().size() > 1)
    return fail(format("{} is one argument too many", in_quotes(given.operands()[1])),
                "Name the program without its arguments.");
  pass_on_interruptions();
  RANKRUN_ASSIGN(const CheckLaunch checks, plan_checks(given));
  std::vector<HostCheck> results = check_all(checks);
  compare_files(results, checks.names);

  std::string text;
  Json::Array list;
  size_t problems = 0;
  for (const auto& [finding, hosts] : folded(results)) {
    const std::string_view severity = kSeverityNames.at(static_cast<size_t>(finding.severity));
    problems += finding.severity == Severity::kProblem ? 1 : 0;
    text += format("{:<8} {:<16} {}: {}\n", severity, finding.check, checks.names.fold(hosts),
                   printable(finding.text, 1000));
    if (!finding.fix.empty()) text += format("{:<25} fix: {}\n", "", finding.fix);
    list.emplace_back(Json::Object{{"check", finding.check},
                                   {"health", severity},
                                   {"hosts", checks.names.fold(hosts)},
                                   {"text", finding.text},
                                   {"fix", finding.fix.empty() ? Json() : Json(finding.fix)}});
  }
  text +=
      problems == 0 ? "Nothing stands in the way of a launch.\n" : counted(problems, "problem") + " found.\n";
  return show(given.has("--json")
                  ? Json(Json::Object{{"problems", problems}, {"findings", std::move(list)}}).text()
                  : text,
              problems == 0 ? 0 : 1);
}

}  // namespace rankrun::ctl
