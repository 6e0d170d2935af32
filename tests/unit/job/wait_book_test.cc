#include "job/wait_book.h"

#include <gtest/gtest.h>

#include <deque>

namespace rankrun::job {
namespace {

using BarrierKind = wire::Barrier::Kind;

// Ranks 0 and 1 are on host 0, and ranks 2 and 3 on host 1.
class WaitBookTest : public testing::Test {
 protected:
  WaitBook& book_of(Rank rank) { return books_.at(layout_.host_of(rank)); }
  static WaitId id(Rank rank, uint64_t number = 0) { return {rank, WaitId::Kind::kPmix, number}; }
  void enter(Rank rank, std::string_view members, uint64_t number = 0) {
    book_of(rank).joined(rank);
    book_of(rank).enter_barrier(id(rank, number), {BarrierKind::kPmix, IdSet::from_text(members).value()});
  }
  void leave(Rank rank) { book_of(rank).exited(rank, 100); }

  // Lets this much time pass, and returns who is stranded.
  std::string pass(Duration time = kWaitReviewInterval) {
    for (; time > Duration(0) && stranded_.empty(); time -= kWaitReviewInterval) {
      for (WaitBook& book : books_) book.review();
      for (; !in_transit_.empty(); in_transit_.pop_front()) deliver(in_transit_.front());
    }
    return stranded_;
  }

  size_t messages_ = 0;

 private:
  void deliver(const wire::Message& message) {
    ++messages_;
    for (WaitBook& book : books_) {
      if (const auto* awaited = std::get_if<wire::RoundAwaited>(&message)) book.receive(*awaited);
      if (const auto* missed = std::get_if<wire::RoundMissed>(&message)) book.receive(*missed);
    }
    if (const auto* reply = std::get_if<wire::ModexReply>(&message)) books_.at(reply->to).intercept(*reply);
  }
  WaitBook make_book(HostId host) {
    return {layout_,
            host,
            {[this](wire::Message message) { in_transit_.push_back(std::move(message)); },
             [this](Rank waiter, const wire::GoneRank& gone) {
               stranded_ = format("{} by {}", waiter, gone.rank);
             }}};
  }

  plan::Layout layout_ = plan::Layout::from_counts({2, 2});
  std::vector<WaitBook> books_{make_book(0), make_book(1)};
  std::deque<wire::Message> in_transit_;
  std::string stranded_;
};

TEST_F(WaitBookTest, ExitsAndBriefWaitsCostNoMessage) {
  enter(0, "0,2");
  enter(2, "0,2");
  book_of(0).end_wait(id(0));
  for (const Rank rank : {1, 2, 3}) leave(rank);
  EXPECT_EQ(pass(), "");
  EXPECT_EQ(messages_, 0);
}

TEST_F(WaitBookTest, ALongWaitIsAnnouncedOnceAndALaterExitStrandsIt) {
  enter(0, "0-3");
  enter(1, "0-3");
  EXPECT_EQ(pass(std::chrono::seconds(5)), "");
  EXPECT_EQ(messages_, 1);
  leave(3);
  EXPECT_EQ(pass(), "0 by 3");
}

TEST_F(WaitBookTest, AMemberMayLeaveBeforeTheOthersHearThatTheRoundIsComplete) {
  for (const Rank rank : {0, 1, 2}) enter(rank, "0-2");
  leave(1);
  leave(2);
  EXPECT_EQ(pass(), "");
  book_of(0).end_wait(id(0));
  enter(0, "0-2");
  EXPECT_EQ(pass(), "0 by 1");
}

TEST_F(WaitBookTest, AWaitThatHasEndedSinceItsAnnouncementStrandsNobody) {
  enter(0, "0,2");
  pass();
  book_of(0).withdraw(id(0));
  leave(2);
  EXPECT_EQ(pass(), "");
  enter(0, "0,2");
  EXPECT_EQ(pass(), "0 by 2");
}

TEST_F(WaitBookTest, AFenceThatFailedIsNotCounted) {
  enter(0, "0,1");
  book_of(0).withdraw(id(0));
  enter(0, "0,1");
  enter(1, "0,1");
  leave(1);
  EXPECT_EQ(pass(), "");
}

TEST_F(WaitBookTest, AWaitIsStrandedEvenIfALaterOneOfTheSameRanksHasCompleted) {
  enter(0, "0,2", 1);
  enter(0, "0,2", 2);
  enter(2, "0,2", 2);
  book_of(0).end_wait(id(0, 2));
  leave(2);
  EXPECT_EQ(pass(), "0 by 2");
}

TEST_F(WaitBookTest, InitIsMissedOnlyByARankThatNeverMadeContact) {
  book_of(0).enter_barrier({0, WaitId::Kind::kInit}, {BarrierKind::kInit, IdSet::between(0, 4)});
  book_of(2).joined(2);
  leave(2);
  EXPECT_EQ(pass(), "");
  leave(3);
  EXPECT_EQ(pass(), "0 by 3");
}

TEST_F(WaitBookTest, ARequestThatCameBeforeTheOwnerLeftIsRefusedThen) {
  book_of(0).await_value(id(0), IdSet::of(2), std::nullopt);
  EXPECT_FALSE(book_of(2).intercept(wire::ModexRequest{.to = 1, .from = 0, .rank = 2}));
  EXPECT_EQ(pass(), "");
  leave(2);
  EXPECT_EQ(pass(), "0 by 2");
}

TEST_F(WaitBookTest, ACommittedValueOfANeighbourHasLongToArriveButNotForEver) {
  book_of(0).await_value(id(0), IdSet::of(1), std::nullopt);
  EXPECT_EQ(pass(std::chrono::minutes(1)), "");
  book_of(1).committed(1);
  leave(1);
  EXPECT_EQ(pass(std::chrono::seconds(9)), "");
  EXPECT_EQ(pass(std::chrono::seconds(2)), "0 by 1");
}

}  // namespace
}  // namespace rankrun::job
