#include "policy/built_in.h"

#include <net/if.h>

#include <algorithm>
#include <array>

#include "base/text.h"
#include "os/files.h"

namespace rankrun::policy {
namespace {

// Settings are words: NAME=value sets a variable, and a bare NAME removes one that would be in the way.
struct Transport {
  std::string_view name;
  std::string_view settings;
  std::string_view interface_variables;  // each gets --transport-iface
};

constexpr std::string_view kTcpInterfaceVariables =
    "OMPI_MCA_btl_tcp_if_include UCX_NET_DEVICES FI_TCP_IFACE MPIR_CVAR_NEMESIS_TCP_NETWORK_IFACE";

// "vader" is Open MPI 4's name for shared memory, and 5 still takes it. Its one-sided and collective
// components reach for a fabric by themselves, whatever the pml is.
constexpr auto kTransports = std::to_array<Transport>({
    {"shm",
     "OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,vader OMPI_MCA_osc=^ucx OMPI_MCA_coll_hcoll_enable=0 "
     "OMPI_MCA_coll_ucc_enable=0 UCX_TLS=self,sm UCX_NET_DEVICES I_MPI_FABRICS=shm MPIR_CVAR_NOLOCAL",
     ""},
    {"tcp",
     "OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,vader,tcp OMPI_MCA_osc=^ucx OMPI_MCA_coll_hcoll_enable=0 "
     "OMPI_MCA_coll_ucc_enable=0 UCX_TLS=self,sm,tcp UCX_NET_DEVICES FI_PROVIDER=tcp I_MPI_FABRICS=shm:ofi "
     "I_MPI_OFI_PROVIDER MPIR_CVAR_OFI_USE_PROVIDER MPIR_CVAR_NEMESIS_NETMOD=tcp",
     kTcpInterfaceVariables},
    {"ucx",
     "OMPI_MCA_pml=ucx OMPI_MCA_osc=ucx OMPI_MCA_pml_ucx_tls=any OMPI_MCA_pml_ucx_devices=any "
     "MPIR_CVAR_CH4_NETMOD=ucx I_MPI_FABRICS=shm:ofi I_MPI_OFI_PROVIDER=mlx FI_PROVIDER",
     "UCX_NET_DEVICES"},
    {"ofi", "OMPI_MCA_pml=cm OMPI_MCA_mtl=ofi MPIR_CVAR_CH4_NETMOD=ofi I_MPI_FABRICS=shm:ofi",
     "FI_TCP_IFACE FI_VERBS_IFACE"},
    {"psm2",
     "OMPI_MCA_pml=cm OMPI_MCA_mtl=psm2 MPIR_CVAR_CH4_NETMOD=ofi FI_PROVIDER=psm2 I_MPI_FABRICS=shm:ofi "
     "I_MPI_OFI_PROVIDER",
     "HFI_UNIT"},
    {"usnic",
     "OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,vader,usnic MPIR_CVAR_CH4_NETMOD=ofi FI_PROVIDER=usnic "
     "I_MPI_FABRICS=shm:ofi I_MPI_OFI_PROVIDER",
     "OMPI_MCA_btl_usnic_if_include"},
});

const Transport* find_transport(std::string_view name) {
  const auto found = std::ranges::find(kTransports, name, &Transport::name);
  return found == kTransports.end() ? nullptr : &*found;
}

void add_settings(Rule& rule, Change::Kind kind, std::string_view settings, std::string_view reason) {
  for (const std::string_view word : words(settings)) {
    const std::string_view name = Environment::name_of(word);
    const bool has_value = name.size() < word.size();
    rule.changes.push_back({has_value ? kind : Change::Kind::kUnset, std::string(name),
                            std::string(has_value ? word.substr(name.size() + 1) : ""),
                            std::string("built-in: ").append(reason)});
  }
}

// MPICH's TCP transports then listen at the name's address, so that a list such as "n1-ib,n2-ib" chooses the
// network.
void add_host_name(Rule& rule, const plan::JobSpec& spec, const plan::HostFacts& host,
                   const Environment& environment) {
  constexpr std::string_view kReason = "the name by which the host was given";
  add_settings(rule, Change::Kind::kDefault, "PMI_HOSTNAME=" + host.name, kReason);
  // MPICH 4 reads only the next variable, and refuses to have it beside an interface, under any of its names.
  const auto names_interface = [](std::string_view name) {
    return name.ends_with("_NETWORK_IFACE") || name.ends_with("_INTERFACE_HOSTNAME");
  };
  bool is_chosen = !spec.policy.transport_interface.empty();
  for (const std::string& entry : environment.entries())
    is_chosen |= names_interface(Environment::name_of(entry));
  for (const plan::Program& program : spec.programs) {
    for (const plan::VariableEdit& edit : program.edits) is_chosen |= names_interface(edit.name);
  }
  for (const Rule& given : spec.policy.rules) {
    for (const Change& change : given.changes) is_chosen |= names_interface(change.name);
  }
  if (!is_chosen)
    add_settings(rule, Change::Kind::kDefault, "MPIR_CVAR_CH3_INTERFACE_HOSTNAME=" + host.name, kReason);
}

}  // namespace

Rule library_rule(const plan::JobSpec& spec, const plan::HostFacts& host, const Environment& environment) {
  using enum Change::Kind;
  Rule rule{.layer = Layer::kBuiltIn};
  if (!spec.is_wired_up()) return rule;
  add_settings(rule, kDefault, "MPIR_CVAR_PMI_VERSION=1", "MPICH 5 must be told which PMI to take");
  add_settings(rule, kDefault, "OMPI_MCA_schizo=ompi", "Open MPI 4 would make each rank a job of its own");
  add_settings(rule, kDefault,
               "OMPI_MCA_ompi_stream_buffering=1 PYTHONUNBUFFERED=1 GFORTRAN_UNBUFFERED_PRECONNECTED=y",
               "lines that wait in a buffer are lost in a crash");
  add_settings(rule, kSet, "OMPI_MCA_orte_precondition_transports=" + spec.fabric_key, "the job's PSM2 key");
  std::string hex_digits = spec.fabric_key;
  std::erase(hex_digits, '-');
  add_settings(rule, kDefault, "FI_OPX_UUID=" + hex_digits, "the job's OPX key");
  if (spec.tells_host_name) add_host_name(rule, spec, host, environment);
  if (plan::is_oversubscribed(spec, host))
    add_settings(rule, kDefault, "OMPI_MCA_mpi_oversubscribe=1", "more ranks than CPUs");
  if (base_name(environment.get("I_MPI_PMI_LIBRARY").value_or("")).starts_with("libpmi.so"))
    add_settings(rule, kUnset, "I_MPI_PMI_LIBRARY", "Slurm's PMI-1 library can reach only srun");
  return rule;
}

Equipment find_equipment(const std::string& sysfs) {
  const auto has_driver = [&](std::string_view name) {
    return os::file_status(format("{}/module/{}", sysfs, name)).has_value();
  };
  return {!fabric_devices(sysfs).empty(),
          std::ranges::any_of(std::array{"nvidia", "amdgpu", "xe"}, has_driver)};
}

Rule fast_start_rule(const Equipment& equipment, bool is_one_host) {
  Rule rule{.layer = Layer::kBuiltIn};
  const auto add = [&](std::string_view settings) {
    add_settings(rule, Change::Kind::kDefault, settings, "--fast-start");
  };
  if (equipment.has_fabric) return rule;
  add("OMPI_MCA_mtl=^ofi,psm,psm2 OMPI_MCA_btl=^ofi,openib,uct,usnic");
  // UCX and hwloc's plugins also serve GPUs.
  if (equipment.has_gpu) return rule;
  add("OMPI_MCA_pml=ob1 OMPI_MCA_osc=^ucx UCX_MEM_EVENTS=no HWLOC_PLUGINS_PATH=");
  add(is_one_host ? "I_MPI_FABRICS=shm" : "I_MPI_OFI_PROVIDER=tcp");
  return rule;
}

Rule transport_rule(const plan::PolicyInput& input) {
  Rule rule{.layer = Layer::kBuiltIn};
  const Transport* transport = find_transport(input.transport);
  if (transport != nullptr)
    add_settings(rule, Change::Kind::kSet, transport->settings, "--transport " + input.transport);
  if (input.transport_interface.empty() || (transport == nullptr && !input.transport.empty())) return rule;

  std::string_view interface = input.transport_interface;
  if (input.transport == "psm2" && interface.starts_with("hfi1_")) interface.remove_prefix(5);
  const std::string_view names =
      transport != nullptr ? transport->interface_variables : kTcpInterfaceVariables;
  for (const std::string_view name : words(names))
    add_settings(rule, Change::Kind::kSet, format("{}={}", name, interface), "--transport-iface");
  // Open MPI refuses to have both lists.
  if (names == kTcpInterfaceVariables)
    add_settings(rule, Change::Kind::kUnset, "OMPI_MCA_btl_tcp_if_exclude", "--transport-iface");
  return rule;
}

std::vector<std::string_view> transport_names() {
  std::vector<std::string_view> names;
  names.reserve(kTransports.size());
  for (const Transport& transport : kTransports) names.push_back(transport.name);
  return names;
}

bool is_about_transport(const Rule& rule) {
  return std::ranges::count(rule.conditions, Condition::Fact::kTransport, &Condition::fact) > 0;
}

Result<> check_transport(const plan::JobSpec& spec) {
  const std::string& name = spec.policy.transport;
  if (name.empty()) return {};
  if (name == "shm" && spec.layout.hosts().size() > 1) {
    return fail(format("--transport shm works on one host, and the job is on {}", spec.host_names),
                "Use --transport tcp.");
  }
  if (spec.tolerance == plan::Tolerance::kUlfm && (name == "ucx" || name == "ofi" || name == "psm2")) {
    return fail(
        format("--transport {} cannot go with fault tolerance, which Open MPI has only in its ob1 layer",
               name),
        "Leave out --transport, or use tcp or shm.");
  }
  if (name == "shm" && !spec.policy.transport_interface.empty())
    return fail("--transport shm uses no interface, so --transport-iface cannot go with it");
  std::vector<std::string_view> known = transport_names();
  for (const Rule& rule : spec.policy.rules) {
    for (const Condition& condition : rule.conditions) {
      if (condition.fact != Condition::Fact::kTransport) continue;
      for (const std::string& choice : condition.choices) {
        if (std::ranges::count(known, choice) == 0 && choice.find('*') == std::string::npos)
          known.push_back(choice);
      }
    }
  }
  if (std::ranges::count(known, name) > 0) return {};
  return fail("unknown transport " + in_quotes(name), format("Use one of: {}.", join(known, ", ")));
}

Result<> check_transport_interface(const plan::PolicyInput& input) {
  if (input.transport_interface.empty() || (!input.transport.empty() && input.transport != "tcp")) return {};
  if (if_nametoindex(input.transport_interface.c_str()) != 0) return {};
  return fail("--transport-iface: there is no network interface " + in_quotes(input.transport_interface),
              "'ip link' lists a host's interfaces.");
}

}  // namespace rankrun::policy
