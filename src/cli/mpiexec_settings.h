// What mpiexec's options and variables have said so far, where their meaning depends on the launcher that the
// script was written for, or on other options. It is a part of Parsing. The actions of cli/mpiexec_actions.h
// fill it in, and the dialect's `finish` turns it into the Request.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cli/request.h"

namespace rankrun::cli {

// PALS's --cpu-bind, whose units are counted by --depth.
struct PalsCpuBind {
  enum class Kind : uint8_t { kNone, kDepth, kUnits, kListed };
  Kind kind = Kind::kDepth;
  plan::Level level = plan::Level::kNone;  // of kUnits
  std::vector<IdSet> listed;
};

struct MpiexecSettings {
  // It begins as the installation's, and an option or variable of another launcher can change it.
  Launcher launcher = Launcher::kMpich;
  bool is_in_config_file = false;

  enum class HostForm : uint8_t { kList, kHostFile, kMachineFile };
  HostForm host_form = HostForm::kList;      // of the hosts that were named last
  std::vector<HostSource> default_hosts;     // from variables and settings files
  std::optional<uint32_t> default_per_host;  // from variables
  plan::Level default_per_host_unit = plan::Level::kNone;
  std::string resource_manager;
  bool is_round_robin = false;             // -rr
  bool keeps_schedulers_placement = true;  // I_MPI_JOB_RESPECT_PROCESS_PLACEMENT

  std::string start_method;               // -launcher
  bool has_schedulers_command = false;    // -launcher-exec names one
  std::string short_label;                // what -l or --label stands for, unless the launcher is PALS
  std::vector<std::string> shared_names;  // of the variables that -genv sets

  std::optional<plan::Level> sites_level;       // binding.level before any option
  std::optional<plan::MpiexecBinding> bind_to;  // one that binds nothing stands for "none"
  HydraBindingGuides guides;
  bool divides_gpus = false;  // -gpus-per-proc
  std::optional<PalsCpuBind> cpu_bind;
  std::optional<uint32_t> depth;
};

}  // namespace rankrun::cli
