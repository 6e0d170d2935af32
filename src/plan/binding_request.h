// How ranks are to be bound on each host, and what each host reports back about it.
#pragma once

namespace rankrun::plan {

struct BindingRequest {
  void serialize(auto& /*archive*/) {}
};

struct BindingFindings {
  void serialize(auto& /*archive*/) {}
};

}  // namespace rankrun::plan
