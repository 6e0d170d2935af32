// A parser to fuzz. To add one, add a row to the table of the file that it belongs in.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace rankrun::fuzz {

struct Target {
  std::string_view name;
  void (*run)(std::string_view input);
  std::vector<std::string> seeds;
  std::string dictionary;  // words that a mutation may insert, separated by spaces
};

std::vector<Target> notation_targets();
std::vector<Target> host_targets();
std::vector<Target> command_line_targets();
std::vector<Target> pmi_targets();
std::vector<Target> link_targets();
std::vector<Target> policy_targets();
std::vector<Target> memory_targets();
std::vector<Target> sweep_and_join_targets();

// Stops the fuzzer with a report, unless the property holds.
void require(bool holds, std::string_view property);

// An input of several parts has a form feed after each. This removes the first and returns it.
std::string_view take_part(std::string_view& input);

// Whether a number in it is within the limits, yet large enough that a range or a count slows the search.
bool asks_for_many(std::string_view input);

}  // namespace rankrun::fuzz
