// The packets between an agent and its keeper, which are the same program and so share plain structures.
#pragma once

#include <cstdint>
#include <cstring>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "plan/job_spec.h"
#include "ranks/rank_commands.h"

namespace rankrun::ranks {

// The keeper is forked, so it simply inherits this.
struct KeeperPlan {
  std::string job_id;
  std::vector<Rank> ranks;
  const RankCommands& commands;
  std::function<void(Environment&, Rank)> add_wire_up_variables;
  plan::Streams streams;
  std::string directory;  // removed at the end, if it has been made
  bool keep_strays = false;
  Duration grace{};
};

struct KeeperOrder {
  enum class Kind : uint32_t { kSignal, kTerminate, kKill };
  Kind kind = Kind::kSignal;
  int signal_number = 0;
  bool spares_strays = false;
};

struct KeeperEvent {
  enum class Kind : uint32_t {
    kStarting,    // with the agent's ends of PMI, stdout, stderr if apart, and stdin if it is fed
    kStarted,     // with its pid
    kNotStarted,  // `status` is the job's, and the reason follows as text
    kExited,      // `status` is the wait status
    kWaiting,     // for a good reason; `status` says whether the names that follow are of filters
    kCasualty,    // `status` is its kind, `pid` is 0 unless it is a rank, and its name follows
    kFinished,    // no process or file is left
  };
  Kind kind = Kind::kFinished;
  Rank rank = 0;
  int pid = 0;
  int status = 0;
  int64_t peak_memory_kib = 0;
  int64_t cpu_ms = 0;
};

template <class T>
std::string_view packet_bytes(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

template <class T>
T packet_value(std::string_view bytes) {
  T value;
  bytes.copy(reinterpret_cast<char*>(&value), sizeof value);
  return value;
}

// The keeper's whole life.
[[noreturn]] void run_keeper(const KeeperPlan& plan, int socket);

}  // namespace rankrun::ranks
