// What an agent and the keeper of one of its jobs say to each other, over a socket pair. These messages never
// cross the tree. In order:
//
//   agent                        keeper
//   forks the keeper             KeeperPrepared
//   StartRanks                   RankStarting and RankStarted for each rank, or RankNotStarted
//   Signal, End, MakeFiles, ...  RankExited, FilesMade, Lingering, Casualty
//                                KeeperFinished
#pragma once

#include "plan/job_paths.h"
#include "wire/messages.h"

namespace rankrun::wire {

struct StartRanks {
  plan::BindingAgreement agreement;
  Environment wire_up_variables;  // that lead a rank to its PMIx server

  void serialize(auto& archive) { archive(agreement, wire_up_variables); }
};

// Asks for the job's directory, with this text as its topology file. Answered by FilesMade.
struct MakeFiles {
  std::string topology;

  void serialize(auto& archive) { archive(topology); }
};

// Files in /dev/shm that the agent has seen the ranks map, as ranks::Segments writes them.
struct SegmentsSeen {
  std::string record;

  void serialize(auto& archive) { archive(record); }
};

// The ranks may run for this much longer. Unless another comes by then, they are stopped until one does.
struct Lease {
  Duration time{};

  void serialize(auto& archive) { archive(time); }
};

using KeeperOrder = std::variant<StartRanks, Signal, End, MakeFiles, SegmentsSeen, Lease, LetGo>;

// Whether the job can run here, and what the agent must know of it without touching a file.
struct KeeperPrepared {
  Prepared prepared;      // for the front end
  std::string directory;  // where the job's own would be made
  // The work of rules with agent scope.
  std::vector<plan::Change> agent_changes;
  std::vector<plan::LimitChange> agent_limits;
  std::vector<std::string> mpi_libraries;  // that each program links; empty for none
  std::vector<IdSet> rank_cpus;            // by local rank; empty for one that is not bound
  bool has_hooks = false;

  void serialize(auto& archive) {
    archive(prepared, directory, agent_changes, agent_limits, mpi_libraries, rank_cpus, has_hooks);
  }
};

// It carries the agent's ends of the rank's PMI socket, its stdout, its stderr if that is apart, and its
// stdin if that is fed. They come before the rank starts, so that its output outlasts a keeper that is
// killed.
struct RankStarting {
  Rank rank = 0;

  void serialize(auto& archive) { archive(rank); }
};

struct RankStarted {
  Rank rank = 0;
  int pid = 0;

  void serialize(auto& archive) { archive(rank, pid); }
};

// No later rank is started either.
struct RankNotStarted {
  Rank rank = 0;
  Error error;

  void serialize(auto& archive) { archive(rank, error); }
};

struct RankExited {
  Rank rank = 0;
  int pid = 0;
  int wait_status = 0;
  uint64_t peak_memory_kib = 0;
  Duration cpu_time{};
  uint64_t input_used = 0;  // if its stdin was a plan::InputFile

  void serialize(auto& archive) { archive(rank, pid, wait_status, peak_memory_kib, cpu_time, input_used); }
};

// Someone other than rankrun has stopped a rank.
struct RankStopped {
  void serialize(auto& /*archive*/) {}
};

// It carries the reading end of a pipe that a process of the rank writes to, and whose reader has been
// killed.
struct PipeRescued {
  Rank rank = 0;

  void serialize(auto& archive) { archive(rank); }
};

struct FilesMade {
  std::optional<Error> problem;
  plan::JobPaths paths;

  void serialize(auto& archive) { archive(problem, paths); }
};

// No process or file of the job is left.
struct KeeperFinished {
  void serialize(auto& /*archive*/) {}
};

// A Lingering without names only shows that the keeper is waiting for a good reason, such as an epilog.
using KeeperEvent =
    std::variant<KeeperPrepared, RankStarting, RankStarted, RankNotStarted, RankExited, PipeRescued,
                 FilesMade, Lingering, Casualty, RankError, RankStopped, KeeperFinished>;

std::string encode_order(const KeeperOrder& order);
std::string encode_event(const KeeperEvent& event);
Result<KeeperOrder> decode_order(std::string_view bytes);
Result<KeeperEvent> decode_event(std::string_view bytes);

}  // namespace rankrun::wire
