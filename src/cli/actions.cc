#include "cli/actions.h"

#include <algorithm>

#include "base/shell_words.h"
#include "cli/values.h"

namespace rankrun::cli::action {
namespace {

using Text = std::string_view;

Result<> add_host_source(std::vector<HostSource>& sources, Text text, bool is_file) {
  RANKRUN_ASSIGN(std::string checked, text_value(trim(text).empty() ? "" : text));
  sources.push_back({.text = std::move(checked), .is_file = is_file});
  return {};
}

}  // namespace

Result<> ignore(Parsing& /*parsing*/, Text /*value*/) { return {}; }

Result<> refuse(Parsing& /*parsing*/, Text /*value*/) { return unsupported(); }

Result<> set_rank_count(Parsing& parsing, Text value) {
  return store(parsing.program.rank_count, count_value(value));
}

Result<> set_rank_count_or_default(Parsing& parsing, Text value) {
  return value == "0" ? Result<>() : set_rank_count(parsing, value);
}

Result<> set_ranks_per_host(Parsing& parsing, Text value) {
  return store(parsing.request.ranks_per_host, count_value(value));
}

Result<> set_cpus_per_rank(Parsing& parsing, Text value) {
  return store(parsing.request.binding.cpus_per_rank, count_value(value));
}

Result<> set_gpus_per_rank(Parsing& parsing, Text value) {
  return store(parsing.request.binding.gpus_per_rank, count_value(value));
}

Result<> add_hosts(Parsing& parsing, Text value) {
  return add_host_source(parsing.request.hosts, value, false);
}

Result<> add_program_hosts(Parsing& parsing, Text value) {
  return add_host_source(parsing.program.hosts, value, false);
}

Result<> add_host_file(Parsing& parsing, Text value) {
  return add_host_source(parsing.request.hosts, value, true);
}

Result<> leave_out_own_host(Parsing& parsing, Text /*value*/) {
  parsing.request.mapping.excluded.emplace_back("localhost");
  return {};
}

Result<> oversubscribe(Parsing& parsing, Text /*value*/) { return turn_on(parsing.request.oversubscribe); }

Result<> set_directory(Parsing& parsing, Text value) {
  return store(parsing.program.directory, text_value(value));
}

Result<> extend_program_path(Parsing& parsing, Text value) {
  RANKRUN_TRY(text_value(value));
  prepend_to_path(parsing.program, parsing.caller, "PATH", value);
  return {};
}

Result<> set_ssh(Parsing& parsing, Text value) {
  const auto command = split_command(value);
  if (!command) return fail("is wrong: " + command.error().message);
  if (command->empty()) return fail("needs a command");
  parsing.request.ssh_command = *command;
  return {};
}

Result<> set_timeout(Parsing& parsing, Text value) {
  RANKRUN_ASSIGN(const Duration timeout, seconds_value(value));
  parsing.request.timeout = timeout == Duration(0) ? std::nullopt : std::optional(timeout);
  return {};
}

Result<> keep_going(Parsing& parsing, Text /*value*/) { return turn_on(parsing.request.keep_going); }

Result<> report_bindings(Parsing& parsing, Text /*value*/) { return turn_on(parsing.request.binding.report); }

Result<> be_verbose(Parsing& parsing, Text /*value*/) { return turn_on(parsing.request.verbose); }

Result<> print_version(Parsing& parsing, Text /*value*/) {
  parsing.request.action = Request::Action::kVersion;
  return {};
}

Result<> print_help(Parsing& parsing, Text /*value*/) {
  parsing.request.action = Request::Action::kHelp;
  return {};
}

void warn(Parsing& parsing, Text setting, Text reason) {
  constexpr size_t kMostWarnings = 100;
  std::vector<std::string>& warnings = parsing.request.warnings;
  std::string text = format("warning: {} is ignored: {}", printable(setting), reason);
  if (warnings.size() < kMostWarnings && std::ranges::find(warnings, text) == warnings.end())
    warnings.push_back(std::move(text));
}

Result<> set_variable(ProgramRequest& program, const Environment& caller, Text text) {
  RANKRUN_ASSIGN(std::string name, variable_name_value(Environment::name_of(text)));
  const auto value = name.size() < text.size() ? text.substr(name.size() + 1) : caller.get(name);
  // A name that the caller lacks is no mistake: scripts pass on variables that may be unset.
  if (value) program.edits.push_back({std::move(name), std::string(*value)});
  return {};
}

void prepend_to_path(ProgramRequest& program, const Environment& caller, Text name, Text directory) {
  const Text rest = caller.get(name).value_or("");
  program.edits.push_back({std::string(name), format("{}{}{}", directory, rest.empty() ? "" : ":", rest)});
}

Result<> apply_variable(Parsing& parsing, Text name, Result<> (*apply)(Parsing&, Text)) {
  const Text value = parsing.caller.get(name).value_or("");
  const auto applied = value.empty() ? Result<>() : apply(parsing, value);
  if (!applied) return fail(format("{} {}", name, applied.error().message), applied.error().advice);
  return {};
}

}  // namespace rankrun::cli::action
