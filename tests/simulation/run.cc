#include <set>

#include "simulation/fake_launch.h"
#include "simulation/heap_meter.h"

namespace rankrun::simulation {
namespace {

// Far beyond every script and time-out: a launch that is still going has hung.
constexpr Instant kEndOfTime = std::chrono::minutes(10);

void befall(const Accident& accident, World& world, FakeLaunch& launch, const Agents& agents) {
  using enum Accident::Kind;
  if (accident.kind == kCutHost || accident.kind == kKillAgent) {
    FakeAgent* agent = agents[accident.subject].get();
    HostRecord& record = world.outcome.hosts[accident.subject];
    if (agent == nullptr || agent->process().is_dead || record.lost_at) return;
    record.lost_at = world.now();
    record.was_cut = accident.kind == kCutHost;
    if (record.was_cut) {
      agent->cut();
    } else {
      agent->die();
    }
    return;
  }
  if (launch.is_dead()) return;
  if (accident.kind == kKillFrontEnd) launch.kill();
  if (accident.kind == kSignal) launch.on_signal(accident.subject);
  if (accident.kind == kClosePipe) launch.close_pipe();
}

// One launch of the run: the scenario's own, or a neighbour.
struct LaunchScene {
  std::string id;
  const Scenario* scenario = nullptr;
  Outcome* outcome = nullptr;
};

void open_records(World& world, const LaunchScene& launch) {
  const Scenario& scenario = *launch.scenario;
  std::vector<RankRecord>& records = launch.outcome->ranks;
  const auto add_job = [&](size_t job, const std::vector<HostPlan>& hosts,
                           const std::vector<Script>& scripts) {
    world.jobs[job_id(launch.id, job)] = {&hosts, &scripts, &scenario, launch.outcome, records.size()};
    for (HostId host = 0; host < hosts.size(); ++host)
      records.insert(records.end(), hosts[host].ranks, {.host = host, .job = job});
  };
  launch.outcome->hosts.resize(scenario.hosts.size());
  add_job(0, scenario.hosts, scenario.scripts);
  for (size_t spawn = 0; spawn < scenario.spawns.size(); ++spawn)
    add_job(spawn + 1, scenario.spawns[spawn].hosts, scenario.spawns[spawn].scripts);
}

void close_records(const World& world, Outcome& outcome) {
  std::set<size_t> kept_jobs{0};
  for (const RankRecord& rank : outcome.ranks) {
    if (rank.started_at) kept_jobs.insert(rank.job);
  }
  std::erase_if(outcome.ranks, [&](const RankRecord& rank) { return !kept_jobs.contains(rank.job); });
  // What befell the hosts befell every launch.
  for (HostId host = 0; host < outcome.hosts.size(); ++host) {
    HostRecord shared = world.outcome.hosts[host];
    shared.prepared_at = outcome.hosts[host].prepared_at;
    outcome.hosts[host] = shared;
  }
}

}  // namespace

void World::run_until(Instant limit) {
  while (!tasks_.empty() && tasks_.begin()->first <= limit) {
    const auto next = tasks_.extract(tasks_.begin());
    now_ = next.key();
    heap_meter().is_on = next.mapped().owner->is_front_end;
    if (!next.mapped().owner->is_dead) next.mapped().task();
  }
  heap_meter().is_on = false;
}

Outcome run(const Scenario& scenario) {
  World world(scenario);
  Outcome& outcome = world.outcome;
  outcome.neighbours.resize(scenario.neighbours.size());
  std::vector<LaunchScene> scenes;
  scenes.reserve(scenario.neighbours.size() + 1);
  for (size_t i = 0; i < scenario.neighbours.size(); ++i)
    scenes.push_back({format("beside{}", i), &scenario.neighbours[i], &outcome.neighbours[i]});
  scenes.push_back({"0123abcd", &scenario, &outcome});
  for (const LaunchScene& scene : scenes) open_records(world, scene);
  Agents agents(scenario.hosts.size());

  HeapMeter& meter = heap_meter();
  const size_t held_before = meter.peak = meter.held;
  meter.is_on = true;
  const job::HostNames names = make_names(scenario.hosts.size());
  std::optional<FakePool> pool;
  std::optional<FakeOwnTree> own_tree;
  std::deque<FakeLaunch> launches;
  if (scenario.pool_slots) {
    pool.emplace(world, agents, names);
  } else {
    own_tree.emplace(world, agents, names);
  }
  for (const LaunchScene& scene : scenes) {
    FakeTree& tree = pool ? pool->add_client() : *own_tree;
    FakeLaunch& launch = launches.emplace_back(world, scene.id, *scene.scenario, *scene.outcome, names, tree);
    launch.start();
    for (const Accident& accident : scene.scenario->accidents)
      world.after(accident.at, world.nature, [&] { befall(accident, world, launch, agents); });
  }
  if (pool) pool->start();
  world.run_until(kEndOfTime);

  for (const LaunchScene& scene : scenes) close_records(world, *scene.outcome);
  outcome.attempts = world.attempts.size();
  outcome.has_last_attempt_succeeded =
      outcome.attempts > 0 && world.attempts.rbegin()->second.yet_to_succeed == 0;
  outcome.front_end_heap = meter.peak - held_before;
  outcome.front_end_heap_before_ranks -= std::min(held_before, outcome.front_end_heap_before_ranks);
  outcome.agents_left = pool && !pool->process().is_dead ? 1 : 0;
  for (const FakeLaunch& launch : launches) outcome.agents_left += launch.is_dead() ? 0 : 1;
  for (const auto& agent : agents) outcome.agents_left += agent && !agent->process().is_dead ? 1 : 0;
  return std::move(outcome);
}

}  // namespace rankrun::simulation
