// From the hosts that a request names, or the allocation, to a host for each rank.
#pragma once

#include <string>
#include <vector>

#include "cli/request.h"
#include "starters/choice.h"

namespace rankrun::frontend {

struct PlacedRanks {
  starters::Choice choice;
  plan::Placement placement;
  uint32_t assumed_units = 0;  // see plan::BindingRequest
};

Result<PlacedRanks> place_ranks(const cli::Request& request, const Environment& caller,
                                std::vector<std::string>& notes);

}  // namespace rankrun::frontend
