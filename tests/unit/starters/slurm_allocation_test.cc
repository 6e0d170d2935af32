#include <unistd.h>

#include <span>

#include "frontend/slurm_submission.h"
#include "starters/pbs_cpus.h"
#include "starters/real_commands.h"
#include "starters/scene.h"
#include "starters/slurm_record.h"

namespace rankrun::starters {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::Pair;

class SlurmJob : public Scene {
 protected:
  static Variables job(Variables variables) {
    variables.insert(variables.end(), {"SLURM_JOB_ID=7", "SLURM_JOB_NODELIST=n[1-3]"});
    return variables;
  }

  void controller_shows(const std::string& fields) const {
    command("scontrol", "echo 'JobId=7 JobName=x NodeList=wrong\n JobState=RUNNING\n " + fields + "'");
  }

  // The words of each step that follow its counts.
  std::vector<std::string> steps(const std::string& version) {
    command("srun", "echo slurm " + version);
    const Start prepared = start(job({}), {{"n1"}, {"n2"}, {"n3"}}).value();
    std::vector<std::string> all;
    all.reserve(prepared.method.runs.size());
    for (const auto& run : prepared.method.runs) all.push_back(join(std::span(run).subspan(2), " "));
    return all;
  }

  // The host of each rank, or else the error's message.
  std::string order(Variables variables) const {
    const auto allocation = kSlurm.read_allocation(
        {.environment = Environment(job(std::move(variables))), .follows_job_distribution = true});
    return allocation ? join(allocation->rank_order, " ") : allocation.error().message;
  }
};

TEST_F(SlurmJob, TheCountsAreTheJobsWhereAStepHasLeftThem) {
  const auto in_step = [&](const std::string& id, const std::string& step_tasks) {
    return ranks(
        job({"SLURM_STEP_NODELIST=n1", "SLURM_STEP_ID=" + id, "SLURM_STEP_TASKS_PER_NODE=" + step_tasks,
             "SLURM_TASKS_PER_NODE=1(x3)", "SLURM_JOB_CPUS_PER_NODE=2(x3)"}));
  };
  EXPECT_EQ(in_step("4294967290", "1(x3)"), "n1 n2 n3");
  EXPECT_EQ(in_step("0", "1"), "n1 n2 n3");
  EXPECT_EQ(in_step("0", "1(x3)"), "n1 n1 n2 n2 n3 n3");
}

TEST_F(SlurmJob, RanksFollowTheDistribution) {
  const auto with = [&](const std::string& distribution) {
    return order({"SLURM_DISTRIBUTION=" + distribution, "SLURM_DIST_PLANESIZE=2", "SLURM_NTASKS=7",
                  "SLURM_TASKS_PER_NODE=3,2(x2)", "SLURM_JOB_CPUS_PER_NODE=4(x3)"});
  };
  EXPECT_EQ(with("*:cyclic"), "");
  EXPECT_EQ(with("block,NoPack"), "");
  EXPECT_EQ(with("Cyclic:block"), "n1 n2 n3 n1 n2 n3 n1");
  EXPECT_EQ(with("plane"), "n1 n1 n2 n2 n3 n3 n1");
  EXPECT_EQ(with("plane=3"), "n1 n1 n1 n2 n2 n2 n3");
  EXPECT_EQ(with("block,Pack"), "n1 n1 n1 n1 n2 n2 n2 n3");
  EXPECT_THAT(with("plane=0"), HasSubstr("SLURM_DISTRIBUTION"));
  EXPECT_THAT(with("sideways"), HasSubstr("SLURM_DISTRIBUTION: 'sideways' is not"));
}

TEST_F(SlurmJob, AnArbitraryOrderComesFromTheListOrTheFile) {
  const auto from_file = [&](std::string_view contents) {
    return order({"SLURM_DISTRIBUTION=arbitrary", "SLURM_HOSTFILE=" + file("hosts", contents)});
  };
  EXPECT_EQ(order({"SLURM_DISTRIBUTION=arbitrary", "SLURM_ARBITRARY_NODELIST=n3,n[1-2],n3"}), "n3 n1 n2 n3");
  EXPECT_EQ(from_file("\xEF\xBB\xBFn3*2 # first\r\n\r\n\tn1, n2\r\n"), "n3 n3 n1 n2");
  EXPECT_THAT(from_file("n9"), HasSubstr("SLURM_HOSTFILE: 'n9' is not one of the job's nodes"));
  EXPECT_THAT(from_file("n1*1000001"), HasSubstr("more than 1000000 tasks"));
}

TEST_F(SlurmJob, ALostNodeIsLeftOut) {
  const Variables variables = job({"SLURM_TASKS_PER_NODE=2(x3)", "SLURM_NTASKS=6"});
  controller_shows("NodeList=n[1,3]");
  EXPECT_EQ(ranks(variables), "n1 n1 n3 n3");
  EXPECT_THAT(choose(variables)->warnings(), ElementsAre(HasSubstr("no longer has n2")));
  EXPECT_EQ(inventory(variables, "", "ssh")->hosts.size(), 3U);
  command("scontrol", "exit 1");
  EXPECT_EQ(ranks(variables), "n1 n1 n2 n2 n3 n3");
}

TEST_F(SlurmJob, AnOldSlurmsStepsAskForAllTheGpus) {
  const std::string held =
      "\n Nodes=n[1,3] CPU_IDs=0 GRES=gpu:a100:2(IDX:0,2),gpu:v100:1(IDX:3),nic:1(IDX:0)"
      "\n Nodes=n2 CPU_IDs=0 GRES=gpu:1(IDX:0),nic:1(IDX:0)";
  controller_shows("TresPerTask=gres:gpu:1 TresPerNode=gres:nic:1" + held);
  EXPECT_THAT(steps("23.02.7"), ElementsAre("--nodelist=n[1-3] --gres=gpu:0,nic:1 --cpus-per-gpu=1"));
  EXPECT_THAT(steps("23.11.0"), ElementsAre("--nodelist=n[1-3]"));
  controller_shows("TresPerNode=gres:gpu:1" + held);
  EXPECT_THAT(steps("23.02.7"), ElementsAre("--nodelist=n[1-3] --gres=gpu:0 --cpus-per-gpu=1"));
  controller_shows("TresPerNode=gres/gpu:1" + held);
  EXPECT_THAT(steps("24.11.5"), ElementsAre("--nodelist=n[1-3]"));
  controller_shows("TresPerNode=gres:gpu:a100:2,gres:gpu:v100" + held);
  EXPECT_THAT(steps("23.02.7"), ElementsAre("--nodelist=n[1-3]"));
}

TEST_F(SlurmJob, AComponentsOptionVariablesAreWithheldToo) {
  command("srun", "echo slurm 22.05.8");
  const auto prepared = start(job({"SLURM_GPUS_HET_GROUP_1=4", "SLURM_JOB_ID_HET_GROUP_1=8"}), {{"n1"}});
  EXPECT_FALSE(prepared->environment.has("SLURM_GPUS_HET_GROUP_1"));
  EXPECT_TRUE(prepared->environment.has("SLURM_JOB_ID_HET_GROUP_1"));
}

TEST_F(SlurmJob, AnotherRankrunIsNotTakenForSrun) {
  ASSERT_EQ(mkdir((folder_ + "/compat").c_str(), 0700), 0);
  command("rankrun", "");
  command("srun", "");
  ASSERT_EQ(symlink("../rankrun", (folder_ + "/compat/srun").c_str()), 0);
  const std::string path = format("{0}/compat:{0}", folder_);
  EXPECT_EQ(find_real_command(Environment({"PATH=" + path}), "srun"), folder_ + "/srun");
  EXPECT_EQ(with_real_launchers_first(path), format("{0}:{0}/compat", folder_));
}

TEST(SlurmRecords, TimesAndSizes) {
  EXPECT_EQ(parse_slurm_minutes("1-02:03:01"), 1564U);
  EXPECT_EQ(parse_slurm_minutes("00:30:00"), 30U);
  EXPECT_FALSE(parse_slurm_minutes("Partition_Limit"));
  EXPECT_EQ(parse_slurm_megabytes("1.50G"), 1536U);
  EXPECT_EQ(parse_slurm_megabytes("2T"), 2U << 20);
  EXPECT_EQ(parse_slurm_megabytes("700"), 700U);
}

TEST(SlurmRecords, AJobsFieldsGetTheNamesThatLuaKnows) {
  const auto records = parse_slurm_records(
      "JobId=7 JobName=a QOS=b\n   Nice=5 Account=(null) QOS=long\n   TimeLimit=UNLIMITED TimeMin=N/A\n"
      "   Features=ib&big\n   MinMemoryNode=0\n   OverSubscribe=USER\n");
  std::vector<std::string> fields;
  for (const policy::LuaField& field : frontend::slurm_job_fields(records.at(0), {}))
    fields.push_back(field.key + "=" + policy::variable_text(field.value).value());
  EXPECT_THAT(fields, ElementsAre("name=a QOS=b", "qos=long", "default_qos=long", "features=ib&big",
                                  "time_limit=4294967295", "shared=2", "oversubscribe=2", "nice=2147483653"));
}

TEST(PbsCpus, AreAddedUpOverAHostsChunks) {
  EXPECT_THAT(
      pbs_cpu_counts("Job Id: 1.s\n    exec_host = a/0*8+b.site/0*1\n\t6+a/1*4+c/2\n    exec_vnode = (a)\n"),
      ElementsAre(Pair("a", 12), Pair("b", 16), Pair("c", 1)));
  EXPECT_THAT(pbs_cpu_counts("    exec_host = a/0-3,6+b/0+b/1\n"), ElementsAre(Pair("a", 5), Pair("b", 2)));
  EXPECT_TRUE(pbs_cpu_counts("    exec_host = a/0*x\n").empty());
}

}  // namespace
}  // namespace rankrun::starters
