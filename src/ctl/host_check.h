// The part of rankctl doctor that runs on each host. The doctor launches rankctl there as a rank, which calls
// examine_this_host() and prints the result as JSON. doctor_command.cc reads those back and compares them.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/json.h"

namespace rankrun::ctl {

enum class Severity : uint8_t { kGood, kWarning, kProblem };

// The outcome of one check: a row of the doctor's table.
struct Finding {
  std::string check;  // its name, such as "memlock"
  Severity severity = Severity::kGood;
  std::string text;  // does not name the host, so that equal findings fold
  std::string fix;   // what to try; empty if all is well

  auto operator<=>(const Finding&) const = default;
};

// All that was found on one host.
struct HostCheck {
  std::vector<Finding> findings;
  std::map<std::string, std::string> digests;  // of the program and each library, by name
};

// Run as a rank, so that it sees what a rank would. `program` may be empty.
HostCheck examine_this_host(const std::string& directory, const std::string& program);

// To and from the form in which it travels. Only the same version of rankctl can read it.
Json host_check_json(const HostCheck& result);
Result<HostCheck> host_check_from(const Json& json);

}  // namespace rankrun::ctl
