// Collects the process ids of a job's ranks, and shows them to debuggers as MPIR's table.
//
// A debugger that starts rankrun sets MPIR_being_debugged. The ranks are then held until it has had the
// table. One that attaches later only reads it.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "frontend/mpir_symbols.h"
#include "job/host_names.h"
#include "plan/job_spec.h"
#include "wire/diagnosis.h"

namespace rankrun::frontend {

class ProcessTable {
 public:
  ProcessTable() = default;
  ProcessTable(const ProcessTable&) = delete;
  ProcessTable& operator=(const ProcessTable&) = delete;
  ~ProcessTable();

  // Returns whether that has made the table whole. If so, a debugger has had its turn by then.
  bool add(const wire::RankPids& news, const plan::JobSpec& spec, const job::HostNames& names);

 private:
  std::vector<MPIR_PROCDESC> entries_;
  std::map<HostId, std::string> host_names_;
  std::vector<std::string> programs_;
};

}  // namespace rankrun::frontend
