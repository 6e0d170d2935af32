// The real LaunchLogic, with a fake reader and fake files. It stands for frontend::Launch, and like that it
// decides nothing.
#pragma once

#include "simulation/fake_tree.h"

namespace rankrun::simulation {

class FakeLaunch final : private job::FrontEnd {
 public:
  // `id` is that of its first job.
  FakeLaunch(World& world, std::string id, const Scenario& scenario, Outcome& outcome,
             const job::HostNames& names, FakeTree& tree);

  void start();
  void on_signal(int number);
  void close_pipe() { is_pipe_closed_ = true; }
  void kill() { tree_.die(); }
  bool is_dead() const { return tree_.process().is_dead; }

 private:
  void send(wire::Envelope envelope) override { tree_.send(std::move(envelope)); }
  void say(const Error& note) override;
  void say_cause(const Error& cause) override { say(cause); }
  void waiting(const std::string& text) override;
  void place_spawned(wire::JobKey key, const plan::JobSpec& parent, const plan::Call& call) override;
  void place_again(wire::JobKey key, const Shared<plan::JobSpec>& spec) override {
    tree_.place_again(key, spec);
  }
  void end_attempt() override { jobs_.clear(); }
  void cancel_placing(const job::Cause& cause) override { tree_.cancel(cause); }
  void shut_down_tree() override { tree_.shut_down(); }
  void job_added(job::Supervisor& supervisor) override { jobs_[supervisor.key()] = &supervisor; }
  void job_removed(wire::JobKey key) override { jobs_.erase(key); }
  void open_outputs(wire::JobKey key) override;
  void inspect(wire::JobKey key) override;
  void observe(wire::JobKey /*key*/, job::Observation /*observation*/) override {}
  void write(wire::JobKey key, wire::Output output) override;
  bool has_room() override;
  bool is_written() override { return backlog_ == 0; }
  uint64_t progress() const override { return progress_; }
  std::optional<job::FileCall> file_call() const override { return file_call_; }
  void abandon_file_work() override { file_call_.reset(); }
  void finish_output() override {}
  void close_files() override;
  void write_report() override;
  void exit(int status) override;

  // Runs `event` after `delay`, and then lets the logic advance.
  void after(Duration delay, Task event);
  void advance();
  void read_output();

  World& world_;
  std::string id_;
  const Scenario& scenario_;
  Outcome& outcome_;
  const job::HostNames& names_;
  FakeTree& tree_;
  job::LaunchLogic logic_;
  std::map<wire::JobKey, job::Supervisor*> jobs_;
  Timer timer_;
  Timer reader_turn_;
  std::optional<job::FileCall> file_call_;
  size_t backlog_ = 0;
  uint64_t progress_ = 0;
  bool is_pipe_closed_ = false;
};

// The id of a launch's job, where `job` is as in RankRecord.
std::string job_id(const std::string& launch_id, size_t job);

}  // namespace rankrun::simulation
