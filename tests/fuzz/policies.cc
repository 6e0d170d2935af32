// What prologs print, TOML rules, and the record that the Slurm plugin leaves.
#include <algorithm>

#include "base/text.h"
#include "policy/host_pattern.h"
#include "policy/prolog_output.h"
#include "policy/traced_environment.h"
#include "policy/undo_record.h"
#include "target.h"

namespace rankrun::fuzz {
namespace {

constexpr std::string_view kSampleRules = R"([options]
grace = 1.5
[[rule]]
name = "r"
when = { host = ["gpu[01-04]*", "n1"], user = "me" }
scope = "both"
locked = true
set = { A = "b", C = 1 }
unset = ["D*"]
prepend.PATH = "/bin"
limits = { memlock = "64M", core = 0 }
node_prolog = ["p", "a"]
)";

std::vector<std::string> sorted_entries(const Environment& environment) {
  std::vector<std::string> entries = environment.entries();
  std::ranges::sort(entries);
  return entries;
}

void fuzz_prolog_output(std::string_view input) {
  const policy::PrologOutput output = policy::read_prolog_output(input);
  require(output.printed.empty() || output.printed.ends_with('\n'), "it prints whole lines");
  const Environment before({"A=1", "AB=", "PATH=/bin"});
  Environment after = before;
  for (const plan::Change& change : output.changes) {
    policy::apply_change(after, change);
    require(change.kind == plan::Change::Kind::kUnset ? !after.has(change.name)
                                                      : after.get(change.name) == change.value,
            "a line has its effect");
  }
  for (const std::string& entry : after.entries())
    require(entry.find('\0') == std::string::npos, "exec can carry each variable");
  if (after.has(policy::kUndoVariable)) return;
  policy::add_undo_record(after, before);
  policy::undo_recorded_changes(after);
  require(sorted_entries(after) == before.entries(), "the changes can be taken back");
}

void fuzz_undo_records(std::string_view input) {
  Environment environment({"A=1", format("{}={}", policy::kUndoVariable, input)});
  policy::undo_recorded_changes(environment);
}

void fuzz_rules(std::string_view input) {
  policy::Policy read;
  if (const auto added = policy::add_text(read, input, "/policy.toml", plan::Layer::kSite); !added) {
    require(added.error().message.starts_with("/policy.toml:"), "a refusal names the file and the line");
    return;
  }
  for (const plan::Rule& rule : read.rules) {
    for (const plan::Hook& hook : rule.hooks) require(!hook.arguments.empty(), "a hook has a program");
    for (const plan::Change& change : rule.changes)
      require((change.name + change.value).find('\0') == std::string::npos, "exec can carry each variable");
    for (const plan::Condition& condition : rule.conditions) {
      if (condition.fact != plan::Condition::Fact::kHost) continue;
      for (const std::string& pattern : condition.choices) policy::matches_host(pattern, "gpu01-n20");
    }
  }
}

}  // namespace

std::vector<Target> policy_targets() {
  return {
      {"prolog-output",
       fuzz_prolog_output,
       {"export A=b c\r\nunset PATH\nprint hello\n export B = \nunset A*"},
       "export unset print = *"},
      {"undo-records", fuzz_undo_records, {"41:32:31,42:33:-,"}, ": , - 3d 00"},
      {"rules",
       fuzz_rules,
       {std::string(kSampleRules)},
       R"([[rule]] [rule.set] lua compute default append forward reject rank_epilog unlimited \u0000 ''' "" [] {})"},
  };
}

}  // namespace rankrun::fuzz
