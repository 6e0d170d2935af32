// Asks the system's resolver about a host's name. The call can block, so it is for planning a launch, and
// never for the event loop.
#pragma once

#include <string>
#include <vector>

#include "os/network.h"

namespace rankrun::os {

// Empty if the name is unknown.
std::vector<Endpoint> addresses_of_host(const std::string& name);

// With its domain. The name itself if it is unknown.
std::string canonical_name(const std::string& name);

}  // namespace rankrun::os
