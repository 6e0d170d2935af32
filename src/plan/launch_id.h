// A launch is one rankrun command: its first job, and all that are spawned from it. The first job's id is the
// launch's, and a spawned job's is that with a dash and a number.
#pragma once

#include <string>
#include <string_view>

namespace rankrun::plan {

inline std::string launch_of(std::string_view job_id) {
  return std::string(job_id.substr(0, job_id.find('-')));
}

}  // namespace rankrun::plan
