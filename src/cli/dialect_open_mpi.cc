// mpirun and oshrun of Open MPI 4 and 5: every option of either. An option that stands for an MCA parameter
// sets that (cli/open_mpi_parameters.h). Where the versions differ, the one that is installed decides.
#include <algorithm>
#include <array>
#include <csignal>

#include "base/shell_words.h"
#include "cli/actions.h"
#include "cli/dialect.h"
#include "cli/job_files.h"
#include "cli/open_mpi_parameter_files.h"
#include "cli/open_mpi_parameters.h"
#include "cli/open_mpi_values.h"
#include "cli/values.h"

namespace rankrun::cli {
namespace open_mpi {
namespace {

using Text = std::string_view;

// The value of an option must not be empty, though that of a parameter may.
Result<> set_as_parameter(Parsing& parsing, Text name, Text value) {
  RANKRUN_TRY(text_value(trim(value)));
  return settle_parameter(parsing, name, value);
}

Result<> set_mapping_policy(Parsing& parsing, Text value) {
  RANKRUN_TRY(text_value(trim(value)));
  if (!value.starts_with(':')) override_default_mapping(parsing);
  return map_by(parsing, trim(value));
}

// For an option that version 5 turns into a --map-by.
Result<> set_as_mapping_parameter(Parsing& parsing, Text name, Text value) {
  if (rules_of(parsing).is_version_5) override_default_mapping(parsing);
  return set_as_parameter(parsing, name, value);
}

Result<> set_binding_policy(Parsing& parsing, Text value) {
  parsing.open_mpi.has_binding_option = true;
  return set_as_parameter(parsing, "bindto", value);
}

Result<> balance_load(Parsing& parsing, Text /*value*/) {
  RANKRUN_TRY(set_mapping_policy(parsing, "node"));
  return settle_parameter(parsing, "rankby", "slot");
}

// Version 5 takes several, with commas between them.
Result<> add_program_host_file(Parsing& parsing, Text paths) {
  for (const Text path : rules_of(parsing).is_version_5 ? split(paths, ',') : std::vector{paths}) {
    RANKRUN_ASSIGN(std::string checked, text_value(path));
    parsing.program.hosts.push_back({.text = std::move(checked), .is_file = true});
  }
  return {};
}

// ---- Copies ----

Result<> preload_binary(Parsing& parsing, Text /*value*/) {
  parsing.request.copies.runs_in_folder = true;
  return turn_on(parsing.request.copies.has_programs);
}

Result<> preload_files(Parsing& parsing, Text paths) {
  for (const Text path : split(paths, ',')) {
    RANKRUN_ASSIGN(parsing.request.copies.files.emplace_back(), text_value(path));
  }
  return turn_on(parsing.request.copies.fills_directory);
}

// ---- Variables ----

// In version 5, the first program's variables are the whole job's.
ProgramRequest& owner_of_variables(Parsing& parsing) {
  const bool is_shared = rules_of(parsing).is_version_5 && parsing.request.programs.empty();
  return is_shared ? parsing.request.every_program : parsing.program;
}

Result<> export_variable(Parsing& parsing, Text text) {
  // The whole environment is passed on anyway.
  if (text.ends_with('*') && text.find('=') == Text::npos) return {};
  return action::set_variable(owner_of_variables(parsing), parsing.caller, text);
}

Result<> unset_variables(Parsing& parsing, Text pattern) {
  RANKRUN_TRY(variable_name_value(pattern));
  for (const std::string& entry : parsing.caller.entries()) {
    const Text name = Environment::name_of(entry);
    if (matches(pattern, name))
      owner_of_variables(parsing).edits.push_back({std::string(name), std::nullopt});
  }
  return {};
}

// The key is "NAME[c]", where c goes between the old value and the new.
Result<> extend_variable(Parsing& parsing, Text value, bool at_front) {
  const Text key = parsing.key;
  const bool has_separator = key.size() > 3 && key.ends_with(']') && key[key.size() - 3] == '[';
  RANKRUN_ASSIGN(std::string name, variable_name_value(has_separator ? key.substr(0, key.size() - 3) : key));
  const Text old = parsing.caller.get(name).value_or("");
  const Text separator = old.empty() ? "" : has_separator ? key.substr(key.size() - 2, 1) : ":";
  std::string joined = format("{}{}{}", at_front ? value : old, separator, at_front ? old : value);
  owner_of_variables(parsing).edits.push_back({std::move(name), std::move(joined)});
  return {};
}

Result<> tell_library(Parsing& parsing, Text parameter, Text value) {
  parsing.request.every_program.edits.push_back({format("OMPI_MCA_{}", parameter), std::string(value)});
  return {};
}

Result<> display_communication(Parsing& parsing, Text when) {
  constexpr Text kName = "OMPI_MCA_ompi_display_comm";
  const std::vector<plan::VariableEdit>& edits = parsing.request.every_program.edits;
  const auto is_other = [&](const plan::VariableEdit& edit) {
    return edit.name == kName && edit.value != when;
  };
  return tell_library(parsing, "ompi_display_comm",
                      std::ranges::any_of(edits, is_other) ? "mpi_init,mpi_finalize" : when);
}

Result<> set_prefix(Parsing& parsing, Text prefix) {
  RANKRUN_TRY(text_value(prefix));
  action::prepend_to_path(parsing.request.every_program, parsing.caller, "PATH", format("{}/bin", prefix));
  action::prepend_to_path(parsing.request.every_program, parsing.caller, "LD_LIBRARY_PATH",
                          format("{}/lib", prefix));
  return {};
}

// ---- Parameters ----

Result<> set_launcher_parameter(Parsing& parsing, Text value) {
  const Text name = parsing.key;
  RANKRUN_TRY(variable_name_value(name));
  const bool names_files =
      matches_any(words("mca_base_*_file_prefix mca_base_param_files mca_param_files"), name);
  Result<> applied = names_files ? read_named_files(parsing, value) : settle_parameter(parsing, name, value);
  if (!applied) applied.error().message.insert(0, printable(name) + " ");
  return applied;
}

// `program` gets the variable that the MPI library reads.
Result<> set_parameter(Parsing& parsing, ProgramRequest& program, Text prefix, Text value) {
  RANKRUN_TRY(set_launcher_parameter(parsing, value));
  program.edits.push_back({format("{}{}", prefix, parsing.key), std::string(value)});
  return {};
}

// After a colon it holds for that program alone.
Result<> set_own_parameter(Parsing& parsing, Text value) {
  Request& request = parsing.request;
  return set_parameter(parsing, request.programs.empty() ? request.every_program : parsing.program,
                       "OMPI_MCA_", value);
}

// ---- Others ----

Result<> use_app_file(Parsing& parsing, Text path) {
  parsing.program_file_option = "--app";
  rules_of(parsing).has_app_file = true;
  parsing.program_file_stands_alone = !rules_of(parsing).is_version_5;
  return store(parsing.program_file, text_value(path));
}

// Version 4 merges only what it writes to files.
Result<> merge_streams(Parsing& parsing, Text /*value*/) {
  return turn_on(rules_of(parsing).is_version_5 ? parsing.request.errors_to_output
                                                : parsing.open_mpi.merges_filed_output);
}

Result<> print_topic(Parsing& parsing, Text topic) {
  if (topic == "parameters") parsing.request.help_topic = parameter_help();
  return action::print_help(parsing, topic);
}

Result<> unless_off(Parsing& /*parsing*/, Text value) {
  return switch_value(value) == false ? Result<>() : unsupported(value);
}

Result<> set_fault_tolerance(Parsing& parsing, Text value) {
  const std::string name = lowercase(value);
  return store(parsing.request.is_fault_tolerant,
               name == "ulfm" || name == "mpi" ? true : switch_value(value));
}

constexpr auto kOptions = std::to_array<Option>({
    {"-n -np -c", "N", "ranks (default: one per slot)", action::set_rank_count_or_default},
    {"-N --npernode", "K", "ranks per host",
     [](Parsing& p, Text v) { return set_as_mapping_parameter(p, "rmaps_base_n_pernode", v); }},
    {"--pernode", "", "one rank per host",
     [](Parsing& p, Text) { return set_as_mapping_parameter(p, "rmaps_base_n_pernode", "1"); }},
    {"--npersocket", "K", "ranks per socket",
     [](Parsing& p, Text v) { return set_as_mapping_parameter(p, "rmaps_base_n_persocket", v); }},
    {"-H --host", "LIST", "hosts, as in n1:2,n2", action::add_program_hosts},
    {"--hostfile --machinefile", "FILE", "hosts from a file", add_program_host_file},
    {"--default-hostfile", "FILE", "hosts for a job that names none",
     [](Parsing& p, Text v) { return set_as_parameter(p, "orte_default_hostfile", v); }},
    {"--max-vm-size", "N", "", [](Parsing& p, Text v) { return set_as_parameter(p, "orte_max_vm_size", v); }},
    {"--nolocal", "", "run no rank on this host", action::leave_out_own_host},
    {"--oversubscribe", "", "allow more ranks than slots",
     [](Parsing& p, Text) { return settle_parameter(p, "rmaps_base_oversubscribe", "1"); }},
    {"--nooversubscribe", "", "refuse more ranks than slots",
     [](Parsing& p, Text) { return map_by(p, ":nooversubscribe"); }},
    {"--map-by --mapby", "UNIT[:PE=K]", "slot, node, seq, core, numa, socket or ppr:K:UNIT",
     set_mapping_policy},
    {"--rank-by --rankby", "UNIT", "slot, node, fill, span, core, numa or socket",
     [](Parsing& p, Text v) { return set_as_parameter(p, "rankby", v); }},
    {"--bynode", "", "", [](Parsing& p, Text) { return set_mapping_policy(p, "node"); }},
    {"--byslot", "", "", [](Parsing& p, Text) { return set_mapping_policy(p, "slot"); }},
    {"--bycore", "", "", [](Parsing& p, Text) { return set_mapping_policy(p, "core"); }},
    {"--bysocket", "", "", [](Parsing& p, Text) { return set_mapping_policy(p, "socket"); }},
    {"--loadbalance", "", "", balance_load},
    {"--ppr", "K:UNIT", "", [](Parsing& p, Text v) { return set_mapping_policy(p, format("ppr:{}", v)); }},
    {"--rankfile -rf", "FILE", "a host and cores for each rank",
     [](Parsing& p, Text v) { return set_as_mapping_parameter(p, "orte_rankfile", v); }},
    {"--bind-to --bindto", "UNIT", "none, hwthread, core, l3cache, numa or socket", set_binding_policy},
    {"--bind-to-core", "", "", [](Parsing& p, Text) { return set_binding_policy(p, "core"); }},
    {"--bind-to-socket", "", "", [](Parsing& p, Text) { return set_binding_policy(p, "socket"); }},
    {"--bind-to-none", "", "", [](Parsing& p, Text) { return set_binding_policy(p, "none"); }},
    {"--cpus-per-proc --cpus-per-rank", "K", "cores for each rank",
     [](Parsing& p, Text v) { return set_as_parameter(p, "rmaps_base_cpus_per_proc", v); }},
    {"--use-hwthread-cpus", "", "count hardware threads as CPUs",
     [](Parsing& p, Text) { return settle_parameter(p, "hwloc_base_use_hwthreads_as_cpus", "1"); }},
    {"--cpu-set --cpu-list --slot-list", "LIST", "use only these cores",
     [](Parsing& p, Text v) { return set_as_mapping_parameter(p, "hwloc_base_cpu_list", v); }},
    {"--report-bindings --display-map --display-devel-map --display-diffable-map", "",
     "each rank says what it is bound to", action::report_bindings},
    {"--display", "WHAT", "", set_display},
    {"--do-not-launch", "", "print the plan", [](Parsing& p, Text) { return turn_on(p.request.dry_run); }},
    {"-x --set-env", "NAME[=VALUE]", "set a variable", export_variable},
    {"--unset-env", "NAME", "", unset_variables},
    {"--prepend-env", "NAME VALUE", "", [](Parsing& p, Text v) { return extend_variable(p, v, true); }},
    {"--append-env", "NAME VALUE", "", [](Parsing& p, Text v) { return extend_variable(p, v, false); }},
    {"--mca --omca", "NAME VALUE", "set a parameter; see --help=parameters", set_own_parameter},
    {"--gmca --gomca", "NAME VALUE", "",
     [](Parsing& p, Text v) { return set_parameter(p, p.request.every_program, "OMPI_MCA_", v); }},
    {"--pmixmca --gpmixmca", "NAME VALUE", "",
     [](Parsing& p, Text v) { return set_parameter(p, p.request.every_program, "PMIX_MCA_", v); }},
    {"--prtemca", "NAME VALUE", "", set_launcher_parameter},
    {"--tune -am --amca", "FILES", "parameters and -x options from files", read_named_files},
    {"--initial-errhandler", "NAME", "",
     [](Parsing& p, Text v) { return tell_library(p, "mpi_initial_errhandler", v); }},
    {"--memory-alloc-kinds", "LIST", "",
     [](Parsing& p, Text v) { return tell_library(p, "mpi_memory_alloc_kinds", v); }},
    {"--stream-buffering", "MODE", "",
     [](Parsing& p, Text v) { return tell_library(p, "ompi_stream_buffering", v); }},
    {"--display-comm", "", "", [](Parsing& p, Text) { return display_communication(p, "mpi_init"); }},
    {"--display-comm-finalize", "", "",
     [](Parsing& p, Text) { return display_communication(p, "mpi_finalize"); }},
    {"--wdir --wd", "DIR", "directory to run in", action::set_directory},
    {"-s --preload-binary", "", "copy the program to each host, and run it in that folder", preload_binary},
    {"--preload-files", "FILES", "copy these files to the working directory on each host", preload_files},
    {"--path", "DIRS", "look for the program here first", action::extend_program_path},
    {"--prefix", "DIR", "put DIR/bin and DIR/lib on the search paths", set_prefix},
    {"--app", "FILE", "programs from a file, one a line", use_app_file},
    {"--tag-output", "", "start each line with [1,RANK]<stdout>:",
     [](Parsing& p, Text) { return settle_parameter(p, "orte_tag_output", "1"); }},
    {"--timestamp-output", "", "start each line with the time",
     [](Parsing& p, Text) { return set_output(p, "timestamp"); }},
    {"--merge-stderr-to-stdout", "", "send stderr to stdout; in version 4, only in files", merge_streams},
    {"--output-filename", "NAME", "also write each rank's output to files", set_output_filename},
    {"--output-directory", "DIR", "", [](Parsing& p, Text v) { return set_output(p, format("dir={}", v)); }},
    {"--output", "LIST", "tag, rank, timestamp, merge, dir=DIR or file=NAME", set_output},
    {"--stdin", "RANK|all|none", "",
     [](Parsing& p, Text v) { return store(p.request.input, input_value(v)); }},
    {"--timeout", "SECONDS", "time limit", action::set_timeout},
    {"--spawn-timeout", "SECONDS", "",
     [](Parsing& p, Text v) { return set_as_parameter(p, "orte_startup_timeout", v); }},
    {"--enable-recovery --continuous", "", "let the others run on when a rank fails", action::keep_going},
    {"--disable-recovery", "", "",
     [](Parsing& p, Text) { return settle_parameter(p, "orte_abort_on_non_zero_status", "1"); }},
    {"--runtime-options --rtos", "LIST", "", set_runtime_options},
    {"--launch-agent", "COMMAND", "",
     [](Parsing& p, Text v) { return set_as_parameter(p, "orte_launch_agent", v); }},
    {"--forward-signals", "LIST", "",
     [](Parsing& p, Text v) { return set_as_parameter(p, "ess_base_forward_signals", v); }},
    {"--with-ft", "ulfm", "let the program outlive ranks and hosts", set_fault_tolerance},
    {"--max-restarts --gpu-support", "VALUE", "", unless_off},
    {"--personality", "NAME", "", [](Parsing&, Text v) { return v == "ompi" ? Result<>() : unsupported(v); }},
    {"-v --verbose", "", "say what rankrun does", action::be_verbose},
    {"-V --version", "", "print the version", action::print_version},
    {"-h --help", "[TOPIC]", "print this help", print_topic},
    // These concern Open MPI's own daemons, only add to what it prints, or do nothing there either.
    {"--allow-run-as-root -q --quiet --noprefix --no-app-prefix --display-allocation --display-topo "
     "--display-devel-allocation -d --debug-devel --debug-daemons --debug-daemons-file "
     "--leave-session-attached "
     "--hetero-nodes --show-progress --report-state-on-timeout --get-stack-traces --novm --do-not-resolve "
     "--use-regexp --fwd-mpirun-port --enable-instant-on-support --no-aggregate-help --output-proctable "
     "--fwd-environment -p --parseable --parsable --soft",
     "[VALUE]", "", action::ignore},
    {"--tmpdir --cartofile -cf --pmix-prefix --arch --file", "VALUE", "", action::ignore},
    {"--xml --xml-file --xterm --debug --debugger --tv --ompi-server "
     "--report-uri --report-pid --report-events --hnp --dvm --set-cwd-to-session-dir --index-argv-by-rank "
     "--report-child-jobs-separately --add-host --add-hostfile --pset --app-pmix-prefix --stop-on-exec "
     "--stop-in-init --stop-in-app --crdebug --sstore-load",
     "[VALUE]", "", action::refuse},
});

Result<> begin(Parsing& parsing) {
  Request& request = parsing.request;
  request.open_mpi =
      plan::open_mpi::Rules{.is_version_5 = request.installation.launcher == Launcher::kOpenMpi5};
  // Files that a policy names are rankrun's own, and take the place of the terminal.
  request.prints_filed_output = request.output_pattern.empty() && request.error_pattern.empty();
  request.conventions.signals_process_groups = true;
  request.more_signals = {SIGABRT, SIGALRM};
  read_default_files(parsing);
  read_parameter_variables(parsing);
  if (parsing.caller.has("ORTE_HNP_DVM_URI"))
    action::warn(parsing, "ORTE_HNP_DVM_URI", "rankrun starts agents of its own; rankctl pool shares them");
  return action::apply_variable(parsing, "MPIEXEC_TIMEOUT", action::set_timeout);
}

Result<> use_map_file(Parsing& parsing) {
  Request& request = parsing.request;
  const OpenMpiSettings& settings = parsing.open_mpi;
  if (rules_of(parsing).map.kind == plan::open_mpi::MapRule::Kind::kSequence) {
    request.hosts = {{.text = settings.map_file, .is_file = true}};
    for (ProgramRequest& program : request.programs) program.hosts.clear();
    return {};
  }
  RANKRUN_TRY(read_rank_file(parsing, settings.map_file));
  for (plan::CpuChoice& choice : request.binding.listed) {
    for (plan::CorePick& pick : choice.picks) {
      pick.counts_threads = request.binding.counts_threads;
      if (settings.has_physical_cpus && pick.socket)
        return fail("a rank file with physical CPUs cannot name sockets");
      if (settings.has_physical_cpus) choice.cpus.add(pick.cores);
    }
    if (!choice.cpus.empty()) choice.picks.clear();
  }
  return {};
}

Result<> apply_settings(Parsing& parsing) {
  Request& request = parsing.request;
  const OpenMpiSettings& settings = parsing.open_mpi;
  ProgramRequest listed;
  for (const Text entry : split(settings.variable_list, settings.variable_separator)) {
    const size_t earlier = listed.edits.size();
    const Result<> set = entry.empty() ? Result<>() : action::set_variable(listed, parsing.caller, entry);
    if (!set) return fail("mca_base_env_list " + set.error().message);
    RANKRUN_TRY(request.size.add_edits(std::span(listed.edits).subspan(earlier)));
  }
  std::vector<plan::VariableEdit>& shared = request.every_program.edits;
  shared.insert(shared.begin() + static_cast<ptrdiff_t>(settings.edits_from_files), listed.edits.begin(),
                listed.edits.end());

  const auto ssh_arguments = split_command(settings.ssh_arguments);
  if (!ssh_arguments) return fail(located("plm_rsh_args", ssh_arguments.error()));
  if (request.ssh_command.empty() && !ssh_arguments->empty()) request.ssh_command = {"ssh"};
  request.ssh_command.insert(request.ssh_command.end(), ssh_arguments->begin(), ssh_arguments->end());

  const auto agent = split_command(settings.exec_agent);
  if (!agent) return fail(located("the agent that runs each rank", agent.error()));
  for (ProgramRequest& program : request.programs) {
    RANKRUN_TRY(agent->empty() ? Result<>() : request.size.add_program(*agent));
    program.arguments.insert(program.arguments.begin(), agent->begin(), agent->end());
  }
  return settings.map_file.empty() ? Result<>() : use_map_file(parsing);
}

// Binding to hardware threads makes them CPUs and slots in version 4. Mapping to them makes them CPUs only.
void settle_use_of_threads(Parsing& parsing) {
  plan::open_mpi::Rules& rules = rules_of(parsing);
  bool& counts_threads = parsing.request.binding.counts_threads;
  counts_threads |= !rules.is_version_5 && rules.bind.level == plan::Level::kThread && rules.cpu_list.empty();
  if (counts_threads || rules.map.kind != plan::open_mpi::MapRule::Kind::kUnit ||
      rules.map.level != plan::Level::kThread)
    return;
  counts_threads = true;
  rules.slot_level = rules.slot_level.value_or(plan::Level::kCore);
}

Result<> finish(Parsing& parsing) {
  using enum plan::open_mpi::MapRule::Kind;
  read_override_file(parsing);
  settle_use_of_threads(parsing);
  RANKRUN_TRY(apply_settings(parsing));
  Request& request = parsing.request;
  plan::open_mpi::Rules& rules = rules_of(parsing);
  // In version 5 a parameter gives only the default binding, and --oversubscribe drops that.
  const bool drops_default =
      rules.is_version_5 && request.oversubscribe && !parsing.open_mpi.has_binding_option;
  if (drops_default && rules.bind.level != plan::Level::kNone) rules.bind = {};
  if (rules.bind.to_cpu_list && rules.cpu_list.empty()) return fail("--bind-to cpu-list needs --cpu-list");
  request.errors_to_output |= parsing.open_mpi.merges_filed_output && !request.output_pattern.empty();
  // Pools and spawns go by these, and not by the rules.
  if (rules.map.kind == kNode) request.mapping.kind = plan::Mapping::Kind::kCyclic;
  if (rules.map.kind == kPerUnit && rules.map.level == plan::Level::kNone)
    request.ranks_per_host = rules.map.count;
  // It overrides a site's default, and CPUs that a scheduler gave each slot.
  if (rules.bind.level == plan::Level::kNone) request.binding.level = plan::Level::kNone;
  return {};
}

}  // namespace
}  // namespace open_mpi

constexpr Dialect kOpenMpiDialect{
    "mpirun",           "mpirun oshrun openmpi shmemrun mpirun.openmpi mpiexec.openmpi",
    Syntax::kAnyDashes, open_mpi::kOptions,
    open_mpi::begin,    open_mpi::finish};

}  // namespace rankrun::cli
