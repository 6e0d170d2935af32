#include "pmi/server.h"

#include <gmock/gmock.h>

#include "base/text.h"

namespace rankrun::pmi {
namespace {

using testing::HasSubstr;

constexpr std::string_view kInit2 = "cmd=init pmi_version=2 pmi_subversion=0\n";

std::string framed(std::string_view body) { return format("{:<6}{}", body.size(), body); }

// A host of a job with ranks 0 and 1 on host 0, and rank 2 on host 1. It logs all that its server does.
class PmiHost final : public Server::Listener {
 public:
  explicit PmiHost(HostId host = 0) : server(spec, host, *this) {}

  // What the bytes caused, or the error.
  std::string tell(Rank rank, std::string_view bytes) {
    const auto served = server.receive(rank, bytes);
    return served ? std::exchange(log, {}) : "error: " + served.error().message;
  }

  void reply(Rank rank, std::string_view bytes) override { log += format("{}<{}", rank, bytes); }
  void joined(Rank /*rank*/) override { log += "[joined]"; }
  void entered_fence(Rank /*rank*/) override { log += "[fence]"; }
  void finalized(Rank /*rank*/) override { log += "[finalized]"; }
  void aborted(Rank /*rank*/, std::optional<int> code, std::string_view message) override {
    log += format("[abort {} {}]", code ? std::to_string(*code) : "?", message);
  }
  void fence_filled(std::string data) override { news = std::move(data); }
  void group_barrier_filled(const GroupBarrier& barrier, std::string data) override {
    server.complete_group_barrier(barrier, data);
  }
  void call(plan::Call /*call*/, plan::OnReturn done) override { done({}); }
  void find_topology() override {}

