// The files that a host makes for a job once its MPI library turns out to need them.
#pragma once

#include <functional>
#include <string>

#include "base/error.h"

namespace rankrun::plan {

struct JobPaths {
  std::string directory;  // the job's own, which is removed with it
  std::string
      topology_file;  // the host as hwloc's XML, which saves each rank discovering it; empty if hwloc cannot

  void serialize(auto& archive) { archive(directory, topology_file); }
};

using OnPaths = std::function<void(const Result<JobPaths>&)>;

}  // namespace rankrun::plan
