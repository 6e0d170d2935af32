// Gives ranks the caller's own descriptors where their keeper is on the caller's host and yet does not
// descend from it: in a pool, and under Slurm. Each end asks the kernel who the other is, and serves only its
// own user.
#pragma once

#include <memory>
#include <string>

#include "os/loop.h"
#include "plan/job_spec.h"

namespace rankrun::ranks {

// The front end's side.
class DescriptorOffer {
 public:
  // Null if there is nothing to offer, or no way to. Otherwise it names its socket in `streams`.
  static std::unique_ptr<DescriptorOffer> open(os::Loop& loop, plan::Streams& streams);
  DescriptorOffer(os::Loop& loop, os::Fd listener, std::vector<int> offered);

 private:
  void serve() const;

  std::vector<int> offered_;
  os::Watch listener_;
};

// The keeper's side: takes what is offered, under the same numbers, as if it had been inherited. `own_socket`
// is moved out of the way. Returns whether stdin was among them.
bool take_caller_descriptors(const plan::Streams& streams, int& own_socket);

}  // namespace rankrun::ranks
