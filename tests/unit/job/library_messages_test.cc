#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "job/message_filter.h"
#include "job/repeated_messages.h"

namespace rankrun::job {
namespace {

using Novelty = RepeatedMessages::Novelty;
using testing::ElementsAre;
using testing::Field;

TEST(RepeatedMessages, OnlyTheFirstOfATopicIsNew) {
  RepeatedMessages messages;
  EXPECT_EQ(messages.add(2, "a"), Novelty::kNewMessage);
  EXPECT_EQ(messages.add(2, "a"), Novelty::kNone);
  EXPECT_EQ(messages.add(0, "a"), Novelty::kNewRank);
  EXPECT_EQ(messages.add(0, "a"), Novelty::kNone);
  EXPECT_EQ(messages.add(0, "b"), Novelty::kNewMessage);
}

TEST(RepeatedMessages, TheSummaryNamesTheOtherRanksOnce) {
  RepeatedMessages messages;
  for (Rank rank = 0; rank < 64; ++rank) messages.add(rank, "all");
  for (const Rank rank : {5U, 3U}) messages.add(rank, "pair");
  for (const Rank rank : {7U, 7U}) messages.add(rank, "alone");
  EXPECT_THAT(messages.take_summary(),
              ElementsAre(Field(&Error::message, "ranks 1-63 had the same message as rank 0 (all)"),
                          Field(&Error::message, "rank 3 had the same message as rank 5 (pair)")));
  EXPECT_TRUE(messages.take_summary().empty());
}

TEST(RepeatedMessages, WhatItDoesNotRememberIsAlwaysNew) {
  RepeatedMessages messages;
  const auto is_new_twice = [&](const std::string& topic) {
    return messages.add(0, topic) == Novelty::kNewMessage && messages.add(0, topic) == Novelty::kNewMessage;
  };
  EXPECT_TRUE(is_new_twice(""));
  EXPECT_TRUE(is_new_twice(std::string(kMaxTopicSize + 1, 'x')));
  for (size_t topic = 0; topic < kMaxTopics; ++topic) EXPECT_FALSE(is_new_twice(std::to_string(topic)));
  EXPECT_TRUE(is_new_twice("one more"));
}

struct FilteredHost {
  std::vector<std::string> texts;
  MessageFilter filter{[this](const wire::LibraryMessage& message) { texts.push_back(message.text); }};
};

TEST(MessageFilter, SendsATextOnceAndEachOtherRankOnce) {
  FilteredHost host;
  for (const Rank rank : {0U, 1U, 0U, 1U, 2U})
    EXPECT_TRUE(host.filter.add({.rank = rank, .topic = "a", .text = "text"}));
  EXPECT_THAT(host.texts, ElementsAre("text", "", ""));
}

TEST(MessageFilter, RefusesWhatIsPastTheRationAndSaysSoOnce) {
  FilteredHost host;
  const std::string large(kMessageRation / 2, 'x');
  EXPECT_TRUE(host.filter.add({.topic = "a", .text = large}));
  EXPECT_FALSE(host.filter.add({.topic = "b", .text = large}));
  EXPECT_FALSE(host.filter.add({.text = large}));
  EXPECT_TRUE(host.filter.add({.topic = "a", .text = large}));
  EXPECT_TRUE(host.filter.add({.topic = "b", .text = "small"}));
  EXPECT_THAT(host.texts, ElementsAre(large, testing::HasSubstr("limit of 1 MiB"), "small"));
}

}  // namespace
}  // namespace rankrun::job
