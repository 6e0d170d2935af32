#include "plan/open_mpi_shares.h"

#include <algorithm>
#include <numeric>

namespace rankrun::plan::open_mpi {
namespace {

// Gives a host up to `wanted` more, and returns how many.
uint64_t add_to_share(uint64_t& share, uint64_t limit, uint64_t wanted) {
  const uint64_t given = std::min(wanted, limit - std::min(limit, share));
  share += given;
  return given;
}

}  // namespace

uint64_t sum_of(const Counts& counts) { return std::accumulate(counts.begin(), counts.end(), uint64_t{0}); }

void fill_in_order(Counts& shares, const Counts& limits, uint64_t total) {
  uint64_t left = total - sum_of(shares);
  for (size_t host = 0; host < shares.size(); ++host) left -= add_to_share(shares[host], limits[host], left);
}

void deal_in_rounds(Counts& shares, const Counts& limits, const Counts& steps, uint64_t total) {
  uint64_t left = total - sum_of(shares);
  std::vector<size_t> open(shares.size());
  std::iota(open.begin(), open.end(), 0);
  while (left > 0 && !open.empty()) {
    for (const size_t host : open)
      left -= add_to_share(shares[host], limits[host], std::min(steps[host], left));
    std::erase_if(open, [&](size_t host) { return shares[host] >= limits[host] || steps[host] == 0; });
  }
}

void divide_evenly(Counts& shares, const Counts& limits, uint64_t total) {
  uint64_t left = total - sum_of(shares);
  for (size_t divisor = shares.size(); left > 0 && divisor > 0;) {
    const uint64_t each = std::max<uint64_t>(left / divisor, 1);
    const uint64_t larger_shares = left > divisor ? left % divisor : 0;
    divisor = 0;
    for (size_t host = 0; host < shares.size(); ++host) {
      if (shares[host] >= limits[host]) continue;
      const uint64_t wanted = divisor < larger_shares ? each + 1 : each;
      left -= add_to_share(shares[host], limits[host], std::min(wanted, left));
      ++divisor;
    }
  }
}

Counts spread_over_units(const Counts& units, uint64_t total) {
  const uint64_t each = total / std::max<uint64_t>(sum_of(units), 1);
  Counts shares;
  Counts limits;
  for (const uint64_t count : units) {
    shares.push_back(count * each);
    limits.push_back(count * (each + 1));
  }
  fill_in_order(shares, limits, total);
  return shares;
}

}  // namespace rankrun::plan::open_mpi
