// What the policy needs to travel with a job, and what each host reports back about it.
#pragma once

#include <string>

namespace rankrun::plan {

struct PolicyInput {
  std::string transport;
  std::string transport_interface;
  bool fast_start = false;

  void serialize(auto& archive) { archive(transport, transport_interface, fast_start); }
};

struct PolicyFindings {
  void serialize(auto& /*archive*/) {}
};

}  // namespace rankrun::plan
