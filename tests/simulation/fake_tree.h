// The agents that a simulated launch runs on: its own, or a pool's. These stand for frontend::OwnTree and for
// the two halves of src/pool, around the real TreeStart and PoolScheduler. A job's layout is fixed by its
// scenario, so placing it only waits for agents or slots.
#pragma once

#include "job/pool_scheduler.h"
#include "simulation/fake_agent.h"

namespace rankrun::simulation {

// As frontend::Tree.
class FakeTree {
 public:
  struct Events {
    std::function<void(wire::Envelope)> message;
    std::function<void(wire::JobKey, const job::Placement&)> placed;
    std::function<void(const Error&)> say;
    Task down;
  };

  virtual ~FakeTree() = default;
  // The front end's.
  virtual const Process& process() const = 0;
  virtual void die() = 0;

  virtual void place_first(const Shared<plan::JobSpec>& spec, Events events) = 0;
  virtual void place_spawned(wire::JobKey key, const Shared<plan::JobSpec>& spec) = 0;
  virtual void place_again(wire::JobKey key, const Shared<plan::JobSpec>& spec) { place_spawned(key, spec); }
  virtual void cancel(const job::Cause& cause) = 0;
  virtual void send(wire::Envelope envelope) = 0;
  virtual void shut_down() = 0;
};

class FakeOwnTree final : public FakeTree, private job::LaunchEffects {
 public:
  FakeOwnTree(World& world, Agents& agents, const job::HostNames& names);

  const Process& process() const override { return agent_.process(); }
  void die() override { agent_.die(); }
  void place_first(const Shared<plan::JobSpec>& spec, Events events) override;
  void place_spawned(wire::JobKey key, const Shared<plan::JobSpec>& spec) override;
  void place_again(wire::JobKey key, const Shared<plan::JobSpec>& spec) override;
  void cancel(const job::Cause& cause) override;
  void send(wire::Envelope envelope) override;
  void shut_down() override { send({wire::kTree, wire::Shutdown{}}); }

 private:
  void say(const Error& note) override { events_.say(note); }
  void waiting(const std::string& /*text*/) override {}

  void receive(wire::Envelope envelope);
  void follow_start();

  World& world_;
  FakeAgent agent_;
  job::TreeStart start_;
  Timer timer_;
  Events events_;
  std::optional<Shared<plan::JobSpec>> unplaced_;  // the first job, while agents start
  IdSet lost_;
  IdSet cut_off_;  // behind a lost host, and so without an agent
};

// Its clients may ask for slots at once, and are answered when its agents are up. It ends when all have gone.
class FakePool {
 public:
  FakePool(World& world, Agents& agents, const job::HostNames& names);

  void start();
  FakeTree& add_client();
  const Process& process() const { return tree_.process(); }

 private:
  class Client final : public FakeTree {
   public:
    Client(FakePool& pool, size_t id) : pool_(pool), id_(id) {}

    const Process& process() const override { return process_; }
    void die() override;
    void place_first(const Shared<plan::JobSpec>& spec, Events events) override;
    void place_spawned(wire::JobKey key, const Shared<plan::JobSpec>& spec) override;
    void cancel(const job::Cause& cause) override;
    void send(wire::Envelope envelope) override;
    void shut_down() override;

    void receive(wire::Envelope envelope);

   private:
    void close_link();

    FakePool& pool_;
    size_t id_;
    Process process_;
    Events events_;
    std::map<wire::JobKey, Shared<plan::JobSpec>> placing_;
    bool is_linked_ = true;
  };

  void on_agents_up(const job::Placement& placement);
  // Runs `task` in the pool's process, in order, once the agents are up.
  void when_open(Task task);
  void to_client(size_t client, wire::Envelope envelope);

  World& world_;
  FakeOwnTree tree_;
  job::PoolScheduler scheduler_;
  std::deque<Client> clients_;
  size_t clients_gone_ = 0;
  bool is_open_ = false;
  std::vector<Task> early_tasks_;
};

}  // namespace rankrun::simulation
