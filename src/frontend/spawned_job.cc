#include "frontend/spawned_job.h"

#include "os/files.h"

namespace rankrun::frontend {
namespace {

plan::BindingRequest binding_of_children(const plan::JobSpec& parent) {
  plan::BindingRequest binding = parent.binding;
  binding.may_share = true;         // whether a spawn may oversubscribe is decided by its slots
  binding.torch_variables = false;  // they describe the parent's job
  // CPUs that are named for the parent's ranks, or in its slots of a pool, are not the children's.
  const bool is_pooled = !parent.shares.empty();
  if (is_pooled || binding.listed_by_rank) binding.listed.clear();
  if (is_pooled) binding.only_cores = {};
  if (is_pooled) binding.mpiexec.listed.clear();
  if (is_pooled) binding.of_hosts.clear();
  if (binding.open_mpi) {
    // Children take the places that follow their parent's, however its ranks were numbered.
    binding.open_mpi->order = plan::OpenMpiBinding::Order::kAsMapped;
    binding.open_mpi->program_starts.clear();
    binding.open_mpi->unbound_ranks = {};
    if (is_pooled) binding.open_mpi.reset();
  }
  return binding;
}

}  // namespace

Result<plan::JobSpec> spawned_job(const plan::JobSpec& parent, const plan::Call& call, uint32_t number) {
  plan::JobSpec spec = parent;
  spec.parent_id = parent.id;
  spec.parent_rank = call.rank;
  spec.step = plan::StepKind::kNone;
  spec.spares = {};
  spec.is_held = false;
  spec.id = format("{}-{}", parent.id.substr(0, parent.id.find('-')), number);
  spec.streams.input_ranks = {};
  spec.streams.input_inherited = false;
  spec.binding = binding_of_children(parent);
  spec.programs.clear();
  spec.preset_keys.clear();
  for (const plan::NamedValue& value : call.values) spec.preset_keys.push_back({value.name, value.value});

  const plan::Program& caller = parent.programs.at(parent.program_of(call.rank));
  uint64_t total = 0;
  for (const plan::SpawnedProgram& asked : call.programs) {
    plan::Program& program = spec.programs.emplace_back(caller);
    program.arguments = asked.program.arguments;
    program.rank_count = asked.program.rank_count;
    if (!asked.program.directory.empty())
      program.directory = os::resolve_path(caller.directory, asked.program.directory);
    program.edits.insert(program.edits.end(), asked.program.edits.begin(), asked.program.edits.end());
    program.edits.push_back({"PWD", program.directory});
    program.edits.push_back({"PMI_SPAWNED", "1"});
    if (!asked.path.empty())
      program.edits.push_back(
          {"PATH",
           format("{}:{}", asked.path, parent.inherited.environment.get("PATH").value_or("/usr/bin:/bin"))});
    total += program.rank_count;
    if (program.rank_count == 0 || total > plan::kMaxRanks)
      return fail(format("a spawn needs from 1 to {} ranks", plan::kMaxRanks));
  }
  if (spec.programs.empty()) return fail("no program is named");
  return spec;
}

}  // namespace rankrun::frontend
