// rankrun's own options.
#include <array>

#include "cli/actions.h"
#include "cli/values.h"

namespace rankrun::cli {
namespace {

using Text = std::string_view;

Result<> unset_variable(Parsing& parsing, Text text) {
  return store(parsing.program.edits.emplace_back().name, variable_name_value(text));
}

constexpr auto kRankOptions = std::to_array<Option>({
    {"-n -np --np", "N", "number of ranks (default: one per slot, or 1)", action::set_rank_count},
    {"--hosts", "LIST", "hosts, as in n1:2,user@n[2-8]:4", action::add_hosts},
    {"--hostfile", "FILE", "hosts from a file", action::add_host_file},
    {"--ppn", "K", "ranks per host", action::set_ranks_per_host},
    {"--oversubscribe", "", "allow more ranks than slots, cores or GPUs", action::oversubscribe},
    {"--env", "NAME[=VALUE]", "set a variable, or pass on ours",
     [](Parsing& p, Text v) { return action::set_variable(p.program, p.caller, v); }},
    {"--env-all", "NAME[=VALUE]", "set a variable for every program of the job",
     [](Parsing& p, Text v) { return action::set_variable(p.request.every_program, p.caller, v); }},
    {"--unset", "NAME", "remove a variable", unset_variable},
    {"--wdir", "DIR", "directory to run in", action::set_directory},
    {"--name", "NAME", "name the job, for rankctl and in a sweep's results",
     [](Parsing& p, Text v) { return store(p.request.name, text_value(v)); }},
    {"--copy", "", "send each host the program, and the libraries that it lacks",
     [](Parsing& p, Text) { return turn_on(p.request.copies.has_programs); }},
    {"--copy-file", "PATH", "send each host this file or folder, to $RANKRUN_FILES",
     [](Parsing& p, Text v) { return store(p.request.copies.files.emplace_back(), text_value(v)); }},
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
    {"--timeout", "SECONDS", "end the job with status 124 after this long", action::set_timeout},
    {"--queue-timeout", "SECONDS", "in a pool, give up with 124 after waiting this long",
     [](Parsing& p, Text v) { return store(p.request.queue_timeout, seconds_value(v)); }},
    {"--grace", "SECONDS", "time to end after TERM (default 3; more for outside signals)",
     [](Parsing& p, Text v) {
       p.request.grace.is_chosen = true;
       return store(p.request.grace.time, seconds_value(v));
     }},
    {"--keep-going", "", "let the other ranks run on when one fails",
     [](Parsing& p, Text) { return turn_on(p.request.keep_going); }},
    {"--keep-strays", "", "spare processes that ranks leave behind",
     [](Parsing& p, Text) { return turn_on(p.request.keep_strays); }},
});

constexpr auto kAgentOptions = std::to_array<Option>({
    {"--starter", "NAME", "local, ssh, slurm, lsf, pbs, sge, flux or join",
     [](Parsing& p, Text v) { return store(p.request.starter, text_value(v)); }},
    {"--ssh", "COMMAND", "use this in place of ssh", action::set_ssh},
    {"--agent-path", "PATH", "where rankrun is on the other hosts; it is then not copied",
     [](Parsing& p, Text v) {
       p.request.tree.may_copy_agent = false;
       return store(p.request.tree.agent_path, text_value(v));
     }},
    {"--fanout", "K", "hosts that each agent starts (default 16)",
     [](Parsing& p, Text v) {
       p.request.is_fanout_chosen = true;
       return store(p.request.tree.fanout, count_value(v));
     }},
    {"--iface", "NAME", "link agents by TCP on this interface",
     [](Parsing& p, Text v) { return store(p.request.tree.interface, text_value(v)); }},
    {"--port-range", "LOW-HIGH", "link agents by TCP on these ports",
     [](Parsing& p, Text v) { return store(p.request.tree.ports, port_range_value(v)); }},
    {"--no-direct-links", "", "keep busy links on ssh, and so open no port",
     [](Parsing& p, Text) -> Result<> {
       p.request.tree.allows_direct_links = false;
       return {};
     }},
    {"--start-timeout", "SECONDS", "wait this long for hosts to start (default 60)",
     [](Parsing& p, Text v) { return store(p.request.tree.start_timeout, positive_seconds_value(v)); }},
    {"--lost-timeout", "SECONDS", "a host this long silent is lost (120; 10 with --restarts)",
     [](Parsing& p, Text v) {
       p.request.is_lost_timeout_chosen = true;
       return store(p.request.tree.lost_timeout, positive_seconds_value(v));
     }},
});

// HOST, HOST:PORT, an IPv6 address, or [ADDRESS]:PORT.
Result<> set_first_host(Parsing& parsing, Text text) {
  plan::JoinSettings& join = parsing.request.join;
  Text host = text;
  const size_t colon = text.rfind(':');
  if (colon != Text::npos && (colon == text.find(':') || text[colon - 1] == ']')) {
    host = text.substr(0, colon);
    join.port = parse_integer<uint16_t>(text.substr(colon + 1)).value_or(0);
  }
  if (host.starts_with('[') && host.ends_with(']')) host = host.substr(1, host.size() - 2);
  if (host.empty() || join.port == 0) return fail(format("needs HOST:PORT, not {}", in_quotes(text)));
  join.first_host = host;
  parsing.request.starter = "join";
  return {};
}

Result<> set_node_index(Parsing& parsing, Text text) {
  parsing.request.join.index = parse_integer<uint32_t>(text);
  if (!parsing.request.join.index) return fail(format("needs a number from 0, not {}", in_quotes(text)));
  return {};
}

constexpr auto kJoinOptions = std::to_array<Option>({
    {"--join", "HOST:PORT", "join the job whose host 0 is there", set_first_host},
    {"--nodes", "N", "how many hosts join it, host 0 included",
     [](Parsing& p, Text v) { return store(p.request.join.host_count, count_value(v)); }},
    {"--node-index", "I", "which of them this is, from 0", set_node_index},
});

constexpr auto kGeneralOptions = std::to_array<Option>({
    {"--dialect", "NAME", "read the options as mpirun, mpiexec or srun would",
     [](Parsing&, Text) -> Result<> { return fail("must be the first option"); }},
    {"-v --verbose", "", "say what rankrun does", action::be_verbose},
    {"--version", "", "print the version", action::print_version},
    {"-h --help", "", "print this help", action::print_help},
});

}  // namespace

std::span<const OptionGroup> native_options() {
  static const auto kGroups = std::to_array<OptionGroup>({
      {"Ranks", kRankOptions},
      {"Placement", placement_options()},
      {"Input and output", kStreamOptions},
      {"Ending", kEndingOptions},
      {"Outliving a failure", resilience_options()},
      {"Policy and transports", policy_options()},
      {"Finding out why", diagnosis_options()},
      {"Reaching hosts", kAgentOptions},
      {"One command on every host", kJoinOptions},
      {"General", kGeneralOptions},
  });
  return kGroups;
}

}  // namespace rankrun::cli
