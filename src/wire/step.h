// What the agent on a node of an srun step and the front end say to each other before the agent's Welcome,
// which comes only once every node is ready. docs/architecture.md has the whole sequence.
#pragma once

#include <optional>

#include "base/shared.h"
#include "plan/job_spec.h"
#include "plan/step.h"
#include "wire/route.h"

namespace rankrun::wire {

// Follows Hello.
struct StepReport {
  static constexpr Route kRoute = Route::kTree;
  plan::StepNode node;
  void serialize(auto& archive) { archive(node); }
};

// The answer, which is all that the node needs to start its tasks' programs. The spec has no layout and no
// environment. If the policy refuses the step, End and Shutdown come in its place.
struct StepSetup {
  static constexpr Route kRoute = Route::kTree;
  Shared<plan::JobSpec> spec;
  void serialize(auto& archive) { archive(spec); }
};

// Every task of the node has made contact, or has ended without.
struct StepReady {
  static constexpr Route kRoute = Route::kTree;
  void serialize(auto& /*archive*/) {}
};

// A rank has asked for wire-up, which cannot be served before every node is ready.
struct StepWaiting {
  static constexpr Route kRoute = Route::kTree;
  void serialize(auto& /*archive*/) {}
};

// The node's tasks have all ended, and it would wait for the other nodes no longer. The front end agrees by
// closing the link, unless a Welcome is on its way.
struct StepLeaving {
  static constexpr Route kRoute = Route::kTree;
  void serialize(auto& /*archive*/) {}
};

// How a launch has ended. In a step, its tasks make srun's status say so: see job::status_of_task().
struct Verdict {
  int status = 0;
  bool is_abort = false;
  std::optional<Rank> culprit;  // the rank whose own end was the cause

  void serialize(auto& archive) { archive(status, is_abort, culprit); }
};

}  // namespace rankrun::wire
