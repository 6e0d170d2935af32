#include "step/srun.h"

#include <sys/mman.h>

#include "cli/command_line.h"
#include "cli/job_files.h"
#include "cli/srun_line.h"
#include "frontend/launch_plan.h"
#include "frontend/submission.h"
#include "os/files.h"
#include "os/host.h"
#include "os/spawn.h"
#include "plan/rank_environment.h"
#include "policy/undo_record.h"
#include "starters/real_commands.h"
#include "starters/support.h"
#include "step/slurm_ports.h"
#include "step/step_front_end.h"
#include "step/task.h"

namespace rankrun::step {
namespace {

// Only srun knows its plugins' options. One that takes a value takes this "--version" as that.
bool srun_takes_next_word(const std::string& srun, const std::string& option, const Environment& caller) {
  constexpr Duration kPatience = std::chrono::seconds(20);
  constexpr size_t kMostOutput = size_t{1} << 20;
  const auto answer =
      os::run_and_capture({srun, {"srun", option, "--version"}, caller}, kPatience, kMostOutput);
  return !answer || answer->wait_status != 0 || !answer->output.starts_with("slurm");
}

// A file in memory, which the real srun inherits and nobody has to remove.
Result<std::string> copy_configuration(const std::string& path, const std::vector<std::string>& prefix) {
  RANKRUN_ASSIGN(const std::string text, os::read_file(path, cli::kMaxJobFileSize));
  const auto changed = cli::with_prefix(text, prefix);
  if (!changed) return fail(located(path, changed.error()));
  os::Fd file(memfd_create("multi-prog", 0));
  const int error = file ? os::write_all(file.get(), *changed) : errno;
  if (error != 0) return os::system_failure("copy " + in_quotes(path), error);
  return format("/proc/self/fd/{}", file.release());
}

// The policy, and rankrun's own options.
Result<cli::Request> read_request(const cli::SrunLine& line, const Environment& caller) {
  const auto parse = [&](cli::Request request) -> Result<cli::Request> {
    std::vector<std::string>& command = request.programs.emplace_back().arguments;
    for (const cli::SrunLine::Component& component : line.components) {
      if (!command.empty() && component.has_command()) command.emplace_back(":");
      command.insert(command.end(), component.command.begin(), component.command.end());
    }
    for (const cli::SrunLine::OwnOption& option : line.own_options) {
      RANKRUN_TRY(cli::apply_option(request, caller, option.name, option.value));
    }
    return request;
  };
  return frontend::request_with_policy(parse, caller);
}

plan::StepKind kind_of_step(const cli::SrunLine& line) {
  if (!line.wants_wire_up) return plan::StepKind::kNotWiredUp;
  return line.replaced_mpi.empty() ? plan::StepKind::kWiredUpByPort : plan::StepKind::kWiredUp;
}

// A step or a job that a rank starts must not reach that rank's wire-up, or take itself for that rank.
Error become(const std::string& command, std::vector<std::string> arguments, Environment environment) {
  arguments.insert(arguments.begin(), command);
  plan::remove_wire_up_of_rank(environment);
  return os::become(command, arguments, environment);
}

}  // namespace

Error become_sbatch(std::vector<std::string> arguments, const Environment& caller) {
  const std::optional<std::string> sbatch = starters::find_real_command(caller, "sbatch");
  if (sbatch) return become(*sbatch, std::move(arguments), caller);
  return {"this sbatch is rankrun, and Slurm's own sbatch was not found in PATH",
          "Keep it on PATH, after rankrun's folder.", kStatusNotFound};
}

Result<> become_srun(std::span<const std::string> arguments, const Environment& caller) {
  if (!caller.get(frontend::kPoolVariable).value_or("").empty()) return {};
  const Result<std::string> srun = starters::find_command({.environment = caller}, "srun");
  const cli::SrunLine line = cli::read_srun_line(arguments, caller, [&](const std::string& option) {
    return srun && srun_takes_next_word(*srun, option, caller);
  });
  if (line.use == cli::SrunLine::Use::kOwnReading) return {};
  if (!srun) {
    return fail("this srun is rankrun, and Slurm's own srun, which makes the step, was not found in PATH",
                "Keep it on PATH, after rankrun's folder. Without Slurm, use rankrun or mpirun.");
  }
  if (line.use == cli::SrunLine::Use::kUnchanged)
    return fail(become(*srun, {arguments.begin(), arguments.end()}, caller));

  Environment before_policy = caller;
  policy::undo_recorded_changes(before_policy);
  RANKRUN_ASSIGN(cli::Request request, read_request(line, before_policy));
  RANKRUN_TRY(frontend::settle_agent_path(request.tree));
  if (request.tree.ports.low == 0) request.tree.ports = ports_of_srun(caller);

  const std::vector<std::string> prefix{request.tree.agent_path, std::string(kTaskFlag)};
  RANKRUN_ASSIGN(cli::SrunCall call,
                 cli::call_with_prefix(line, prefix, caller, [&](const std::string& path) {
                   return copy_configuration(path, prefix);
                 }));
  // These come first, so that --env beats them.
  std::vector<plan::VariableEdit>& edits = request.every_program.edits;
  if (call.job_name) edits.insert(edits.begin(), {"SLURM_JOB_NAME", call.job_name});
  if (!line.replaced_mpi.empty()) edits.insert(edits.begin(), {"SLURM_MPI_TYPE", line.replaced_mpi});

  RANKRUN_ASSIGN(const std::string ticket, start_front_end(request, before_policy, kind_of_step(line)));
  Environment environment = caller;
  environment.set(kTicketVariable, ticket);
  return fail(become(*srun, std::move(call.arguments), std::move(environment)));
}

}  // namespace rankrun::step
