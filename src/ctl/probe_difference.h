// What differs between two probes (ctl/probe.h), for rankctl diff. Call compare_probes(), and hand its result
// to one of the two functions that format it.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ctl/probe.h"

namespace rankrun::ctl {

// One variable or fact that some rank has differently under the two launchers.
struct Difference {
  // A pair of values, and the ranks that have it.
  struct Case {
    IdSet ranks;
    std::optional<std::string> first, second;  // none: unset
  };
  std::string name;
  bool is_variable = false;
  std::string_view why;  // empty unless it is known to matter
  std::vector<Case> cases;
};

// What is known to matter comes first. Job ids, ports and each launcher's own bookkeeping are left out,
// unless `with_noise`.
std::vector<Difference> compare_probes(const Probe& first, const Probe& second, bool with_noise);

std::string differences_text(const Probe& first, const Probe& second,
                             const std::vector<Difference>& differences);
Json differences_json(const Probe& first, const Probe& second, const std::vector<Difference>& differences);

}  // namespace rankrun::ctl
