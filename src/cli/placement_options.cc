// rankrun's own options for where ranks run (docs/placement.md).
#include <array>

#include "cli/actions.h"
#include "cli/values.h"

namespace rankrun::cli {
namespace placement {
namespace {

using Text = std::string_view;

template <class Enum>
Result<> store_choice(Enum& target, Text text, std::span<const Text> names) {
  RANKRUN_ASSIGN(const size_t position, choice_value(text, names));
  target = static_cast<Enum>(position);
  return {};
}

Result<> set_mapping(Parsing& parsing, Text text) {
  RANKRUN_TRY(choice_value(text, std::to_array<Text>({"block", "cyclic"})));
  parsing.request.mapping.kind = text == "block" ? plan::Mapping::Kind::kBlock : plan::Mapping::Kind::kCyclic;
  parsing.request.is_mapping_given = true;
  return {};
}

Result<> set_cpus_and_threads(Parsing& parsing, Text text) {
  parsing.request.binding.sets_thread_count = true;
  return action::set_cpus_per_rank(parsing, text);
}

Result<> set_rank_variables(Parsing& parsing, Text text) {
  RANKRUN_TRY(choice_value(text, std::to_array<Text>({"torch"})));
  return turn_on(parsing.request.binding.torch_variables);
}

constexpr auto kOptions = std::to_array<Option>({
    {"--map", "block|cyclic", "fill each host in turn, or deal ranks over them", set_mapping},
    {"--cpus-per-rank", "K", "cores for each rank, and its OMP_NUM_THREADS", set_cpus_and_threads},
    {"--bind", "LEVEL", "none (default), thread, core, l3, numa or socket",
     [](Parsing& p, Text v) {
       return store_choice(p.request.binding.level.emplace(), v, plan::kLevelNames);
     }},
    {"--membind", "POLICY", "none (default), local, preferred or interleave",
     [](Parsing& p, Text v) { return store_choice(p.request.binding.memory, v, plan::kMemoryBindingNames); }},
    {"--gpus-per-rank", "K", "GPUs and the cores near them", action::set_gpus_per_rank},
    {"--gpu-peers", "", "let a rank see the other ranks' GPUs too",
     [](Parsing& p, Text) { return turn_on(p.request.binding.gpu_peers); }},
    {"--rank-vars", "torch", "set RANK, WORLD_SIZE, MASTER_ADDR and their kin", set_rank_variables},
    {"--report-bindings", "", "each rank says what it is bound to", action::report_bindings},
    {"--dry-run", "", "print the plan and start no rank",
     [](Parsing& p, Text) { return turn_on(p.request.dry_run); }},
    {"--json", "", "print the plan of --dry-run as JSON",
     [](Parsing& p, Text) { return turn_on(p.request.json); }},
});

}  // namespace
}  // namespace placement

std::span<const Option> placement_options() { return placement::kOptions; }

}  // namespace rankrun::cli
