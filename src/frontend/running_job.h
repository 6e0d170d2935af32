// One job of a launch, the first or a spawned one, from the moment it has its hosts.
#pragma once

#include <functional>

#include "frontend/diagnosis.h"
#include "frontend/tree.h"
#include "job/credit.h"
#include "job/repeated_messages.h"

namespace rankrun::frontend {

class RunningJob final : private job::LaunchEffects {
 public:
  struct Callbacks {
    std::function<Result<>()> before_start;  // may be empty
    os::Task changed;
  };

  RunningJob(os::Loop& loop, const cli::Request& request, wire::JobKey key, Shared<plan::JobSpec> spec,
             Tree& tree, Outputs& outputs, Callbacks callbacks);

  void receive(wire::Message message);
  void give_credit();
  void send(wire::Message message) { tree_.send({key_, std::move(message)}); }

  const plan::JobSpec& spec() const { return *spec_; }
  job::Supervisor& supervisor() { return supervisor_; }
  Diagnosis& diagnosis() { return diagnosis_; }

 private:
  void print(wire::LibraryMessage message);
  void say_who_repeated();

  void send(wire::Envelope envelope) override { tree_.send(std::move(envelope)); }
  Result<> before_start() override;
  bool inspect() override;
  void say(const Error& note) override;
  void say_cause(const Error& cause) override;
  void waiting(const std::string& text) override { outputs_.show_waiting(text); }

  wire::JobKey key_;
  Shared<plan::JobSpec> spec_;
  Tree& tree_;
  Outputs& outputs_;
  Callbacks callbacks_;
  job::Supervisor supervisor_;
  Diagnosis diagnosis_;
  job::CreditOwed owed_;
  job::RepeatedMessages repeats_;
  Rank first_source_ = 0;
};

// Says which job a message is about, if it is not the first.
Error about_job(const plan::JobSpec& spec, Error note);

// The job that `call` asks for, with no layout yet. `number` makes its id.
Result<plan::JobSpec> spawned_job(const plan::JobSpec& parent, const plan::Call& call, uint32_t number);

}  // namespace rankrun::frontend
