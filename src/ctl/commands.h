// rankctl's commands. main calls run(), which finds the command in a table and calls its run_* function with
// the arguments after its name. That prints its result and gives the exit status, or gives an Error for main
// to print. The same table feeds --help, the man page and completion.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "base/error.h"
#include "cli/options.h"

namespace rankrun::ctl {

using Arguments = std::vector<std::string>;

// The options of each command, as Words::parse takes them.
inline constexpr std::string_view kPsOptions = "--json";
inline constexpr std::string_view kStatusOptions = "--ranks= --all --watch --json";
inline constexpr std::string_view kStacksOptions = "--ranks= --full --threads --samples= --json";
inline constexpr std::string_view kSignalOptions = "--ranks= --json";
inline constexpr std::string_view kGdbOptions = "--gdb=";
inline constexpr std::string_view kDiffOptions = "--all --json";
inline constexpr std::string_view kProbeOptions = "--output= --json";
inline constexpr std::string_view kDoctorOptions =
    "--hosts= --hostfile= --wdir= --starter= --ssh= --agent-path= --iface= --port-range= --start-timeout= "
    "--json";
inline constexpr std::string_view kPoolOptions =
    "--hosts= --hostfile= --ppn= --starter= --ssh= --agent-path= --fanout= --iface= --port-range= "
    "--no-direct-links --start-timeout= --lost-timeout= -v";

inline constexpr std::string_view kSweepOptions =
    "--results= --retries= --hosts= --hostfile= --ppn= --starter= --ssh= --agent-path= --fanout= --iface= "
    "--port-range= --no-direct-links --start-timeout= --lost-timeout= -v";
static_assert(kSweepOptions.ends_with(kPoolOptions));

// One row of that table.
struct CommandEntry {
  std::string_view name;
  std::string_view usage;
  std::string_view purpose;
  Result<int> (*run)(const Arguments&);
  std::string_view options;  // none, if the command has a table and a --help of its own
};

std::span<const CommandEntry> commands();
// For --help, the man page and completion. They have no `apply`.
std::vector<cli::Option> described_options(const CommandEntry& command);

// Chooses the command by the first argument.
Result<int> run(const Arguments& arguments);

Result<int> run_ps(const Arguments& arguments);
Result<int> run_status(const Arguments& arguments);
Result<int> run_stacks(const Arguments& arguments);
Result<int> run_signal(const Arguments& arguments);
Result<int> run_kill(const Arguments& arguments);
Result<int> run_gdb(const Arguments& arguments);
// What gdb runs as its connection to the rank. It is not for users.
inline constexpr std::string_view kGdbLinkFlag = "--gdb-link";
Result<int> run_gdb_link(const Arguments& arguments);
Result<int> run_release(const Arguments& arguments);
Result<int> run_diff(const Arguments& arguments);
Result<int> run_probe(const Arguments& arguments);
Result<int> run_doctor(const Arguments& arguments);
Result<int> run_pool(const Arguments& arguments);
Result<int> run_sweep(const Arguments& arguments);
// See sweep/own_pool.h. It is not for users.
Result<int> run_pool_of_sweep(const Arguments& arguments);
Result<int> run_policy(const Arguments& arguments);

}  // namespace rankrun::ctl
