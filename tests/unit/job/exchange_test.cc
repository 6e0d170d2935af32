#include "job/exchange.h"

#include <gmock/gmock.h>

namespace rankrun::job {
namespace {

// Job 1, "a", has a rank on each of hosts 0 and 1. Job 2, "b", has one on host 0.
class ExchangeTest : public testing::Test {
 protected:
  using enum plan::Call::Kind;

  ExchangeTest() {
    exchange.add_job(1, Shared(plan::JobSpec{.id = "a", .layout = plan::Layout::from_counts({1, 1})}));
    exchange.add_job(2, Shared(plan::JobSpec{.id = "b", .layout = plan::Layout::from_counts({1})}));
  }

  // Each return since the last look, as "JOB@HOST:CONTENTS;".
  std::string returns() { return std::exchange(log, {}); }
  std::string call(wire::JobKey key, const plan::Call& asked) {
    EXPECT_TRUE(exchange.receive(key, asked));
    return returns();
  }
  std::string look_up() { return call(2, {.kind = kLookup, .values = {{"name"}}}); }

  void note(wire::JobKey key, const wire::Message& message) {
    if (const auto* request = std::get_if<wire::ModexRequest>(&message)) {
      fetch = *request;
      return;
    }
    last = std::get<plan::Return>(message);
    log += format("{}@{}:{}{}{};", key, last.to, last.failure.value_or(""), last.data,
                  last.values.empty() ? "" : last.values[0].value);
  }

