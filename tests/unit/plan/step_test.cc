#include "plan/step.h"

#include <gmock/gmock.h>

#include "base/text.h"

namespace rankrun::plan {
namespace {

using testing::HasSubstr;

// Of a step of 6 tasks on 3 nodes.
Result<StepNode> node_with(HostId id, std::string_view ranks) {
  return read_step_node(
      Environment({format("SLURMD_NODENAME=n{}", id), "SLURM_STEP_NUM_TASKS=6", "SLURM_STEP_NUM_NODES=3",
                   format("SLURM_NODEID={}", id), format("SLURM_GTIDS={}", ranks)}));
}

TEST(Step, ANodeCanPlanWithoutTheOthers) {
  for (const char* ranks : {"0", "5", "1,4", "2,3,4,5", "0,1,3,5"}) {
    for (const HostId id : {0U, 1U, 2U}) {
      const StepNode node = node_with(id, ranks).value();
      const Layout layout = provisional_layout(node);
      EXPECT_EQ(layout.size(), 6U);
      EXPECT_EQ(layout.hosts(), IdSet::between(0, 3));
      EXPECT_EQ(layout.ranks_on(id), node.ranks);
    }
  }
}

TEST(Step, VariablesThatCannotBeRightAreNamed) {
  for (const char* ranks : {"", "6", "x", "0,1,2,3,4"})
    EXPECT_THAT(node_with(0, ranks).error().message, HasSubstr("SLURM_GTIDS"));
  EXPECT_THAT(node_with(3, "0").error().message, HasSubstr("SLURM_NODEID"));
}

TEST(Step, TheNodesMustHaveEachRankOnce) {
  const auto join_with = [](std::string_view last) {
    return layout_of_step({*node_with(0, "0,3"), *node_with(1, "1,4"), *node_with(2, last)});
  };
  EXPECT_EQ(join_with("2,5")->host_of(4), 1U);
  EXPECT_THAT(join_with("2").error().message, HasSubstr("rank 5"));
  EXPECT_THAT(join_with("1,2,5").error().message, HasSubstr("rank 1"));
}

}  // namespace
}  // namespace rankrun::plan
