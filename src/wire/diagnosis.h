// The messages that look into a running job: for rankctl, --silence-limit, --timeout and --report.
//
// rankctl sends a Query to the front end. If that needs the ranks' state, the front end broadcasts a Survey,
// each host replies with Surveyed, and the front end joins the replies into the JobView of its Answer.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/frame.h"
#include "base/id_set.h"
#include "base/text.h"
#include "wire/isolation.h"
#include "wire/route.h"

namespace rankrun::wire {

using Microseconds = std::chrono::microseconds;

using rankrun::Frame;

// Of a rank's other threads, or of the main threads of its child processes.
struct SideStack {
  bool is_process = false;
  std::vector<Frame> frames;  // outermost first

  void serialize(auto& archive) { archive(is_process, frames); }
};

struct RankStacks {
  std::vector<Frame> main;  // outermost first
  std::string problem;      // why there is none; or, if there is, why it has no Python frames
  std::vector<SideStack> others;

  void serialize(auto& archive) { archive(main, problem, others); }
};

// How far a rank has come, as its PMI or PMIx server sees it.
enum class RankStage : uint8_t { kBeforeInit, kInFence, kRunning, kFinalized, kExited };

// One rank's state at a moment, as its host reports it.
struct RankView {
  Rank rank = 0;
  HostId host = 0;
  int pid = 0;  // 0: never started
  RankStage stage = RankStage::kBeforeInit;
  bool passed_fence = false;
  bool needs_peers = false;  // it is an MPI library, which waits for every rank as it starts
  std::string protocol;

  // Since its host was told to start.
  std::optional<Microseconds> started_at, joined_at, ended_at;
  std::optional<Duration> silent_for;  // none if it has never written

  // With its descendants.
  Duration cpu_time{};
  uint32_t cpu_percent = 0;
  uint64_t memory_kib = 0;  // now; or, once it has exited, the peak of its largest process

  // How it ended, once it has: `code` is the signal if `signaled`, and otherwise what it exited with.
  bool signaled = false;
  int code = 0;

  std::vector<Frame> stack;  // these three as in RankStacks
  std::string stack_problem;
  std::vector<SideStack> side_stacks;
  bool is_stopped = false;  // by a signal or a debugger
  Isolation isolation;      // of an MPI program, in a survey with usage

  // As a shell would report it.
  int exit_status() const { return shell_status(signaled, code); }

  void serialize(auto& archive) {
    archive(rank, host, pid, stage, passed_fence, needs_peers, protocol, started_at, joined_at, ended_at,
            silent_for, cpu_time, cpu_percent, memory_kib, signaled, code, stack, stack_problem, side_stacks,
            is_stopped, isolation);
  }
};

// Asks every host for the state of its ranks.
struct Survey {
  static constexpr Route kRoute = Route::kBroadcast;
  uint64_t request_id = 0;
  bool with_usage = false;             // measure CPU time and memory
  std::optional<Duration> stack_time;  // take stacks, for at most this long
  bool with_side_stacks = false;
  IdSet ranks;                    // none: all
  bool with_last_stacks = false;  // of ranks that have failed by now, under --backtrace

  void serialize(auto& archive) {
    archive(request_id, with_usage, stack_time, with_side_stacks, ranks, with_last_stacks);
  }
};

// One host's reply to the Survey with the same `request_id`.
struct Surveyed {
  static constexpr Route kRoute = Route::kUp;
  HostId host = 0;
  uint64_t request_id = 0;
  std::vector<RankView> ranks;
  void serialize(auto& archive) { archive(host, request_id, ranks); }
};

// Some rank has begun its init.
struct Joined {
  static constexpr Route kRoute = Route::kUpOnce;
  void serialize(auto& /*archive*/) {}
};

// The process ids of a host's ranks, in their order, for debuggers. They come at once if the ranks are held,
// and otherwise only if the job lasts.
struct RankPids {
  static constexpr Route kRoute = Route::kUp;
  HostId host = 0;
  std::vector<int> pids;

  void serialize(auto& archive) { archive(host, pids); }
};

// Lets ranks run that have been held since their start.
struct LetGo {
  static constexpr Route kRoute = Route::kBroadcast;

