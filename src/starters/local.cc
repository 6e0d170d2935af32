// This machine alone: the front end runs every rank itself.
#include "starters/starter.h"

namespace rankrun::starters {
namespace {

Fitness assess_local(const LaunchContext& /*context*/) { return {true, "this machine is always there"}; }

Result<Start> refuse_other_hosts(const StartRequest& request) {
  return fail(format("--starter local cannot reach {}", plan::fold_names(request.hosts)),
              "Leave out --starter, or the other hosts.");
}

}  // namespace

const Starter kLocal{"local", 10, assess_local, nullptr, refuse_other_hosts};

}  // namespace rankrun::starters
