// What hosts tell the front end about how a job's processes end, and about what a scheduler does to them.
//
// A rank may leave processes behind. A filter is one that still reads what the rank wrote, such as `tee` or
// `gzip`, and is given time to finish. Any other is a leftover.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/id_set.h"
#include "wire/route.h"

namespace rankrun::wire {

// The answer to End, which shows that the host could still be reached.
struct EndHeard {
  static constexpr Route kRoute = Route::kUp;
  IdSet hosts;
  void serialize(auto& archive) { archive(hosts); }
};

// The host's ranks have gone, and these processes are being waited for.
struct Lingering {
  static constexpr Route kRoute = Route::kUp;
  HostId host = 0;
  std::vector<std::string> names;
  bool are_filters = false;  // otherwise leftovers, which have only the grace time

  void serialize(auto& archive) { archive(host, names, are_filters); }
};

// A process whose end the user must be told of. It travels in Ended.
struct Casualty {
  enum class Kind : uint8_t {
    kLeftover,     // a rank left it behind
    kFilter,       // it was still reading what a rank wrote
    kUnfinished,   // its grace ran out
    kStuck,        // it could not be killed
    kLeftRunning,  // a filter that --keep-strays spares, and whose output nobody reads any more
  };
  Kind kind = Kind::kLeftover;
  std::string name;
  std::optional<Rank> rank;  // if it is a rank's own process

  void serialize(auto& archive) { archive(kind, name, rank); }
};

// An agent has been sent SIGTERM or SIGHUP, and so perhaps have its ranks.
struct Terminated {
  static constexpr Route kRoute = Route::kUp;
  bool by_scheduler = false;
  HostId host = 0;

  void serialize(auto& archive) { archive(by_scheduler, host); }
};

// What a rank has put in its TORCHELASTIC_ERROR_FILE.
struct RankError {
  static constexpr Route kRoute = Route::kUp;
  Rank rank = 0;
  int64_t written_at_ms = 0;  // since 1970, by its host's clock
  std::string text;

  void serialize(auto& archive) { archive(rank, written_at_ms, text); }
};

// The scheduler is about to stop an agent with its ranks, or has continued it. It is sent for each job, and
// once for the link to the parent.
struct Suspension {
  static constexpr Route kRoute = Route::kUp;
  bool has_begun = false;

  void serialize(auto& archive) { archive(has_begun); }
};

}  // namespace rankrun::wire
