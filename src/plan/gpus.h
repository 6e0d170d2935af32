// Which GPUs a job may use on a host, how they are shared out, and how each vendor's runtime is told.
//
// On each host, usable_gpus() lists them, share_gpus() deals them to the ranks, and gpu_variables() gives one
// rank's variables.
#pragma once

#include <string>
#include <vector>

#include "base/error.h"
#include "plan/job_spec.h"

namespace rankrun::plan {

struct GpuList {
  struct Device {
    std::string name;  // in the vendor's device list: a number or a UUID
    IdSet cpus;
  };

  GpuVendor vendor = GpuVendor::kNvidia;
  std::vector<Device> devices;
  std::string source;  // the variable that they were inherited from; empty if they were found
  std::vector<std::string> callers_settings;  // the variables by which the caller has chosen their numbering
};

// Those of one vendor, within the device list that `environment` has, if it has one.
GpuList usable_gpus(const Hardware& hardware, const Environment& environment);

// The names in the device list of `environment`, if it has one.
std::vector<std::string> listed_gpus(const Environment& environment);
// Keeps those that a pool has granted, in the order of `names`. No names change nothing.
void narrow_to_names(GpuList& gpus, const std::vector<std::string>& names);

// A device list that --env sets is one to share out, and must not reach every rank whole. This moves such
// lists from the programs' variables into the binding request.
Result<> take_device_lists(JobSpec& spec);

// Whether --env or --unset names a device list, for any program.
bool edits_device_list(const JobSpec& spec);

// The devices of each rank. They point into `gpus`.
Result<std::vector<std::vector<const GpuList::Device*>>> share_gpus(const BindingRequest& request,
                                                                    const GpuList& gpus, const IdSet& granted,
                                                                    size_t rank_count);

// The variable that tells the vendor's runtime which devices to use.
std::string_view device_list_name(GpuVendor vendor);

std::vector<VariableEdit> gpu_variables(const GpuList& gpus, const RankResources& resources,
                                        bool peers_visible);

}  // namespace rankrun::plan
