#include "plan/rank_environment.h"

#include <algorithm>
#include <array>
#include <cctype>

#include "base/text.h"
#include "plan/slurm_variables.h"

namespace rankrun::plan {
namespace {

// These describe a host or a login on it, and would be wrong anywhere else.
constexpr auto kHostVariables = std::to_array<std::string_view>({
    "HOSTNAME",
    "HOST",
    "HOSTTYPE",
    "MACHTYPE",
    "OSTYPE",
    "SSH_*",
    "DISPLAY",
    "WAYLAND_DISPLAY",
    "XAUTHORITY",
    "XDG_RUNTIME_DIR",
    "XDG_SESSION_*",
    "XDG_SEAT",
    "XDG_VTNR",
    "DBUS_SESSION_BUS_ADDRESS",
    "KRB5CCNAME",
});
constexpr auto kUserVariables = std::to_array<std::string_view>({"USER", "LOGNAME", "HOME", "MAIL"});

// Left by a launcher that started the caller. They would lead a rank to that launcher's server, or describe
// the caller's own place.
constexpr auto kOuterLauncherVariables = std::to_array<std::string_view>({
    "PMI_FD",
    "PMI_PORT",
    "PMI_ID",
    "PMI_JOBID",
    "PMI_SPAWNED",
    "PMI_KVS",
    "PMI_HOSTNAME",
    "HYDRA_USER_PROVIDED_BINDING",
    "PMIX_ID",
    "PMIX_SERVER_*",
    "PMIX_SYSTEM_TMPDIR",
    "PMIX_DSTORE_*",
    "PMIX_SECURITY_MODE",
    "PMIX_PTL_MODULE",
    "PMIX_BFROP_BUFFER_TYPE",
    "PMIX_VERSION",
    "OMPI_MCA_ess",
    "OMPI_MCA_ess_base_*",
    "OMPI_MCA_orte_*_uri",
    "OMPI_MCA_orte_launch",
    "OMPI_MCA_orte_bound_at_launch",
    "OMPI_MCA_orte_*_session_dir",
    "OMPI_MCA_orte_precondition_transports",
});

// What add_identity() and a rank's wire-up set, as far as it would mislead another launcher or its ranks.
constexpr auto kWireUpVariables = std::to_array<std::string_view>(
    {"PMI_FD", "PMI_PORT", "PMI_ID", "PMI_RANK", "PMI_SIZE", "PMIX_SERVER_*", "PMIX_NAMESPACE", "PMIX_RANK",
     "PMIX_HOSTNAME", "PMIX_GDS_MODULE", "PMIX_SECURITY_MODE", "MPI_LOCALRANKID", "MPI_LOCALNRANKS",
     "OMPI_COMM_WORLD_*", "OMPI_WORLD_*", "OMPI_UNIVERSE_SIZE", "OMPI_MCA_num_procs", "OMPI_MCA_orte_ess_*",
     "OMPI_MCA_orte_num_nodes"});

// Any shell on the way to the agent changes these.
constexpr auto kShellVariables = std::to_array<std::string_view>({"PWD", "OLDPWD", "SHLVL", "_"});

// Whether an agent's lack of a variable means that its node removed it, rather than that it was lost on the
// way.
bool always_arrives(std::string_view entry) {
  constexpr size_t kSafeSize = 4096;
  const std::string_view name = Environment::name_of(entry);
  const auto is_plain = [](char c) { return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_'; };
  return entry.size() < kSafeSize && std::ranges::all_of(name, is_plain) && !name.starts_with("LD_") &&
         !name.starts_with("SLURM");
}

void take_node_values(Environment& environment, const JobSpec& spec, const HostFacts& host) {
  const NodeVariables& rule = spec.node_variables;
  const auto is_followed = [&](std::string_view name) {
    return rule.follows_changes && !matches_any(rule.withheld, name) && !matches_any(kShellVariables, name);
  };
  for (const std::string& entry : host.environment.entries()) {
    const std::string_view name = Environment::name_of(entry);
    const auto value = host.environment.get(name);
    if (value && (is_followed(name) || matches_any(rule.patterns, name)) && environment.get(name) != value)
      environment.set(name, *value);
  }
  for (const std::string& entry : spec.inherited.environment.entries()) {
    const std::string_view name = Environment::name_of(entry);
    if (is_followed(name) && !host.environment.has(name) && always_arrives(entry)) environment.unset(name);
  }
}

void take_host_values(Environment& environment, const JobSpec& spec, const HostFacts& host) {
  const bool other_user = !host.user.empty() && host.user != spec.inherited.user;
  const auto belongs_to_host = [&](std::string_view name) {
    return matches_any(kHostVariables, name) || (other_user && matches_any(kUserVariables, name));
  };
  environment.unset_if(belongs_to_host);
  for (const std::string& entry : host.environment.entries()) {
    const std::string_view name = Environment::name_of(entry);
    if (belongs_to_host(name)) environment.set(name, host.environment.get(name).value_or(""));
  }
  // An agent's own may be missing, since shells do not export them, or be a copy of the caller's.
  for (const std::string_view name : {"HOSTNAME", "HOST"}) {
    if (spec.inherited.environment.has(name)) environment.set(name, host.system_name);
  }
}

// Open MPI 4 fills MPI_INFO_ENV from these.
void describe_programs_to_open_mpi(Environment& environment, const JobSpec& spec, Rank rank) {
  // The kernel limits the size of a variable, and of arguments and variables together.
  constexpr size_t kLongestCopy = 4096;
  const auto set_if_short = [&](std::string_view name, const std::string& value) {
    if (value.empty() || value.size() > kLongestCopy) {
      environment.unset(name);
    } else {
      environment.set(name, value);
    }
  };
  const uint32_t index = spec.program_of(rank);
  const Program& program = spec.programs[index];
  environment.set("OMPI_NUM_APP_CTX", std::to_string(spec.programs.size()));
  environment.set("OMPI_MCA_orte_app_num", std::to_string(index));
  environment.set("OMPI_MCA_initial_wdir", program.directory);
  set_if_short("OMPI_APP_CTX_NUM_PROCS", program_sizes(spec));
  set_if_short("OMPI_FIRST_RANKS", program_first_ranks(spec));
  if (program.arguments.empty()) return;
  environment.set("OMPI_COMMAND", base_name(program.arguments.front()));
  set_if_short("OMPI_ARGV", join(std::vector(program.arguments.begin() + 1, program.arguments.end()), " "));
}

}  // namespace

RankPlace place_of(Rank rank, const Layout& layout, HostId host, const IdSet& host_ranks) {
  return {.rank = rank,
          .local_rank = host_ranks.position(rank),
          .local_size = static_cast<uint32_t>(host_ranks.size()),
          .node = layout.node_of(host)};
}

uint32_t held_cpu_count(const JobSpec& spec, const HostFacts& host, const Environment& inherited) {
  if (host.scheduled_cpus) return *host.scheduled_cpus;
  for (const std::string& name : spec.node_variables.cpu_count_names) {
    if (const auto count = parse_integer<uint32_t>(inherited.get(name).value_or(""))) return *count;
  }
  return static_cast<uint32_t>(host.cpus.size());
}

IdSet ranks_to_prepare(const JobSpec& spec, const HostFacts& host) {
  return host.only_rank ? IdSet::of(*host.only_rank) : spec.layout.ranks_on(host.id);
}

bool is_oversubscribed(const JobSpec& spec, const HostFacts& host) {
  // A step's task sees only the CPUs that Slurm has bound it to.
  return !spec.is_step() && spec.layout.ranks_on(host.id).size() > host.cpus.size();
}

Environment inherited_environment(const JobSpec& spec, const HostFacts& host, const StageObserver& observer) {
  Environment environment = spec.inherited.environment;
  const auto done = [&](std::string_view stage) {
    if (observer) observer(stage, environment);
  };
  // A step's task has its variables from Slurm, on its own node.
  if (host.is_remote && !spec.is_step()) {
    take_node_values(environment, spec, host);
    done("the scheduler on the node");
    take_host_values(environment, spec, host);
    done("the host's own session");
  }
  // Cray's MPICH is wired up by Slurm's own plugin, which writes PALS_APINFO.
  const bool keeps_wire_up = spec.is_step() && (!spec.is_wired_up() || environment.has("PALS_APINFO"));
  if (!keeps_wire_up)
    environment.unset_if([](std::string_view name) { return matches_any(kOuterLauncherVariables, name); });
  done("built-in: left by an outer launcher");
  if (spec.scheduler == "slurm" && !spec.is_step()) {
    describe_job_as_slurm_step(environment, spec, host.id);
    done("built-in: the job as a Slurm step");
  }
  return environment;
}

Environment host_environment(const JobSpec& spec, const Program& program, const HostFacts& host) {
  Environment environment = inherited_environment(spec, host);
  apply_edits(environment, program.edits);
  return environment;
}

void apply_edits(Environment& environment, const std::vector<VariableEdit>& edits) {
  for (const VariableEdit& edit : edits) {
    if (edit.value) {
      environment.set(edit.name, *edit.value);
    } else {
      environment.unset(edit.name);
    }
  }
}

std::string program_sizes(const JobSpec& spec) {
  std::vector<std::string> sizes;
  sizes.reserve(spec.programs.size());
  for (const Program& program : spec.programs) sizes.push_back(std::to_string(program.rank_count));
  return join(sizes, " ");
}

std::string program_first_ranks(const JobSpec& spec) {
  std::vector<std::string> ranks;
  Rank first = 0;
  for (const Program& program : spec.programs) {
    ranks.push_back(std::to_string(first));
    first += program.rank_count;
  }
  return join(ranks, " ");
}

void add_identity(Environment& environment, const JobSpec& spec, const RankPlace& place) {
  const auto set = [&](uint64_t value, std::initializer_list<std::string_view> names) {
    for (const std::string_view name : names) environment.set(name, std::to_string(value));
  };
  environment.set("RANKRUN_JOB", spec.id);
  set(spec.attempt, {"RANKRUN_ATTEMPT"});
  set(place.rank, {"RANKRUN_RANK"});
  set(spec.layout.size(), {"RANKRUN_SIZE"});
  set(place.local_rank, {"RANKRUN_LOCAL_RANK"});
  set(place.local_size, {"RANKRUN_LOCAL_SIZE"});
  set(place.node, {"RANKRUN_NODE"});
  set(spec.layout.hosts().size(), {"RANKRUN_NODES"});
  if (!spec.is_wired_up()) return;
  set(place.rank, {"PMI_RANK", "OMPI_COMM_WORLD_RANK"});
  set(spec.layout.size(), {"PMI_SIZE", "OMPI_COMM_WORLD_SIZE", "OMPI_WORLD_SIZE", "OMPI_MCA_num_procs",
                           "OMPI_MCA_orte_ess_num_procs"});
  set(place.local_rank, {"MPI_LOCALRANKID", "OMPI_COMM_WORLD_LOCAL_RANK", "OMPI_COMM_WORLD_NODE_RANK",
                         "OMPI_MCA_orte_ess_node_rank"});
  set(place.local_size, {"MPI_LOCALNRANKS", "OMPI_COMM_WORLD_LOCAL_SIZE", "OMPI_WORLD_LOCAL_SIZE"});
  set(spec.layout.hosts().size(), {"OMPI_MCA_orte_num_nodes"});
  if (spec.tolerance == Tolerance::kUlfm) set(1, {"OMPI_MCA_mpi_ft_enable"});
  // Open MPI's mpirun refuses to run where this is set, and a task of srun may well call it.
  if (!spec.is_step()) set(spec.universe_size, {"OMPI_UNIVERSE_SIZE"});
  describe_programs_to_open_mpi(environment, spec, place.rank);
  if (spec.scheduler == "slurm") describe_rank_as_slurm_task(environment, place);
}

void remove_wire_up_of_rank(Environment& environment) {
  if (!environment.has("RANKRUN_RANK")) return;
  environment.unset_if([](std::string_view name) { return matches_any(kWireUpVariables, name); });
}

}  // namespace rankrun::plan
