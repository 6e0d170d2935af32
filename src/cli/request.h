// What the user asked for, whichever dialect it was spelled in. cli/command_line.h makes a Request, and the
// front end plans a launch from it. It holds only what was said: an empty or absent field leaves the choice
// to the planning.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "base/text.h"
#include "cli/diagnosis_request.h"
#include "cli/job_size.h"
#include "cli/mpi_installation.h"
#include "cli/policy_request.h"
#include "plan/host_rounds.h"
#include "plan/job_spec.h"
#include "plan/join_settings.h"
#include "plan/open_mpi_rules.h"
#include "plan/placement.h"
#include "plan/restart_rules.h"
#include "plan/tree_settings.h"

namespace rankrun::cli {

struct HostSource {
  std::string text;  // a list, or a file's name
  bool is_file = false;
};

// One of the job's programs: a part of the command line between colons.
struct ProgramRequest {
  std::vector<std::string> arguments;
  std::optional<uint32_t> rank_count;
  std::string directory;
  std::vector<plan::VariableEdit> edits;
  // Patterns for the only variables that it inherits, beside a few that every program needs.
  std::optional<std::vector<std::string>> inherited;
  std::vector<HostSource> hosts;  // if each program has its own
};

// A line of srun's --multi-prog file.
struct ProgramRule {
  IdSet ranks;                         // empty: all that are left
  std::vector<std::string> arguments;  // with %t for the rank, %o for its offset in `ranks`, and %%
};

// Which ranks read rankrun's stdin.
struct InputChoice {
  enum class Kind : uint8_t { kOneRank, kAll, kNone };
  Kind kind = Kind::kOneRank;
  Rank rank = 0;
  IdSet others;  // lower ranks that read it too
};

// What PMI's clients are told is MPI_UNIVERSE_SIZE.
struct UniverseChoice {
  enum class Kind : uint8_t {
    kCapacity,     // the slots that spawns may fill
    kUnlimited,    // the attribute is not set
    kListedSlots,  // the hosts' counts, whatever the ranks per host
    kOneRound,     // the ranks in one round over the hosts
    kGiven,
  };
  Kind kind = Kind::kCapacity;
  uint32_t size = 0;
};

// What mpiexec's options add to a -bind-to, whether that is an option or a host's own "binding=".
struct HydraBindingGuides {
  std::optional<plan::UnitGroup> map_by;
  std::string unreadable_map_by;
  plan::MemoryBinding memory = plan::MemoryBinding::kNone;
};

struct Request {
  enum class Action : uint8_t { kLaunch, kHelp, kVersion };
  Action action = Action::kLaunch;
  std::string help_topic;  // printed in place of the usual help

  std::string dialect;                // empty: rankrun's own
  MpiInstallation installation;       // whose mpirun or mpiexec this stands in for
  std::vector<std::string> warnings;  // printed before the launch; see action::warn()

  std::string name;  // for messages, and for the results of a sweep
  std::vector<ProgramRequest> programs;
  ProgramRequest every_program;            // what holds for each, unless it says otherwise
  std::vector<ProgramRule> program_rules;  // if any, they give the one program its arguments for each rank

  std::optional<uint32_t> umask;  // in place of the caller's
  std::string memory_kinds;       // MPI's "mpi_memory_alloc_kinds"
  plan::CopyRequest copies;

  // Where ranks run.
  std::vector<HostSource> hosts;
  std::optional<uint32_t> ranks_per_host;
  bool oversubscribe = false;
  plan::Mapping mapping;
  bool is_mapping_given = false;  // by rankrun's own option, which beats a Slurm job's --distribution
  std::optional<plan::RoundRules> rounds;  // mpiexec's, which make the turns of `mapping`
  UniverseChoice universe;
  plan::BindingRequest binding;
  std::optional<HydraBindingGuides> hydra_guides;  // none: rankrun's own --bind beats a host's binding
  std::optional<plan::open_mpi::Rules> open_mpi;   // if set, these place the ranks, and not `mapping`
  std::vector<HostSource> default_hosts;           // with those rules: for a job that has no others
  // Made to the caller's variables before the allocation is read from them.
  std::vector<plan::VariableEdit> allocation_edits;

  // Input and output.
  InputChoice input;
  std::string output_pattern;
  std::string error_pattern;
  std::string label;  // a pattern for the start of each line
  bool errors_to_output = false;
  bool append_to_files = false;
  bool prints_filed_output = false;  // what goes to files goes to stdout and stderr too
  bool line_buffered = false;
  // A sweep runs many launches in one process, and gives each two files as its stdout and stderr.
  bool is_in_sweep = false;
  std::array<int, 2> standard_fds{1, 2};

  // How the job ends.
  std::optional<Duration> timeout;
  std::optional<Duration> queue_timeout;
  plan::GraceTime grace;
  plan::Conventions conventions;
  std::vector<int> more_signals;  // to pass on to the ranks, besides USR1 and USR2
  bool keep_going = false;
  bool keep_strays = false;
  plan::RestartRules restarts;
  bool is_fault_tolerant = false;
  bool tells_of_deaths = false;  // with `keep_going`, as Hydra does
  bool tells_host_name = false;  // see plan::JobSpec

  // How other hosts are reached.
  std::string starter;
  plan::JoinSettings join;
  bool is_for_pool = false;  // the hosts are for the jobs of a pool, whose policies are not yet known
  std::vector<std::string> ssh_command;
  std::vector<std::string> starter_arguments;  // more words for the starter's command
  plan::TreeSettings tree;                     // all but the start method, which the starter gives
  bool is_fanout_chosen = false;               // these two by the user or the site
  bool is_lost_timeout_chosen = false;

  bool verbose = false;
  bool dry_run = false;
  bool json = false;

  PolicyRequest policy;
  DiagnosisRequest diagnosis;

  JobSize size;  // of all that has been read
};

}  // namespace rankrun::cli
