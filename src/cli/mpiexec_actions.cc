#include "cli/mpiexec_actions.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <utility>

#include "base/host_list.h"
#include "cli/actions.h"
#include "cli/values.h"

namespace rankrun::cli::mpiexec {
namespace {

using Text = std::string_view;
using HostForm = MpiexecSettings::HostForm;

bool is_among(Text word, Text list) {
  const std::vector<Text> all = words(list);
  return std::ranges::find(all, word) != all.end();
}

// Hydra's -host holds for the whole job, wherever it stands.
void share_lone_program_hosts(Request& request) {
  const auto has_hosts = [](const ProgramRequest& program) { return !program.hosts.empty(); };
  if (!request.hosts.empty() || std::ranges::count_if(request.programs, has_hosts) != 1) return;
  request.hosts = std::exchange(std::ranges::find_if(request.programs, has_hosts)->hosts, {});
}

// The node file of a scheduler that rankrun has no starter for, or PBS's outside a job.
void use_foreign_node_file(Parsing& parsing) {
  for (const Text name : {"PBS_NODEFILE", "COBALT_NODEFILE", "LOADL_HOSTFILE"}) {
    const Text path = parsing.caller.get(name).value_or("");
    if (path.empty()) continue;
    if (name == "PBS_NODEFILE" && parsing.caller.has("PBS_JOBID")) return;
    parsing.request.hosts.push_back({std::string(path), true});
    parsing.mpiexec.host_form = HostForm::kHostFile;
    return;
  }
}

// Intel's mpirun, unlike its mpiexec, names PBS or LSF as the resource manager by itself.
bool follows_pbs_or_lsf(const Parsing& parsing) {
  const std::string& named = parsing.mpiexec.resource_manager;
  if (!named.empty()) return named == "pbs" || named == "lsf";
  return parsing.command == "mpirun" &&
         (parsing.caller.has("PBS_ENVIRONMENT") || parsing.caller.has("LSB_JOBID"));
}

// Intel's launcher takes a machine file's counts, whatever -ppn says. It takes those of -f only under PBS or
// LSF, or for several programs.
void settle_intel_rounds(Parsing& parsing, bool option_names_hosts) {
  using enum plan::RoundRules::Repeats;
  Request& request = parsing.request;
  const MpiexecSettings& settings = parsing.mpiexec;
  plan::RoundRules& rules = *request.rounds;
  const bool has_one_program = request.programs.size() == 1;
  if (has_one_program) rules.lone_host_unit = plan::Level::kCore;
  const auto drop_ranks_per_host = [&](Text reason) {
    if (request.ranks_per_host || rules.unit != plan::Level::kNone)
      action::warn(parsing, "-ppn, -perhost or I_MPI_PERHOST", reason);
    request.ranks_per_host.reset();
    rules.unit = plan::Level::kNone;
  };
  if (request.hosts.empty()) {
    if (follows_pbs_or_lsf(parsing) && settings.keeps_schedulers_placement)
      drop_ranks_per_host(
          "Intel MPI keeps the scheduler's placement, unless I_MPI_JOB_RESPECT_PROCESS_PLACEMENT=0");
    return;
  }
  if (settings.host_form == HostForm::kMachineFile) {
    if (settings.is_round_robin) return;
    drop_ranks_per_host("under Intel MPI, the counts of -machinefile hold. With -f they would not");
    return;
  }
  const bool is_file = settings.host_form == HostForm::kHostFile;
  rules.repeats = is_file ? kDropped : kOwnTurn;
  if (is_file && !option_names_hosts && !has_one_program) rules.repeats = kAddUp;
  const bool keeps_counts = is_file && (follows_pbs_or_lsf(parsing) || !has_one_program);
  if (!keeps_counts && rules.unit == plan::Level::kNone) rules.unit = plan::Level::kCore;
}

}  // namespace

bool is_off(Text value) { return is_among(lowercase(value), "0 no n off false f disable none"); }

Result<> add_host_list(Parsing& parsing, Text value) {
  parsing.mpiexec.host_form = HostForm::kList;
  return action::add_hosts(parsing, value);
}

Result<> add_hosts_of_program(Parsing& parsing, Text value) {
  parsing.mpiexec.host_form = HostForm::kList;
  return action::add_program_hosts(parsing, value);
}

Result<> add_host_file(Parsing& parsing, Text value) {
  if (value == "HYDRA_USE_LOCALHOST") return add_host_list(parsing, "localhost");
  parsing.mpiexec.host_form = HostForm::kHostFile;
  return action::add_host_file(parsing, value);
}

Result<> add_machine_file(Parsing& parsing, Text value) {
  parsing.mpiexec.is_round_robin = false;  // under Intel MPI, the later of the two options wins
  RANKRUN_TRY(add_host_file(parsing, value));
  parsing.mpiexec.host_form = HostForm::kMachineFile;
  return {};
}

Result<> set_ranks_per_turn(Parsing& parsing, Text value) {
  return value == "0" ? Result<>() : action::set_ranks_per_host(parsing, value);
}

Result<> set_default_ranks_per_turn(Parsing& parsing, Text value) {
  MpiexecSettings& settings = parsing.mpiexec;
  if (value == "0") return {};
  if (value != "all" && value != "allcores") return store(settings.default_per_host, count_value(value));
  settings.default_per_host.reset();
  settings.default_per_host_unit = value == "all" ? plan::Level::kThread : plan::Level::kCore;
  return {};
}

// "(vector,(0,2,1),(1,1,2))": each triple is a first host, a number of hosts, and the ranks on each. The
// "(vector," may be left out, and a plain number stands for one rank on that host.
Result<> use_rank_map(Parsing& parsing, Text value) {
  const auto wrong = [&] { return fail("needs (vector,(HOST,HOSTS,RANKS),...), not " + in_quotes(value)); };
  std::string list(value);
  std::erase(list, ' ');
  constexpr Text kStart = "(vector,";
  if (list.starts_with(kStart) && list.ends_with(')'))
    list = list.substr(kStart.size(), list.size() - kStart.size() - 1);
  std::vector<plan::HostTurn>& turns = parsing.request.mapping.turns;
  turns.clear();
  for (Text rest = list; !rest.empty();) {
    const bool is_triple = rest.starts_with('(');
    const size_t end = std::min(rest.find(is_triple ? ')' : ','), rest.size());
    const std::vector<Text> fields =
        is_triple ? split(rest.substr(1, end - 1), ',') : std::vector<Text>{rest.substr(0, end), "1", "1"};
    if (fields.size() != 3) return wrong();
    const auto first = parse_integer<uint32_t>(fields[0]);
    const auto hosts = count_value(fields[1]);
    const auto ranks = count_value(fields[2]);
    if (!first || !hosts || !ranks || turns.size() + *hosts > kMaxHosts) return wrong();
    for (uint64_t host = *first; host < uint64_t{*first} + *hosts; ++host)
      turns.push_back({format("+n{}", host), *ranks});
    rest.remove_prefix(std::min(end + 1, rest.size()));
    if (is_triple && rest.starts_with(',')) rest.remove_prefix(1);
  }
  return turns.empty() ? wrong() : Result<>();
}

Result<> order_hosts(Parsing& parsing, Text value) {
  using enum plan::RoundRules::Order;
  static constexpr auto kNames = std::to_array<Text>({"ascending", "up", "descending", "down"});
  RANKRUN_ASSIGN(const size_t choice, choice_value(lowercase(value), kNames));
  parsing.request.rounds->order = choice < 2 ? kFewestFirst : kMostFirst;
  return {};
}

Result<> set_resource_manager(Parsing& parsing, Text value) {
  static constexpr auto kNames = std::to_array<Text>({"user", "slurm", "ll", "lsf", "sge", "pbs", "cobalt"});
  RANKRUN_TRY(choice_value(value, kNames));
  parsing.mpiexec.resource_manager = value;
  return {};
}

Result<> set_universe_size(Parsing& parsing, Text value) {
  using enum UniverseChoice::Kind;
  UniverseChoice& universe = parsing.request.universe;
  if (value == "SYSTEM" || value == "INFINITE") {
    universe.kind = value == "SYSTEM" ? kListedSlots : kUnlimited;
    return {};
  }
  const auto size = count_value(value);
  if (!size) return fail("needs SYSTEM, INFINITE or a number of ranks, not " + in_quotes(value));
  universe = {kGiven, *size};
  return {};
}

void settle_hosts(Parsing& parsing) {
  Request& request = parsing.request;
  MpiexecSettings& settings = parsing.mpiexec;
  share_lone_program_hosts(request);
  const bool names_hosts =
      !request.hosts.empty() || std::ranges::any_of(request.programs, [](const ProgramRequest& program) {
        return !program.hosts.empty();
      });
  if (!names_hosts) request.hosts = std::move(settings.default_hosts);
  if (!request.ranks_per_host) request.ranks_per_host = settings.default_per_host;
  request.rounds->unit = settings.default_per_host_unit;
  if (settings.launcher == Launcher::kIntelMpi) {
    settle_intel_rounds(parsing, names_hosts);
    if (request.universe.kind == UniverseChoice::Kind::kListedSlots)
      request.universe.kind = UniverseChoice::Kind::kOneRound;
  }
  if (names_hosts || !request.hosts.empty()) return;
  if (settings.resource_manager == "user") {
    request.hosts.push_back({"localhost"});
  } else {
    use_foreign_node_file(parsing);
  }
}

Result<> set_start_method(Parsing& parsing, Text value) {
  if (!is_among(value, "ssh rsh pdsh fork slurm srun lsf blaunch sge qrsh pbs pbsdsh ll"))
    return unsupported(value);
  parsing.mpiexec.start_method = value;
  return {};
}

Result<> set_start_command(Parsing& parsing, Text value) {
  // A scheduler's own command is used anyway inside its job.
  if (is_among(base_name(value), "srun blaunch qrsh pbsdsh pbs_tmrsh")) {
    parsing.mpiexec.has_schedulers_command = true;
    return {};
  }
  return action::set_ssh(parsing, value);
}

Result<> set_start_arguments(Parsing& parsing, Text value) {
  std::vector<std::string>& arguments = parsing.request.starter_arguments;
  arguments.clear();
  for (const Text word : words(value)) {
    // Slurm puts this into every job's environment. rankrun gives it to srun by itself, and ssh would fail on
    // it.
    if (word != "--external-launcher") arguments.emplace_back(word);
  }
  return {};
}

Result<> set_interface(Parsing& parsing, Text value) {
  return store(parsing.request.tree.interface, text_value(value));
}

Result<> set_port_range(Parsing& parsing, Text value) {
  return value == "0:0" ? Result<>() : store(parsing.request.tree.ports, port_range_value(value));
}

void settle_start(Parsing& parsing) {
  Request& request = parsing.request;
  const std::string& method = parsing.mpiexec.start_method;
  if (!request.tree.interface.empty() && parsing.mpiexec.launcher == Launcher::kMpich)
    request.every_program.edits.push_back({"MPIR_CVAR_NEMESIS_TCP_NETWORK_IFACE", request.tree.interface});
  if (!request.starter.empty() || parsing.mpiexec.has_schedulers_command) return;
  if (method == "fork") request.starter = "local";
  if (method == "ssh" || method == "rsh") request.starter = "ssh";
  if (method == "rsh" && request.ssh_command.empty()) request.ssh_command = {"rsh"};
}

Result<> set_variable_of(ProgramRequest& program, Text name, Text value) {
  RANKRUN_ASSIGN(std::string checked, variable_name_value(name));
  program.edits.push_back({std::move(checked), std::string(value)});
  return {};
}

Result<> inherit_only(ProgramRequest& program, Text names) {
  const std::vector<Text> parts = split(names, ',');
  program.inherited.emplace(parts.begin(), parts.end());
  return {};
}

Result<> withhold(ProgramRequest& program, Text names) {
  std::vector<plan::VariableEdit> removals;
  for (const Text name : split(names, ',')) {
    RANKRUN_ASSIGN(removals.emplace_back().name, variable_name_value(name));
  }
  // First, so that a value from -env still holds.
  program.edits.insert(program.edits.begin(), removals.begin(), removals.end());
  return {};
}

Result<> extend_path_of_all(Parsing& parsing, Text value) {
  RANKRUN_TRY(text_value(value));
  action::prepend_to_path(parsing.request.every_program, parsing.caller, "PATH", value);
  return {};
}

Result<> preload(Parsing& parsing, Text library, Text variable) {
  std::vector<plan::VariableEdit>& edits = parsing.request.every_program.edits;
  std::string earlier(parsing.caller.get("LD_PRELOAD").value_or(""));
  for (const plan::VariableEdit& edit : edits) {
    if (edit.name == "LD_PRELOAD") earlier = edit.value.value_or("");
  }
  const Text named = variable.empty() ? Text() : parsing.caller.get(variable).value_or("");
  edits.push_back(
      {"LD_PRELOAD", format("{}{}{}", named.empty() ? library : named, earlier.empty() ? "" : ":", earlier)});
  return {};
}

Result<> set_umask(Parsing& parsing, Text value) {
  constexpr uint32_t kWidestMask = 0777;
  uint32_t mask = 0;
  const char* begin = std::to_address(value.begin());
  const auto [end, error] = std::from_chars(begin, begin + value.size(), mask, 8);
  if (error != std::errc{} || end != begin + value.size() || mask > kWidestMask)
    return fail("needs an octal mask, such as 022, not " + in_quotes(value));
  if (!parsing.request.programs.empty() && parsing.request.umask != mask)
    return unsupported("another value for each program");
  parsing.request.umask = mask;
  return {};
}

// Under Intel's launcher, a program with -envlist or -envnone gets nothing from -genv but its thread count.
Result<> settle_variables(Parsing& parsing) {
  if (parsing.mpiexec.launcher != Launcher::kIntelMpi) return {};
  JobSize size;
  for (ProgramRequest& program : parsing.request.programs) {
    const bool has_own_list = program.inherited && *program.inherited != std::vector<std::string>{"*"};
    if (!has_own_list) continue;
    std::vector<plan::VariableEdit> undoing;
    for (const std::string& name : parsing.mpiexec.shared_names) {
      if (name == "OMP_NUM_THREADS") continue;
      const auto callers = matches_any(*program.inherited, name) ? parsing.caller.get(name) : std::nullopt;
      undoing.push_back({name, std::optional<std::string>(callers)});
    }
    RANKRUN_TRY(size.add_edits(undoing));
    program.edits.insert(program.edits.begin(), undoing.begin(), undoing.end());
  }
  return {};
}

// Hydra has %r for the rank, %h the host, %p its number, %g the group of processes and %t the time.
Result<std::string> translated_pattern(Text text) {
  std::string pattern;
  for (size_t i = 0; i < text.size(); ++i) {
    const Text field = text.substr(i, 2);
    if (field == "%t") return unsupported(field);
    if (field == "%r" || field == "%h" || field == "%%" || field == "%p" || field == "%g") {
      pattern += field == "%p" ? "%n" : field == "%g" ? "0" : field;
      ++i;
    } else {
      pattern.append(text[i] == '%' ? 2 : 1, text[i]);
    }
  }
  return text_value(pattern);
}

Result<> set_input_ranks(Parsing& parsing, Text value) {
  const auto ranks = id_list_value(value);
  if (!ranks || ranks->size() == 1) return store(parsing.request.input, input_value(value));
  parsing.request.input = {.rank = ranks->ranges().back().end - 1, .others = *ranks};
  return {};
}

Result<> set_time_limit(Parsing& parsing, Text value) {
  return action::set_timeout(parsing, value == "-1" ? "0" : value);
}

void settle_labels(Parsing& parsing) {
  const MpiexecSettings& settings = parsing.mpiexec;
  if (settings.short_label.empty()) return;
  parsing.request.label = settings.launcher == Launcher::kPals ? "%h %r: " : settings.short_label;
}

}  // namespace rankrun::cli::mpiexec
