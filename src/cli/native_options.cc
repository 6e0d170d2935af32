// rankrun's own options.
#include <array>

#include "base/shell_words.h"
#include "cli/options.h"
#include "cli/values.h"

namespace rankrun::cli {
namespace {

using Text = std::string_view;

Result<> set_variable(Parsing& parsing, Text text) {
  RANKRUN_ASSIGN(std::string name, variable_name_value(Environment::name_of(text)));
  const auto value = name.size() < text.size() ? text.substr(name.size() + 1) : parsing.caller.get(name);
  // A name that the caller lacks is no mistake: scripts pass on variables that may be unset.
  if (value) parsing.request.program.edits.push_back({std::move(name), std::string(*value)});
  return {};
}

Result<> unset_variable(Parsing& parsing, Text text) {
  return store(parsing.request.program.edits.emplace_back().name, variable_name_value(text));
}

Result<> add_hosts(Parsing& parsing, Text text, bool is_file) {
  return store(parsing.request.hosts.emplace_back(HostSource{.is_file = is_file}).text,
               text_value(trim(text).empty() ? "" : text));
}

Result<> set_ssh(Parsing& parsing, Text text) {
  const auto command = split_command(text);
  if (!command) return fail("is wrong: " + command.error().message);
  if (command->empty()) return fail("needs a command");
  parsing.request.ssh_command = *command;
  return {};
}

Result<> set_timeout(Parsing& parsing, Text text) {
  RANKRUN_ASSIGN(const Duration timeout, seconds_value(text));
  parsing.request.timeout = timeout == Duration(0) ? std::nullopt : std::optional(timeout);
  return {};
}

Result<> set_action(Parsing& parsing, Request::Action action) {
  parsing.request.action = action;
  return {};
}

constexpr auto kRankOptions = std::to_array<Option>({
    {"-n -np --np", "N", "number of ranks (default: one per slot, or 1)",
     [](Parsing& p, Text v) { return store(p.request.program.rank_count, count_value(v)); }},
    {"--hosts", "LIST", "hosts, as in n1:2,user@n[2-8]:4",
     [](Parsing& p, Text v) { return add_hosts(p, v, false); }},
    {"--hostfile", "FILE", "hosts from a file", [](Parsing& p, Text v) { return add_hosts(p, v, true); }},
    {"--ppn", "K", "ranks per host",
     [](Parsing& p, Text v) { return store(p.request.ranks_per_host, count_value(v)); }},
    {"--oversubscribe", "", "allow more ranks than an allocation has slots",
     [](Parsing& p, Text) { return turn_on(p.request.oversubscribe); }},
    {"--env", "NAME[=VALUE]", "set a variable, or pass on this host's value", set_variable},
    {"--unset", "NAME", "remove a variable", unset_variable},
    {"--wdir", "DIR", "directory to run in",
     [](Parsing& p, Text v) { return store(p.request.program.directory, text_value(v)); }},
});

constexpr auto kStreamOptions = std::to_array<Option>({
    {"--label", "", "start each line with 'RANK: '",
     [](Parsing& p, Text) { return store(p.request.label, text_value("%r: ")); }},
    {"--output", "PATTERN", "stdout to files: %r rank, %h host, %j job",
     [](Parsing& p, Text v) { return store(p.request.output_pattern, pattern_value(v)); }},
    {"--error", "PATTERN", "stderr to files",
     [](Parsing& p, Text v) { return store(p.request.error_pattern, pattern_value(v)); }},
    {"--stdin", "RANK|all|none", "who reads stdin (default 0)",
     [](Parsing& p, Text v) { return store(p.request.input, input_value(v)); }},
    {"--line-buffered", "", "make printf prompt even into a file or pipe",
     [](Parsing& p, Text) { return turn_on(p.request.line_buffered); }},
});

constexpr auto kEndingOptions = std::to_array<Option>({
    {"--timeout", "SECONDS", "end the job with status 124 after this long", set_timeout},
    {"--grace", "SECONDS", "time between TERM and KILL (default 3)",
     [](Parsing& p, Text v) { return store(p.request.grace, seconds_value(v)); }},
    {"--keep-going", "", "let the other ranks run on when one fails",
     [](Parsing& p, Text) { return turn_on(p.request.keep_going); }},
    {"--keep-strays", "", "spare processes that ranks leave behind",
     [](Parsing& p, Text) { return turn_on(p.request.keep_strays); }},
});

constexpr auto kAgentOptions = std::to_array<Option>({
    {"--starter", "NAME", "local, ssh, slurm, lsf, pbs, sge or flux",
     [](Parsing& p, Text v) { return store(p.request.starter, text_value(v)); }},
    {"--ssh", "COMMAND", "use this in place of ssh", set_ssh},
    {"--agent-path", "PATH", "where rankrun is on the other hosts",
     [](Parsing& p, Text v) { return store(p.request.tree.agent_path, text_value(v)); }},
    {"--fanout", "K", "hosts that each agent starts (default 16)",
     [](Parsing& p, Text v) { return store(p.request.tree.fanout, count_value(v)); }},
    {"--iface", "NAME", "link agents by TCP on this interface",
     [](Parsing& p, Text v) { return store(p.request.tree.interface, text_value(v)); }},
    {"--port-range", "LOW-HIGH", "link agents by TCP on these ports",
     [](Parsing& p, Text v) { return store(p.request.tree.ports, port_range_value(v)); }},
    {"--start-timeout", "SECONDS", "wait this long for hosts to start (default 60)",
     [](Parsing& p, Text v) { return store(p.request.tree.start_timeout, positive_seconds_value(v)); }},
    {"--lost-timeout", "SECONDS", "a host this long silent is lost (default 120)",
     [](Parsing& p, Text v) { return store(p.request.tree.lost_timeout, positive_seconds_value(v)); }},
});

constexpr auto kGeneralOptions = std::to_array<Option>({
    {"-v --verbose", "", "say what rankrun does",
     [](Parsing& p, Text) { return turn_on(p.request.verbose); }},
    {"--version", "", "print the version",
     [](Parsing& p, Text) { return set_action(p, Request::Action::kVersion); }},
    {"-h --help", "", "print this help",
     [](Parsing& p, Text) { return set_action(p, Request::Action::kHelp); }},
});

}  // namespace

std::span<const OptionGroup> native_options() {
  static const auto kGroups = std::to_array<OptionGroup>({
      {"Ranks", kRankOptions},
      {"Input and output", kStreamOptions},
      {"Ending", kEndingOptions},
      {"Policy and transports", policy_options()},
      {"Finding out why", diagnosis_options()},
      {"Reaching hosts", kAgentOptions},
      {"General", kGeneralOptions},
  });
  return kGroups;
}

}  // namespace rankrun::cli
