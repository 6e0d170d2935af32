#include "starters/scene.h"
#include "starters/ssh_proxy.h"

namespace rankrun::starters {
namespace {

using testing::Contains;
using testing::HasSubstr;

class Choosing : public Scene {
 protected:
  std::string chosen(Variables variables, std::string_view hosts = "", const std::string& wanted = "") {
    const auto choice = choose(std::move(variables), hosts, wanted);
    return choice ? std::string(choice->starter_name()) : choice.error().message;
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
  EXPECT_EQ(notes_.size(), 7U);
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

TEST(SshProxy, OnlyAProxyThatIsSshGetsOptions) {
  EXPECT_EQ(with_fixed_ssh_options("exec /bin/ssh -W '[n1]:22' gate"),
            "exec /bin/ssh -o ControlMaster=no -o LogLevel=INFO -W '[n1]:22' gate");
  for (const char* command : {"", "exec ssh", "exec nc n1 22", "ssh gate true", "exec myssh gate"})
    EXPECT_EQ(with_fixed_ssh_options(command), std::nullopt) << command;
}

}  // namespace
}  // namespace rankrun::starters
