// The exit rule, credit, and what is said while agents start.
#include <gmock/gmock.h>

#include <csignal>

#include "job/exit_rule.h"
#include "simulation/parts.h"

namespace rankrun::job {
namespace {

using Kind = wire::Failure::Kind;
using testing::HasSubstr;

TEST(ExitRule, AnAbortNeverTurnsIntoSuccess) {
  for (const auto& [code, status] : {std::pair{0, 0}, {7, 7}, {256, 255}, {-256, 255}, {257, 1}, {-1, 255}})
    EXPECT_EQ(status_of_abort(code), status);
}

TEST(ExitRule, KeepGoingForgivesOnlyARanksOwnEnd) {
  const plan::JobSpec plain;
  const plan::JobSpec keeps_going{.keep_going = true};
  for (const Kind kind : {Kind::kExited, Kind::kSignaled, Kind::kUnfinalized})
    EXPECT_TRUE(ends_job({kind}, plain) && !ends_job({kind}, keeps_going));
  for (const Kind kind : {Kind::kAborted, Kind::kStranded, Kind::kOwn})
    EXPECT_TRUE(ends_job({kind}, keeps_going));
}

TEST(ExitRule, AFailureNamesRankHostPidAndCause) {
  const Error error = explain_failure(
      {.kind = Kind::kSignaled, .host = 1, .rank = 5, .pid = 42, .code = SIGSEGV}, simulation::make_names(2));
  EXPECT_THAT(error.message, testing::AllOf(HasSubstr("rank 5 on n1 (pid 42)"), HasSubstr("SEGV")));
  EXPECT_EQ(error.status, 139);
}

TEST(ExitRule, TasksThatRankrunEndsDoNotHideTheCauseFromSrun) {
  const wire::Verdict aborted{.status = 7, .is_abort = true, .culprit = 1};
  EXPECT_EQ(status_of_task(aborted, 1, true), 7);
  EXPECT_EQ(status_of_task(aborted, 0, false), 0);
  const wire::Verdict failed{.status = 3, .culprit = 1};
  EXPECT_EQ(status_of_task(failed, 1, false), std::nullopt);
  EXPECT_EQ(status_of_task(failed, 0, true), 0);
  EXPECT_EQ(status_of_task(failed, 0, false), std::nullopt);
  EXPECT_EQ(status_of_task({.status = kStatusTimeout}, 0, true), kStatusTimeout);
}

TEST(Credit, AClosedAllowanceIsAlwaysReopened) {
  Allowance allowance;
  CreditOwed owed;
  owed.add(1000);
  allowance.spend(1000);
  EXPECT_FALSE(owed.take_if_due());
  owed.add(kOutputWindow);
  allowance.spend(kOutputWindow);
  EXPECT_FALSE(allowance.is_open());
  allowance.add(owed.take_if_due().value());
  EXPECT_TRUE(allowance.is_open() && !owed.take_if_due());
}

class TreeStartTest : public testing::Test, public LaunchEffects {
 public:
  void send(wire::Envelope /*envelope*/) override {}

  void say(const Error& note) override { said += render(note); }
  void waiting(const std::string& text) override { notice = text; }

  void refuse(HostId host, const std::string& words) {
    start.receive(wire::StartFailed{IdSet::of(host), {"ssh failed"}, format("ssh n{}", host), words},
                  Instant(0));
  }

  std::string said;
  std::string notice;
  std::vector<wire::StartFailed> stalled;
  HostNames names = simulation::make_names(4);
  TreeStart start = simulation::make_tree_start({}, names, *this, [this] { return stalled; });
};

TEST_F(TreeStartTest, AQuickStartSaysNothing) {
  for (HostId host = 0; host < 4; ++host) {
    EXPECT_FALSE(start.result());
    start.receive(wire::HostsUp{{{host}}}, Instant(1));
  }
  EXPECT_EQ(start.result(), 0);
  EXPECT_EQ(said + notice, "");
}

TEST_F(TreeStartTest, LikeFailuresShareOneMessage) {
  refuse(2, "n2 (10.0.0.2): refused");
  refuse(1, "n1 (10.0.0.1): refused");
  refuse(3, "Permission denied");
  start.on_time(start.deadline().value());
  EXPECT_EQ(start.result(), kStatusOwnFailure);
  for (const char* part : {"cannot start on n[1-2]: ssh failed", "command: ssh n1", "cannot start on n3",
                           "no answer had come from n0"})
    EXPECT_THAT(said, HasSubstr(part));
}

TEST_F(TreeStartTest, TheTimeLimitRunsFromWhenTheSchedulerHasStartedEveryAgent) {
  constexpr Instant kLate = std::chrono::seconds(200);
  stalled = {{IdSet::between(0, 4), {"srun started no agent"}},
             {.hosts = IdSet::of(2), .error = {"Slurm", "a Prolog"}, .is_pending = true}};
  while (start.deadline().value() < kLate) start.on_time(start.deadline().value());
  EXPECT_EQ(notice, "waiting for Slurm on n2; a Prolog (199 s)");
  stalled.pop_back();
  Instant last{};
  while (const auto deadline = start.deadline()) start.on_time(last = *deadline);
  EXPECT_EQ(last, kLate + std::chrono::seconds(60));
  EXPECT_THAT(said, HasSubstr("srun started no agent within 60 s"));
}

TEST_F(TreeStartTest, ALoginThatWaitedForItsTurnGetsTheWholeTimeLimit) {
  stalled = {{IdSet::between(0, 4), {"ssh started no agent"}}};
  start.restart_time_limit(std::chrono::seconds(50));
  Instant last{};
  while (const auto deadline = start.deadline()) {
    last = *deadline;
    start.on_time(last);
  }
  EXPECT_EQ(last, std::chrono::seconds(110));
}

TEST_F(TreeStartTest, AStallNamesTheHostThatBlocksTheOthers) {
  start.receive(wire::HostsUp{{{0}}}, Instant(1));
  stalled = {{IdSet::between(1, 4), {"ssh started no agent"}}};
  start.on_time(start.deadline().value());
  EXPECT_EQ(notice, "waiting for rankrun to start on n1 (3 s)");
  while (const auto deadline = start.deadline()) start.on_time(*deadline);
  EXPECT_EQ(said, "rankrun: cannot start on n1: ssh started no agent within 60 s (--start-timeout)\n");
}

}  // namespace
}  // namespace rankrun::job
