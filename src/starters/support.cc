#include "starters/support.h"

#include "base/shell_words.h"
#include "os/files.h"
#include "os/network.h"
#include "os/spawn.h"
#include "starters/real_commands.h"

namespace rankrun::starters {

Fitness if_set(const LaunchContext& context, std::initializer_list<std::string_view> variables) {
  for (const std::string_view name : variables) {
    if (!variable(context, name)) return {false, format("{} is not set", name)};
  }
  return {true, format("{} {} set", join(variables, " and "), variables.size() == 1 ? "is" : "are")};
}

std::optional<std::string> variable(const LaunchContext& context, std::string_view name) {
  const auto value = context.environment.get(name);
  if (!value || trim(*value).empty()) return std::nullopt;
  return std::string(*value);
}

Result<> read_lines_of(const LaunchContext& context, std::string_view name,
                       const std::function<Result<>(const std::vector<std::string_view>&)>& read_line) {
  const auto path = variable(context, name);
  if (!path)
    return fail(format("{} is not set, so the job's hosts are unknown", name),
                "Outside a job, use --starter ssh or --starter local.");
  const auto contents = os::read_file(*path, plan::kMaxHostFileSize);
  if (!contents) return fail(located(name, contents.error()));
  const auto lines = text_lines(*contents);
  if (!lines) return fail(located(format("{}: {}", name, printable(*path)), lines.error()));
  for (size_t i = 0; i < lines->size(); ++i) {
    const auto fields = words((*lines)[i].substr(0, (*lines)[i].find('#')));
    if (fields.empty()) continue;
    if (auto read = read_line(fields); !read)
      return fail(located(format("{}: {}:{}", name, printable(*path), i + 1), read.error()));
  }
  return {};
}

Result<Allocation> read_slot_file(const LaunchContext& context, std::string_view name) {
  plan::HostTable table;
  Allocation allocation;
  RANKRUN_TRY(read_lines_of(context, name, [&](const std::vector<std::string_view>& fields) -> Result<> {
    if (fields.size() > 1) return fail(format("{} is more than one host name", in_quotes(join(fields, " "))));
    return table.add({.name = allocation.rank_order.emplace_back(fields[0])});
  }));
  if (table.hosts().empty())
    return fail(format("{}: {} lists no host", name, in_quotes(*variable(context, name))));
  allocation.hosts = table.hosts();
  return allocation;
}

Result<Allocation> allocation_of_slots(std::vector<std::string> slots) {
  plan::HostTable table;
  for (const std::string& host : slots) {
    RANKRUN_TRY(table.add({.name = host}));
  }
  return Allocation{table.hosts(), std::move(slots)};
}

std::map<std::string, uint32_t> slots_by_host(const Allocation& allocation) {
  std::map<std::string, uint32_t> slots;
  for (const plan::Host& host : allocation.hosts) slots[host.name] = host.slots;
  return slots;
}

Result<std::string> find_command(const LaunchContext& context, std::string_view name,
                                 const std::vector<std::optional<std::string>>& directories) {
  for (const auto& directory : directories) {
    if (!directory) continue;
    if (auto found = find_real_command(Environment({"PATH=" + *directory}), name)) return std::move(*found);
  }
  if (auto found = find_real_command(context.environment, name)) return std::move(*found);
  return fail(format("the scheduler's command {} was not found in PATH", name),
              "Add its directory to PATH, or use --starter ssh.");
}

Result<std::string> output_of(const LaunchContext& context, const std::vector<std::string>& command) {
  constexpr Duration kPatience = std::chrono::seconds(20);
  RANKRUN_ASSIGN(os::Captured captured, os::run_and_capture({command[0], command, context.environment},
                                                            kPatience, plan::kMaxHostFileSize));
  if (captured.wait_status == 0) return std::move(captured.output);
  return fail(format("{} {}", command_text(command),
                     captured.timed_out ? "gave no answer within " + seconds_text(kPatience)
                                        : os::wait_status_text(captured.wait_status)),
              printable(trim(captured.errors), 500));
}

Start start_by_arguments(const LaunchContext& context, std::vector<std::string> command) {
  Start start{.method = {.name = std::string(base_name(command[0])),
                         .command = std::move(command),
                         .streams = plan::StarterStreams::kNothing,
                         .shell_parses = false},
              .environment = context.environment};
  for (const auto& directory : {os::current_directory(context.environment.get("PWD")).value_or(""),
                                variable(context, "HOME").value_or("")}) {
    if (directory.starts_with('/')) start.method.ticket_directories.push_back(directory);
  }
  start.method.advice =
      "The hosts need rankrun at the same path, this directory or your home shared, and TCP between them.\n"
      "The reason may be only in the scheduler's log or the job's error file.";
  return start;
}

plan::NodeVariables with_usual_node_variables(std::vector<std::string> patterns) {
  patterns.insert(patterns.end(), {"TMPDIR", "CUDA_VISIBLE_DEVICES*", "ROCR_VISIBLE_DEVICES",
                                   "HIP_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL", "ZE_AFFINITY_MASK"});
  return {.patterns = std::move(patterns)};
}

bool is_same_host(std::string_view a, std::string_view b) {
  if (a.size() > b.size()) std::swap(a, b);
  const bool b_adds_domain = b.size() > a.size() && b[a.size()] == '.' && !os::Endpoint::from_address(b);
  return lowercase(a) == lowercase(b_adds_domain ? b.substr(0, a.size()) : b);
}

}  // namespace rankrun::starters
