// Host lists in Slurm's notation, where "n[01-03,7],login" stands for n01, n02, n03, n7 and login. Options
// and schedulers give hosts in this form, and messages use it to name many hosts briefly.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"

namespace rankrun {

inline constexpr size_t kMaxHosts = 1'000'000;
inline constexpr size_t kMaxHostName = 255;

// The list's items, unexpanded. It is split at the commas and white space that are outside brackets.
std::vector<std::string_view> split_host_list(std::string_view list);

// Every name in the list, in order, repeats included. Numbers are padded to the width of a range's low bound.
Result<std::vector<std::string>> expand_host_list(std::string_view list);

// A short list in this notation that expands to `names`, in the same order.
std::string fold_host_list(const std::vector<std::string>& names);

}  // namespace rankrun
