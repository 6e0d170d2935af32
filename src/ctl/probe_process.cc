// The probe as a rank: it reads its own surroundings.
#include <linux/mempolicy.h>
#include <pmix.h>
#include <poll.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>

#include "base/secrets.h"
#include "ctl/probe.h"
#include "os/fd.h"
#include "os/files.h"
#include "os/host.h"
#include "os/limits.h"
#include "os/network.h"
#include "pmix/info_list.h"
#include "pmix/loading.h"

namespace rankrun::ctl {
namespace {

// What the launcher's servers say.
struct Services {
  std::vector<std::string> protocols;
  bool has_topology = false;
  bool has_job_key = false;
};

std::string pmi_exchange(int fd, std::string_view request) {
  constexpr int kPatienceMs = 5000;
  std::string reply;
  if (os::write_all(fd, request) != 0) return reply;
  std::array<char, 2048> buffer;
  for (pollfd watched{fd, POLLIN, 0};
       !reply.ends_with('\n') && reply.size() < buffer.size() && poll(&watched, 1, kPatienceMs) > 0;) {
    const os::Transfer got = os::read_some(fd, buffer);
    if (got.is_closed()) break;
    reply.append(buffer.data(), got.size);
  }
  return reply;
}

// Empty if no port is offered by its address, or it cannot be reached.
os::Fd connect_to_pmi_port(const Environment& environment) {
  const auto port = os::Endpoint::from_text(environment.get("PMI_PORT").value_or(""));
  if (!port) return {};
  Result<os::Fd> socket = os::start_connecting(*port);
  if (!socket) return {};
  os::set_blocking(socket->get());
  return std::move(*socket);
}

void ask_pmi(const Environment& environment, Services& services) {
  auto fd = parse_integer<int>(environment.get("PMI_FD").value_or(""));
  const os::Fd connection = fd ? os::Fd() : connect_to_pmi_port(environment);
  if (connection) fd = connection.get();
  if (!fd || pmi_exchange(*fd, "cmd=init pmi_version=1 pmi_subversion=1\n").find("rc=0") == std::string::npos)
    return;
  services.protocols.emplace_back("PMI");
  const std::string name_reply = pmi_exchange(*fd, "cmd=get_my_kvsname\n");
  for (const std::string_view field : words(name_reply)) {
    if (!field.starts_with("kvsname=")) continue;
    const std::string reply = pmi_exchange(*fd, format("cmd=get {} key=PMI_hwloc_xmlfile\n", field));
    services.has_topology |= reply.find("value=/") != std::string::npos;
  }
  pmi_exchange(*fd, "cmd=finalize\n");
}

void ask_pmix(const Environment& environment, Services& services) {
  if (!environment.has("PMIX_NAMESPACE")) return;
  auto library = pmix::load_libpmix();
  if (!library) {
    services.protocols.emplace_back("PMIx");  // it is offered, and cannot be tried
    return;
  }
  decltype(PMIx_Init)* init = nullptr;
  decltype(PMIx_Get)* get = nullptr;
  decltype(PMIx_Finalize)* finalize = nullptr;
  library->find("PMIx_Init", init);
  library->find("PMIx_Get", get);
  library->find("PMIx_Finalize", finalize);
  pmix_proc_t self{};
  if (!library->check() || init(&self, nullptr, 0) != PMIX_SUCCESS) return;
  services.protocols.emplace_back("PMIx");
  const auto has_key = [&](const char* key) {
    const pmix_proc_t job = pmix::make_proc(self.nspace, PMIX_RANK_WILDCARD);
    pmix::InfoList options;
    options.add_flag(PMIX_OPTIONAL, true);
    pmix_value_t* value = nullptr;
    return get(&job, key, options.data(), options.size(), &value) == PMIX_SUCCESS;
  };
  for (const char* key : {"pmix.hwlocfile", "pmix.hwlocxml2", "pmix.hwlocxml1", "pmix.ltopo"})
    services.has_topology |= has_key(key);
  services.has_job_key |= has_key(PMIX_CREDENTIAL);
  finalize(nullptr, 0);
}

std::string memory_binding() {
  constexpr auto kModes =
      std::to_array<std::string_view>({"default", "preferred", "bind", "interleave", "local"});
  constexpr size_t kBits = 64;
  std::array<uint64_t, 16> mask{};
  int mode = 0;
  if (syscall(SYS_get_mempolicy, &mode, mask.data(), mask.size() * kBits, nullptr, 0) != 0) return "default";
  IdSet nodes;
  for (uint32_t node = 0; node < mask.size() * kBits; ++node) {
    if (((mask[node / kBits] >> (node % kBits)) & 1U) != 0) nodes.add(node);
  }
  const auto index = static_cast<size_t>(mode & ~MPOL_MODE_FLAGS);
  return std::string(trim(format("{} {}", index < kModes.size() ? kModes[index] : "other", nodes.text())));
}

Rank own_rank(const Environment& environment) {
  // The nearest launcher's first: Slurm's may describe an outer step.
  for (const char* name : {"PMIX_RANK", "PMI_RANK", "OMPI_COMM_WORLD_RANK", "PMI_ID", "FLUX_TASK_RANK",
                           "SLURM_PROCID", "RANK"}) {
    if (const auto rank = parse_integer<Rank>(environment.get(name).value_or(""))) return *rank;
  }
  return 0;
}

}  // namespace

RankProbe probe_this_process() {
  const Environment environment = os::own_environment();
  RankProbe probe{own_rank(environment)};
  for (const std::string& entry : environment.entries()) {
    const std::string name(Environment::name_of(entry));
    const std::string_view value = environment.get(name).value_or("");
    probe.variables[name] =
        looks_secret(name, value) ? format("(secret {})", short_digest(value)) : std::string(value);
  }
  for (const os::LimitKind& kind : os::limit_kinds())
    probe.facts[format("limit {}", kind.name)] =
        os::limit_text(kind.resource, os::current_limit(kind.resource).soft);
  probe.facts["host"] = os::host_name();
  probe.facts["CPU binding"] = os::usable_cpus().text();
  probe.facts["memory binding"] = memory_binding();
  probe.facts["umask"] = format("{:04o}", os::own_umask());
  probe.facts["directory"] = os::current_directory().value_or("(removed)");

  Services services{.has_topology = environment.has("HWLOC_XMLFILE"),
                    .has_job_key = environment.has("OMPI_MCA_orte_precondition_transports")};
  ask_pmix(environment, services);
  ask_pmi(environment, services);
  probe.facts["wire-up"] = services.protocols.empty() ? "none" : join(services.protocols, " and ");
  probe.facts["topology"] = services.has_topology ? "supplied" : "not supplied";
  probe.facts["job key"] = services.has_job_key ? "supplied" : "not supplied";
  return probe;
}

}  // namespace rankrun::ctl
