#include <gmock/gmock.h>

#include <csignal>
#include <set>

#include "simulation/scenario.h"

namespace rankrun::simulation {
namespace {

using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;

Scenario four_hosts(std::vector<Step> steps) {
  return {.hosts = std::vector<HostPlan>(4), .scripts = {{std::move(steps)}}, .fanout = 2};
}

TEST(Simulation, RandomRunsKeepEveryPromise) {
  std::set<int> statuses;
  for (uint64_t seed = 0; seed < 6000 && !HasFailure(); ++seed) {
    const Scenario scenario = random_scenario(seed);
    const Outcome outcome = run(scenario);
    EXPECT_THAT(broken_promises(scenario, outcome), IsEmpty()) << "simulate " << seed << "\n" << outcome.said;
    statuses.insert(outcome.status.value_or(-1));
  }
  EXPECT_THAT(statuses, testing::IsSupersetOf({-1, 0, 1, 124, 125, 127, 129, 130, 139, 141, 143, 255}));
}

TEST(Simulation, ASeedMeansOneRun) {
  for (uint64_t seed = 0; seed < 30; ++seed) {
    const Outcome first = run(random_scenario(seed));
    const Outcome second = run(random_scenario(seed));
    EXPECT_TRUE(first.traffic == second.traffic && first.exited_at == second.exited_at &&
                first.said == second.said);
  }
}

TEST(Simulation, TheOracleNoticesAWrongStatusAndLostOutput) {
  const Scenario scenario = four_hosts({{Step::Kind::kWrite, 10}, {Step::Kind::kExit, 7}});
  Outcome outcome = run(scenario);
  ASSERT_THAT(broken_promises(scenario, outcome), IsEmpty());
  for (const int wrong : {0, 1, 128 + SIGTERM}) {
    outcome.status = wrong;
    EXPECT_THAT(broken_promises(scenario, outcome), Not(IsEmpty()));
  }
  outcome.status = 7;
  outcome.ranks[0].delivered = {};
  EXPECT_THAT(broken_promises(scenario, outcome), Not(IsEmpty()));
}

TEST(Simulation, ACutHostIsNamedWithThoseBehindIt) {
  Scenario scenario = four_hosts({{Step::Kind::kHang}});
  scenario.accidents = {{Accident::Kind::kCutHost, Instant(1000), 2}};
  const Outcome outcome = run(scenario);
  EXPECT_EQ(outcome.status, 125);
  EXPECT_THAT(outcome.said, testing::AllOf(HasSubstr("lost host n2"), HasSubstr("ranks on n3")));
  EXPECT_EQ(outcome.agents_left, 0);
}

TEST(Simulation, AReaderThatSleepsPastTheLostTimeoutLosesNothing) {
  std::vector<Step> steps(100, {Step::Kind::kWrite, kLargestWrite});
  steps.push_back({Step::Kind::kExit, 0});
  Scenario scenario = four_hosts(steps);
  scenario.reader_starts_at = scenario.lost_timeout * 2;
  const Outcome outcome = run(scenario);
  EXPECT_EQ(outcome.status, 0);
  EXPECT_GT(outcome.ranks[3].ended_at, scenario.reader_starts_at);
  EXPECT_THAT(broken_promises(scenario, outcome), IsEmpty());
}

TEST(Simulation, CostGrowsWithHostsAndNotWithRanksTimesHosts) {
#if defined(__SANITIZE_ADDRESS__) || !defined(NDEBUG)
  constexpr uint32_t kMaxTestedHosts = 1'000;
#else
  constexpr uint32_t kMaxTestedHosts = 10'000;
#endif
  for (uint32_t hosts = 100; hosts <= kMaxTestedHosts; hosts *= 10) {
    SCOPED_TRACE(hosts);
    const Scenario scenario = cost_scenario(hosts);
    const Outcome cost = run(scenario);
    EXPECT_EQ(cost.status, 0);
    EXPECT_THAT(broken_promises(scenario, cost), IsEmpty());
    // The hosts are at least two logins deep, and the fence's data must come down to them.
    const Pace pace = scenario.pace.value_or(Pace{});
    const std::chrono::microseconds fence(kFenceBytesPerRank * kCostRanksPerHost * hosts /
                                          pace.bytes_per_microsecond);
    EXPECT_GT(cost.exited_at, 2 * pace.login + scenario.fanout * fence);
    EXPECT_LT(cost.plan_bytes, 1000);
    EXPECT_LE(cost.most_links, scenario.fanout + 1);
    EXPECT_EQ(cost.fence_traffic.messages, 2 * hosts);  // one gather and one broadcast
    EXPECT_LT(cost.traffic.messages, 30 * hosts);
    EXPECT_LT(cost.traffic.bytes - cost.fence_traffic.bytes, 2000 * hosts);
    EXPECT_LT(cost.front_end_heap_before_ranks, 50'000 + 200 * hosts);
    EXPECT_LT(cost.front_end_heap, 100'000 + 4 * kFenceBytesPerRank * kCostRanksPerHost * hosts);
  }
}

}  // namespace
}  // namespace rankrun::simulation
