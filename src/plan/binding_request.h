// How ranks are to be bound on each host, and what each host reports back about it.
#pragma once

#include <cstdint>

namespace rankrun::plan {

struct BindingRequest {
  void serialize(auto& /*archive*/) {}
};

// What rank 0's host decides for every host.
struct BindingAgreement {
  uint16_t master_port = 0;

  void serialize(auto& archive) { archive(master_port); }
};

struct BindingFindings {
  BindingAgreement agreement;

  void serialize(auto& archive) { archive(agreement); }
};

}  // namespace rankrun::plan
