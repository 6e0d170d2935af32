#include "pmix/fence_queue.h"

#include <gmock/gmock.h>

#include <array>
#include <utility>

#include "base/format.h"

namespace rankrun::pmix {
namespace {

// Two hosts, and the tree between them.
class FenceQueueTest : public testing::Test {
 protected:
  void enter(size_t host, uint64_t id, const std::string& data, bool has_timeout) {
    queues.at(host).enter(id, data, has_timeout, [this, host, id](const std::optional<std::string>& all) {
      log += format("{}#{}:{};", host, id, all.value_or("given up"));
    });
  }

  // Returns whether both hosts had sent a part.
  bool exchange() {
    if (!sent[0] || !sent[1]) return false;
    const std::string parts = *sent[0] + *sent[1];
    sent = {};
    ++exchanges;
    for (FenceQueue& queue : queues) queue.receive(parts);
    return true;
  }

  // The answers, once the tree has nothing more to do.
  std::string settle() {
    bool has_exchanged = true;
    while (has_exchanged) has_exchanged = exchange();
    return std::exchange(log, {});
  }

  FenceQueue make_queue(size_t host) {
    return FenceQueue([this, host](std::string part) {
      EXPECT_FALSE(sent.at(host)) << "two parts of one host are in the tree";
      sent.at(host) = std::move(part);
    });
  }

  std::array<std::optional<std::string>, 2> sent;
  std::array<FenceQueue, 2> queues{make_queue(0), make_queue(1)};
  std::string log;
  int exchanges = 0;
};

TEST_F(FenceQueueTest, FencesWithoutATimeoutTakeOneExchangeEachAndKeepTheirOrder) {
  enter(0, 1, "a", false);
  enter(0, 2, "", false);
  enter(1, 1, "b", false);
  enter(1, 2, "c", false);
  EXPECT_EQ(settle(), "0#1:ab;1#1:ab;0#2:c;1#2:c;");
  EXPECT_EQ(exchanges, 2);
  EXPECT_TRUE(queues[0].is_idle());
}

TEST_F(FenceQueueTest, ATimeoutThatIsNotReachedChangesNothing) {
  enter(0, 1, "a", true);
  enter(1, 1, "b", false);
  EXPECT_EQ(settle(), "0#1:ab;1#1:ab;");
}

TEST_F(FenceQueueTest, AFenceThatWasGivenUpLetsNobodyPass) {
  enter(0, 1, "old", true);
  queues[0].give_up(1);
  enter(1, 1, "b", false);
  EXPECT_EQ(settle(), "0#1:given up;");
  enter(0, 2, "new", false);
  EXPECT_EQ(settle(), "0#2:newb;1#1:newb;");
}

TEST_F(FenceQueueTest, SeveralCanBeGivenUpBeforeTheOtherHostComes) {
  for (const uint64_t id : {1U, 2U}) {
    enter(0, id, "old", true);
    queues[0].give_up(id);
  }
  enter(0, 3, "new", false);
  enter(1, 1, "b", false);
  EXPECT_EQ(settle(), "0#1:given up;0#2:given up;0#3:newb;1#1:newb;");
}

TEST_F(FenceQueueTest, AHostThatHasSaidThatItIsWaitingPassesWithTheOthers) {
  enter(0, 1, "a", true);
  enter(1, 1, "b", true);
  exchange();
  queues[0].give_up(1);
  EXPECT_EQ(settle(), "0#1:ab;1#1:ab;");
}

TEST_F(FenceQueueTest, AnOverdueFenceFailsIfTheOtherHostHasGivenUp) {
  enter(0, 1, "a", true);
  enter(1, 1, "b", true);
  queues[1].give_up(1);
  exchange();
  queues[0].give_up(1);
  EXPECT_EQ(settle(), "1#1:given up;0#1:given up;");
  EXPECT_TRUE(queues[0].is_idle() && queues[1].is_idle());
}

}  // namespace
}  // namespace rankrun::pmix
