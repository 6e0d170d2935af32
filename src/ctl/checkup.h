// rankctl doctor's findings about one host.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/json.h"

namespace rankrun::ctl {

enum class Health : uint8_t { kGood, kWarning, kProblem };

struct Finding {
  std::string check;
  Health health = Health::kGood;
  std::string text;  // does not name the host, so that equal findings fold
  std::string fix;

  auto operator<=>(const Finding&) const = default;
};

struct Checkup {
  std::vector<Finding> findings;
  std::map<std::string, std::string> digests;  // of the program and each library, by name
};

// Run as a rank, so that it sees what a rank would. `program` may be empty.
Checkup examine_this_host(const std::string& directory, const std::string& program);

Json checkup_json(const Checkup& checkup);
Result<Checkup> checkup_from(const Json& json);

}  // namespace rankrun::ctl
