#include "step/slurm_ports.h"

#include "cli/job_files.h"
#include "cli/values.h"
#include "os/files.h"

namespace rankrun::step {

plan::PortRange ports_of_srun(const Environment& caller) {
  constexpr std::string_view kKey = "srunportrange=";
  // In the order in which srun looks. The last is a configless node's.
  for (const std::string_view path :
       {caller.get("SLURM_CONF").value_or(""), std::string_view("/etc/slurm/slurm.conf"),
        std::string_view("/run/slurm/conf/slurm.conf")}) {
    const auto text = os::read_file(std::string(path), cli::kMaxJobFileSize);
    if (!text) continue;
    plan::PortRange ports;
    for (const std::string_view line : split(*text, '\n')) {
      const std::string_view setting = trim(line.substr(0, line.find('#')));
      if (lowercase(setting.substr(0, kKey.size())) == kKey)
        ports = cli::port_range_value(setting.substr(kKey.size())).value_or(ports);
    }
    return ports;
  }
  return {};
}

}  // namespace rankrun::step
