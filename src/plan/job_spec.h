// Everything that an agent needs to start its ranks. Every host gets the same one.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/environment.h"
#include "base/text.h"
#include "plan/binding_request.h"
#include "plan/copies.h"
#include "plan/layout.h"
#include "plan/policy_input.h"
#include "plan/slot_claim.h"

namespace rankrun::plan {

// --env and --unset.
struct VariableEdit {
  std::string name;
  std::optional<std::string> value;  // none: remove it

  bool operator==(const VariableEdit&) const = default;
  void serialize(auto& archive) { archive(name, value); }
};

struct Program {
  std::vector<std::string> arguments;  // the program's name first
  std::string directory;               // absolute
  std::vector<VariableEdit> edits;
  uint32_t rank_count = 0;

  void serialize(auto& archive) { archive(arguments, directory, edits, rank_count); }
};

struct SoftLimit {
  int resource = 0;  // RLIMIT_*
  uint64_t value = 0;
  bool is_changed_in_pool = false;  // since the pool's agents were started

  void serialize(auto& archive) { archive(resource, value, is_changed_in_pool); }
};

// What a plain command would inherit from the caller.
struct Inheritance {
  Environment environment;
  uint32_t umask = 022;
  std::vector<SoftLimit> limits;
  std::string user;

  void serialize(auto& archive) { archive(environment, umask, limits, user); }
};

// Where agents put output themselves if a scheduler kills the front end before the ranks. All are patterns.
struct RescueFiles {
  std::string output;  // absolute; empty where the stream does not lead to a file
  std::string errors;
  std::string label;

  void serialize(auto& archive) { archive(output, errors, label); }
};

// The plain file that is the caller's stdin. A host that has the very same file lets its ranks open it, so
// that they can seek in it as a plain command could, and nothing need be forwarded.
struct InputFile {
  std::string path;
  uint64_t offset = 0;  // where the caller has got to
  // What shows that it is the same.
  uint64_t inode = 0;
  uint64_t size = 0;
  int64_t modified_ns = 0;

  bool operator==(const InputFile&) const = default;
  void serialize(auto& archive) { archive(path, offset, inode, size, modified_ns); }
};

struct Streams {
  IdSet input_ranks;
  bool input_inherited = false;  // the reading rank takes the front end's own descriptor
  bool output_terminal = false;
  bool error_terminal = false;
  bool merged = false;  // both go to one place, so one descriptor serves both and keeps their order
  uint16_t terminal_rows = 0;
  uint16_t terminal_columns = 0;
  std::string caller_socket;  // see ranks/caller_descriptors.h
  RescueFiles rescue;
  std::optional<InputFile> input_file;
  // Each rank's stream goes, as it is, to a file of its own, which its host may ask to write: see
  // wire::FileWish.
  bool output_has_own_file = false;
  bool errors_have_own_file = false;

  void serialize(auto& archive) {
    archive(input_ranks, input_inherited, output_terminal, error_terminal, merged, terminal_rows,
            terminal_columns, caller_socket, rescue, input_file, output_has_own_file, errors_have_own_file);
  }
};

// Which of an agent's own variables are the scheduler's word for that node, and so beat the caller's.
struct NodeVariables {
  std::vector<std::string> patterns;
  // The starter hands the agent the caller's environment, so whatever differs there was changed on the node.
  bool follows_changes = false;
  std::vector<std::string> withheld;  // patterns for what it is not handed
  // The first of these that is set counts the job's CPUs there, where the allocation does not.
  std::vector<std::string> cpu_count_names;

  void serialize(auto& archive) { archive(patterns, follows_changes, withheld, cpu_count_names); }
};

struct GraceTime {
  Duration time = std::chrono::seconds(3);
  bool is_chosen = false;  // by the user or the site, and so it holds whatever ends the job

  void serialize(auto& archive) { archive(time, is_chosen); }
};

// Whether a job's ranks are the tasks of a step that Slurm's own srun has made, and so not started by
// rankrun.
enum class StepKind : uint8_t {
  kNone,
  kWiredUp,        // as --mpi has asked, so PMI is on a descriptor that the task inherits
  kWiredUpByPort,  // with no --mpi a task may run many MPI programs, and each connects to a port for PMI
  kNotWiredUp,     // --mpi has asked for no wire-up, or for one that rankrun does not serve
};

// Where another launcher treats running ranks differently from rankrun, and its scripts rely on that.
struct Conventions {
  bool signals_process_groups = false;  // a signal that is passed on reaches a wrapper's children too
  bool forgives_plain_exits = false;    // a rank's failing status ends the job only between init and finalize
  bool allows_unfinalized = false;      // a rank may exit 0 without finalizing

