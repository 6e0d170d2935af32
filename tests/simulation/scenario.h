// What a simulated launch is given, and what is observed of it.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/id_set.h"
#include "base/text.h"
#include "plan/restart_rules.h"

namespace rankrun::simulation {

struct Step {
  enum class Kind : uint8_t { kSleep, kWrite, kInit, kFence, kFinalize, kSpawn, kAbort, kExit, kHang };
  Kind kind = Kind::kExit;
  int amount = 0;  // milliseconds, bytes, a code, or a place in Scenario::spawns
};

struct Script {
  std::vector<Step> steps;                  // the last is kAbort, kExit or kHang
  std::optional<Duration> crashes_after{};  // of SIGSEGV, wherever it then is
  bool ignores_term = false;
};

enum class Reach : uint8_t { kAnswers, kRefusesAgents, kStallsAgents, kRefusesAll, kStallsAll };

struct HostPlan {
  uint32_t ranks = 1;
  Reach reach = Reach::kAnswers;
  bool lacks_program = false;
};

// A job that some rank spawns. The rank waits for the answer, and goes on whatever that is.
struct SpawnPlan {
  std::vector<HostPlan> hosts;  // as many as the first job's; their reach does not count
  std::vector<Script> scripts;
  bool is_from_mpi = false;
};

struct Accident {
  enum class Kind : uint8_t { kCutHost, kKillAgent, kKillFrontEnd, kSignal, kClosePipe };
  Kind kind = Kind::kSignal;
  Instant at{};
  int subject = 0;  // a host or a signal
};

// What things take, for an estimate of a launch's time. An agent does one thing at a time.
struct Pace {
  Duration login{};                     // from running ssh to the agent's answer
  std::chrono::microseconds spawn{};    // of one rank
  std::chrono::microseconds message{};  // at each end of a link
  uint64_t bytes_per_microsecond = 1;   // the same, to seal and send or to receive and open
};

struct Scenario {
  uint64_t seed = 0;
  std::vector<HostPlan> hosts;
  std::vector<Script> scripts;  // dealt to the ranks in turn
  std::vector<Accident> accidents;
  bool front_end_is_host = false;  // host 0
  bool keep_going = false;
  uint32_t fanout = 16;
  Duration most_delay{1};  // of a message on a link
  Duration grace = std::chrono::seconds(3);
  Duration start_timeout = std::chrono::seconds(60);
  Duration lost_timeout = std::chrono::seconds(120);
  std::optional<Duration> timeout;
  Instant reader_starts_at{};
  size_t reader_bytes_per_turn = size_t{1} << 30;
  bool counts_bytes = false;
  std::optional<Pace> pace;   // none: delays are random, and work takes no time
  Duration open_time{};       // of the files of each job's output
  bool report_hangs = false;  // its file system never answers

  // With restarts, `scripts` are those of the first `failing_attempts`, and the ranks of any later one
  // succeed.
  plan::RestartRules restarts;  // the spares are the last of `hosts`, and have no ranks
  uint32_t failing_attempts = 0;
  std::vector<SpawnPlan> spawns;

  // Of each host. With these, the launch runs in a pool, and waits for slots on the hosts where it has ranks.
  std::optional<uint32_t> pool_slots;
  // Launches that ask the same pool before this one. What they say of the hosts and links does not count.
  std::vector<Scenario> neighbours;
};

inline constexpr size_t kFenceBytesPerRank = 16;
inline constexpr int kLargestWrite = 64 << 10;

// A stream of output, reduced to what shows a lost, repeated or reordered piece.
struct Digest {
  uint64_t bytes = 0;
  uint64_t hash = 0;

  void add(const std::string& piece) {
    bytes += piece.size();
    hash = hash * 1'000'003 + piece.size() * 256 + static_cast<unsigned char>(piece.front());
  }
  bool operator==(const Digest&) const = default;
};

struct RankRecord {
  enum class Fate : uint8_t { kNone, kExited, kCrashed, kAborted, kEndedByLauncher };
  HostId host = 0;
  size_t job = 0;  // 0 for the first, and then one for each of Scenario::spawns
  Fate fate = Fate::kNone;
  bool has_joined = false;
  bool is_between_init_and_finalize = false;
  int code = 0;
  int warnings = 0;  // SIGUSR1s received
  std::optional<Instant> started_at;
  Instant ended_at = Instant::max();
  uint64_t end_order = 0;
  std::vector<Instant> fences_entered_at;
  Digest written;
  Digest delivered;
};

struct HostRecord {
  std::optional<HostId> parent;  // none: the front end
  std::optional<Instant> lost_at;
  bool was_cut = false;
  std::optional<Instant> prepared_at;
};

struct Traffic {
  uint64_t messages = 0;
  uint64_t bytes = 0;  // only with Scenario::counts_bytes

  bool operator==(const Traffic&) const = default;
};

struct Outcome {
  std::optional<int> status;  // none: the front end was killed, or never finished
  Instant exited_at = Instant::max();
  std::string said;
  std::string last_wait;          // that was shown
  std::vector<RankRecord> ranks;  // of the first job, and of each spawned one that began to start
  std::vector<HostRecord> hosts;
  std::vector<Outcome> neighbours;  // only their status, words, ranks and hosts
  size_t agents_left = 0;
  size_t wrong_fences = 0;          // completed without every rank's data
  size_t attempts = 0;              // that have started a rank
  size_t overlapping_attempts = 0;  // times that a rank started while one of another attempt ran
  bool has_last_attempt_succeeded = false;

  Traffic traffic;  // on every link between hosts
  Traffic fence_traffic;
  Traffic front_end_traffic;
  size_t plan_bytes = 0;  // the largest Prepare
  size_t most_links = 0;  // of any agent or the front end, its parent's included
  int64_t most_queued_per_link = 0;
  size_t most_reader_backlog = 0;
  size_t front_end_heap_before_ranks = 0;
  size_t front_end_heap = 0;
};

// The same scenario always gives the same outcome.
Outcome run(const Scenario& scenario);

// A few hosts and ranks, and some of everything that can go wrong.
Scenario random_scenario(uint64_t seed);
// The same, and its ranks spawn jobs.
Scenario random_spawn_scenario(uint64_t seed);
// Up to three such launches, in one pool.
Scenario random_pool_scenario(uint64_t seed);
// A launch with restarts and spares, whose ranks fail and whose hosts are lost.
Scenario random_restart_scenario(uint64_t seed);

// Each promise that the run broke. It reads only the records, and shares no code with src/job.
std::vector<std::string> broken_promises(const Scenario& scenario, const Outcome& outcome);

inline constexpr uint32_t kCostRanksPerHost = 100;
// docs/performance.md says where these come from.
inline constexpr Pace kAssumedPace{Duration(250), std::chrono::microseconds(400),
                                   std::chrono::microseconds(20), 250};
inline constexpr Pace kMeasuredPace{Duration(250), std::chrono::microseconds(600),
                                    std::chrono::microseconds(30), 1100};
// Every rank joins, passes one fence, finalizes and exits.
Scenario cost_scenario(uint32_t hosts, const Pace& pace = kAssumedPace);

}  // namespace rankrun::simulation
