// Grid Engine: "qrsh -inherit" for each host, which needs control_slaves in the parallel environment.
#include "starters/support.h"

namespace rankrun::starters {
namespace {

Fitness assess_grid_engine(const LaunchContext& context) {
  return if_set(context, {"JOB_ID", "PE_HOSTFILE"});
}

// A line for each queue on each host: "host slots queue binding".
Result<Allocation> read_grid_engine(const LaunchContext& context) {
  plan::HostTable table;
  size_t total = 0;
  RANKRUN_TRY(
      read_lines_of(context, "PE_HOSTFILE", [&](const std::vector<std::string_view>& fields) -> Result<> {
        if (fields.size() < 2) return fail(format("{} has no slot count", in_quotes(fields[0])));
        RANKRUN_ASSIGN(const uint32_t slots, parse_slots(fields[1]));
        total += slots;
        return table.add({.name = std::string(fields[0]), .slots = slots});
      }));
  if (total == 0) return fail("PE_HOSTFILE: the file lists no host");
  if (const auto stated = variable(context, "NSLOTS"); stated && parse_integer<size_t>(*stated) != total) {
    return fail(format("NSLOTS is {}, but PE_HOSTFILE lists {}", in_quotes(*stated), counted(total, "slot")));
  }
  Allocation allocation{table.hosts()};
  allocation.cpu_counts = slots_by_host(allocation);
  return allocation;
}

Result<Start> prepare_grid_engine(const StartRequest& request) {
  const LaunchContext& context = request.context;
  const std::string home =
      format("{}/bin/{}", variable(context, "SGE_ROOT").value_or(""), variable(context, "ARC").value_or(""));
  RANKRUN_ASSIGN(const std::string qrsh, find_command(context, "qrsh", {home}));
  Start start = start_by_arguments(context, {qrsh, "-inherit", "-nostdin"});
  start.method.shell_parses = true;
  start.method.advice = "The parallel environment needs control_slaves TRUE.\n" + start.method.advice;
  return start;
}

plan::NodeVariables grid_engine_node_variables() {
  return with_usual_node_variables(
      {"SGE_BINDING", "SGE_JOB_SPOOL_DIR", "SGE_HGR_*", "SGE_ARCH", "ARC", "QUEUE", "TMP"});
}

}  // namespace

const Starter kGridEngine{
    "sge", 30, assess_grid_engine, read_grid_engine, prepare_grid_engine, grid_engine_node_variables};

}  // namespace rankrun::starters
