#include "plan/rank_environment.h"
#include "starters/scene.h"
#include "starters/ssh_proxy.h"

namespace rankrun::starters {
namespace {

using testing::Contains;
using testing::HasSubstr;

class Choosing : public Scene {
 protected:
  std::string chosen(Variables variables, std::string_view hosts = "", const std::string& wanted = "") {
    const auto found = inventory(std::move(variables), hosts, wanted);
    return found ? found->starter : found.error().message;
  }

  const Variables job_{"SLURM_JOB_ID=1", "SLURM_JOB_NODELIST=a,b.site", "SLURM_TASKS_PER_NODE=2,3"};
};

TEST_F(Choosing, OutsideAJobTheHostsDecide) {
  EXPECT_EQ(chosen({}), "local");
  EXPECT_EQ(chosen({}, "localhost,here.site"), "local");
  EXPECT_EQ(chosen({}, "here,there"), "ssh");
  EXPECT_EQ(chosen({"SLURM_JOB_ID=", "JOB_ID=5"}), "local");
}

TEST_F(Choosing, TheHighestPriorityWinsAndEveryStarterIsExplained) {
  EXPECT_EQ(chosen({"SLURM_JOB_ID=1", "SLURM_JOB_NODELIST=a", "PBS_JOBID=1", "PBS_NODEFILE=/none"}), "slurm");
  EXPECT_EQ(notes_.size(), 8U);
  EXPECT_THAT(notes_, Contains(HasSubstr("pbs (priority 40): passed over for slurm")));
  EXPECT_THAT(notes_, Contains(HasSubstr("passed over; LSB_JOBID is not set")));
}

TEST_F(Choosing, TheOptionOverridesButCannotInventAJob) {
  EXPECT_EQ(chosen(job_, "", "local"), "local");
  EXPECT_EQ(chosen(job_, "a", "ssh"), "ssh");
  EXPECT_THAT(chosen(job_, "c", "ssh"), HasSubstr("not in this job's allocation"));
  EXPECT_THAT(chosen(job_, "", "lsf"), HasSubstr("LSB_JOBID is not set"));
  EXPECT_THAT(chosen(job_, "", "rsh"), HasSubstr("needs one of"));
}

TEST_F(Choosing, ListedHostsSelectFromTheAllocation) {
  EXPECT_EQ(ranks(job_, "b"), "b.site b.site b.site");
  EXPECT_EQ(ranks(job_, "b:1,a"), "b.site a a");
  EXPECT_EQ(ranks(job_, "a,c[1-2]"), "c[1-2] are not in this job's allocation");
}

TEST_F(Choosing, MoreRanksThanSlotsNeedOversubscribe) {
  EXPECT_THAT(ranks(job_, "", {.total = 6}), HasSubstr("the allocation has 5 slots"));
  EXPECT_THAT(ranks(job_, "a:3,b:1"), HasSubstr("3 ranks would run on a"));
  EXPECT_EQ(ranks(job_, "a:3,b:1", {}, true), "a a a b.site");
}

TEST_F(Choosing, EachSchedulerSaysHowManyCpusTheJobHolds) {
  const auto cpus_on_last_host = [&](Variables variables) {
    const plan::Inventory found = inventory(std::move(variables)).value();
    const plan::HostFacts host{.cpus = IdSet::between(0, 99),
                               .scheduled_cpus = found.hosts.back().scheduled_cpus};
    return plan::held_cpu_count({.node_variables = found.node_variables}, host,
                                Environment({"SLURM_CPUS_ON_NODE=5", "NCPUS=7"}));
  };
  EXPECT_EQ(cpus_on_last_host({"SLURM_JOB_ID=1", "SLURM_JOB_NODELIST=n[1-3]", "SLURM_TASKS_PER_NODE=1(x3)",
                               "SLURM_JOB_CPUS_PER_NODE=8(x2),4"}),
            4U);
  EXPECT_EQ(cpus_on_last_host(job_), 5U);
  EXPECT_EQ(cpus_on_last_host({"LSB_JOBID=1", "LSB_MCPU_HOSTS=n1 2 n3 5 n3 1"}), 6U);
  EXPECT_EQ(cpus_on_last_host({"PBS_JOBID=1", "PBS_NODEFILE=" + file("nodes", "n1\nn3\n")}), 99U);
  EXPECT_EQ(cpus_on_last_host({"JOB_ID=1", "PE_HOSTFILE=" + file("pe", "n1 2 q@n1\nn3.x 3 q@n3\n")}), 3U);
  EXPECT_EQ(cpus_on_last_host({}), 99U);
}

TEST_F(Choosing, ALaterStartNeedsNeitherTheNodeFileNorSrunsVersion) {
  command("pbsdsh", "");
  const std::string nodes = file("nodes", "a\na\nb\n");
  const Choice pbs = choose({"PBS_JOBID=1", "PBS_NODEFILE=" + nodes}).value();
  os::remove_tree(nodes);
  EXPECT_EQ(pbs.prepare_start({{"b"}}).value().handles.at("b"), "2");

  command("srun", "echo slurm 22.05.8");
  const Choice slurm = choose(job_).value();
  const std::vector<std::string> first = slurm.prepare_start({{"a"}}).value().method.command;
  command("srun", "exit 1");
  EXPECT_EQ(slurm.prepare_start({{"b.site"}}, first).value().method.command, first);
}

TEST(SshProxy, OnlyAProxyThatIsSshGetsOptions) {
  EXPECT_EQ(with_fixed_ssh_options("exec /bin/ssh -W '[n1]:22' gate"),
            "exec /bin/ssh -o ControlMaster=no -o LogLevel=INFO -W '[n1]:22' gate");
  for (const char* command : {"", "exec ssh", "exec nc n1 22", "ssh gate true", "exec myssh gate"})
    EXPECT_EQ(with_fixed_ssh_options(command), std::nullopt) << command;
}

}  // namespace
}  // namespace rankrun::starters
