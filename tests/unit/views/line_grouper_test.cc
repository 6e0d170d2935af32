#include "views/line_grouper.h"

#include <gmock/gmock.h>
#include <rapidcheck.h>

namespace rankrun::views {
namespace {

struct Folding {
  std::string shown;
  std::map<Rank, std::string> by_rank;
  LineGrouper folder{[this](const IdSet& ranks, std::string_view line) {
    shown += format("{}: {}", ranks.text(), line);
    for (const Rank rank : ranks.ids()) by_rank[rank] += line;
  }};

  void pass(Duration time) {
    for (int64_t tick = 0; tick < time / kMergerTick; ++tick) folder.tick();
  }
};

TEST(LineGrouper, ShowsALineOnceForAllItsRanksAndKeepsRepeats) {
  Folding folding;
  folding.folder.add({0}, "start\nstep\nstep\nend\n");
  folding.folder.add({1}, "start\nodd\nstep\nend\n");
  folding.folder.add({2}, "sta");
  folding.folder.add({2}, "rt\nend");
  folding.folder.finish();
  EXPECT_EQ(folding.shown, "0-2: start\n1: odd\n0-1: step\n0: step\n0-2: end\n");
}

TEST(LineGrouper, WritesWhenOutputPauses) {
  Folding folding;
  folding.folder.add({0}, "a\n");
  folding.pass(Duration(250));
  EXPECT_EQ(folding.shown, "");
  folding.pass(Duration(50));
  EXPECT_EQ(folding.shown, "0: a\n");
  EXPECT_FALSE(folding.folder.needs_ticks());
}

TEST(LineGrouper, SteadyOutputWaitsASecondAtMost) {
  Folding folding;
  for (int i = 0; i < 10; ++i) {
    folding.folder.add({0}, "a\n");
    folding.pass(Duration(100));
  }
  EXPECT_THAT(folding.shown, testing::StartsWith("0: a\n"));
}

TEST(LineGrouper, APromptIsShownInTheEnd) {
  Folding folding;
  folding.folder.add({0}, "continue? ");
  folding.pass(Duration(3300));
  EXPECT_EQ(folding.shown, "0: continue? \n");
}

TEST(LineGrouper, HoldsABoundedAmount) {
  Folding folding;
  for (size_t i = 0; i <= kMaxFolded >> 16; ++i) folding.folder.add({0}, format("{:65535}\n", i));
  EXPECT_FALSE(folding.shown.empty());
}

TEST(LineGrouper, EveryRankKeepsItsLinesAndTheirOrder) {
  EXPECT_TRUE(rc::check([](const std::vector<uint8_t>& events) {
    constexpr std::string_view kPieces[] = {"a\n", "b\n", "c\nb\n", "a"};
    Folding folding;
    std::map<Rank, std::string> written;
    for (const uint8_t event : events) {
      const Rank rank = event % 4;
      folding.folder.add({rank}, kPieces[event / 4 % 4]);
      written[rank] += kPieces[event / 4 % 4];
      if (event / 16 == 5) folding.pass(Duration(300));
    }
    folding.folder.finish();
    for (auto& [rank, text] : written) text += text.ends_with('\n') ? "" : "\n";
    RC_ASSERT(folding.by_rank == written);
  }));
}

}  // namespace
}  // namespace rankrun::views
