// srun's options as rankrun reads them where Slurm makes no step: under a pool, and with an option such as
// --dry-run. Everywhere else Slurm's own srun reads them (step/srun.h).

#include <algorithm>
#include <array>

#include "base/host_list.h"
#include "cli/actions.h"
#include "cli/dialect.h"
#include "cli/job_files.h"
#include "cli/program_rules.h"
#include "cli/slurm_values.h"
#include "cli/values.h"
#include "plan/output_pattern.h"

namespace rankrun::cli {
namespace srun {
namespace {

using Text = std::string_view;
using plan::Level;
using Kind = plan::Mapping::Kind;

constexpr auto kLevels = std::to_array<NamedLevel>({{"none", Level::kNone},
                                                    {"no", Level::kNone},
                                                    {"threads", Level::kThread},
                                                    {"thread", Level::kThread},
                                                    {"cores", Level::kCore},
                                                    {"core", Level::kCore},
                                                    {"ldoms", Level::kNuma},
                                                    {"sockets", Level::kSocket},
                                                    {"socket", Level::kSocket}});

// "2", or "2-4".
Result<> set_nodes(Parsing& parsing, Text text) {
  const size_t dash = text.find('-');
  RANKRUN_ASSIGN(parsing.least_hosts, count_value(text.substr(0, dash)));
  RANKRUN_ASSIGN(parsing.request.mapping.host_count, count_value(text.substr(dash + 1)));
  if (parsing.least_hosts > parsing.request.mapping.host_count) return fail("needs the smaller number first");
  return {};
}

Result<> add_names(std::vector<std::string>& names, Text list) {
  RANKRUN_ASSIGN(const auto expanded, expand_host_list(list));
  if (names.size() + expanded.size() > kMaxHosts)
    return fail(format("more than {} hosts are listed", kMaxHosts));
  names.insert(names.end(), expanded.begin(), expanded.end());
  return {};
}

Result<> read_names(const Parsing& parsing, std::vector<std::string>& names, Text text, bool is_file) {
  names.clear();
  RANKRUN_TRY(text_value(text));
  if (!is_file) return as_option_error(add_names(names, text));
  return as_option_error(for_each_line(
      parsing, text, [&](Text line) { return add_names(names, line.substr(0, line.find('#'))); }));
}

bool names_a_file(Text text) { return text.find('/') != Text::npos; }

Result<> set_node_file(Parsing& parsing, Text path) {
  return read_names(parsing, parsing.request.mapping.required, path, true);
}

// "NODES[:SOCKETS[:CORES]][,pack|nopack]".
Result<> set_distribution(Parsing& parsing, Text text) {
  plan::Mapping& mapping = parsing.request.mapping;
  const std::string lower = lowercase(text);
  const std::vector<Text> parts = split(lower, ',');
  const std::vector<Text> levels = split(parts[0], ':');
  parsing.lists_each_rank = levels[0] == "arbitrary";
  mapping.kind = levels[0] == "cyclic" || levels[0].starts_with("plane=") ? Kind::kCyclic : Kind::kEven;
  mapping.run = 1;
  if (levels[0].starts_with("plane=")) {
    RANKRUN_ASSIGN(mapping.run, count_value(levels[0].substr(levels[0].find('=') + 1)));
  } else {
    RANKRUN_TRY(
        choice_value(levels[0], std::to_array<Text>({"block", "cyclic", "arbitrary", "plane=N", "*"})));
  }
  for (const Text level : std::span(levels).subspan(1)) {
    if (level != "block" && level != "cyclic" && level != "*") return unsupported(level);
  }
  parsing.spreads_over_sockets = levels.size() < 2 || levels[1] != "block";
  if (parts.size() > 1 && parts[1] != "pack" && parts[1] != "nopack") return unsupported(parts[1]);
  if (parts.size() > 1 && parts[1] == "pack" && mapping.kind == Kind::kEven) mapping.kind = Kind::kBlock;
  return {};
}

Result<> set_cpu_binding(Parsing& parsing, Text text) {
  plan::BindingRequest& binding = parsing.request.binding;
  for (Text rest = text; !rest.empty();) {
    if (rest.starts_with("map_cpu:") || rest.starts_with("mask_cpu:")) {
      binding.report |= rest.ends_with(",verbose");
      rest = rest.substr(0, rest.rfind(",verbose"));
      return store(binding.listed,
                   slurm_cpu_list_value(rest.substr(rest.find(':') + 1), rest.starts_with("mask")));
    }
    const Text word = rest.substr(0, rest.find(','));
    rest.remove_prefix(std::min(word.size() + 1, rest.size()));
    if (word == "v" || word == "verbose" || word == "q" || word == "quiet") {
      binding.report = word.starts_with('v');
    } else if (const auto level = level_value(word, kLevels)) {
      binding.level = *level;
    } else {
      return unsupported(word);
    }
  }
  return {};
}

Result<> set_memory_binding(Parsing& parsing, Text text) {
  if (text != "none" && text != "local") return unsupported(text);
  parsing.request.binding.memory = text == "none" ? plan::MemoryBinding::kNone : plan::MemoryBinding::kLocal;
  return {};
}

Result<> set_hint(Parsing& parsing, Text text) {
  if (text != "multithread" && text != "nomultithread" && text != "compute_bound") return unsupported(text);
  parsing.request.binding.counts_threads = text == "multithread";
  return {};
}

Result<> set_ranks_per_socket(Parsing& parsing, Text text) {
  parsing.request.binding.spread = Level::kSocket;
  return store(parsing.request.binding.spread_run, count_value(text));
}

Result<> set_exports(Parsing& parsing, Text text) {
  ProgramRequest& every = parsing.request.every_program;
  std::vector<Text> entries = split(text, ',');
  const bool has_all = std::ranges::any_of(entries, [](Text entry) { return lowercase(entry) == "all"; });
  std::erase_if(entries, [](Text entry) {
    return matches_any(std::to_array<Text>({"all", "none", "nil"}), lowercase(entry));
  });
  parsing.has_exports = true;
  every.inherited.reset();
  if (!has_all) every.inherited.emplace();
  for (const Text entry : entries) {
    // With ALL, a value that the caller has beats the one given here.
    if (has_all && parsing.caller.has(Environment::name_of(entry))) continue;
    RANKRUN_TRY(action::set_variable(every, parsing.caller, entry));
  }
  return {};
}

// It is translated at the end, when the step's directory is known.
Result<> set_stream(std::string& pattern, Text text) {
  if (parse_integer<Rank>(text)) return unsupported(text);
  RANKRUN_TRY(text_value(text));
  pattern = text == "all" ? "" : text == "none" ? "/dev/null" : text;
  return {};
}

Result<> set_input(Parsing& parsing, Text text) {
  const auto input = input_value(text == "/dev/null" ? "none" : text);
  return input ? store(parsing.request.input, input) : unsupported(text);
}

Result<> set_open_mode(Parsing& parsing, Text text) {
  RANKRUN_TRY(choice_value(text, std::to_array<Text>({"append", "truncate"})));
  parsing.request.append_to_files = text == "append";
  return {};
}

Result<> set_kill_on_bad_exit(Parsing& parsing, Text text) {
  parsing.request.keep_going = text == "0";
  return {};
}

Result<> set_label(Parsing& parsing, Text /*value*/) {
  return store(parsing.request.label, text_value("%r: "));
}

// "2", or "a100:2".
Result<> set_gpus(Parsing& parsing, Text text) {
  return action::set_gpus_per_rank(parsing, text.substr(text.rfind(':') + 1));
}

constexpr auto kOptions = std::to_array<Option>({
    {"-n --ntasks", "N", "ranks (default: the job's, or one per node)", action::set_rank_count},
    {"-N --nodes", "N", "nodes (default: the job's)", set_nodes},
    {"--ntasks-per-node --tasks-per-node", "K", "ranks per node", action::set_ranks_per_host},
    {"--ntasks-per-socket", "K", "ranks per socket, when they are bound", set_ranks_per_socket},
    {"-c --cpus-per-task", "K", "CPUs for each rank", action::set_cpus_per_rank},
    {"-w --nodelist", "LIST", "nodes that must be used",
     [](Parsing& p, Text v) { return read_names(p, p.request.mapping.required, v, names_a_file(v)); }},
    {"-F --nodefile", "FILE", "the same, from a file", set_node_file},
    {"-x --exclude", "LIST", "nodes to leave out",
     [](Parsing& p, Text v) { return read_names(p, p.request.mapping.excluded, v, names_a_file(v)); }},
    {"-r --relative", "N", "begin with this node of the job",
     [](Parsing& p, Text v) { return store(p.request.mapping.skipped, v == "0" ? 0U : count_value(v)); }},
    {"-m --distribution", "HOW", "block, cyclic, plane=K or arbitrary", set_distribution},
    {"-O --overcommit", "", "allow more ranks than CPUs", action::oversubscribe},
    {"--cpu-bind --cpu_bind", "HOW", "threads, cores, ldoms, sockets, map_cpu:L, mask_cpu:L",
     set_cpu_binding},
    {"--mem-bind --mem_bind", "HOW", "none or local", set_memory_binding},
    {"--hint", "HINT", "multithread or nomultithread", set_hint},
    {"--threads-per-core", "K", "",
     [](Parsing& p, Text v) { return set_hint(p, v == "1" ? "nomultithread" : "multithread"); }},
    {"--gpus-per-task", "K", "GPUs for each rank", set_gpus},
    {"--gpu-bind", "HOW", "", [](Parsing&, Text v) { return v == "closest" ? Result<>() : unsupported(v); }},
    {"--export", "LIST", "ALL, NONE or [ALL,]NAME[=VALUE],...", set_exports},
    {"-D --chdir", "DIR", "directory to run in", action::set_directory},
    {"--multi-prog", "", "PROGRAM is a file that gives each rank's",
     [](Parsing& p, Text) { return turn_on(p.has_program_rules); }},
    {"-l --label", "", "start each line with 'RANK: '", set_label},
    {"-o --output", "PATTERN", "stdout, and stderr, to files: %t rank, %N node, %j job",
     [](Parsing& p, Text v) { return set_stream(p.request.output_pattern, v); }},
    {"-e --error", "PATTERN", "stderr to files",
     [](Parsing& p, Text v) { return set_stream(p.request.error_pattern, v); }},
    {"--open-mode", "MODE", "append or truncate", set_open_mode},
    {"-i --input", "RANK|all|none", "who reads stdin (default all)", set_input},
    {"-u --unbuffered", "", "make printf prompt",
     [](Parsing& p, Text) { return turn_on(p.request.line_buffered); }},
    {"-t --time", "TIME", "time limit: minutes, M:S, H:M:S or D-H",
     [](Parsing& p, Text v) { return store(p.request.timeout, slurm_time_value(v)); }},
    {"-K --kill-on-bad-exit", "[0|1]", "end the step when a rank fails", set_kill_on_bad_exit},
    {"-W --wait", "SECONDS", "", [](Parsing&, Text v) { return v == "0" ? Result<>() : unsupported(v); }},
    {"-v --verbose", "", "say what rankrun does", action::be_verbose},
    {"-V --version", "", "print the version", action::print_version},
    {"-h --help --usage", "", "print this help", action::print_help},
    {"--overlap --exact --exclusive --whole -s --oversubscribe -Q --quiet -X --disable-status "
     "--use-min-nodes",
     "", "", action::ignore},
    {"-J --job-name --mpi --mem --mem-per-cpu --mem-per-gpu --gres --gres-flags -G --gpus --gpus-per-node -p "
     "--partition "
     "-A "
     "--account -q --qos --reservation --comment --mail-type --mail-user --wckey -L --licenses --network "
     "--slurmd-debug --msg-timeout -T --threads --acctg-freq --profile --tmp --time-min",
     "VALUE", "", action::ignore},
    {"--pty --bcast --jobid --het-group -H --hold -d --dependency -b --begin -C --constraint -I "
     "--immediate -k --no-kill --prolog --epilog --task-prolog --task-epilog --signal --propagate --cpu-freq "
     "--gpu-freq --ntasks-per-core --ntasks-per-gpu --cpus-per-gpu --gpus-per-socket --sockets-per-node "
     "--cores-per-socket -B --extra-node-info --container --x11 --uid --gid -M --clusters --test-only -Z "
     "--no-allocate -E --preserve-env --resv-ports --tres-per-task --tres-bind --nice -S --core-spec",
     "[VALUE]", "", action::refuse},
});

Result<> begin(Parsing& parsing) {
  Request& request = parsing.request;
  request.mapping.kind = Kind::kEven;
  request.input.kind = InputChoice::Kind::kAll;
  request.keep_going = true;
  request.binding.counts_threads = true;
  RANKRUN_TRY(action::apply_variable(parsing, "SLURM_CPUS_PER_TASK", action::set_cpus_per_rank));
  RANKRUN_TRY(action::apply_variable(parsing, "SRUN_CPUS_PER_TASK", action::set_cpus_per_rank));
  RANKRUN_TRY(action::apply_variable(parsing, "SLURM_GPUS_PER_TASK", set_gpus));
  RANKRUN_TRY(action::apply_variable(parsing, "SLURM_DISTRIBUTION", set_distribution));
  RANKRUN_TRY(action::apply_variable(parsing, "SLURM_HINT", set_hint));
  RANKRUN_TRY(action::apply_variable(parsing, "SLURM_KILL_BAD_EXIT", set_kill_on_bad_exit));
  RANKRUN_TRY(action::apply_variable(parsing, "SLURM_LABELIO", set_label));
  RANKRUN_TRY(action::apply_variable(parsing, "SLURM_OVERCOMMIT", action::oversubscribe));
  // Inside a step, this describes the binding of that step.
  if (parsing.caller.has("SLURM_STEP_ID")) return {};
  return action::apply_variable(parsing, "SLURM_CPU_BIND", set_cpu_binding);
}

Result<> read_program_rules(Parsing& parsing) {
  std::vector<std::string>& arguments = parsing.request.programs.front().arguments;
  const std::string path = arguments.front();
  arguments.erase(arguments.begin());
  return for_each_line(parsing, path, [&](Text line) -> Result<> {
    RANKRUN_ASSIGN(ProgramRule rule, parse_program_rule(line));
    RANKRUN_TRY(parsing.request.size.add_program(rule.arguments));
    parsing.request.program_rules.push_back(std::move(rule));
    return {};
  });
}

// -m arbitrary: the nth name that is listed is the host of rank n.
Result<> follow_listed_order(Parsing& parsing) {
  plan::Mapping& mapping = parsing.request.mapping;
  if (mapping.required.empty()) {
    RANKRUN_TRY(action::apply_variable(parsing, "SLURM_HOSTFILE", set_node_file));
  }
  if (mapping.required.empty()) return fail("-m arbitrary needs -w or SLURM_HOSTFILE");
  for (std::string& name : mapping.required) mapping.turns.push_back({std::move(name)});
  mapping.required.clear();
  mapping.host_count.reset();
  parsing.request.ranks_per_host.reset();
  return {};
}

std::optional<uint32_t> number_of_job(const Parsing& parsing, Text name) {
  const auto count = count_value(parsing.caller.get(name).value_or(""));
  return count ? std::optional(*count) : std::nullopt;
}

// Settles the numbers of ranks and nodes, and returns the first, or the most that it can be.
uint64_t settle_counts(Parsing& parsing) {
  Request& request = parsing.request;
  plan::Mapping& mapping = request.mapping;
  std::optional<uint32_t>& total = request.programs.front().rank_count;
  if (parsing.lists_each_rank) return total.value_or(mapping.turns.size());
  if (!total && !request.ranks_per_host) total = number_of_job(parsing, "SLURM_NTASKS");
  if (!total && !request.ranks_per_host)
    request.ranks_per_host = number_of_job(parsing, "SLURM_NTASKS_PER_NODE").value_or(1);
  mapping.is_host_count_exact = parsing.least_hosts && parsing.least_hosts == mapping.host_count;
  if (total) mapping.host_count = std::min(*total, mapping.host_count.value_or(*total));
  if (total) return *total;
  const uint32_t nodes_of_job = number_of_job(parsing, "SLURM_JOB_NUM_NODES").value_or(1);
  return uint64_t{*request.ranks_per_host} * mapping.host_count.value_or(nodes_of_job);
}

Result<> finish_streams(Parsing& parsing, uint64_t rank_count) {
  Request& request = parsing.request;
  if (request.label == "%r: ") request.label = format("%_{}r: ", std::to_string(rank_count - 1).size());
  if (request.error_pattern.empty()) request.error_pattern = request.output_pattern;
  for (std::string* pattern : {&request.output_pattern, &request.error_pattern}) {
    if (pattern->empty()) continue;
    const auto translated = slurm_pattern_value(*pattern, parsing.caller);
    if (!translated) return fail("a file pattern " + translated.error().message, translated.error().advice);
    const std::string& directory = request.programs.front().directory;
    *pattern = *translated;
    if (directory.empty() || pattern->starts_with('/')) continue;
    *pattern = plan::literal_pattern(directory) + "/" + *pattern;
  }
  return {};
}

Result<> finish(Parsing& parsing) {
  Request& request = parsing.request;
  const auto is_set = [&](Text name) { return parsing.caller.has(name); };
  if (std::ranges::none_of(std::to_array<Text>({"SLURM_JOB_ID", "SLURM_JOBID", "RANKRUN_POOL"}), is_set)) {
    return fail(
        "with this option of rankrun's, srun works only inside an allocation, and SLURM_JOB_ID is not set",
        "Run it under salloc or sbatch, or leave out rankrun's options.");
  }
  if (request.programs.size() > 1)
    return fail("a heterogeneous step (':') is not supported", "Use --multi-prog.");
  if (!parsing.has_exports) {
    RANKRUN_TRY(action::apply_variable(parsing, "SLURM_EXPORT_ENV", set_exports));
  }
  if (parsing.has_program_rules) {
    RANKRUN_TRY(read_program_rules(parsing));
  }
  if (parsing.lists_each_rank) {
    RANKRUN_TRY(follow_listed_order(parsing));
  }
  const uint64_t rank_count = settle_counts(parsing);
  RANKRUN_TRY(finish_streams(parsing, rank_count));

  plan::BindingRequest& binding = request.binding;
  if (binding.level == Level::kCore && binding.cpus_per_rank <= 1) binding.counts_threads = false;
  if (binding.spread == Level::kNone && parsing.spreads_over_sockets)
    binding.spread = binding.level == Level::kNuma ? Level::kNuma : Level::kSocket;
  // A step is limited by the job's CPUs, and not by the ranks that the job was asked with.
  const std::string cpus = std::to_string(std::max(binding.cpus_per_rank, 1U));
  request.allocation_edits = {{"SLURM_NTASKS", std::nullopt}, {"SLURM_CPUS_PER_TASK", cpus}};
  if (parsing.caller.has("SLURM_JOB_CPUS_PER_NODE"))
    request.allocation_edits.push_back({"SLURM_TASKS_PER_NODE"});
  if (binding.cpus_per_rank > 0) request.every_program.edits.push_back({"SLURM_CPUS_PER_TASK", cpus});
  return {};
}

}  // namespace
}  // namespace srun

constexpr Dialect kSrunDialect{"srun",         "srun slurm", Syntax::kGetopt,
                               srun::kOptions, srun::begin,  srun::finish};

}  // namespace rankrun::cli