  void serialize(auto& archive) { archive(signals_process_groups, forgives_plain_exits, allows_unfinalized); }
};

// Whether MPI ranks go on without one that has died, and how they are told.
enum class Tolerance : uint8_t {
  kNone,
  kUlfm,   // by a PMIx event. A death, or the loss of a host, is then no failure of the job
  kHydra,  // by SIGUSR1 and the key PMI_dead_processes
};

struct JobSpec {
  std::string id;
  std::string parent_id;          // of the job that spawned it, if one did
  Rank parent_rank = 0;           // that asked for the spawn
  uint32_t rank_offset = 0;       // how many ranks the launch's earlier jobs have
  std::vector<Program> programs;  // each takes the next `rank_count` ranks
  Layout layout;
  std::string host_names;  // of layout.nodes(), folded
  Inheritance inherited;
  std::string starter;
  std::string scheduler;  // whose allocation this is; empty outside one
  NodeVariables node_variables;
  PolicyInput policy;
  BindingRequest binding;
  std::vector<SlotShare> shares;          // in a pool: its slots, which decide its CPUs
  std::vector<SlotShare> spawn_shares;    // spawned outside a pool: its slots, beside its parent's
  std::vector<VariableEdit> preset_keys;  // what the job finds in its PMI key-value space
  Streams streams;
  CopyRequest copies;
  std::string fabric_key;  // 16 hex digits, a dash, 16 hex digits
  uint32_t universe_size = 0;
  // An mpiexec's word in place of that number, for the PMI clients. -1: there is no limit.
  std::optional<int32_t> stated_universe;
  bool tells_host_name = false;  // to MPICH, which then listens at the address of the name that the user gave
  GraceTime grace;
  Conventions conventions;
  bool keep_going = false;
  bool keep_strays = false;
  bool keeps_records = false;  // hosts report each rank's times and memory at the end
  bool only_inspect = false;   // no rank will start: --explain, --dry-run
  bool is_held = false;        // ranks start stopped, and run once they are let go
  bool takes_backtrace = false;
  StepKind step = StepKind::kNone;

  uint32_t attempt = 0;         // how many came before this one
  uint32_t restarts = 0;        // the most that the launch may make
  IdSet spares;                 // hosts that are held back
  bool is_spare_check = false;  // a copy of the job with spares in its layout, which is only inspected
  Tolerance tolerance = Tolerance::kNone;
  // If set: a host that is cut off for this long is lost, and has ended its ranks by then. See
  // job/link_watch.h.
  std::optional<Duration> strict_timeout;

  bool has_restarts_left() const { return attempt < restarts; }

  bool is_step() const { return step != StepKind::kNone; }
  bool is_wired_up() const { return step != StepKind::kNotWiredUp; }
  bool has_pmi_ports() const { return step == StepKind::kWiredUpByPort; }

  // What PMI answers for MPI_UNIVERSE_SIZE.
  int64_t pmi_universe() const {
    return stated_universe ? int64_t{*stated_universe} : int64_t{universe_size};
  }

  // The index of the program that `rank` runs.
  uint32_t program_of(Rank rank) const {
    uint32_t index = 0;
    for (; rank >= programs[index].rank_count; ++index) rank -= programs[index].rank_count;
    return index;
  }

  Rank first_rank_of(uint32_t program) const {
    Rank first = 0;
    for (uint32_t index = 0; index < program; ++index) first += programs[index].rank_count;
    return first;
  }

  void serialize(auto& archive) {
    archive(id, parent_id, parent_rank, rank_offset, tells_host_name, programs, layout, host_names, inherited,
            starter, scheduler, node_variables, policy, binding, shares, spawn_shares, preset_keys, streams,
            fabric_key, universe_size, stated_universe, grace, conventions, keep_going, keep_strays,
            keeps_records, only_inspect, step, attempt, restarts, spares, is_spare_check, tolerance,
            strict_timeout, is_held, takes_backtrace, copies);
  }
};

}  // namespace rankrun::plan
