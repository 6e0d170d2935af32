// Which processes are filters, and how long ranks have to end.
#include <gmock/gmock.h>

#include <csignal>

#include "job/process_roles.h"
#include "job/supervisor.h"

namespace rankrun::job {
namespace {

using namespace std::chrono_literals;

constexpr int kKeeper = 1;
constexpr int kRankPid = 2;
constexpr ProcessFacts::Pipe kFirstPipe{0, 1};
constexpr ProcessFacts::Pipe kSecondPipe{0, 2};

ProcessFacts rank_process() { return {kRankPid, kKeeper, "bash", true}; }

ProcessFacts piped(int pid, int parent, std::string name, std::optional<ProcessFacts::Pipe> input,
                   std::optional<ProcessFacts::Pipe> output = {}) {
  ProcessFacts process{pid, parent, std::move(name)};
  if (input) process.inputs = process.reads = {*input};
  if (output) process.writes = {*output};
  return process;
}

TEST(ProcessRoles, WhatAProgramFeedsIsAFilterToTheEndOfThePipeline) {
  const Roles roles = assign_roles(
      {rank_process(), piped(3, kRankPid, "post", kSecondPipe),
       piped(4, kRankPid, "tee", kFirstPipe, kSecondPipe), piped(5, kRankPid, "app", {}, kFirstPipe)},
      {});
  EXPECT_EQ(roles, (Roles{{2, Role::kWork}, {3, Role::kFilter}, {4, Role::kFilter}, {5, Role::kWork}}));
}

TEST(ProcessRoles, AProgramThatToolsFeedIsWork) {
  const Roles roles = assign_roles(
      {rank_process(), piped(3, kRankPid, "cat", {}, kFirstPipe),
       piped(4, kRankPid, "sed", kFirstPipe, kSecondPipe), piped(5, kRankPid, "app", kSecondPipe)},
      {});
  EXPECT_EQ(roles.at(5), Role::kWork);
}

TEST(ProcessRoles, SoIsAnMpiProgramWhateverFeedsIt) {
  ProcessFacts program = piped(4, kRankPid, "app", kFirstPipe);
  program.has_mpi = true;
  EXPECT_EQ(assign_roles({rank_process(), piped(3, kRankPid, "generate", {}, kFirstPipe), program}, {}).at(4),
            Role::kWork);
}

TEST(ProcessRoles, AndAWorkerThatAnswersTheRank) {
  ProcessFacts rank = rank_process();
  rank.writes = {kFirstPipe};
  rank.reads = {kSecondPipe};
  EXPECT_EQ(assign_roles({rank, piped(3, kRankPid, "solver", kFirstPipe, kSecondPipe)}, {}).at(3),
            Role::kWork);
}

TEST(ProcessRoles, AnOrphanIsAFilterOnlyIfItReadsAPipe) {
  const Roles roles = assign_roles(
      {piped(3, kKeeper, "bash", kFirstPipe), piped(4, kKeeper, "daemon", {}), piped(5, 3, "sleep", {})}, {});
  EXPECT_EQ(roles, (Roles{{3, Role::kFilter}, {4, Role::kLeftover}, {5, Role::kFilter}}));
}

TEST(ProcessRoles, WorkThatLosesItsWrapperStaysWork) {
  const Roles roles = assign_roles({piped(3, kKeeper, "app", kFirstPipe), piped(4, 3, "cat", kFirstPipe)},
                                   {{3, Role::kWork}});
  EXPECT_EQ(roles, (Roles{{3, Role::kWork}, {4, Role::kWork}}));
}

// A running job of one rank.
class Ending : public testing::Test, private SupervisorEffects {
 protected:
  void start(plan::GraceTime grace = {}, std::optional<Duration> timeout = {}) {
    plan::JobSpec spec;
    spec.layout.append(0, 1);
    const Shared placed(std::move(spec));
    job.emplace(1, placed, names_, Deadlines{60s, grace, timeout}, static_cast<SupervisorEffects&>(*this));
    job->placed(placed, 0s);
    job->receive(wire::Prepared{IdSet::of(0)}, 0s);
    job->outputs_opened({}, 0s);
  }

  // Lets time pass, for up to an hour.
  std::optional<Instant> killed_at() {
    for (Instant now{}; job->deadline() && now < 1h;) {
      now = *job->deadline();
      job->on_time(now);
      job->finish_inspection(now);
      if (is_killed_) return now;
    }
    return std::nullopt;
  }

  void fail_at(Instant now) {
    job->receive(wire::Failure{.kind = wire::Failure::Kind::kExited, .rank = 0, .code = 1}, now);
  }

  std::optional<Supervisor> job;

 private:
  void send(wire::Envelope envelope) override {
    const auto* order = std::get_if<wire::End>(&envelope.message);
    is_killed_ |= order != nullptr && order->kill;
  }
  void open_outputs(wire::JobKey /*key*/) override {}
  void inspect(wire::JobKey /*key*/) override {}
  void say_cause(const Error& /*cause*/) override {}
  void say(const Error& /*note*/) override {}
  void waiting(const std::string& /*text*/) override {}

  HostNames names_{{"n1"}};
  bool is_killed_ = false;
};

TEST_F(Ending, AFailureAllowsThreeSeconds) {
  start();
  fail_at(10s);
  EXPECT_EQ(killed_at(), 13s);
}

TEST_F(Ending, ASignalFromOutsideAllowsThirty) {
  start();
  job->interrupt(SIGHUP, 10s);
  EXPECT_EQ(killed_at(), 40s);
}

TEST_F(Ending, ATermAfterCtrlCAddsNothing) {
  start();
  job->interrupt(SIGINT, 10s);
  job->interrupt(SIGTERM, 11s);
  EXPECT_EQ(killed_at(), 13s);
}

TEST_F(Ending, TheSchedulerDecidesEvenIfARankDiesOfItsSignalFirst) {
  start();
  fail_at(10s);
  job->receive(wire::Terminated{true}, 11s);
  EXPECT_EQ(killed_at(), std::nullopt);
}

TEST_F(Ending, AWarningThatTheJobOutlivedChangesNothing) {
  start();
  job->receive(wire::Terminated{true}, 10s);
  fail_at(100s);
  EXPECT_EQ(killed_at(), 103s);
}

TEST_F(Ending, AChosenGraceHoldsAgainstTheScheduler) {
  start({5s, true});
  job->interrupt(SIGTERM, 10s, true);
  EXPECT_EQ(killed_at(), 15s);
}

TEST_F(Ending, TheTimeLimitLeavesOutASuspension) {
  start({}, 20s);
  job->receive(wire::Suspension{true}, 10s);
  job->on_time(50s);
  job->receive(wire::Suspension{false}, 110s);
  EXPECT_EQ(killed_at(), 123s);
}

}  // namespace
}  // namespace rankrun::job
