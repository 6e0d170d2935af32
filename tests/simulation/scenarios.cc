#include <csignal>

#include "simulation/world.h"

namespace rankrun::simulation {
namespace {

// What the ranks of one job have in common.
struct Program {
  int fences = 0;  // 0: it uses no MPI
  int pace = 0;    // the longest sleep
  bool is_loud = false;
  int odds_of_failure = 0;
  bool may_hang = false;
};

void add_work(Script& script, const Program& program, Dice& dice) {
  for (int pieces = dice.between(0, program.is_loud ? 5 : 2); pieces > 0; --pieces)
    script.steps.push_back({Step::Kind::kWrite, dice.between(1, program.is_loud ? kLargestWrite : 80)});
  script.steps.push_back({Step::Kind::kSleep, dice.between(0, program.pace)});
}

Script random_script(const Program& program, Dice& dice) {
  using enum Step::Kind;
  Script script{.ignores_term = dice.one_in(6)};
  add_work(script, program, dice);
  if (program.fences > 0) script.steps.push_back({kInit});
  for (int fence = 0; fence < program.fences; ++fence) {
    script.steps.push_back({kFence});
    add_work(script, program, dice);
  }
  if (program.fences > 0) script.steps.push_back({kFinalize});
  add_work(script, program, dice);
  if (dice.one_in(program.odds_of_failure)) {
    script.steps.resize(dice.between(0, std::ssize(script.steps)));
    if (dice.one_in(4)) script.crashes_after = dice.up_to(Duration(program.pace * 3));
    if (program.fences > 0 && dice.one_in(6)) script.steps.push_back({kFinalize});
    script.steps.push_back(dice.pick<Step>({{kExit, 0},
                                            {kExit, dice.between(2, 100)},
                                            {kAbort, dice.pick({0, 0, 256, -1, 300})},
                                            {kAbort, dice.between(2, 100)},
                                            {program.may_hang ? kHang : kExit}}));
  }
  script.steps.push_back({kExit, 0});
  return script;
}

void add_hosts(Scenario& scenario, Dice& dice) {
  const bool is_hard_to_reach = dice.one_in(5);
  scenario.hosts.resize(dice.between(1, 10));
  for (HostPlan& host : scenario.hosts) {
    host.ranks = dice.between(1, 3);
    host.lacks_program = dice.one_in(200);
    if (is_hard_to_reach && dice.one_in(2))
      host.reach = dice.one_in(10) ? dice.pick({Reach::kRefusesAll, Reach::kStallsAll})
                                   : dice.pick({Reach::kRefusesAgents, Reach::kStallsAgents});
  }
  if (scenario.front_end_is_host) scenario.hosts[0].reach = Reach::kAnswers;
}

void add_accidents(Scenario& scenario, Duration span, Dice& dice) {
  using enum Accident::Kind;
  for (int count = dice.pick({0, 0, 0, 1, 1, 2, 4}); count > 0; --count) {
    const auto kind =
        dice.one_in(8) ? dice.pick({kKillFrontEnd, kClosePipe}) : dice.pick({kCutHost, kKillAgent, kSignal});
    const int subject = kind == kSignal ? dice.pick({SIGINT, SIGINT, SIGTERM, SIGHUP, SIGUSR1, SIGUSR1})
                                        : dice.between(0, std::ssize(scenario.hosts) - 1);
    scenario.accidents.push_back({kind, dice.up_to(span), subject});
  }
}

Program random_program(Dice& dice) {
  return {.fences = dice.pick({0, 0, 1, 2, 3}),
          .pace = dice.pick({0, 20, 400, 2000}),
          .is_loud = dice.one_in(5),
          .odds_of_failure = dice.pick({2, 10, 30, 10'000}),
          .may_hang = dice.one_in(5)};
}

// One for each rank.
std::vector<Script> random_scripts(const std::vector<HostPlan>& hosts, const Program& program, Dice& dice) {
  std::vector<Script> scripts;
  for (const HostPlan& host : hosts) {
    for (uint32_t rank = 0; rank < host.ranks; ++rank) scripts.push_back(random_script(program, dice));
  }
  return scripts;
}

// A job on some of `host_count` hosts.
std::vector<HostPlan> random_part_of_hosts(size_t host_count, Dice& dice) {
  std::vector<HostPlan> hosts(host_count, {.ranks = 0});
  for (int count = dice.between(1, 3); count > 0; --count)
    hosts[dice.between(0, std::ssize(hosts) - 1)] = {.ranks = dice.pick({1U, 2U}),
                                                     .lacks_program = dice.one_in(20)};
  return hosts;
}

// Each is called for by one rank, of the first job or of an earlier spawn.
void add_spawns(Scenario& scenario, Dice& dice) {
  for (int index = 0, count = dice.between(1, 3); index < count; ++index) {
    const int parent = dice.between(0, index);
    std::vector<Script>& callers = parent == 0 ? scenario.scripts : scenario.spawns[parent - 1].scripts;
    std::vector<Step>& steps = callers[dice.between(0, std::ssize(callers) - 1)].steps;
    steps.insert(steps.begin() + dice.between(0, std::ssize(steps) - 1), {Step::Kind::kSpawn, index});

    Program program = random_program(dice);
    program.may_hang &= scenario.timeout.has_value();
    SpawnPlan& spawn = scenario.spawns.emplace_back();
    spawn.hosts = random_part_of_hosts(scenario.hosts.size(), dice);
    spawn.scripts = random_scripts(spawn.hosts, program, dice);
    spawn.is_from_mpi = dice.one_in(2);
  }
}

// The hosts and the links between them.
Scenario random_cluster(uint64_t seed, Dice& dice) {
  using std::chrono::seconds;
  Scenario scenario{.seed = seed,
                    .front_end_is_host = dice.one_in(2),
                    .fanout = dice.pick({1U, 2U, 2U, 3U, 16U}),
                    .most_delay = Duration(dice.pick({0, 1, 5, 30})),
                    .start_timeout = seconds(15),
                    .lost_timeout = seconds(dice.pick({2, 8, 30}))};
  add_hosts(scenario, dice);
  return scenario;
}

// What a launch on those hosts does, and what befalls it.
void add_launch(Scenario& scenario, bool spawns, Dice& dice) {
  scenario.keep_going = dice.one_in(4);
  scenario.grace = Duration(dice.pick({0, 200, 3000}));
  const Program program = random_program(dice);
  const Duration span = Duration(300 + program.pace * (program.fences + 2)) + scenario.most_delay * 20;
  if (program.may_hang) scenario.timeout = Duration(1) + dice.up_to(span * 2);
  if (program.is_loud) scenario.reader_bytes_per_turn = dice.pick({16 << 10, 256 << 10, 1 << 30});
  if (dice.one_in(6)) scenario.reader_starts_at = dice.up_to(std::chrono::seconds(40));
  if (dice.one_in(6)) scenario.open_time = dice.up_to(span / 2);
  scenario.report_hangs = scenario.timeout && dice.one_in(6);
  // A rank that is alone has other duties once it has spawned, and the oracle does not know them.
  if (spawns) scenario.hosts[0].ranks = std::max(scenario.hosts[0].ranks, 2U);
  scenario.scripts = random_scripts(scenario.hosts, program, dice);
  if (spawns) add_spawns(scenario, dice);
  add_accidents(scenario, span, dice);
}

}  // namespace

Scenario random_scenario(uint64_t seed) {
  Dice dice(~seed);
  Scenario scenario = random_cluster(seed, dice);
  add_launch(scenario, false, dice);
  return scenario;
}

Scenario random_spawn_scenario(uint64_t seed) {
  Dice dice(~seed);
  Scenario scenario = random_cluster(seed, dice);
  add_launch(scenario, true, dice);
  return scenario;
}

Scenario random_pool_scenario(uint64_t seed) {
  Dice dice(~seed);
  Scenario scenario = random_cluster(seed, dice);
  // A pool that cannot start runs no launch.
  for (HostPlan& host : scenario.hosts) {
    if (host.reach >= Reach::kRefusesAll) host.reach = Reach::kAnswers;
  }
  std::vector<Scenario> neighbours(dice.between(0, 2), scenario);
  for (Scenario& neighbour : neighbours) {
    neighbour.hosts = random_part_of_hosts(scenario.hosts.size(), dice);
    add_launch(neighbour, dice.one_in(3), dice);
  }
  add_launch(scenario, dice.one_in(3), dice);
  scenario.neighbours = std::move(neighbours);
  scenario.pool_slots = dice.pick({3U, 4U, 8U});
  return scenario;
}

Scenario random_restart_scenario(uint64_t seed) {
  using enum Step::Kind;
  Dice dice(~seed);
  Scenario scenario{.seed = seed,
                    .fanout = dice.pick({1U, 2U, 16U}),
                    .most_delay = Duration(dice.pick({1, 5})),
                    .lost_timeout = Duration(dice.pick({2000, 10'000}))};
  scenario.hosts.resize(dice.between(1, 8), {.ranks = 2});
  scenario.restarts = {.restarts = static_cast<uint32_t>(dice.between(1, 6)),
                       .spares = dice.pick({0U, 1U, 2U, 4U})};
  if (dice.one_in(3)) scenario.restarts.least_hosts = 1;
  scenario.hosts.resize(scenario.hosts.size() + scenario.restarts.spares, {.ranks = 0});
  scenario.failing_attempts = dice.between(0, 3);
  // These never end by themselves, so a host that is cut off runs them until it finds out.
  scenario.scripts = {{.steps = {{kInit}, {kFence}, {kHang}}, .ignores_term = dice.one_in(4)},
                      {.steps = {{kInit}, {kFence}, {kSleep, dice.between(0, 4000)}, {kExit, 3}}}};
  // After the first start, in which a loss is final.
  Instant at{2000};
  for (int count = dice.between(0, 3); count > 0; --count) {
    at += dice.up_to(Duration(dice.pick({50, 3000, 12'000})));
    scenario.accidents.push_back({dice.pick({Accident::Kind::kCutHost, Accident::Kind::kKillAgent}), at,
                                  dice.between(0, std::ssize(scenario.hosts) - 1)});
  }
  return scenario;
}

Scenario cost_scenario(uint32_t hosts, const Pace& pace) {
  using enum Step::Kind;
  return {.hosts = std::vector<HostPlan>(hosts, {.ranks = kCostRanksPerHost}),
          .scripts = {{.steps = {{kInit}, {kFence}, {kFinalize}, {kExit, 0}}}},
          .counts_bytes = true,
          .pace = pace};
}

}  // namespace rankrun::simulation
