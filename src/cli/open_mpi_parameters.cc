#include "cli/open_mpi_parameters.h"

#include <algorithm>
#include <array>

#include "base/host_list.h"
#include "cli/actions.h"
#include "cli/open_mpi_values.h"
#include "cli/values.h"

namespace rankrun::cli::open_mpi {
namespace {

using Text = std::string_view;

struct ObeyedParameter {
  Text names;  // separated by spaces
  Result<> (*apply)(Parsing& parsing, Text value);
};

struct RefusedParameter {
  Text names;
  Text harmless;  // a value that changes nothing, as an empty one, 0 and false never do
};

// Calls `apply` with `argument` if `value` turns a switch on.
Result<> if_on(Parsing& parsing, Text value, Result<> (*apply)(Parsing&, Text), Text argument = {}) {
  RANKRUN_ASSIGN(const bool is_on, switch_value(value));
  return is_on ? apply(parsing, argument) : Result<>();
}

// For a number of which 0, or less, means "not set".
Result<uint32_t> count_or_zero(Text text) {
  return parse_integer<int64_t>(text).value_or(1) <= 0 ? 0 : count_value(text);
}

Result<> set_ranks_per_node(Parsing& parsing, Text text) {
  RANKRUN_ASSIGN(const uint32_t count, count_or_zero(text));
  parsing.request.ranks_per_host = count == 0 ? std::nullopt : std::optional(count);
  return {};
}

Result<> set_oversubscription(Parsing& parsing, Text value) {
  RANKRUN_ASSIGN(parsing.request.oversubscribe, switch_value(value));
  if (parsing.request.oversubscribe) rules_of(parsing).forbids_oversubscription = false;
  return {};
}

Result<> set_default_hosts(Parsing& parsing, Text text, bool is_file) {
  std::vector<HostSource>& sources = parsing.request.default_hosts;
  std::erase_if(sources, [&](const HostSource& source) { return source.is_file == is_file; });
  if (!is_file || text != "none") sources.push_back({.text = std::string(text), .is_file = is_file});
  return {};
}

// Of "ssh : rsh", the first that is there.
Result<> set_remote_shell(Parsing& parsing, Text text) {
  constexpr uint32_t kOpenMpiFanout = 64;
  const auto is_installed = [&](Text choice) {
    const std::vector<Text> command = words(choice);
    if (command.empty()) return false;
    if (command[0].find('/') != Text::npos)
      return parsing.files.real_path(std::string(command[0])).has_value();
    return std::ranges::any_of(split(parsing.caller.get("PATH").value_or(""), ':'), [&](Text folder) {
      return parsing.files.real_path(format("{}/{}", folder, command[0])).has_value();
    });
  };
  const std::vector<Text> choices = split(text, ':');
  const auto installed = std::ranges::find_if(choices, is_installed);
  // Such a command often exists only on the launch host, from which Open MPI starts this many daemons.
  parsing.request.tree.fanout = std::max(parsing.request.tree.fanout, kOpenMpiFanout);
  return action::set_ssh(parsing, installed == choices.end() ? choices[0] : *installed);
}

Result<> start_all_from_here(Parsing& parsing, Text /*value*/) {
  parsing.request.tree.fanout = kMaxHosts;
  return {};
}

// The name that Open MPI has for the scheduler whose job this is. Empty outside one.
Text scheduler_component(const Environment& caller) {
  if (caller.has("SLURM_JOB_ID") || caller.has("SLURM_JOBID")) return "slurm";
  if (caller.has("PBS_JOBID")) return "tm";
  if (caller.has("LSB_JOBID")) return "lsf";
  return caller.has("PE_HOSTFILE") ? "gridengine" : "";
}

// Whether a choice of components, such as "a,b" or "^a,b", lets one of `names` be used.
bool permits(Text choice, Text names) {
  const bool is_negated = choice.starts_with('^');
  const auto is_named = [&](Text component) { return matches_any(words(names), trim(component)); };
  return std::ranges::any_of(split(choice.substr(is_negated ? 1 : 0), ','), is_named) != is_negated;
}

Result<> use_ssh(Parsing& parsing, Text /*value*/) {
  if (!scheduler_component(parsing.caller).empty()) parsing.request.starter = "ssh";
  return {};
}

Result<> avoid_qrsh(Parsing& parsing, Text value) {
  return scheduler_component(parsing.caller) == "gridengine" ? if_on(parsing, value, use_ssh) : Result<>();
}

Result<> choose_launch_component(Parsing& parsing, Text choice) {
  const Text scheduler = scheduler_component(parsing.caller);
  // Grid Engine's qrsh is a part of the component for ssh.
  const bool keeps_scheduler = scheduler == "gridengine" || permits(choice, scheduler);
  return keeps_scheduler || !permits(choice, "rsh ssh") ? Result<>() : use_ssh(parsing, "");
}

Result<> choose_allocation_component(Parsing& parsing, Text choice) {
  const Text scheduler = scheduler_component(parsing.caller);
  rules_of(parsing).ignores_allocation =
      !scheduler.empty() && !permits(choice, scheduler == "tm" ? "tm pbs" : scheduler);
  return choice == "simulator" ? unsupported(choice) : Result<>();
}

Result<> choose_mapping_component(Parsing& parsing, Text choice) {
  if (choice == "seq") return map_by(parsing, "seq");
  return choice == "mindist" || choice == "resilient" ? unsupported(choice) : Result<>();
}

// rankrun's agent stands in for Open MPI's daemon, but not for a command around it.
Result<> check_launch_agent(Parsing& /*parsing*/, Text command) {
  const bool is_plain =
      words(command).size() == 1 && (base_name(command) == "orted" || base_name(command) == "prted");
  if (is_plain) return {};
  return fail(format("with {} is not supported", in_quotes(command)),
              "rankrun starts its own agent in place of Open MPI's daemon. Put the wrapper before the "
              "program, or name one that runs rankrun with --agent-path.");
}

Result<> check_forwarded_signals(Parsing& /*parsing*/, Text list) {
  for (const Text name : split(list, ',')) {
    if (!matches_any(words("*usr1 *usr2 *tstp *cont *abrt sigalrm alrm 6 10 12 14 18 20"), lowercase(name)))
      return unsupported(name);
  }
  return {};
}

Result<> set_memory_policy(Parsing& parsing, Text text) {
  RANKRUN_ASSIGN(const size_t choice,
                 choice_value(lowercase(text), std::to_array<Text>({"none", "local_only"})));
  parsing.request.binding.memory = choice == 0 ? plan::MemoryBinding::kNone : plan::MemoryBinding::kLocal;
  return {};
}

Result<> set_start_timeout(Parsing& parsing, Text text) {
  return text == "0" ? Result<>() : store(parsing.request.tree.start_timeout, positive_seconds_value(text));
}

Result<> set_time_before_kill(Parsing& parsing, Text text) {
  RANKRUN_ASSIGN(const Duration time, seconds_value(text));
  parsing.request.grace = {time, true};
  return {};
}

Result<> set_tagging(Parsing& parsing, Text value) {
  RANKRUN_ASSIGN(const bool is_on, switch_value(value));
  parsing.request.label.clear();
  if (is_on) tag_output(parsing);
  return {};
}

Result<> extend_library_path(Parsing& parsing, Text directory) {
  action::prepend_to_path(parsing.request.every_program, parsing.caller, "LD_LIBRARY_PATH", directory);
  return {};
}

constexpr auto kObeyed = std::to_array<ObeyedParameter>({
    // Hosts.
    {"orte_default_hostfile prte_default_hostfile",
     [](Parsing& p, Text v) { return set_default_hosts(p, v, true); }},
    {"orte_default_dash_host prte_default_dash_host",
     [](Parsing& p, Text v) { return set_default_hosts(p, v, false); }},
    {"orte_set_default_slots prte_set_default_slots", set_default_slots},
    {"orte_max_vm_size prte_max_vm_size",
     [](Parsing& p, Text v) { return store(rules_of(p).most_hosts, count_or_zero(v)); }},
    {"orte_allocation_required prte_allocation_required",
     [](Parsing& p, Text v) { return store(rules_of(p).needs_allocation, switch_value(v)); }},
    {"ras", choose_allocation_component},
    // Mapping.
    {"rmaps_base_mapping_policy rmaps_base_schedule_policy rmaps_default_mapping_policy mapby map_by",
     set_default_mapping},
    {"rmaps_base_ranking_policy rmaps_default_ranking_policy rankby rank_by", rank_by},
    {"rmaps", choose_mapping_component},
    {"rmaps_base_byslot", [](Parsing& p, Text v) { return if_on(p, v, map_by, "slot"); }},
    {"rmaps_base_bynode", [](Parsing& p, Text v) { return if_on(p, v, map_by, "node"); }},
    {"rmaps_base_bycore", [](Parsing& p, Text v) { return if_on(p, v, map_by, "core"); }},
    {"rmaps_base_pattern rmaps_ppr_pattern",
     [](Parsing& p, Text v) { return map_by(p, format("ppr:{}", v)); }},
    {"rmaps_base_pernode rmaps_ppr_pernode",
     [](Parsing& p, Text v) { return if_on(p, v, set_ranks_per_node, "1"); }},
    {"rmaps_base_n_pernode rmaps_ppr_n_pernode", set_ranks_per_node},
    {"rmaps_base_n_persocket rmaps_ppr_n_persocket",
     [](Parsing& p, Text v) { return store(rules_of(p).per_socket, count_or_zero(v)); }},
    {"rmaps_base_cpus_per_proc rmaps_base_cpus_per_rank",
     [](Parsing& p, Text v) { return store(p.request.binding.cpus_per_rank, count_or_zero(v)); }},
    {"rmaps_base_no_schedule_local",
     [](Parsing& p, Text v) { return if_on(p, v, action::leave_out_own_host); }},
    {"rmaps_base_oversubscribe", set_oversubscription},
    {"rmaps_base_no_oversubscribe",
     [](Parsing& p, Text v) { return if_on(p, v, map_by, ":nooversubscribe"); }},
    {"orte_rankfile rmaps_rank_file_path",
     [](Parsing& p, Text v) { return store(p.open_mpi.map_file, text_value(v)); }},
    {"rmaps_rank_file_physical",
     [](Parsing& p, Text v) { return store(p.open_mpi.has_physical_cpus, switch_value(v)); }},
    // Binding.
    {"hwloc_base_binding_policy hwloc_default_binding_policy bindto bind_to", bind_to},
    {"hwloc_base_bind_to_core", [](Parsing& p, Text v) { return if_on(p, v, bind_to, "core"); }},
    {"hwloc_base_bind_to_socket", [](Parsing& p, Text v) { return if_on(p, v, bind_to, "socket"); }},
    {"hwloc_base_cpu_list hwloc_base_slot_list hwloc_base_cpu_set hwloc_default_cpu_list", set_cpu_list},
    {"hwloc_base_use_hwthreads_as_cpus",
     [](Parsing& p, Text v) { return store(p.request.binding.counts_threads, switch_value(v)); }},
    {"hwloc_base_mem_alloc_policy hwloc_default_mem_alloc_policy", set_memory_policy},
    {"hwloc_base_report_bindings",
     [](Parsing& p, Text v) { return store(p.request.binding.report, switch_value(v)); }},
    {"rmaps_base_display_map rmaps_base_display_devel_map rmaps_base_display_diffable_map",
     [](Parsing& p, Text v) { return if_on(p, v, action::report_bindings); }},
    {"display", set_display},
    // The ranks.
    {"mca_base_env_list", [](Parsing& p, Text v) { return store(p.open_mpi.variable_list, text_value(v)); }},
    {"mca_base_env_list_delimiter",
     [](Parsing& p, Text v) { return store(p.open_mpi.variable_separator, Result<char>(v.front())); }},
    {"orte_fork_agent odls_base_exec_agent",
     [](Parsing& p, Text v) { return store(p.open_mpi.exec_agent, text_value(v)); }},
    {"plm_rsh_pass_libpath plm_ssh_pass_libpath", extend_library_path},
    {"orte_do_not_launch", [](Parsing& p, Text v) { return store(p.request.dry_run, switch_value(v)); }},
    {"rtos runtime_options", set_runtime_options},
    // Output.
    {"orte_tag_output", set_tagging},
    {"orte_timestamp_output",
     [](Parsing& p, Text v) { return store(p.request.diagnosis.timestamp, switch_value(v)); }},
    {"orte_output_filename", set_output_filename},
    {"iof_base_redirect_app_stderr_to_stdout",
     [](Parsing& p, Text v) { return store(p.request.errors_to_output, switch_value(v)); }},
    // Ending.
    {"orte_abort_on_non_zero_status prte_abort_on_non_zero_status state_base_error_non_zero_exit",
     [](Parsing& p, Text v) { return store(p.request.keep_going, switch_value(v).map(std::logical_not())); }},
    {"orte_enable_recovery state_base_recoverable state_base_continuous",
     [](Parsing& p, Text v) { return if_on(p, v, action::keep_going); }},
    {"orte_allowed_exit_without_sync prte_allowed_exit_without_sync",
     [](Parsing& p, Text v) { return store(p.request.conventions.allows_unfinalized, switch_value(v)); }},
    {"odls_base_sigkill_timeout", set_time_before_kill},
    {"ess_base_forward_signals ess_hnp_forward_signals", check_forwarded_signals},
    // Reaching hosts.
    {"plm", choose_launch_component},
    {"plm_rsh_agent plm_ssh_agent orte_rsh_agent prte_ssh_agent pls_rsh_agent pls_ssh_agent",
     set_remote_shell},
    {"plm_rsh_args plm_ssh_args",
     [](Parsing& p, Text v) { return store(p.open_mpi.ssh_arguments, text_value(v)); }},
    {"plm_rsh_no_tree_spawn plm_ssh_no_tree_spawn",
     [](Parsing& p, Text v) { return if_on(p, v, start_all_from_here); }},
    {"routed", [](Parsing& p, Text v) { return v == "direct" ? start_all_from_here(p, v) : Result<>(); }},
    {"plm_rsh_disable_qrsh plm_ssh_disable_qrsh", avoid_qrsh},
    {"orte_launch_agent prte_launch_agent", check_launch_agent},
    {"orte_startup_timeout", set_start_timeout},
});

constexpr auto kRefused = std::to_array<RefusedParameter>({
    {"orte_xml_output orte_xml_file orte_xterm orte_report_events orte_debugger_test_daemon "
     "orte_soft_locations orte_max_restarts state_base_max_restarts state_base_autorestart "
     "state_base_notify_errors orte_report_child_jobs_separately prte_report_child_jobs_separately "
     "orte_server pmix_server_uri prte_strip_prefix prte_set_default_slots_override "
     "prte_set_max_sys_limits hwloc_base_topo_file hwloc_use_topo_file hwloc_base_use_topo_file "
     "rmaps_base_topology rmaps_dist_device rmaps_resilient_fault_grp_file ras_simulator_num_nodes "
     "ras_simulator_topo_files ras_simulator_topologies ras_testrm_hostfile ras_slurm_enable_dyn_alloc "
     "ras_slurm_enable_rolling_alloc ras_slurm_use_entire_allocation ras_lsf_skip_affinity_file "
     "ras_pbs_smp "
     "ras_tm_smp ras_tm_nodefile_dir orte_strip_prefix plm_alps_aprun plm_alps_args"},
    {"ras_base_multiplier", "1"},
    {"plm_slurm_args", "--external-launcher"},  // which Slurm itself puts in every job's environment
});

// They tune, name or debug Open MPI's own daemons, their links and their folders, or only add to what they
// print. Names of the two tables above are not meant.
constexpr Text kIgnored =
    "*_verbose *_priority errmgr* ess* filem* grpcomm* iof oob* regx* rml* routed_radix rtc* schizo* "
    "snapc* sstore* state state_novm_select state_base_check_fds state_base_show_launch_progress hwloc "
    "*_mem_bind_failure_action iof_base_output_limit odls odls_*_threads odls_base_cutoff "
    "odls_base_signal_direct_children_only odls_default_maxfd plm_*_assume_same_shell plm_*_chdir "
    "plm_*_daemonize_* plm_*_delay plm_*_disable_llspawn plm_*_force_* plm_*_num_concurrent "
    "plm_*_pass_environ_mca_params plm_slurm_warning plm_tm_want_path_check ras_base_display_* "
    "ras_base_launch_orted_on_hn ras_gridengine_show_jobid ras_simulator_* ras_slurm_config_file "
    "ras_slurm_dyn_allocate_timeout rmaps_base_display_topo_with_map rmaps_*_inherit *rte_*tmpdir_base "
    "*rte_*session_dir* *rte_*debug* *rte_daemon_* *rte_display_* *rte_ess_* *rte_hostname_* "
    "*rte_*_transports *rte_*progress* *rte_map_stddiag_* "
    "*rte_assume_same_shell *rte_base_help_aggregate *rte_do_not_resolve *rte_enable_instant_on_support "
    "*rte_execute_quiet *rte_fwd_* *rte_hetero_nodes *rte_*_uri *rte_if_* *rte_keep_fqdn_hostnames "
    "*rte_leave_session_attached *rte_net_private_ipv4 *rte_no_vm *rte_node_regex *rte_num_nodes "
    "*rte_report_silent_errors *rte_retain_aliases *rte_show_resolved_nodenames *rte_signal "
    "*rte_silence_shared_fs *rte_stacktrace_output *rte_stat_history_size *rte_timeout_for_stack_trace "
    "prtedl_* pmix_* "
    "orte_app_* orte_cpu_* orte_do_not_barrier orte_num_restarts plm_alps_debug ras_alps_*";

template <class Row, size_t kSize>
const Row* row_named(const std::array<Row, kSize>& table, Text name) {
  const auto has_name = [&](const Row& row) {
    if (row.names.find(name) == Text::npos) return false;
    const std::vector<Text> names = words(row.names);
    return std::ranges::find(names, name) != names.end();
  };
  const auto* found = std::ranges::find_if(table, has_name);
  return found == table.end() ? nullptr : found;
}

// Open MPI takes an empty value for none.
Result<> apply_parameter(Parsing& parsing, Text name, Text value) {
  if (trim(value).empty()) return {};
  if (const auto* obeyed = row_named(kObeyed, name)) return obeyed->apply(parsing, trim(value));
  const auto* refused = row_named(kRefused, name);
  const bool is_harmless =
      refused == nullptr || switch_value(value) == false || trim(value) == refused->harmless;
  return is_harmless ? Result<>() : unsupported();
}

void mark_settled(Parsing& parsing, Text name) {
  if (const auto* row = row_named(kObeyed, name)) parsing.open_mpi.settled_parameters.insert(row->names);
}

void append_wrapped(std::string& text, Text names) {
  constexpr size_t kWidth = 100;
  size_t column = kWidth;
  for (const Text name : words(names)) {
    if (column + name.size() >= kWidth) {
      text += "\n ";
      column = 1;
    }
    text.append(" ").append(name);
    column += name.size() + 1;
  }
}

}  // namespace

Result<> settle_parameter(Parsing& parsing, Text name, Text value) {
  mark_settled(parsing, name);
  return apply_parameter(parsing, name, value);
}

void suggest_parameter(Parsing& parsing, Text name, Text value, Text origin) {
  const auto* row = row_named(kObeyed, name);
  if (row != nullptr && parsing.open_mpi.settled_parameters.contains(row->names)) return;
  const Result<> applied = apply_parameter(parsing, name, value);
  if (applied) return;
  const std::string& problem = applied.error().message;
  action::warn(parsing, origin,
               format("{} {}", problem.starts_with("with ") ? "the parameter" : "it", problem));
}

void read_parameter_variables(Parsing& parsing) {
  // Sites set the same thing for both versions, and the one in use comes last.
  const bool is_version_5 = rules_of(parsing).is_version_5;
  std::vector<Text> names;
  for (const Text prefix :
       is_version_5 ? std::array{"OMPI_MCA_", "PRTE_MCA_"} : std::array{"PRTE_MCA_", "OMPI_MCA_"}) {
    for (const Text entry : parsing.caller.entries()) {
      const Text variable = Environment::name_of(entry);
      if (!variable.starts_with(prefix) || variable == entry) continue;
      names.push_back(variable.substr(prefix.size()));
      suggest_parameter(parsing, names.back(), entry.substr(variable.size() + 1), variable);
    }
  }
  // A variable beats a --tune file only in version 4.
  if (is_version_5) return;
  for (const Text name : names) mark_settled(parsing, name);
}

std::string parameter_help() {
  std::string text =
      "The MCA parameters of Open MPI's launcher, from --mca, OMPI_MCA_NAME, PRTE_MCA_NAME or a parameter "
      "file.\nAny other is the MPI library's, and is passed on to it.\n\nObeyed:";
  for (const ObeyedParameter& row : kObeyed) append_wrapped(text, row.names);
  text += "\n\nRefused on the command line, and ignored with a warning elsewhere:";
  for (const RefusedParameter& row : kRefused) append_wrapped(text, row.names);
  text += "\n\nOf the rest, these cannot change the job, and are ignored:";
  append_wrapped(text, kIgnored);
  return text + "\n";
}

}  // namespace rankrun::cli::open_mpi