  const plan::Call publish{.kind = kPublish, .values = {{"name", "port", 0, {"a", IdSet::of(0)}}}};
  std::string log;
  plan::Return last;
  wire::ModexRequest fetch;
  Exchange exchange{[this](wire::JobKey key, const wire::Message& message) { note(key, message); }};
};

TEST_F(ExchangeTest, ANameBelongsToItsPublisher) {
  const plan::Call unpublish{.kind = kUnpublish, .values = {{"name"}}};
  EXPECT_EQ(call(1, publish), "1@0:;");
  EXPECT_EQ(call(2, publish), "2@0:the name is already published;");
  EXPECT_EQ(call(2, unpublish), "2@0:this job has not published the name;");
  EXPECT_EQ(look_up(), "2@0:port;");
  EXPECT_EQ(call(1, unpublish), "1@0:;");
  EXPECT_EQ(look_up(), "2@0:the name is not published;");
}

TEST_F(ExchangeTest, UnpublishingAllTakesOnlyTheRanksOwn) {
  call(1, publish);
  call(1, {.kind = kUnpublish, .rank = 1});
  EXPECT_EQ(look_up(), "2@0:port;");
  call(1, {.kind = kUnpublish, .rank = 0});
  EXPECT_EQ(look_up(), "2@0:the name is not published;");
}

TEST_F(ExchangeTest, ANameThatIsReadOnceGoesToTheFirstWhoWaits) {
  for (const HostId host : {1U, 0U})
    EXPECT_EQ(call(1, {.kind = kLookup, .values = {{"name"}}, .waits = true, .from = host}), "");
  EXPECT_EQ(call(2, {.kind = kPublish, .values = publish.values, .read_once = true}), "2@0:;1@1:port;");
  EXPECT_EQ(call(2, publish), "2@0:;1@0:port;");
}

TEST_F(ExchangeTest, ALookupThatIsGivenUpIsAnsweredOnceAndTakesNoName) {
  call(1, {.kind = kLookup, .values = {{"name"}}, .waits = true, .request_id = 7});
  EXPECT_EQ(call(1, {.kind = kGiveUp, .from = 1, .request_id = 7}), "");
  EXPECT_EQ(call(1, {.kind = kGiveUp, .request_id = 7}), "1@0:the name was not published in time;");
  EXPECT_EQ(call(1, {.kind = kGiveUp, .request_id = 7}), "");
  EXPECT_EQ(call(2, {.kind = kPublish, .values = publish.values, .read_once = true}), "2@0:;");
  EXPECT_EQ(look_up(), "2@0:port;");
}

TEST_F(ExchangeTest, NamesMeetALimitAndEndWithTheirJob) {
  const std::string half(kMaxPublishedBytes / 2, 'v');
  const plan::Call second{.kind = kPublish, .values = {{"other", half}}};
  EXPECT_EQ(call(1, {.kind = kPublish, .values = {{"name", half}}}), "1@0:;");
  EXPECT_THAT(call(2, second), testing::HasSubstr("limit of 64 MiB"));
  exchange.remove_job(1);
  EXPECT_EQ(call(2, second), "2@0:;");
  EXPECT_EQ(look_up(), "2@0:the name is not published;");
}

TEST_F(ExchangeTest, ACollectiveWaitsForEachLaunchOnEachHostAndSharesTheirData) {
  const std::vector<plan::Member> both{{"a"}, {"b"}};
  EXPECT_EQ(call(2, {.kind = kCollective, .members = both, .label = "x", .data = "0"}), "");
  EXPECT_EQ(call(1, {.kind = kCollective, .members = both, .label = "y", .from = 1}), "");
  EXPECT_EQ(call(1, {.kind = kCollective, .members = both, .label = "x", .data = "1", .from = 1}), "");
  EXPECT_EQ(call(1, {.kind = kCollective, .members = both, .label = "x", .data = "2"}),
            "2@0:012;1@1:012;1@0:012;");
  EXPECT_EQ(last.jobs.size(), 2);
  const uint64_t first_collective = last.collective;
  EXPECT_EQ(call(1, {.kind = kCollective, .members = both, .label = "y"}), "");
  EXPECT_EQ(call(2, {.kind = kCollective, .members = both, .label = "y"}), "1@1:;1@0:;2@0:;");
  EXPECT_NE(last.collective, first_collective);
}

TEST_F(ExchangeTest, ACollectiveThatIsGivenUpWaitsForThatHostsNextCall) {
  const auto join = [&](wire::JobKey key, HostId host, const std::string& data) {
    return call(
        key, {.kind = kCollective, .members = {{"a"}, {"b"}}, .data = data, .from = host, .request_id = 7});
  };
  join(1, 0, "old");
  join(1, 1, "x");
  EXPECT_EQ(call(1, {.kind = kGiveUp, .request_id = 7}), "1@0:the other members did not come in time;");
  EXPECT_TRUE(last.has_timed_out);
  EXPECT_EQ(join(2, 0, "y"), "");
  EXPECT_EQ(join(1, 0, "z"), "1@1:xyz;2@0:xyz;1@0:xyz;");
}

TEST_F(ExchangeTest, AJobAndItsChildOnOneHostCallOnce) {
  exchange.add_job(3, Shared(plan::JobSpec{.id = "b-1", .layout = plan::Layout::from_counts({1})}));
  EXPECT_EQ(call(3, {.kind = kCollective, .members = {{"b"}, {"b-1"}}}), "3@0:;");
}

TEST_F(ExchangeTest, NobodyWaitsForAJobThatHasEnded) {
  const plan::Call join_collective{.kind = kCollective, .members = {{"a"}, {"b"}}};
  call(2, join_collective);
  call(2, {.kind = kFetch, .members = {{"a", IdSet::of(1)}}});
  exchange.remove_job(1);
  EXPECT_THAT(returns(), testing::MatchesRegex("2@0:job a has ended.*;2@0:the rank's job has ended;"));
  EXPECT_THAT(call(2, join_collective), testing::HasSubstr("job a has ended"));
}

TEST_F(ExchangeTest, AFetchGoesToTheRanksHostAndBack) {
  EXPECT_EQ(call(2, {.kind = kFetch, .members = {{"a", IdSet::of(1)}}}), "");
  EXPECT_EQ(fetch.to, 1);
  EXPECT_TRUE(exchange.receive(1, wire::ModexReply{fetch.from, fetch.request_id, 0, "card"}));
  EXPECT_EQ(returns(), "2@0:card;");
  EXPECT_EQ(call(2, {.kind = kFetch, .members = {{"a", IdSet::of(2)}}}), "2@0:job a has no such rank;");
  EXPECT_EQ(call(2, {.kind = kFetch, .members = {{"a"}}}), "2@0:no one rank is named;");
}

TEST_F(ExchangeTest, AJobIsDescribedUntilItEnds) {
  const plan::Call describe{.kind = kDescribe, .members = {{"a"}}};
  EXPECT_EQ(call(2, describe), "2@0:;");
  ASSERT_EQ(last.jobs.size(), 1);
  EXPECT_EQ(last.jobs[0].layout.size(), 2);
  exchange.remove_job(1);
  EXPECT_THAT(call(2, describe), testing::HasSubstr("job a has ended"));
  EXPECT_EQ(call(2, {.kind = kDescribe}), "2@0:no one job is named;");
}

TEST_F(ExchangeTest, SpawnsAndAJobsOwnRepliesPassBy) {
  EXPECT_FALSE(exchange.receive(1, plan::Call{.kind = kSpawn}));
  EXPECT_FALSE(exchange.receive(1, wire::ModexReply{.to = 1}));
}

}  // namespace
}  // namespace rankrun::job
