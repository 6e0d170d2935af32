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
    return record.was_cut ? agent->cut() : agent->die();
  }
  if (launch.agent().process().is_dead) return;
  if (accident.kind == kKillFrontEnd) launch.agent().die();
  if (accident.kind == kSignal) launch.on_signal(accident.subject);
  if (accident.kind == kClosePipe) launch.close_pipe();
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
  outcome.hosts.resize(scenario.hosts.size());
  for (HostId host = 0; host < scenario.hosts.size(); ++host)
    outcome.ranks.insert(outcome.ranks.end(), scenario.hosts[host].ranks, {.host = host});
  Agents agents(scenario.hosts.size());

  HeapMeter& meter = heap_meter();
  const size_t held_before = meter.peak = meter.held;
  meter.is_on = true;
  FakeLaunch launch(world, agents);
  launch.start();
  for (const Accident& accident : scenario.accidents)
    world.after(accident.at, world.nature, [&] { befall(accident, world, launch, agents); });
  world.run_until(kEndOfTime);

  outcome.front_end_heap = meter.peak - held_before;
  outcome.front_end_heap_before_ranks -= std::min(held_before, outcome.front_end_heap_before_ranks);
  outcome.agents_left = launch.agent().process().is_dead ? 0 : 1;
  for (const auto& agent : agents) outcome.agents_left += agent && !agent->process().is_dead ? 1 : 0;
  return std::move(outcome);
}

}  // namespace rankrun::simulation
