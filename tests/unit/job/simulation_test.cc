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

TEST(Simulation, RandomRunsWithSpawnsKeepEveryPromise) {
  size_t decided_by_child = 0;
  size_t with_third_spawn = 0;
  for (uint64_t seed = 0; seed < 2000 && !HasFailure(); ++seed) {
    const Scenario scenario = random_spawn_scenario(seed);
    const Outcome outcome = run(scenario);
    EXPECT_THAT(broken_promises(scenario, outcome), IsEmpty()) << "simulate " << seed << "\n" << outcome.said;
    decided_by_child += outcome.status != 0 && outcome.said.starts_with("rankrun: spawned job") ? 1 : 0;
    with_third_spawn += outcome.ranks.back().job == 3 ? 1 : 0;
  }
  EXPECT_GT(decided_by_child, 100);
  EXPECT_GT(with_third_spawn, 100);
}

TEST(Simulation, RandomRunsWithRestartsKeepEveryPromise) {
  size_t with_spare = 0;
  size_t shrunk = 0;
  for (uint64_t seed = 0; seed < 1000 && !HasFailure(); ++seed) {
    const Scenario scenario = random_restart_scenario(seed);
    const Outcome outcome = run(scenario);
    EXPECT_THAT(broken_promises(scenario, outcome), IsEmpty()) << "simulate " << seed << "\n" << outcome.said;
    with_spare += outcome.status == 0 && outcome.said.find("takes the place") != std::string::npos ? 1 : 0;
    shrunk += outcome.status == 0 && outcome.said.find("goes on without") != std::string::npos ? 1 : 0;
  }
  EXPECT_GT(with_spare, 100);
  EXPECT_GT(shrunk, 10);
}

TEST(Simulation, RandomRunsInAPoolKeepEveryPromise) {
  size_t unharmed_by_neighbour = 0;
  for (uint64_t seed = 0; seed < 1500 && !HasFailure(); ++seed) {
    const Scenario scenario = random_pool_scenario(seed);
    const Outcome outcome = run(scenario);
    EXPECT_THAT(broken_promises(scenario, outcome), IsEmpty()) << "simulate " << seed << "\n" << outcome.said;
    for (const Outcome& neighbour : outcome.neighbours)
      unharmed_by_neighbour += outcome.status == 0 && neighbour.status != 0 ? 1 : 0;
  }
  EXPECT_GT(unharmed_by_neighbour, 50);
}

// Rank 0 spawns two ranks that follow `child`, and then every rank follows `parent`.
Scenario spawning(std::vector<Step> parent, std::vector<Step> child) {
  Scenario scenario = four_hosts(std::move(parent));
  scenario.scripts.resize(4, scenario.scripts[0]);
  scenario.scripts[0].steps.insert(scenario.scripts[0].steps.begin(), {Step::Kind::kSpawn, 0});
  scenario.spawns = {{.hosts = {{0}, {1}, {0}, {1}}, .scripts = {{std::move(child)}}}};
  return scenario;
}

TEST(Simulation, AChildsFailureEndsItsParent) {
  const Scenario scenario = spawning({{Step::Kind::kHang}}, {{Step::Kind::kExit, 7}});
  Outcome outcome = run(scenario);
  EXPECT_EQ(outcome.status, 7);
  EXPECT_THAT(broken_promises(scenario, outcome), IsEmpty());
  outcome.status = 128 + SIGTERM;  // which is how the parent's ranks died
  EXPECT_THAT(broken_promises(scenario, outcome), Not(IsEmpty()));
}

TEST(Simulation, AnAbortWithZeroHidesNeitherAnotherJobsAbortNorALostReport) {
  for (const uint64_t seed : {6187, 6880}) {
    const Scenario scenario = random_spawn_scenario(seed);
    EXPECT_THAT(broken_promises(scenario, run(scenario)), IsEmpty()) << "simulate " << seed;
  }
}

TEST(Simulation, ASpawnThatCannotStartFailsOnlyItsCall) {
  Scenario scenario = spawning({{Step::Kind::kExit, 0}}, {{Step::Kind::kExit, 7}});
  scenario.spawns[0].hosts[3].lacks_program = true;
  const Outcome outcome = run(scenario);
  EXPECT_EQ(outcome.status, 0);
  EXPECT_THAT(outcome.said, HasSubstr("spawned job 0123abcd-1: on n3: ./app is missing"));
}

TEST(Simulation, ChildrenOfMpiThatNeverJoinEndTheLaunch) {
  Scenario scenario = spawning({{Step::Kind::kHang}}, {{Step::Kind::kExit, 0}});
  scenario.spawns[0].is_from_mpi = true;
  scenario.keep_going = true;
  const Outcome outcome = run(scenario);
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.said, HasSubstr("without calling MPI_Init"));
}

