#include "job/report_merger.h"

#include <gmock/gmock.h>

namespace rankrun::job {
namespace {

class ReportMergerTest : public testing::Test, private Links {
 protected:
  ReportMergerTest() { merger.expect(1, IdSet::between(0, 3)); }

  void report(wire::Message message, wire::JobKey key = 1) {
    merger.send(kParentLink, {key, std::move(message)});
  }
  template <class T>
  const T& sent_at(size_t index) const {
    return std::get<T>(sent.at(index));
  }

  ReportMerger merger{static_cast<Links&>(*this)};
  std::vector<wire::Message> sent;
  int timers = 0;

 private:
  void send(LinkId /*link*/, wire::Envelope envelope) override {
    sent.push_back(std::move(envelope.message));
  }
  void start_child(const IdSet& /*hosts*/) override {}
  void drop_child(LinkId /*link*/) override {}
  void start_report_timer() override { ++timers; }
};

TEST_F(ReportMergerTest, EqualReportsLeaveAsOneWithTheLastAndOthersStayApart) {
  report(wire::Prepared{IdSet::of(0)});
  report(wire::Prepared{IdSet::of(1), Error{"no program"}});
  EXPECT_TRUE(sent.empty());
  report(wire::Prepared{IdSet::of(2)});
  ASSERT_EQ(sent.size(), 2);
  EXPECT_EQ(sent_at<wire::Prepared>(0).hosts.text(), "0,2");
  EXPECT_EQ(sent_at<wire::Prepared>(1).problem, Error{"no program"});
}

TEST_F(ReportMergerTest, WhatEachHostSaysOfItsRanksIsKept) {
  for (HostId host = 0; host < 3; ++host)
    report(wire::Ended{.hosts = IdSet::of(host), .ranks = {{host}}, .input_used = host == 1 ? 9U : 0U});
  ASSERT_EQ(sent.size(), 1);
  EXPECT_EQ(sent_at<wire::Ended>(0).ranks.size(), 3);
  EXPECT_EQ(sent_at<wire::Ended>(0).input_used, 9);
}

TEST_F(ReportMergerTest, AHostThatIsLateHoldsUpTheOthersOnlyUntilTheTimer) {
  report(wire::Prepared{IdSet::of(0)});
  report(wire::Prepared{IdSet::of(1)});
  EXPECT_EQ(timers, 1);
  merger.send_all_held();
  EXPECT_EQ(sent_at<wire::Prepared>(0).hosts.text(), "0-1");
  report(wire::Prepared{IdSet::of(2)});
  EXPECT_EQ(sent_at<wire::Prepared>(1).hosts.text(), "2");
}

TEST_F(ReportMergerTest, AFailureWaitsForNothingAndALossComesAfterWhatTheHostHadSaid) {
  report(wire::Drained{IdSet::of(1)});
  report(wire::Failure{});
  report(wire::HostLost{1}, wire::kTree);
  ASSERT_EQ(sent.size(), 3);
  EXPECT_TRUE(std::holds_alternative<wire::Failure>(sent[0]));
  EXPECT_EQ(sent_at<wire::Drained>(1).hosts.text(), "1");
}

}  // namespace
}  // namespace rankrun::job
