// An srun command line that is to be handed to Slurm's own srun, with rankrun put before each program.
//
// That takes little knowledge of the options: which of them take the next word, and the few that change how
// the program is started. What they mean, and whether they are valid, is left to Slurm.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/environment.h"
#include "base/error.h"

namespace rankrun::cli {

struct SrunLine {
  enum class Use : uint8_t {
    kStep,        // the real srun makes a step, and rankrun serves its tasks
    kUnchanged,   // rankrun can add nothing
    kOwnReading,  // an option needs rankrun to start the ranks itself: see dialect_srun.cc
  };
  // A part of the line between colons.
  struct Component {
    std::vector<std::string> options;  // without rankrun's own
    std::vector<std::string> command;  // empty where it shares another component's
    bool has_job_name = false;
    bool is_multi_prog = false;  // the command's first word is a file that lists the programs

    bool has_command() const { return !command.empty(); }
  };
  struct OwnOption {
    std::string name;
    std::optional<std::string> value;
  };

  Use use = Use::kStep;
  std::vector<Component> components;
  std::vector<OwnOption> own_options;
  bool wants_wire_up = true;
  std::string replaced_mpi;  // the plugin that was asked for, if rankrun takes its place
};

// The arguments for srun, if this command is one: by its name, or by a leading --dialect.
std::optional<std::span<const std::string>> arguments_of_srun(std::string_view invoked_as,
                                                              std::span<const std::string> arguments);

// Asked about a long option that is in no table here, such as a plugin's.
using TakesNextWord = std::function<bool(const std::string& option)>;

SrunLine read_srun_line(std::span<const std::string> arguments, const Environment& caller,
                        const TakesNextWord& takes_next_word);

// Gives the path of a copy of a --multi-prog file that has been through with_prefix().
using CopyConfiguration = std::function<Result<std::string>(const std::string& path)>;

struct SrunCall {
  std::vector<std::string> arguments;
  // Slurm names a step after its program, so the step is given that name, which Slurm then passes to the
  // tasks as the job's. This is the value to put back.
  std::optional<std::string> job_name;
};

// What to give the real srun so that each task runs `prefix` followed by its command.
Result<SrunCall> call_with_prefix(const SrunLine& line, const std::vector<std::string>& prefix,
                                  const Environment& caller, const CopyConfiguration& copy);
// The same for the text of a --multi-prog file.
Result<std::string> with_prefix(std::string_view configuration, const std::vector<std::string>& prefix);

}  // namespace rankrun::cli
