#include "job/message_filter.h"

#include <utility>

#include "base/text.h"

namespace rankrun::job {

bool MessageFilter::add(wire::LibraryMessage message) {
  constexpr size_t kOverhead = 128;
  if (repeats_.knows(message.topic)) {
    // The front end has had the text, and only counts the rank.
    message.text.clear();
    const auto novelty = repeats_.add(message.rank, message.topic);
    if (novelty == RepeatedMessages::Novelty::kNewRank) send_(std::move(message));
    return true;
  }
  const size_t cost = message.topic.size() + message.text.size() + kOverhead;
  if (cost > ration_) {
    if (!has_refused_) {
      has_refused_ = true;
      send_({.rank = message.rank,
             .text = render({format("rank {}'s host is past the limit of {} MiB of messages by PMIx_Log, and "
                                    "refuses those that do not fit",
                                    message.rank, kMessageRation >> 20)})});
    }
    return false;
  }
  ration_ -= cost;
  repeats_.add(message.rank, message.topic);
  send_(std::move(message));
  return true;
}

}  // namespace rankrun::job