  plan::JobSpec spec{.id = "j", .programs = {{.rank_count = 3}}, .layout = plan::Layout::from_counts({2, 1})};
  std::string log;
  std::optional<std::string> news;
  Server server;
};

TEST(Pmi, AValueWithANewlineIsNotSentOverPmi1) {
  PmiHost host;
  host.tell(0, kInit2);
  host.tell(0, framed("cmd=kvs-put;key=a;value=1\n2;"));
  EXPECT_EQ(host.tell(1, "cmd=get key=a\n"), "1<cmd=get_result rc=-1 msg=key_not_found\n");
}

TEST(Pmi, AFenceCarriesValuesBetweenHostsAndProtocols) {
  PmiHost first(0);
  PmiHost second(1);
  first.tell(0, "cmd=put kvsname=k key=a value=x y;z=\ncmd=barrier_in\n");
  EXPECT_FALSE(first.news);
  EXPECT_EQ(first.tell(1, "cmd=barrier_in\n"), "[fence]");
  second.tell(2, kInit2);
  EXPECT_THAT(second.tell(2, framed("cmd=kvs-get;key=a;")), HasSubstr("found=FALSE"));
  second.tell(2, framed("cmd=kvs-put;key=b;value=1;;2;") + framed("cmd=kvs-fence;thrid=9;"));

  for (PmiHost* host : {&first, &second})
    host->server.complete_fence(second.news.value() + first.news.value());
  EXPECT_EQ(first.tell(1, "cmd=get key=b\n"),
            "0<cmd=barrier_out rc=0\n1<cmd=barrier_out rc=0\n1<cmd=get_result rc=0 msg=success value=1;2\n");
  EXPECT_EQ(second.tell(2, framed("cmd=kvs-get;key=a;")),
            "2<" + framed("cmd=kvs-fence-response;thrid=9;rc=0;") + "2<" +
                framed("cmd=kvs-get-response;rc=0;found=TRUE;value=x y;;z=;"));
}

TEST(Pmi, AnySplitOfTheBytesGivesTheSameAnswers) {
  const std::string talk = std::string(kInit2) + framed("cmd=fullinit;") +
                           framed("cmd=kvs-put;key=k;value=;;;") + framed("cmd=finalize;") +
                           "cmd=init pmi_version=1\ncmd=get key=k\n" +
                           "mcmd=spawn\nnprocs=1\nexecname=a\ntotspawns=1\nspawnssofar=1\nendcmd\ncmd=get "
                           "key=PMI_process_mapping\n";
  const std::string whole = PmiHost().tell(0, talk);
  ASSERT_THAT(whole, testing::EndsWith("value=(vector,(0,1,2),(1,1,1))\n"));
  for (size_t size = 1; size < talk.size(); ++size) {
    PmiHost host;
    std::string answers;
    for (size_t at = 0; at < talk.size(); at += size) answers += host.tell(0, talk.substr(at, size));
    ASSERT_EQ(answers, whole) << size;
  }
}

TEST(Pmi, AnAbortKeepsItsCodeAndWords) {
  PmiHost host;
  EXPECT_EQ(host.tell(0, "cmd=abort exitcode=0 message=all is done\n"), "[abort 0 all is done]");
  host.tell(1, kInit2);
  EXPECT_EQ(host.tell(1, framed("cmd=abort;isworld=TRUE;msg=bad;")), "[abort ? bad]");
}

TEST(Pmi, ANodeAttributeIsAwaited) {
  PmiHost host;
  for (const Rank rank : {0, 1}) host.tell(rank, kInit2);
  EXPECT_EQ(host.tell(1, framed("cmd=info-getnodeattr;key=k;wait=TRUE;")), "");
  EXPECT_THAT(host.tell(0, framed("cmd=info-putnodeattr;key=k;value=v;")),
              HasSubstr("1<" + framed("cmd=info-getnodeattr-response;rc=0;found=TRUE;value=v;")));
}

TEST(Pmi, MalformedMessagesAreErrors) {
  for (const char* bad : {"\n", "hello", "cmd=\n", "cmd=dance\n", "cmd=get\n", "cmd=put key=k\n",
                          "cmd=get =k\n", "cmd=init pmi_version=3\n", "cmd=abort exitcode=x\n",
                          "cmd=barrier_in\ncmd=barrier_in\n", "mcmd=spawn\nnonsense\nendcmd\n"})
    EXPECT_THAT(PmiHost().tell(0, bad), testing::StartsWith("error: ")) << bad;
  for (const std::string& bad : {std::string("-1    "), framed(""), framed("cmd=fullinit"),
                                 framed("cmd=fullinit;x;"), framed("cmd=dance;"), framed("key=k;")})
    EXPECT_THAT(PmiHost().tell(0, std::string(kInit2) + bad), testing::StartsWith("error: ")) << bad;
}

TEST(Pmi, SpaceBeforeACommandMayArriveByItself) {
  PmiHost host;
  EXPECT_EQ(host.tell(0, " "), "");
  EXPECT_EQ(host.tell(0, "cmd=get_appnum\n"), "0<cmd=appnum appnum=0 rc=0\n");
}

TEST(Pmi, ACommandsNameIsEscapedInTheAnswer) {
  EXPECT_THAT(PmiHost().tell(0, std::string(kInit2) + framed("cmd=job-;;x;")),
              HasSubstr("cmd=job-;;x-response;rc=-1;"));
}

TEST(Pmi, EndlessMessagesAndPutsMeetALimit) {
  EXPECT_THAT(PmiHost().tell(0, "cmd=" + std::string(kMaxMessage, 'x')), HasSubstr("limit of 64 KiB"));
  EXPECT_THAT(PmiHost().tell(0, std::string(kInit2) + "999999"), HasSubstr("limit of 64 KiB"));
  PmiHost host;
  const auto put = [](size_t key) {
    return format("cmd=put key={} value={}\n", key, std::string(60'000, 'v'));
  };
  for (size_t key = 0; key < kMaxPutPerRank / put(0).size() - 1; ++key)
    ASSERT_THAT(host.tell(0, put(key)), HasSubstr("rc=0"));
  EXPECT_THAT(host.tell(0, put(1000) + put(1001) + put(1002)), HasSubstr("limit of 16 MiB"));
}

TEST(Pmi, WhatIsNoLongerStoredDoesNotCountAgainstTheLimit) {
  const std::string text(60'000, 'v');
  for (const std::string_view start :
       {"put key=k value=", "lookup_name service=", "unpublish_name service=", "barrier_in group=0:"}) {
    PmiHost host;
    const std::string request = format("cmd={}{}\n", start, text);
    for (size_t sent = 0; sent < kMaxPutPerRank * 5 / 4; sent += text.size())
      ASSERT_TRUE(host.tell(0, request).starts_with("0<cmd=")) << start;
    host.tell(0, "cmd=barrier_in\n");
    host.tell(1, "cmd=barrier_in\n");
    EXPECT_LT(host.news.value().size(), 2 * text.size());
  }
}

TEST(Pmi, GroupBarriersThatStayOpenCountAgainstTheLimit) {
  PmiHost host;
  std::string answer;
  for (int tag = 0; tag < 300 && answer.empty(); ++tag)
    answer = host.tell(0, format("cmd=barrier_in group=NODE:{}{}\n", tag, std::string(60'000, 'v')));
  EXPECT_THAT(answer, HasSubstr("limit of 16 MiB"));
}

}  // namespace
}  // namespace rankrun::pmi
