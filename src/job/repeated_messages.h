// Tells a library's new message from one that ranks repeat, so that a warning that a thousand ranks give is
// printed once. Messages are the same if their topics are: the texts differ in host names and pids.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/id_set.h"

namespace rankrun::job {

// Messages of further topics count as new every time.
inline constexpr size_t kMaxTopics = 1024;
inline constexpr size_t kMaxTopicSize = 256;

class RepeatedMessages {
 public:
  enum class Novelty : uint8_t { kNewMessage, kNewRank, kNone };

  // A message with no topic is always new.
  Novelty add(Rank rank, const std::string& topic);
  bool knows(const std::string& topic) const { return topics_.contains(topic); }
  // A line for each topic that other ranks have repeated. It forgets everything.
  std::vector<Error> take_summary();

 private:
  struct Senders {
    Rank first = 0;
    IdSet others;
  };

  std::map<std::string, Senders> topics_;
};

}  // namespace rankrun::job
