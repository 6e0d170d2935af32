#include "starters/scene.h"

namespace rankrun::starters {
namespace {

using testing::HasSubstr;
using testing::StartsWith;

class Slurm : public Scene {
 protected:
  static Variables job(Variables variables, const std::string& nodes = "n[1-3]") {
    variables.insert(variables.end(), {"SLURM_JOB_ID=1", "SLURM_JOB_NODELIST=" + nodes});
    return variables;
  }
  const Variables components_{"SLURM_JOB_ID=1",
                              "SLURM_HET_SIZE=3",
                              "SLURM_JOB_NODELIST_HET_GROUP_0=a",
                              "SLURM_TASKS_PER_NODE_HET_GROUP_0=2",
                              "SLURM_JOB_NODELIST_HET_GROUP_1=b",
                              "SLURM_JOB_NODELIST_HET_GROUP_2=c[1-2]"};
};

TEST_F(Slurm, SlotsAreTasksOrElseCpus) {
  EXPECT_EQ(ranks(job({"SLURM_TASKS_PER_NODE=2(x2),1"})), "n1 n1 n2 n2 n3");
  EXPECT_EQ(ranks(job({"SLURM_TASKS_PER_NODE=2(x3)", "SLURM_NTASKS=3"})), "n1 n1 n2");
  EXPECT_EQ(ranks(job({"SLURM_JOB_CPUS_PER_NODE=4,2,1", "SLURM_CPUS_PER_TASK=2"})), "n1 n1 n2 n3");
  EXPECT_EQ(ranks(components_), "a a b c1 c2");
}

TEST_F(Slurm, InsideAStepTheStepsCountsAreIgnored) {
  EXPECT_EQ(ranks(job({"SLURM_STEP_NODELIST=n1", "SLURM_TASKS_PER_NODE=1", "SLURM_NTASKS=1",
                       "SLURM_JOB_CPUS_PER_NODE=2,1(x2)"})),
            "n1 n1 n2 n3");
}

TEST_F(Slurm, ABadVariableIsNamed) {
  for (const std::string entry :
       {"SLURM_TASKS_PER_NODE=2(x", "SLURM_TASKS_PER_NODE=2(x)", "SLURM_TASKS_PER_NODE=0(x3)",
        "SLURM_TASKS_PER_NODE=1,,1", "SLURM_TASKS_PER_NODE=2(x2)", "SLURM_TASKS_PER_NODE=1(x99999999999)",
        "SLURM_JOB_CPUS_PER_NODE=many", "SLURM_JOB_NUM_NODES=4", "SLURM_NTASKS=4", "SLURM_NTASKS=-1",
        "SLURM_HET_SIZE=x"}) {
    EXPECT_THAT(ranks(job({entry})), StartsWith(std::string(Environment::name_of(entry)))) << entry;
  }
  for (const char* nodes : {"n[3-1]", "n[1-", "n[]", ",", "", "-oProxy"})
    EXPECT_THAT(ranks(job({}, nodes)), StartsWith("SLURM_JOB_NODELIST")) << nodes;
}

TEST_F(Slurm, FlagsFollowTheVersion) {
  const auto flags = [&](const std::string& answer) {
    command("srun", "echo " + answer);
    const auto prepared = start(job({}), {{"n1"}});
    return prepared ? join(prepared->method.command, " ") : prepared.error().message;
  };
  EXPECT_THAT(flags("slurm 23.11.0"), HasSubstr("srun --external-launcher --ntasks"));
  EXPECT_THAT(flags("slurm 23.02.7"), HasSubstr("srun --overlap --ntasks"));
  EXPECT_THAT(flags("slurm-wlm 21.08.5"), HasSubstr("srun --overlap --mem=0 --ntasks"));
  EXPECT_THAT(flags("slurm 20.02.1"), HasSubstr("srun --mem=0 --ntasks"));
  EXPECT_THAT(flags("hello"), HasSubstr("not a version"));
}

TEST_F(Slurm, EachComponentInUseGetsAStep) {
  command("srun", "echo slurm 22.05.8");
  const auto prepared = start(components_, {{"c2"}, {"a"}, {"c1"}});
  ASSERT_TRUE(prepared);
  ASSERT_EQ(prepared->method.runs.size(), 2U);
  EXPECT_EQ(join(prepared->method.runs[1], " "), "--nodes=2 --ntasks=2 --nodelist=c[1-2] --het-group=2");
  EXPECT_EQ(prepared->handles.at("c2"), "1");
}

TEST_F(Slurm, NamesWithASuffixAreNotFolded) {
  command("srun", "echo slurm 22.05.8");
  const auto prepared = start(job({}, "n1-ib,n2-ib"), {{"n1-ib"}, {"n2-ib"}});
  ASSERT_TRUE(prepared);
  EXPECT_EQ(prepared->method.runs.at(0).back(), "--nodelist=n1-ib,n2-ib");
}

}  // namespace
}  // namespace rankrun::starters
