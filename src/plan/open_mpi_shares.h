// The arithmetic of Open MPI's mappers: how many of a program's processes each host gets. map_job() in
// plan/open_mpi_mapping.h chooses one function for each program.
#pragma once

#include <cstdint>
#include <vector>

namespace rankrun::plan::open_mpi {

using Counts = std::vector<uint64_t>;  // one for each host

uint64_t sum_of(const Counts& counts);

// Each adds processes to `shares` until there are `total`, or every host has reached its entry of `limits`.

// Host by host.
void fill_in_order(Counts& shares, const Counts& limits, uint64_t total);
// Round after round, in which a host gets its entry of `steps`.
void deal_in_rounds(Counts& shares, const Counts& limits, const Counts& steps, uint64_t total);
// As version 4's --map-by node: what is left is divided among the hosts that had room in the last round.
void divide_evenly(Counts& shares, const Counts& limits, uint64_t total);

// As version 4's SPAN, which ignores slots: every unit gets the same, and the first ones what remains.
Counts spread_over_units(const Counts& units, uint64_t total);

}  // namespace rankrun::plan::open_mpi
