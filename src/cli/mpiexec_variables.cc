#include "cli/mpiexec_variables.h"

#include <algorithm>
#include <array>
#include <utility>

#include "cli/actions.h"
#include "cli/mpiexec_actions.h"
#include "cli/mpiexec_binding.h"
#include "cli/values.h"

namespace rankrun::cli::mpiexec {
namespace {

using Text = std::string_view;
using enum Variable::Treatment;
constexpr Launcher kHydra = Launcher::kMpich;
constexpr Launcher kIntel = Launcher::kIntelMpi;
constexpr Launcher kCray = Launcher::kPals;

Result<> set_flag(bool& flag, Text value) {
  flag = !is_off(value);
  return {};
}

// Hosts from a variable hold only if no option names any.
template <Result<> (*add)(Parsing&, Text)>
Result<> as_default_hosts(Parsing& parsing, Text value) {
  std::vector<HostSource> named = std::exchange(parsing.request.hosts, {});
  const MpiexecSettings::HostForm form = parsing.mpiexec.host_form;
  Result<> added = add(parsing, value);
  parsing.mpiexec.default_hosts = std::exchange(parsing.request.hosts, std::move(named));
  if (!parsing.request.hosts.empty()) parsing.mpiexec.host_form = form;
  return added;
}

Result<> inherit_all_or_none(Parsing& parsing, Text value) {
  return inherit_only(parsing.request.every_program, value == "all" ? "*" : "");
}

Result<> refuse_if_off(Parsing& /*parsing*/, Text value) {
  return is_off(value) ? unsupported(value) : Result<>();
}

constexpr auto kVariables = std::to_array<Variable>({
    {kHydra, kObeyed, "I_MPI_HYDRA_HOST_FILE HYDRA_HOST_FILE", "as -f", as_default_hosts<add_host_file>},
    {kHydra, kObeyed, "HYDRA_CONFIG_FILE", "a file of default options"},
    {kHydra, kObeyed, "PBS_NODEFILE COBALT_NODEFILE LOADL_HOSTFILE", "the hosts, if none is named"},
    {kHydra, kObeyed, "HYDRA_RMK", "as -rmk", set_resource_manager},
    {kHydra, kObeyed, "HYDRA_BOOTSTRAP HYDRA_LAUNCHER", "as -launcher", set_start_method},
    {kHydra, kObeyed, "HYDRA_BOOTSTRAP_EXEC HYDRA_LAUNCHER_EXEC", "as -launcher-exec", set_start_command},
    {kHydra, kObeyed, "HYDRA_LAUNCH_EXTRA_ARGS HYDRA_LAUNCHER_EXTRA_ARGS",
     "more words for ssh, srun, blaunch or qrsh. The first spelling is that of Kubeflow's mpi-operator",
     set_start_arguments},
    {kHydra, kObeyed, "HYDRA_IFACE", "as -iface", set_interface},
    {kHydra, kObeyed,
     "MPIEXEC_PORT_RANGE MPIEXEC_PORTRANGE MPICH_PORT_RANGE MPICH_PORTRANGE MPIR_PARAM_PORT_RANGE "
     "MPIR_PARAM_PORTRANGE MPIR_CVAR_PORT_RANGE MPIR_CVAR_PORTRANGE MPICH_CH3_PORT_RANGE "
     "MPIR_PARAM_CH3_PORT_RANGE MPIR_CVAR_CH3_PORT_RANGE",
     "as --port-range", set_port_range},
    {kHydra, kObeyed, "HYDRA_BINDING", "as -bind-to", bind_to},
    {kHydra, kObeyed, "HYDRA_MAPPING", "as -map-by", map_by},
    {kHydra, kObeyed, "HYDRA_MEMBIND", "as -membind", bind_memory_by_policy},
    {kHydra, kObeyed, "HYDRA_TOPO_DEBUG", "as -report-bindings",
     [](Parsing& p, Text v) { return set_flag(p.request.binding.report, v); }},
    {kHydra, kObeyed, "HYDRA_ENV", "all: as -genvall. Anything else: as -genvnone", inherit_all_or_none},
    {kHydra, kObeyed, "HYDRA_HOSTNAME_PROPAGATION", "0: as -disable-hostname-propagation",
     [](Parsing& p, Text v) { return set_flag(p.request.tells_host_name, v); }},
    {kHydra, kObeyed, "I_MPI_JOB_TIMEOUT MPIEXEC_TIMEOUT", "a time limit, in seconds", set_time_limit},
    {kHydra, kObeyed, "HYDRA_DEBUG", "as -verbose",
     [](Parsing& p, Text v) { return set_flag(p.request.verbose, v); }},
    {kHydra, kHarmless,
     "HYDRA_DEMUX HYDRA_TOPOLIB HYDRA_LAUNCHER_AUTOFORK HYDRA_LAUNCHER_SSH_* HYDRA_PROXY_RETRY_COUNT "
     "HYDRA_USE_DDD "
     "HYDRA_USE_STRACE HYDRA_USE_VALGRIND",
     "tunes or debugs Hydra's own processes"},

    {kIntel, kObeyed, "HYDRA_PPN I_MPI_PERHOST", "as -ppn; or all, or allcores", set_default_ranks_per_turn},
    {kIntel, kObeyed, "QSUB_NODEINF HYDRA_HOST_FILE I_MPI_HYDRA_HOST_FILE", "as -f",
     as_default_hosts<add_host_file>},
    {kIntel, kObeyed, "I_MPI_HYDRA_HOSTS_GROUP", "as -hosts-group", as_default_hosts<add_host_list>},
    {kIntel, kObeyed, "I_MPI_HYDRA_RMK", "as -rmk", set_resource_manager},
    {kIntel, kObeyed, "I_MPI_JOB_RESPECT_PROCESS_PLACEMENT", "0: -ppn beats the placement of PBS or LSF",
     [](Parsing& p, Text v) { return set_flag(p.mpiexec.keeps_schedulers_placement, v); }},
    {kIntel, kObeyed, "I_MPI_HYDRA_BOOTSTRAP", "as -bootstrap", set_start_method},
    {kIntel, kObeyed, "I_MPI_HYDRA_BOOTSTRAP_EXEC", "as -bootstrap-exec", set_start_command},
    {kIntel, kObeyed, "I_MPI_HYDRA_BOOTSTRAP_EXEC_EXTRA_ARGS", "as -bootstrap-exec-args",
     set_start_arguments},
    {kIntel, kObeyed, "I_MPI_HYDRA_IFACE", "as -iface", set_interface},
    {kIntel, kObeyed, "I_MPI_PORT_RANGE", "as --port-range", set_port_range},
    {kIntel, kObeyed, "I_MPI_HYDRA_ENV", "as HYDRA_ENV", inherit_all_or_none},
    {kIntel, kObeyed,
     "I_MPI_PIN I_MPI_PIN_DOMAIN I_MPI_PIN_DOM I_MPI_PIN_ORDER I_MPI_PIN_CELL I_MPI_PIN_UNIT "
     "I_MPI_PIN_PROCESSOR_LIST "
     "I_MPI_PIN_PROCS I_MPI_PIN_PROCESSOR_EXCLUDE_LIST SLURM_CPUS_PER_TASK",
     "bind the ranks"},
    {kIntel, kObeyed, "I_MPI_PIN_RESPECT_CPUSET", "always holds; 0 gets a warning", refuse_if_off},
    {kIntel, kObeyed, "I_MPI_MPIEXEC_TIMEOUT I_MPI_JOB_TIMEOUT", "a time limit, in seconds", set_time_limit},
    {kIntel, kObeyed, "I_MPI_JOB_STARTUP_TIMEOUT", "as --start-timeout",
     [](Parsing& p, Text v) {
       return is_off(v) || v == "-1" ? Result<>()
                                     : store(p.request.tree.start_timeout, positive_seconds_value(v));
     }},
    {kIntel, kObeyed, "I_MPI_FAULT_CONTINUE", "as -disable-auto-cleanup",
     [](Parsing& p, Text v) {
       p.request.tells_of_deaths = true;
       return set_flag(p.request.keep_going, v);
     }},
    {kIntel, kObeyed, "I_MPI_JOB_TRACE_LIBS I_MPI_JOB_CHECK_LIBS", "what -trace and -check_mpi preload"},
    {kIntel, kObeyed, "I_MPI_HYDRA_DEBUG", "as -verbose",
     [](Parsing& p, Text v) { return set_flag(p.request.verbose, v); }},
    {kIntel, kHarmless,
     "I_MPI_HYDRA_BOOTSTRAP_AUTOFORK I_MPI_HYDRA_BRANCH_COUNT I_MPI_HYDRA_TREE_LEVEL I_MPI_HYDRA_LAUNCH_TYPE "
     "I_MPI_HYDRA_PROXY_WAIT I_MPI_HYDRA_UNIQUE_PROXIES I_MPI_HYDRA_TOPOLIB I_MPI_HYDRA_GDB_* "
     "I_MPI_GTOOL_ATTACH_ARGS "
     "I_MPI_PIN_MODE I_MPI_PIN_FAKE_AFFINITY_DISABLE I_MPI_PMI_VALUE_LENGTH_MAX I_MPI_TMPDIR HYDRA_BSTRAP_* "
     "HYDRA_IP_VERSION "
     "HYDRA_LAUNCH_TYPE",
     "tunes or debugs the launcher's own processes"},
    {kIntel, kHarmless,
     "I_MPI_ROOT I_MPI_DEBUG I_MPI_ASYNC_PROGRESS I_MPI_ASYNC_PROGRESS_PIN I_MPI_PRINT_PROT "
     "I_MPI_SILENT_ABORT I_MPI_TUNING_BIN "
     "I_MPI_OFFLOAD I_MPI_OFFLOAD_*_LIBRARY I_MPI_OFFLOAD_*MODE I_MPI_OFFLOAD_ONESIDED_* "
     "I_MPI_OFFLOAD_PRINT_TOPOLOGY I_MPI_OFFLOAD_TOPOLIB",
     "is passed on, for the library"},
    {kIntel, kHarmless,
     "I_MPI_INFO_* I_MPI_OFFLOAD_INFO_* I_MPI_PIN_INFO* I_MPI_PIN_MAPPING I_MPI_PIN_MAP_SIZE "
     "I_MPI_PIN_DOMAIN_SIZE I_MPI_HYDRA_UUID "
     "I_MPI_HAS_NUMA_CPU I_MPI_PROXY_PROC_COUNT I_MPI_RETURN_*_NUMA I_MPI_*_MEM_POLICY "
     "I_MPI_BIND_WIN_ALLOCATE",
     "is left in the ranks' environment by Intel's launcher"},
    {kIntel, kWarnedOf,
     "I_MPI_PIN_MAP I_MPI_PIN_GRAIN I_MPI_PIN_SHIFT I_MPI_PIN_OFFSET I_MPI_PIN_AFFINITY_LIST "
     "I_MPI_PIN_RESPECT_HCA "
     "I_MPI_PIN_DISABLE_NUMA_AWARE_BUNCH",
     "name the CPUs in I_MPI_PIN_PROCESSOR_LIST or I_MPI_PIN_DOMAIN instead"},
    {kIntel, kWarnedOf, "I_MPI_BIND_NUMA I_MPI_BIND_ORDER I_MPI_HBW_POLICY I_MPI_HBM_POLICY",
     "bind memory with --mem-bind or numactl instead"},
    {kIntel, kWarnedOf, "I_MPI_OFFLOAD_PIN I_MPI_OFFLOAD_CELL* I_MPI_OFFLOAD_DEVICE* I_MPI_OFFLOAD_DOMAIN*",
     "divide the GPUs with --gpus-per-rank instead"},
    {kIntel, kWarnedOf, "I_MPI_JOB_ABORT_SIGNAL I_MPI_JOB_TIMEOUT_SIGNAL MPIEXEC_TIMEOUT_SIGNAL",
     "rankrun ends ranks with TERM, and then KILL"},
    {kIntel, kWarnedOf, "I_MPI_FAULT_NODE_CONTINUE", "a lost host ends the job"},
    {kIntel, kWarnedOf, "I_MPI_GTOOL I_MPI_STATS", "put the tool before the program instead"},
    {kIntel, kWarnedOf, "I_MPI_HYDRA_NAMESERVER", "published names are known within one launch or pool"},
    {kIntel, kWarnedOf, "I_MPI_YARN NB_PARALLEL_JOB_HOSTS LSB_TASK_GEOMETRY",
     "name the hosts with -machinefile instead"},

    {kCray, kObeyed, "PALS_NRANKS", "as -n",
     [](Parsing& p, Text v) { return store(p.request.every_program.rank_count, count_value(v)); }},
    {kCray, kObeyed, "PALS_PPN", "as --ppn", set_default_ranks_per_turn},
    {kCray, kObeyed, "PALS_HOSTFILE", "as --hostfile", as_default_hosts<add_host_file>},
    {kCray, kObeyed, "PALS_HOSTLIST", "as --hosts", as_default_hosts<add_host_list>},
    {kCray, kObeyed, "PALS_DEPTH", "as --depth", set_depth},
    {kCray, kObeyed, "PALS_CPU_BIND", "as --cpu-bind", bind_cpus},
    {kCray, kObeyed, "PALS_MEM_BIND", "as --mem-bind", bind_memory},
    {kCray, kObeyed, "PALS_GPU_BIND", "as --gpu-bind", bind_gpus},
    {kCray, kObeyed, "PALS_WDIR", "as --wdir",
     [](Parsing& p, Text v) { return store(p.request.every_program.directory, text_value(v)); }},
    {kCray, kObeyed, "PALS_PATH", "as --path", extend_path_of_all},
    {kCray, kObeyed, "PALS_UMASK", "as --umask", set_umask},
    {kCray, kObeyed, "PALS_ENVALL", "0: as --genvnone",
     [](Parsing& p, Text v) { return inherit_all_or_none(p, is_off(v) ? "none" : "all"); }},
    {kCray, kObeyed, "PALS_ENVLIST", "as --genvlist",
     [](Parsing& p, Text v) { return inherit_only(p.request.every_program, v); }},
    {kCray, kObeyed, "PALS_LABEL", "as --label",
     [](Parsing& p,
        Text v) { return is_off(v) ? Result<>() : store(p.mpiexec.short_label, text_value("%r: ")); }},
    {kCray, kObeyed, "PALS_ABORT_ON_FAILURE", "0: as --no-abort-on-failure",
     [](Parsing& p, Text v) { return set_flag(p.request.keep_going, is_off(v) ? "1" : "0"); }},
    {kCray, kHarmless,
     "PALS_TRANSFER PALS_LINE_BUFFER PALS_PMI PALS_RLIMITS PALS_SSTARTUP PALS_PING_PERIOD PALS_RPC_TIMEOUT",
     "tunes PALS's own processes, or asks for what always holds"},
    {kCray, kWarnedOf, "PALS_SOFT PALS_EXCLUSIVE PALS_INCLUDE_TASKS PALS_EXCLUDE_TASKS PALS_PROCINFO_FILE",
     "rankrun has no counterpart to it"},
});

// Of the variables that get a warning, these need none if they are off. To the others, 0 is a number.
constexpr auto kSwitches =
    std::to_array<Text>({"I_MPI_PIN_RESPECT_HCA", "I_MPI_PIN_DISABLE_NUMA_AWARE_BUNCH", "I_MPI_OFFLOAD_PIN",
                         "I_MPI_FAULT_NODE_CONTINUE", "I_MPI_STATS", "I_MPI_YARN", "PALS_EXCLUSIVE"});

// These show that a script was written for that launcher. Others are set by modules and by Slurm.
constexpr auto kIntelSigns = std::to_array<Text>({"I_MPI_PERHOST", "I_MPI_PIN_*"});
constexpr auto kPalsSigns =
    std::to_array<Text>({"PALS_NRANKS", "PALS_PPN", "PALS_HOST*", "PALS_DEPTH", "PALS_*_BIND"});

// A distribution's MPICH is on PATH whether or not the script is meant for it.
bool is_launcher_in_doubt(const Parsing& parsing) {
  const MpiInstallation& installation = parsing.request.installation;
  return parsing.mpiexec.launcher == kHydra && (installation.prefix.empty() || installation.prefix == "/usr");
}

void note_sign(Parsing& parsing, Text name) {
  const bool is_intels = matches_any(kIntelSigns, name);
  if (!is_intels && !matches_any(kPalsSigns, name)) return;
  const Launcher owner = is_intels ? kIntel : kCray;
  if (is_launcher_in_doubt(parsing)) parsing.mpiexec.launcher = owner;
  if (parsing.mpiexec.launcher == owner || !is_intels) return;
  action::warn(parsing, name, "it is for Intel MPI, and another MPI's mpiexec comes first on PATH");
}

void apply_row(Parsing& parsing, const Variable& row, Text name, Text value) {
  if (value.empty()) return;
  const bool is_switched_off = is_off(value) && matches_any(kSwitches, name);
  if (row.treatment == kWarnedOf && !is_switched_off) action::warn(parsing, name, row.meaning);
  if (row.apply == nullptr) return;
  const Result<> applied = row.apply(parsing, value);
  if (!applied) action::warn(parsing, name, "it " + applied.error().message);
}

}  // namespace

std::span<const Variable> variables() { return kVariables; }

void read_variables(Parsing& parsing) {
  const Environment& caller = parsing.caller;
  // A launcher's ranks inherit some of its variables, and what it leaves there is no sign of anything.
  const bool is_inside_rank = caller.has("PMI_RANK") || caller.has("PALS_RANKID");
  for (const std::string& entry : caller.entries()) {
    if (!is_inside_rank && !entry.ends_with('=')) note_sign(parsing, Environment::name_of(entry));
  }
  const Launcher launcher = parsing.mpiexec.launcher;
  for (const Variable& row : kVariables) {
    const bool is_read = row.owner == launcher || (row.owner == kHydra && launcher == kIntel);
    if (!is_read || row.treatment == kHarmless) continue;
    for (const Text pattern : words(row.names)) {
      for (const std::string& entry : caller.entries()) {
        const Text name = Environment::name_of(entry);
        if (matches(pattern, name)) apply_row(parsing, row, name, caller.get(name).value_or(""));
      }
    }
  }
}

void read_passed_variable(Parsing& parsing, Text name, Text value) {
  if (!name.starts_with("I_MPI_")) return;
  note_sign(parsing, name);
  if (parsing.mpiexec.launcher != kIntel) return;
  for (const Variable& row : kVariables) {
    if (row.owner == kIntel && matches_any(words(row.names), name)) apply_row(parsing, row, name, value);
  }
}

}  // namespace rankrun::cli::mpiexec
