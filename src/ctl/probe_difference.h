// What differs between two probes, with what is known to matter first.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ctl/probe.h"

namespace rankrun::ctl {

struct Difference {
  struct Case {
    IdSet ranks;
    std::optional<std::string> first, second;  // none: unset
  };
  std::string name;
  bool is_variable = false;
  std::string_view why;  // empty unless it is known to matter
  std::vector<Case> cases;
};

// Job ids, ports and each launcher's own bookkeeping are left out, unless `with_noise`.
std::vector<Difference> compare_probes(const Probe& first, const Probe& second, bool with_noise);

std::string differences_text(const Probe& first, const Probe& second,
                             const std::vector<Difference>& differences);
Json differences_json(const Probe& first, const Probe& second, const std::vector<Difference>& differences);

}  // namespace rankrun::ctl
