// doctor: launches itself on every host through rankrun, so that it tests the real path, and folds what it
// finds.
#include <algorithm>
#include <array>
#include <atomic>
#include <thread>

#include "cli/command_line.h"
#include "ctl/checkup.h"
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
constexpr auto kHealthNames = std::to_array<std::string_view>({"ok", "warning", "problem"});

struct Visit {
  std::string rankrun;
  Arguments options;  // for rankrun, apart from the hosts
  Arguments examiner;
  std::vector<std::string> hosts;  // as --hosts takes them
  job::HostNames names{{}};
};

std::string sibling(const std::string& path, std::string_view name) {
  return path.substr(0, path.size() - base_name(path).size()).append(name);
}

Result<Visit> plan_visit(const Words& given) {
  const Environment caller = os::own_environment();
  RANKRUN_ASSIGN(const std::string self, os::own_executable());
  RANKRUN_ASSIGN(const std::string here, os::current_directory(caller.get("PWD")));
  Visit visit{sibling(self, "rankrun"), {"--ppn=1", "--wdir=/", "--stdin=none", "--start-timeout=15"}};
  Arguments all = visit.options;
  for (const auto& [name, value] : given.options()) {
    if (name == "--json" || name == "--wdir") continue;
    all.push_back(format("{}={}", name, value));
    if (name != "--hosts" && name != "--hostfile") visit.options.push_back(all.back());
  }
  all.emplace_back("true");
  std::vector<std::string> notes;
  RANKRUN_ASSIGN(const cli::Request request, cli::parse_command_line("rankrun", all, caller));
  RANKRUN_ASSIGN(const frontend::LaunchPlan launch, frontend::make_launch_plan(request, caller, notes));
  visit.names = launch.names;
  for (HostId host = 0; host < launch.names.size(); ++host) visit.hosts.push_back(launch.names[host]);
  for (const plan::AgentTarget& target : launch.tree.below) {
    if (!target.user.empty()) visit.hosts[target.id] = target.user + "@" + target.name;
  }
  visit.examiner = {sibling(given.value("--agent-path").value_or(self), "rankctl"), "doctor",
                    std::string(kOnHost),
                    given.has("--wdir") ? os::resolve_path(here, *given.value("--wdir")) : here,
                    given.operands().empty() ? "" : given.operands()[0]};
  return visit;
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

// One checkup for each of `hosts`, in order.
Result<std::vector<Checkup>> visit_together(const Visit& visit, const IdSet& hosts) {
  constexpr Duration kPatience = std::chrono::minutes(5);
  os::Command command{visit.rankrun, {visit.rankrun}, os::own_environment()};
  command.arguments.insert(command.arguments.end(), visit.options.begin(), visit.options.end());
  for (const HostId host : hosts.ids()) command.arguments.push_back("--hosts=" + visit.hosts[host]);
  command.arguments.insert(command.arguments.end(), visit.examiner.begin(), visit.examiner.end());
  RANKRUN_ASSIGN(const os::Captured captured,
                 os::run_and_capture(std::move(command), kPatience, kMaxProbeSize));
  if (captured.timed_out)
    return fail("the check did not finish within " + seconds_text(kPatience),
                "A file system may be hanging there.");
  if (captured.wait_status != 0) return fail(launch_error(captured.errors, visit.names[hosts.first()]));
  RANKRUN_ASSIGN(const auto records, records_in(captured.output));
  if (records.size() != hosts.size())
    return fail("the rankctl there gave no answer", "Install rankctl beside rankrun on every host.");
  std::vector<Checkup> checkups;
  for (const std::string& record : records) {
    RANKRUN_ASSIGN(checkups.emplace_back(), Json::parse(record).and_then(checkup_from));
  }
  return checkups;
}

// One bad host fails a whole launch, so then each is visited alone.
std::vector<Checkup> visit_all(const Visit& visit) {
  if (visit.hosts.size() > 1) {
    if (auto together = visit_together(visit, IdSet::between(0, static_cast<HostId>(visit.hosts.size()))))
      return std::move(*together);
  }
  std::vector<Checkup> checkups(visit.hosts.size());
  std::atomic<HostId> next = 0;
  const auto visit_next = [&] {
    for (HostId host = 0; (host = next++) < checkups.size();) {
      const auto alone = visit_together(visit, IdSet::of(host));
      checkups[host] =
          alone ? alone->front()
                : Checkup{{{"agent", Health::kProblem, alone.error().message, alone.error().advice}}};
    }
  };
  std::vector<std::thread> threads(std::min(checkups.size(), kMaxAtOnce));
  for (std::thread& thread : threads) thread = std::thread(visit_next);
  for (std::thread& thread : threads) thread.join();
  return checkups;
}

// A file that is not the same everywhere is a finding about the hosts in the minority.
void compare_files(std::vector<Checkup>& checkups, const job::HostNames& names) {
  std::map<std::string, std::map<std::string, IdSet>> holders;
  IdSet examined;
  for (HostId host = 0; host < checkups.size(); ++host) {
    for (const auto& [name, digest] : checkups[host].digests) holders[name][digest].add(host);
    if (!checkups[host].digests.empty()) examined.add(host);
  }
  std::map<HostId, std::map<IdSet, std::vector<std::string>>> odd;
  for (const auto& [name, by_digest] : holders) {
    const auto usual = std::ranges::min_element(by_digest, {}, [](const auto& entry) {
      return std::pair(-static_cast<int64_t>(entry.second.size()), entry.second.first());
    });
    for (const auto& [digest, hosts] : by_digest) {
      for (const HostId host : digest == usual->first ? std::vector<HostId>() : hosts.ids())
        odd[host][usual->second].push_back(name);
    }
  }
  for (const HostId host : examined.size() > 1 ? examined.ids() : std::vector<HostId>()) {
    std::vector<Finding>& findings = checkups[host].findings;
    if (!odd.contains(host))
      findings.push_back({"sameness", Health::kGood, "the program and its libraries match"});
    for (const auto& [usual, files] : odd[host]) {
      findings.push_back({"sameness", Health::kProblem,
                          format("{} {} from the copy on {}", join(files, ", "),
                                 files.size() == 1 ? "differs" : "differ", names.fold(usual)),
                          "Install the same files on every host, or use a shared file system."});
    }
  }
}

std::vector<std::pair<Finding, IdSet>> folded(const std::vector<Checkup>& checkups) {
  constexpr auto kOrder =
      std::to_array<std::string_view>({"agent", "directory", "program", "libraries", "sameness", "MPI",
                                       "memlock", "temporary space", "fabric"});
  std::map<Finding, IdSet> hosts_by_finding;
  for (HostId host = 0; host < checkups.size(); ++host) {
    for (const Finding& finding : checkups[host].findings) hosts_by_finding[finding].add(host);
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
    return show(
        join(record_lines(sender, checkup_json(examine_this_host(arguments[1], arguments[2])).text()), ""));
  }
  RANKRUN_ASSIGN(const Words given, Words::parse(arguments, kDoctorOptions));
  if (given.operands().size() > 1)
    return fail(format("{} is one argument too many", in_quotes(given.operands()[1])),
                "Name the program without its arguments.");
  pass_on_interruptions();
  RANKRUN_ASSIGN(const Visit visit, plan_visit(given));
  std::vector<Checkup> checkups = visit_all(visit);
  compare_files(checkups, visit.names);

  std::string text;
  Json::Array list;
  size_t problems = 0;
  for (const auto& [finding, hosts] : folded(checkups)) {
    const std::string_view health = kHealthNames.at(static_cast<size_t>(finding.health));
    problems += finding.health == Health::kProblem ? 1 : 0;
    text += format("{:<8} {:<16} {}: {}\n", health, finding.check, visit.names.fold(hosts),
                   printable(finding.text, 1000));
    if (!finding.fix.empty()) text += format("{:<25} fix: {}\n", "", finding.fix);
    list.emplace_back(Json::Object{{"check", finding.check},
                                   {"health", health},
                                   {"hosts", visit.names.fold(hosts)},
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