  void serialize(auto& /*archive*/) {}
};

// One step of a session between gdb and a gdbserver that is attached to a rank. See inspect/debug_sessions.h.
struct DebugStep {
  enum class Kind : uint8_t { kCheck, kOpen, kSend, kReceive, kClose };

  Kind kind = Kind::kCheck;
  Rank rank = 0;
  std::string session;  // chosen by rankctl
  std::string bytes;

  void serialize(auto& archive) { archive(kind, rank, session, bytes); }
};

struct DebugCall {
  static constexpr Route kRoute = Route::kToHost;
  HostId to = 0;
  uint64_t request_id = 0;
  DebugStep step;

  void serialize(auto& archive) { archive(to, request_id, step); }
};

// An error without a message is the session's end. For kCheck, `bytes` is the machine's identity.
struct DebugReply {
  static constexpr Route kRoute = Route::kUp;
  uint64_t request_id = 0;
  std::optional<Error> error;
  std::string bytes;

  void serialize(auto& archive) { archive(request_id, error, bytes); }
};

// A request of rankctl's. It reaches the front end directly, or through the agent on rankctl's host.
struct Query {
  static constexpr Route kRoute = Route::kUp;
  enum class Kind : uint8_t { kSummary, kStatus, kStacks, kSignal, kKill, kRelease, kDebug };
  Kind kind = Kind::kSummary;
  IdSet ranks;  // none: the whole job
  int signal_number = 0;
  HostId from = 0;  // that agent's host, to which the Answer goes
  uint64_t request_id = 0;
  bool with_side_stacks = false;
  DebugStep debug;

  void serialize(auto& archive) {
    archive(kind, ranks, signal_number, from, request_id, with_side_stacks, debug);
  }
};

// A job's state at a moment, from which views/ makes text and JSON.
struct JobView {
  std::string id;
  std::string parent;  // the job that spawned it, if one did
  std::string command;
  std::string launch_host;
  int pid = 0;  // of the front end
  std::string state;
  uint32_t size = 0;
  Duration elapsed{};
  std::string host_names;  // of the whole tree, folded
  IdSet hosts;
  IdSet unanswered;  // hosts that did not reply to the Survey in time
  std::vector<RankView> ranks;
  uint32_t attempt = 0;  // these three as in plan::JobSpec
  uint32_t restarts = 0;
  IdSet spares;
  IdSet dead_ranks;  // that the job has gone on without
  std::string name;  // of --name; empty for a spawned job

  void serialize(auto& archive) {
    archive(id, parent, command, launch_host, pid, state, size, elapsed, host_names, hosts, unanswered, ranks,
            attempt, restarts, spares, dead_ranks, name);
  }
};

// A pool's state at a moment.
struct PoolView {
  struct Host {
    uint32_t slots = 0;  // 0: it has been lost
    uint64_t free_slots = 0;
    uint64_t gpus = 0;
    uint64_t free_gpus = 0;
    void serialize(auto& archive) { archive(slots, free_slots, gpus, free_gpus); }
  };
  struct Job {
    std::string id;
    std::string command;
    uint32_t ranks = 0;
    uint64_t gpus = 0;
    IdSet hosts;         // none while it waits
    Duration elapsed{};  // of its run or its wait
    void serialize(auto& archive) { archive(id, command, ranks, gpus, hosts, elapsed); }
  };
  std::vector<Host> hosts;  // by id
  std::vector<Job> running;
  std::vector<Job> waiting;  // in the order of asking

  void serialize(auto& archive) { archive(hosts, running, waiting); }
};

// The front end's reply to the Query with the same `request_id`.
struct Answer {
  static constexpr Route kRoute = Route::kToHost;
  HostId to = 0;
  uint64_t request_id = 0;
  std::optional<Error> error;
  JobView job;
  std::string bytes;  // of a DebugReply

  PoolView pool;  // from a pool, for which `job` gives only the command and the hosts

  void serialize(auto& archive) { archive(to, request_id, error, job, bytes, pool); }
};

}  // namespace rankrun::wire
