#include "ranks/host_binding.h"

#include <algorithm>

#include "os/cgroup.h"
#include "os/hardware.h"
#include "plan/binding.h"
#include "plan/slurm_gpus.h"
#include "ranks/torch_job.h"

namespace rankrun::ranks {
namespace {

IdSet granted_cpus(const plan::JobSpec& spec, const plan::HostFacts& host, const Hardware& hardware) {
  // A plan for another machine has nothing to do with this one's mask.
  const bool plans_for_another = hardware.is_foreign && spec.only_inspect;
  IdSet cpus;
  for (const IdSet& part : plans_for_another ? hardware.cores : host.slot_cpus) cpus.add(part);
  return cpus.empty() ? host.cpus : cpus;
}

void add_pals_variables(std::vector<plan::VariableEdit>& edits, const plan::JobSpec& spec,
                        const plan::RankPlace& place) {
  const auto set = [&](uint64_t value, std::initializer_list<const char*> names) {
    for (const char* name : names) edits.push_back({name, std::to_string(value)});
  };
  set(place.rank, {"PALS_RANKID"});
  set(place.local_rank, {"PALS_LOCAL_RANKID", "PMI_LOCAL_RANK"});
  set(place.local_size, {"PALS_LOCAL_SIZE", "PMI_LOCAL_SIZE"});
  set(place.node, {"PALS_NODEID"});
  set(spec.binding.pals_depth, {"PALS_DEPTH"});
  edits.push_back({"PALS_APID", spec.id});
}

os::HardwareQuery query_for(const plan::BindingRequest& request) {
  const bool with_devices = request.mpiexec.needs_devices();
  return {.with_gpus = request.gives_gpus() || with_devices,
          .with_all_levels = request.needs_all_levels,
          .with_devices = with_devices};
}

os::MemoryPolicy::Mode memory_mode_of(plan::MemoryBinding binding) {
  using enum os::MemoryPolicy::Mode;
  if (binding == plan::MemoryBinding::kLocal) return kOnly;
  return binding == plan::MemoryBinding::kPreferred ? kPreferred : kInterleaved;
}

}  // namespace

Result<HostBinding> HostBinding::prepare(const plan::JobSpec& spec, const plan::HostFacts& host,
                                         plan::BindingFindings& findings, std::vector<Error>& warnings) {
  HostBinding binding;
  binding.spec_ = &spec;
  binding.request_ = spec.binding.on_host(host.id);
  binding.host_name_ = host.name;
  RANKRUN_TRY(binding.find_resources(host, findings));
  if (spec.binding.torch_variables && host.id == spec.layout.host_of(0)) {
    RANKRUN_ASSIGN(MasterPort port, choose_master_port(spec, warnings));
    findings.agreement.master_port = port.number;
    binding.port_claim_ = std::move(port.claim);
    binding.agree(findings.agreement);
  }
  return binding;
}

Result<> HostBinding::find_resources(const plan::HostFacts& host, plan::BindingFindings& findings) {
  const plan::BindingRequest& request = request_;
  const IdSet ranks = spec_->layout.ranks_on(host.id);
  Hardware hardware;
  if (request.needs_hardware()) {
    RANKRUN_ASSIGN(hardware, os::find_hardware(query_for(request)));
  } else if (request.describe) {
    hardware = os::find_hardware({.with_gpus = request.lists_gpus}).value_or(Hardware());
  }
  if (request.gives_gpus() || request.lists_gpus) {
    const plan::Program& program = spec_->programs[spec_->program_of(ranks.first())];
    Environment environment = plan::host_environment(*spec_, program, host);
    for (const std::string& entry : request.device_lists.entries()) {
      const std::string_view name = Environment::name_of(entry);
      environment.set(name, *request.device_lists.get(name));
    }
    gpus_ = plan::usable_gpus(hardware, environment);
    plan::narrow_to_names(gpus_, plan::gpus_of_shares(spec_->shares, host.id));
    if (!request.mpiexec.gpus.empty() && gpus_.devices.empty())
      return fail("--gpu-bind names GPUs, and the job has none there");
  }
  const IdSet granted = granted_cpus(*spec_, host, hardware);
  // A spawned rank sits where a rank of its parent would have, had the parent reached as far as its slot.
  const std::vector<uint32_t> slots = plan::slots_of_shares(spec_->spawn_shares, host.id);
  const IdSet seated = slots.empty() ? ranks : IdSet::between(0, std::ranges::max(slots) + 1);
  resources_.resize(seated.size());
  if (request.needs_hardware()) {
    RANKRUN_ASSIGN(resources_, plan::assign_resources(request, hardware, granted, gpus_, seated));
  }
  if (!request.level && !request.binds_cpus()) {
    for (size_t i = 0; i < std::min(resources_.size(), host.slot_cpus.size()); ++i)
      resources_[i].cpus = host.slot_cpus[i];
  }
  if (!slots.empty()) {
    const std::vector<plan::RankResources> by_slot = std::exchange(resources_, {});
    for (const uint32_t slot : slots) resources_.push_back(by_slot[slot]);
  }
  if (request.follows_slurm_gpus) {
    RANKRUN_TRY(follow_slurm_gpus(host, granted));
  }
  if (!request.describe) return {};
  const auto quota = hardware.is_foreign ? std::nullopt : os::own_cpu_quota();
  findings = {findings.agreement, std::move(hardware), granted, resources_, quota};
  if (!request.lists_gpus) return {};
  for (const plan::GpuList::Device& device : gpus_.devices)
    findings.gpus.push_back({.cpus = device.cpus, .gpus = {device.name}});
  return {};
}

Result<> HostBinding::follow_slurm_gpus(const plan::HostFacts& host, const IdSet& granted) {
  RANKRUN_ASSIGN(const auto rule, plan::task_gpu_rule(spec_->inherited.environment, host.name));
  if (!rule) return {};
  // In a pool or a spawn, a rank has the GPUs of its slot, so that jobs which run side by side get their own.
  const auto& shares = spec_->shares.empty() ? spec_->spawn_shares : spec_->shares;
  std::vector<uint32_t> slots = plan::slots_of_shares(shares, host.id);
  const bool is_alone = slots.empty();
  if (is_alone) slots = IdSet::between(0, resources_.size()).ids();
  // Slurm binds no GPUs on a node that has one task, though its step may ask for only that task's.
  if (is_alone && slots.size() == 1 && rule->kind != plan::TaskGpuRule::Kind::kPerTask) return {};

  // The hardware only tells the vendor and what is near, so the rule holds without hwloc too.
  const Hardware hardware = os::find_hardware({.with_gpus = true}).value_or(Hardware());
  const Environment environment = plan::inherited_environment(*spec_, host);
  gpus_ = plan::usable_gpus(hardware, environment);
  if (gpus_.source.empty()) gpus_ = plan::usable_gpus({}, environment);
  if (gpus_.devices.empty()) return {};

  std::vector<IdSet> task_cpus(std::ranges::max(slots) + 1);
  const bool goes_by_cpus = rule->kind == plan::TaskGpuRule::Kind::kClosest;
  const std::vector<IdSet> cores = plan::units_within(hardware, plan::Level::kCore, granted);
  for (size_t rank = 0; rank < slots.size(); ++rank) {
    IdSet& cpus = task_cpus[slots[rank]];
    if (is_alone || goes_by_cpus) cpus = resources_[rank].cpus;
    // An unbound rank counts as sitting at the start of its equal share of the cores.
    if (goes_by_cpus && cpus.empty() && !cores.empty()) cpus = cores[rank * cores.size() / slots.size()];
  }
  RANKRUN_ASSIGN(const auto names, plan::gpus_by_slot(*rule, gpus_, task_cpus, spec_->binding.may_share));
  for (size_t rank = 0; rank < slots.size(); ++rank) resources_[rank].gpus = names[slots[rank]];
  return {};
}

std::vector<plan::VariableEdit> HostBinding::variables(const plan::RankPlace& place) const {
  const plan::BindingRequest& request = request_;
  std::vector<plan::VariableEdit> edits;
  if (request.torch_variables) edits = torch_variables(*spec_, place, agreement_.master_port, directory_);
  if (request.sets_thread_count && !spec_->inherited.environment.has("OMP_NUM_THREADS"))
    edits.push_back({"OMP_NUM_THREADS", std::to_string(request.cpus_per_rank)});

  if (request.pals_depth > 0) add_pals_variables(edits, *spec_, place);
  // Intel MPI would otherwise pin each rank again, by a plan of its own.
  if (request.binds_cpus() && !request.open_mpi && !spec_->inherited.environment.has("I_MPI_PIN"))
    edits.push_back({"I_MPI_PIN", "0"});
  if (request.binds_cpus()) {
    // With the first, MPICH shapes its shared-memory collectives by the topology. With the second, Open MPI 4
    // reads its CPUs from PMIx and does not bind itself.
    edits.push_back({"HYDRA_USER_PROVIDED_BINDING", "1"});
    edits.push_back({"OMPI_MCA_orte_bound_at_launch", "1"});
  }
  if (!edits.empty()) {
    for (const plan::VariableEdit& own : spec_->programs[spec_->program_of(place.rank)].edits)
      std::erase_if(edits, [&](const plan::VariableEdit& edit) { return edit.name == own.name; });
  }
  if (!request.mpiexec.gpus.empty()) {
    edits.push_back(
        {std::string(plan::device_list_name(gpus_.vendor)), join(resources_[place.local_rank].gpus, ",")});
  } else if (!resources_[place.local_rank].gpus.empty()) {
    for (plan::VariableEdit& edit :
         plan::gpu_variables(gpus_, resources_[place.local_rank], request.gpu_peers))
      edits.push_back(std::move(edit));
  }
  return edits;
}

std::vector<IdSet> HostBinding::cpus() const {
  std::vector<IdSet> all;
  all.reserve(resources_.size());
  for (const plan::RankResources& resources : resources_) all.push_back(resources.cpus);
  return all;
}

void HostBinding::bind(os::Command& command, const plan::RankPlace& place) const {
  const plan::BindingRequest& request = request_;
  const plan::RankResources& resources = resources_[place.local_rank];
  command.cpus = resources.cpus;
  if (!resources.memory_nodes.empty())
    command.memory = {memory_mode_of(request.memory), resources.memory_nodes};
  if (!request.report) return;
  command.before_cpu_report = format("rankrun: rank {} on {}: {} CPUs ", place.rank, host_name_,
                                     resources.cpus.empty() ? "not bound, may use" : "bound to");
  if (command.memory) {
    command.after_cpu_report +=
        format("; memory {} on nodes {}", plan::kMemoryBindingNames[static_cast<size_t>(request.memory)],
               resources.memory_nodes.text());
  }
  if (!resources.gpus.empty()) command.after_cpu_report += "; GPUs " + join(resources.gpus, ",");
  command.after_cpu_report += '\n';
}

}  // namespace rankrun::ranks
