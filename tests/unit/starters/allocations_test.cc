#include "starters/scene.h"

namespace rankrun::starters {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::StartsWith;

using Lsf = Scene;
using Pbs = Scene;
using GridEngine = Scene;
using Flux = Scene;

TEST_F(Lsf, AnyOfItsListsWillDoAndTheRankFileGivesTheOrder) {
  EXPECT_EQ(ranks({"LSB_JOBID=1", "LSB_MCPU_HOSTS=a 2 b 1 ", "LSB_HOSTS=a"}), "a a b");
  EXPECT_EQ(ranks({"LSB_JOBID=1", "LSB_HOSTS=a a b"}), "a a b");
  EXPECT_EQ(ranks({"LSB_JOBID=1", "LSB_DJOB_HOSTFILE=" + file("hosts", "a\nb\nb\n")}), "a b b");
  EXPECT_EQ(
      ranks({"LSB_JOBID=1", "LSB_MCPU_HOSTS=a 2 b 1", "LSB_DJOB_RANKFILE=" + file("ranks", "a\nb\na\n")}),
      "a b a");
  EXPECT_EQ(ranks({"LSB_JOBID=1", "LSB_MCPU_HOSTS=launch 1 b 2", "CSM_ALLOCATION_ID=4"}), "b b");
}

TEST_F(Lsf, TheAffinityFileGivesEachSlotsCpus) {
  const auto job = [&](std::string_view lines) {
    return Variables{"LSB_JOBID=1", "LSB_MCPU_HOSTS=a 4", "LSB_AFFINITY_HOSTFILE=" + file("affinity", lines)};
  };
  EXPECT_EQ(ranks(job("")), "a a a a");
  EXPECT_EQ(ranks(job("a 0,1 0 2\na 2,3\n")), "a a");
  EXPECT_EQ(inventory(job("a 0,1 0 2\na 2,3\n")).value().hosts.at(0).slot_cpus.at(1).text(), "2-3");
  EXPECT_THAT(ranks(job("a zero\n")), AllOf(StartsWith("LSB_AFFINITY_HOSTFILE"), HasSubstr(":1")));
  EXPECT_THAT(ranks(job("a 0\nz 0\n")), AllOf(StartsWith("LSB_AFFINITY_HOSTFILE"), HasSubstr(":2")));
}

TEST_F(Lsf, BadOrContradictoryListsAreNamed) {
  for (const std::string list : {"a", "a 0", "a two", "a 1 b", ""})
    EXPECT_THAT(ranks({"LSB_JOBID=1", "LSB_MCPU_HOSTS=" + list}), StartsWith("LSB_MCPU_HOSTS")) << list;
  EXPECT_THAT(ranks({"LSB_JOBID=1", "LSB_DJOB_HOSTFILE=/none"}), StartsWith("LSB_DJOB_HOSTFILE"));
  EXPECT_EQ(ranks({"LSB_JOBID=1", "LSB_MCPU_HOSTS=a 2", "LSB_DJOB_HOSTFILE=" + file("hosts", "a\n")}),
            "LSB_MCPU_HOSTS gives a 2 slots, but LSB_DJOB_HOSTFILE gives it 1");
}

TEST_F(Lsf, AMissingCommandIsNamed) {
  const auto prepared = start({"LSB_JOBID=1", "LSB_HOSTS=a"}, {{"a"}});
  ASSERT_FALSE(prepared);
  EXPECT_THAT(prepared.error().message, HasSubstr("blaunch was not found"));
}

TEST_F(Pbs, TheNodeFileIsReadAsPeopleSaveIt) {
  const auto job = [&](std::string_view lines) {
    return Variables{"PBS_JOBID=1", "PBS_NODEFILE=" + file("nodes", lines)};
  };
  EXPECT_EQ(ranks(job("\xEF\xBB\xBF"
                      "a\r\n\r\n\tb \r\na")),
            "a b a");
  for (const char* lines : {"", "a b\n", "-a\n"})
    EXPECT_THAT(ranks(job(lines)), StartsWith("PBS_NODEFILE")) << lines;
  EXPECT_THAT(ranks({"PBS_JOBID=1", "PBS_ENVIRONMENT=PBS_BATCH"}), StartsWith("PBS_NODEFILE is not set"));
  EXPECT_THAT(ranks({"PBS_JOBID=1", "PBS_NP=3", "PBS_NODEFILE=" + file("nodes", "a\n")}),
              StartsWith("PBS_NP"));
}

TEST_F(GridEngine, QueuesOnOneHostAddUp) {
  const auto job = [&](std::string_view lines) {
    return Variables{"JOB_ID=1", "NSLOTS=4", "PE_HOSTFILE=" + file("hosts", lines)};
  };
  EXPECT_EQ(ranks(job("a 2 x@a UNDEFINED\nb 1 x@b 0,0:0,1\na 1 y@a UNDEFINED\n")), "a a a b");
  EXPECT_THAT(ranks(job("a 3\n")), StartsWith("NSLOTS"));
  for (const char* lines : {"", "a\n", "a four\n"})
    EXPECT_THAT(ranks(job(lines)), StartsWith("PE_HOSTFILE")) << lines;
}

TEST_F(Flux, CoresAreSlots) {
  const auto with_resources = [&](const std::string& script) {
    command("flux", "if [ $1 = getattr ]; then echo 'n[1-3]'; else " + script + "; fi");
    return ranks({"FLUX_URI=local:///x"});
  };
  EXPECT_EQ(with_resources("echo 'rank[0,2]/core[0-1],gpu[0-3] rank1/core3,gpu0'"), "n1 n1 n2 n3 n3");
  EXPECT_EQ(with_resources("echo rank1/core0; echo rank2/core0"), "n2 n3");
  EXPECT_EQ(with_resources("exit 1"), "n1 n2 n3");
  for (const std::string bad : {"rank3/core0", "'rank[]/core0'", "rank0"})
    EXPECT_THAT(with_resources("echo " + bad), StartsWith("FLUX_URI")) << bad;
}

}  // namespace
}  // namespace rankrun::starters
