#include "job/repeated_messages.h"

#include <utility>

#include "base/text.h"

namespace rankrun::job {

RepeatedMessages::Novelty RepeatedMessages::add(Rank rank, const std::string& topic) {
  const auto known = topics_.find(topic);
  if (known == topics_.end()) {
    if (!topic.empty() && topic.size() <= kMaxTopicSize && topics_.size() < kMaxTopics)
      topics_[topic].first = rank;
    return Novelty::kNewMessage;
  }
  Senders& senders = known->second;
  if (rank == senders.first || senders.others.contains(rank)) return Novelty::kNone;
  senders.others.add(rank);
  return Novelty::kNewRank;
}

std::vector<Error> RepeatedMessages::take_summary() {
  std::vector<Error> lines;
  for (const auto& [topic, senders] : std::exchange(topics_, {})) {
    if (senders.others.empty()) continue;
    lines.push_back(
        {format("{} {} had the same message as rank {} ({})", senders.others.size() == 1 ? "rank" : "ranks",
                printable(senders.others.text()), senders.first, printable(topic))});
  }
  return lines;
}

}  // namespace rankrun::job
