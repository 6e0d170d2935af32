// What the schedulers' starters share. Every error names the variable that it came from.
#pragma once

#include <functional>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "starters/counts.h"
#include "starters/starter.h"

namespace rankrun::starters {

Fitness if_set(const LaunchContext& context, std::initializer_list<std::string_view> variables);

// An empty value counts as unset.
std::optional<std::string> variable(const LaunchContext& context, std::string_view name);

// Calls `read_line` with the words of each line that has any, in the file that the variable `name` names.
Result<> read_lines_of(const LaunchContext& context, std::string_view name,
                       const std::function<Result<>(const std::vector<std::string_view>&)>& read_line);
// A file with one host on each line, and one line for each slot.
Result<Allocation> read_slot_file(const LaunchContext& context, std::string_view name);
Result<Allocation> allocation_of_slots(std::vector<std::string> slots);
std::map<std::string, uint32_t> slots_by_host(const Allocation& allocation);

// The absolute path of a scheduler's command: in one of `directories`, or else in PATH. It is never a
// rankrun that stands there under that name.
Result<std::string> find_command(const LaunchContext& context, std::string_view name,
                                 const std::vector<std::optional<std::string>>& directories = {});
// What a short command prints. A failure has the command and its stderr.
Result<std::string> output_of(const LaunchContext& context, const std::vector<std::string>& command);

// For a command that passes nothing but its arguments.
Start start_by_arguments(const LaunchContext& context, std::vector<std::string> command);
// The scheduler's own `patterns`, and what any scheduler may set for each host: TMPDIR and the GPU lists.
plan::NodeVariables with_usual_node_variables(std::vector<std::string> patterns);

// Equal, or one is the other without its domain.
bool is_same_host(std::string_view a, std::string_view b);

}  // namespace rankrun::starters
