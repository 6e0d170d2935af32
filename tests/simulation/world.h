// The clock, the dice and the records that every simulated process shares.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <vector>

#include "simulation/scenario.h"

namespace rankrun::simulation {

using Task = std::function<void()>;

// SplitMix64: the standard distributions differ between libraries, and a seed must mean one run.
class Dice {
 public:
  explicit Dice(uint64_t seed) : state_(seed) {}

  int between(int64_t low, int64_t high) {
    uint64_t bits = state_ += 0x9e3779b97f4a7c15;
    bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
    return static_cast<int>(low + static_cast<int64_t>((bits ^ (bits >> 31)) % (high - low + 1)));
  }
  bool one_in(int count) { return between(1, count) == 1; }
  Duration up_to(Duration most) { return Duration(between(0, most.count())); }
  template <class T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[between(0, std::ssize(choices) - 1)];
  }

 private:
  uint64_t state_;
};

// A dead process's tasks never run.
struct Process {
  bool is_front_end = false;
  bool is_dead = false;
};

// Where the fake ranks of one job find their scripts and keep their records.
struct JobScene {
  const std::vector<HostPlan>* hosts = nullptr;
  const std::vector<Script>* scripts = nullptr;
  const Scenario* launch = nullptr;
  Outcome* outcome = nullptr;
  size_t first_record = 0;  // in Outcome::ranks
};

class World {
 public:
  explicit World(const Scenario& its_scenario) : scenario(its_scenario), dice(its_scenario.seed) {}

  Instant now() const { return now_; }
  // Tasks for one instant run in the order given, so a delay of 0 is os::Loop::defer.
  void after(Duration delay, const Process& owner, Task task) {
    tasks_.emplace(now_ + delay, Pending{&owner, std::move(task)});
  }
  void run_until(Instant limit);

  const Scenario& scenario;
  Dice dice;
  Outcome outcome;
  std::map<std::string, JobScene> jobs;  // by id
  uint64_t ranks_ended = 0;
  struct Attempt {
    size_t running = 0;
    size_t yet_to_succeed = 0;
  };
  std::map<uint32_t, Attempt> attempts;  // only with restarts
  Process nature;                        // owns what no process does

 private:
  struct Pending {
    const Process* owner;
    Task task;
  };

  Instant now_{};
  std::multimap<Instant, Pending> tasks_;
};

class Timer {
 public:
  Timer(World& world, const Process& owner, Task task)
      : world_(world), owner_(owner), task_(std::move(task)) {}

  bool is_running() const { return due_.has_value(); }
  void start(Duration delay) { start_at(world_.now() + delay); }
  void start_at(std::optional<Instant> due) {
    if (std::exchange(due_, due) == due || !due) return;
    world_.after(std::max(*due - world_.now(), Duration(0)), owner_, [this, due] {
      if (due_ != due) return;
      due_.reset();
      task_();
    });
  }

 private:
  World& world_;
  const Process& owner_;
  Task task_;
  std::optional<Instant> due_;
};

}  // namespace rankrun::simulation
