// The real TreeStart and Supervisor, with a fake reader. It stands for frontend::Launch, and follows its
// order.
#pragma once

#include "simulation/fake_agent.h"

namespace rankrun::simulation {

class FakeLaunch final : private job::LaunchEffects {
 public:
  FakeLaunch(World& world, Agents& agents);

  void start();
  void on_signal(int number);
  void close_pipe() { is_pipe_closed_ = true; }
  FakeAgent& agent() { return agent_; }

 private:
  void send(wire::Envelope envelope) override;
  Result<> before_start() override;
  void say(const Error& note) override;
  void waiting(const std::string& /*text*/) override {}

  void receive(wire::Envelope envelope);
  void read_output();
  void on_time();
  void check_reader();
  void advance();
  void give_credit();
  void exit();

  World& world_;
  const Scenario& scenario_;
  job::HostNames names_;
  Shared<plan::JobSpec> spec_;
  FakeAgent agent_;
  job::TreeStart tree_start_;
  job::Supervisor supervisor_;
  job::CreditOwed owed_;
  Timer timer_;
  Timer reader_timer_;
  Timer reader_turn_;

  size_t backlog_ = 0;
  uint64_t progress_ = 0;
  uint64_t last_progress_ = 0;
  bool is_pipe_closed_ = false;
  bool job_begun_ = false;
  bool winding_up_ = false;
  bool tree_down_ = false;
  bool end_requested_ = false;
  bool reader_given_up_ = false;
  std::optional<int> late_status_;
};

}  // namespace rankrun::simulation
