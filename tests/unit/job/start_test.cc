#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "job/machine_roll.h"
#include "job/slot_book.h"
#include "job/starter_talk.h"

namespace rankrun::job {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;
using testing::Pair;

TEST(StarterTalk, OnlyAHangUpBeforeTheGreetingIsShedding) {
  const std::string by_proxy =
      "kex_exchange_identification: Connection closed by remote host\r\n"
      "Connection closed by UNKNOWN port 65535\r\n";
  for (const std::string& said :
       {by_proxy, "Welcome to the gateway\n" + by_proxy, "debug1: id_rsa: No such file\n" + by_proxy,
        std::string("ssh_exchange_identification: read: Connection reset by peer\n"),
        std::string("Connection reset by 10.0.0.1 port 22\r\n")}) {
    EXPECT_TRUE(was_turned_away(said)) << said;
  }
  for (const std::string& said :
       {std::string(), "me@gate: Permission denied (publickey).\n" + by_proxy,
        "Host key verification failed.\n" + by_proxy, "sh: exec: nc: not found\n" + by_proxy,
        std::string("You have no active jobs on this node\nConnection closed by 10.0.0.1 port 22\n"),
        std::string("Connection to n1 closed by remote host.\n")}) {
    EXPECT_FALSE(was_turned_away(said)) << said;
  }
}

TEST(StarterTalk, PausesGrowVaryAndEnd) {
  constexpr Duration kLimit = std::chrono::seconds(60);
  EXPECT_LT(BackOff().next_pause(kLimit, 0).value() * 2, BackOff().next_pause(kLimit, 255).value());
  BackOff back_off;
  std::vector<Duration> pauses;
  while (const auto pause = back_off.next_pause(kLimit, 128)) pauses.push_back(*pause);
  EXPECT_EQ(pauses.front(), Duration(200));
  EXPECT_EQ(pauses.back(), Duration(3200));
  EXPECT_EQ(pauses.size(), 22U);
}

TEST(StarterTalk, SrunTellsWhichNodesItIsStillStarting) {
  StepProgress step;
  EXPECT_FALSE(step.is_starting("n1"));
  for (const char* line : {"srun: defined options", "srun: job-name : error", "srun: end of defined options",
                           "srun: launching StepId=3.0 on host n1, 1 tasks: 0",
                           "srun: launch/slurm: _task_start: Node n1, 1 tasks started"}) {
    EXPECT_FALSE(step.read(line)) << line;
  }
  EXPECT_TRUE(!step.is_starting("n1") && step.is_starting("n2"));
  EXPECT_TRUE(step.read("slurmstepd: error: execve(): No such file"));
  EXPECT_TRUE(step.read("srun: error: n[2-3]: tasks 1-2: Exited with exit code 2"));
  EXPECT_TRUE(!step.has_failed("n1") && step.has_failed("n3"));
}

TEST(MachineRoll, TheEarliestAgentOfAMachineStaysItsMainHost) {
  MachineRoll roll;
  for (const auto& [host, machine] : {std::pair(3U, "a"), {1, "a"}, {2, "b"}, {4, "b"}, {5, ""}, {6, ""}})
    roll.add({host, machine});
  EXPECT_THAT(roll.settle(4), ElementsAre(Pair(2, 4), Pair(3, 1)));
  roll.add({0, "a"});
  EXPECT_THAT(roll.settle(0), ElementsAre(Pair(0, 1)));
}

TEST(MachineRoll, AnAgentIsMisplacedOnlyOnEvidence) {
  const HostNames names({"n1-ib", "n02.site", "10.0.0.3", "alpha", "beta"});
  MachineRoll roll;
  for (const wire::HostUp& up : {wire::HostUp{0, "a", "n1"}, {1, "b", "n2"}, {2, "c", "n3"}, {3, "d", "x9"}})
    roll.add(up);
  EXPECT_THAT(roll.take_misplaced(names), IsEmpty());
  roll.settle({});
  for (const wire::HostUp& up : {wire::HostUp{4, "a", "n1"}, {4, "e", "alpha"}, {0, "f", "n7.site"}}) {
    roll.add(up);
    EXPECT_THAT(roll.take_misplaced(names), ElementsAre(Pair(up.host, up.system_name)));
  }
}

TEST(MachineRoll, AnAliasBringsItsSlotsAndRanks) {
  SlotBook book({2, 1, 3});
  book.take({.requests = {{1, IdSet::of(0)}}});
  book.join(2, 0);
  EXPECT_THAT(book.slots(), ElementsAre(5, 1, 0));
  EXPECT_EQ(book.take({.requests = {{4}}}).value().at(0).slots, IdSet::between(1, 5));

  plan::Layout dealt;
  dealt.append_rounds(0, 3, 1, 2);
  const plan::Layout moved = dealt.with_hosts_moved({{2, 0}});
  EXPECT_EQ(moved.ranks_on(0).text(), "0,2-3,5");
  EXPECT_EQ(moved.hosts().text(), "0-1");
}

}  // namespace
}  // namespace rankrun::job