TEST(Simulation, APoolRunsTheNextJobOnlyWhenAKilledLaunchsRanksAreGone) {
  Scenario scenario = four_hosts({{Step::Kind::kSleep, 10}, {Step::Kind::kExit, 0}});
  scenario.pool_slots = 1;
  scenario.neighbours = {four_hosts({{Step::Kind::kHang}})};
  scenario.neighbours[0].accidents = {{Accident::Kind::kKillFrontEnd, Instant(5000)}};
  Outcome outcome = run(scenario);
  EXPECT_EQ(outcome.status, 0);
  EXPECT_THAT(broken_promises(scenario, outcome), IsEmpty());
  outcome.ranks[0].started_at = Instant(4000);
  EXPECT_THAT(broken_promises(scenario, outcome), testing::Contains(HasSubstr("a slot twice")));
}

TEST(Simulation, AFileThatWillNotOpenIsNamedUntilTheTimeLimit) {
  Scenario scenario = four_hosts({{Step::Kind::kExit, 0}});
  scenario.open_time = std::chrono::hours(1);
  scenario.timeout = scenario.lost_timeout * 2;
  const Outcome outcome = run(scenario);
  EXPECT_EQ(outcome.status, 124);
  EXPECT_THAT(outcome.last_wait, HasSubstr("waiting for the file 'out'"));
  EXPECT_THAT(outcome.said,
              testing::AllOf(HasSubstr("gave up waiting for the file 'out'"), Not(HasSubstr("lost"))));
}

TEST(Simulation, ASignalEndsTheWaitForAReportAndHidesNoFailure) {
  for (const auto& [code, status] : {std::pair(0, 128 + SIGTERM), std::pair(7, 7)}) {
    Scenario scenario = four_hosts({{Step::Kind::kExit, code}});
    scenario.report_hangs = true;
    scenario.accidents = {{Accident::Kind::kSignal, std::chrono::minutes(5), SIGTERM}};
    const Outcome outcome = run(scenario);
    EXPECT_EQ(outcome.status, status);
    EXPECT_EQ(outcome.exited_at, std::chrono::minutes(5) + scenario.grace);
    EXPECT_THAT(outcome.said, HasSubstr("gave up waiting for the file 'report'"));
  }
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

TEST(Simulation, TheLossOfAFinishedHostFailsOnlyAJobThatWaitsForItsRanks) {
  using enum Step::Kind;
  Scenario scenario{.hosts = std::vector<HostPlan>(2),
                    .scripts = {{{{kSleep, 5000}, {kExit, 0}}}, {{{kExit, 0}}}},
                    .accidents = {{Accident::Kind::kKillAgent, Instant(1000), 1}}};
  EXPECT_EQ(run(scenario).status, 0);
  scenario.scripts[0].steps = {{kSleep, 5000}, {kInit}, {kFence}, {kExit, 0}};
  const Outcome outcome = run(scenario);
  EXPECT_EQ(outcome.status, 125);
  EXPECT_THAT(outcome.said, HasSubstr("lost host n1 after its rank 1 had exited"));
}

TEST(Simulation, AStrandedFenceIsFoundWithAFewMessagesForEachHost) {
  using enum Step::Kind;
  constexpr uint32_t kHosts = 1'000;
  Scenario scenario = cost_scenario(kHosts);
  for (HostPlan& host : scenario.hosts) host.ranks = 1;
  const Outcome usual = run(scenario);
  // Every other host waits in a second fence, and the rest have gone.
  scenario.scripts.push_back({.steps = {{kInit}, {kFence}, {kFence}, {kExit, 0}}});
  const Outcome stranded = run(scenario);
  EXPECT_EQ(stranded.status, 1);
  EXPECT_THAT(stranded.said, HasSubstr("before a barrier"));
  EXPECT_LT(stranded.traffic.messages, usual.traffic.messages + uint64_t{10} * kHosts);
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
    EXPECT_LE(cost.fence_traffic.messages, 17 * hosts);  // one gather, and one broadcast in pieces
    EXPECT_LT(cost.front_end_traffic.messages, 1000);
    EXPECT_LT(cost.exited_at, std::chrono::seconds(3));
    EXPECT_LT(cost.traffic.messages - cost.fence_traffic.messages, 15 * hosts);
    EXPECT_LT(cost.traffic.bytes - cost.fence_traffic.bytes, 2000 * hosts);
    EXPECT_LT(cost.front_end_heap_before_ranks, 50'000 + 200 * hosts);
    EXPECT_LT(cost.front_end_heap, 100'000 + 4 * kFenceBytesPerRank * kCostRanksPerHost * hosts);
  }
}

}  // namespace
}  // namespace rankrun::simulation
