#include "ctl/policy_check_options.h"

#include <algorithm>
#include <array>
#include <variant>

#include "cli/command_line.h"
#include "cli/values.h"
#include "ctl/words.h"

namespace rankrun::ctl {
namespace {

using TextField = std::optional<std::string> PolicyCheck::*;
using CountField = std::optional<uint32_t> PolicyCheck::*;
using ListField = std::vector<std::string> PolicyCheck::*;

struct CheckOption {
  std::string_view name, value, help;
  std::variant<TextField, CountField, ListField> field;
};

constexpr auto kCheckOptions = std::to_array<CheckOption>({
    {"--site", "DIR", "check this folder as the site's, without your own files", &PolicyCheck::site},
    {"--policy", "FILE", "add a file, as rankrun --policy does", &PolicyCheck::files},
    {"--explain", "NAME", "show only this variable, even a secret one", &PolicyCheck::explained},
    {"-n", "N", "ranks in the job (default 1)", &PolicyCheck::size},
    {"--nodes", "N", "nodes in the job (default 1)", &PolicyCheck::nodes},
    {"--local-ranks", "N", "ranks on the node (default: an even share)", &PolicyCheck::local_ranks},
    {"--node-cpus", "N", "CPUs that the job holds on the node (default: one a rank)",
     &PolicyCheck::node_cpus},
    {"--user", "NAME", "the job's user", &PolicyCheck::user},
    {"--group", "NAME", "one of the user's groups", &PolicyCheck::groups},
    {"--partition", "NAME", "the job's partition or queue", &PolicyCheck::partition},
    {"--account", "NAME", "the job's account", &PolicyCheck::account},
    {"--starter", "NAME", "its starter (default local)", &PolicyCheck::starter},
    {"--transport", "NAME", "its --transport", &PolicyCheck::transport},
    {"--env", "NAME=VALUE", "a variable of the caller", &PolicyCheck::variables},
    {"--host", "NAME", "the node's name", &PolicyCheck::host},
    {"--cpus", "N", "the node's CPUs", &PolicyCheck::cpus},
    {"--memory", "MIB", "the node's memory", &PolicyCheck::memory},
    {"--contexts", "N", "give the node one Omni-Path device with N contexts", &PolicyCheck::contexts},
    {"--sysfs", "DIR", "read the node's CPUs and devices from this copy of /sys", &PolicyCheck::sysfs},
});

Result<> store_check_option(PolicyCheck& check, const CheckOption& option, const std::string& value) {
  if (const auto* count = std::get_if<CountField>(&option.field))
    return cli::store(check.**count, cli::count_value(value));
  if (const auto* text = std::get_if<TextField>(&option.field))
    return cli::store(check.**text, cli::text_value(value));
  return cli::store((check.*std::get<ListField>(option.field)).emplace_back(), cli::text_value(value));
}

}  // namespace

Result<PolicyCheck> parse_policy_check(const Arguments& arguments) {
  std::string accepted = "-h --help";
  for (const CheckOption& option : kCheckOptions) accepted += format(" {}=", option.name);
  RANKRUN_ASSIGN(const Words given, Words::parse(arguments, accepted, false, "rankctl policy --help"));
  if (given.has("-h") || given.has("--help")) return PolicyCheck{.wants_help = true};

  PolicyCheck check;
  for (const auto& [name, value] : given.options()) {
    const CheckOption& option = *std::ranges::find(kCheckOptions, name, &CheckOption::name);
    const auto stored = store_check_option(check, option, value);
    if (!stored) return fail(format("{} {}", name, stored.error().message));
  }
  const Arguments& operands = given.operands();
  const auto program = operands.begin() + static_cast<ptrdiff_t>(given.operands_before_dashes());
  check.site_files.assign(operands.begin(), program);
  check.program.assign(program, operands.end());
  return check;
}

std::vector<cli::Option> policy_check_options() {
  std::vector<cli::Option> options;
  options.reserve(kCheckOptions.size());
  for (const CheckOption& option : kCheckOptions) options.push_back({option.name, option.value, option.help});
  return options;
}

std::string policy_check_help() {
  return "Usage: rankctl policy check [OPTION...] [FILE...] [-- PROGRAM [ARGUMENT...]]\n"
         "Validates the policy, and shows what it does to a job on one node. Nothing is started.\n"
         "A FILE is checked as one of the site's. What is not described is as it is here.\n\n" +
         cli::option_lines(policy_check_options(), 20);
}

}  // namespace rankrun::ctl
