#include "views/line_merger.h"

#include <gtest/gtest.h>

#include "simulation/world.h"

namespace rankrun::views {
namespace {

struct Screen {
  explicit Screen(LineMerger::Options options = {})
      : merger(std::move(options), [this](const std::string& bytes) { shown += bytes; }) {}
  void wait(Duration time) {
    for (; time > Duration(0); time -= kMergerTick) merger.tick();
  }

  std::string shown;
  LineMerger merger;
};

LineMerger::Options labelled() {
  return {.label = [](Source source) { return format("{}: ", source.rank); }};
}

TEST(LineMerger, APromptAppearsAndHoldsOthersUntilItsLineEnds) {
  Screen screen(labelled());
  screen.merger.add({0}, "name? ");
  screen.wait(kMergerTick * 2);
  screen.merger.add({1}, "a\nb\n");
  EXPECT_EQ(screen.shown, "0: name? ");
  screen.merger.add({0}, "ok\n");
  EXPECT_EQ(screen.shown, "0: name? ok\n1: a\n1: b\n");
}

TEST(LineMerger, AnOpenLineHoldsOthersOnlySoLong) {
  Screen screen;
  screen.merger.add({0}, "50%");
  screen.wait(kMergerTick * 2);
  screen.merger.add({1}, "news\n");
  screen.wait(std::chrono::seconds(3));
  EXPECT_EQ(screen.shown, "50%\nnews\n");
}

TEST(LineMerger, ALineCutByStdioWaitsForItsEnd) {
  Screen screen;
  const std::string line = std::string(4092, 'a') + "\n";
  screen.merger.add({0}, line + "cut");
  screen.wait(std::chrono::seconds(10));
  screen.merger.add({1}, "other\n");
  screen.merger.add({0}, " here\n");
  EXPECT_EQ(screen.shown, line + "other\ncut here\n");
}

TEST(LineMerger, ALineOfTheStatedLengthStaysWhole) {
  Screen screen;
  screen.merger.add({0}, std::string(kMaxWholeLine, 'a'));
  screen.merger.add({1}, "b\n");
  screen.merger.add({0}, "\n");
  EXPECT_TRUE(screen.shown == "b\n" + std::string(kMaxWholeLine, 'a') + "\n");
}

// Ranks 0 to 2 write random pieces of their own letters, in the order of the alphabet, with newlines between.
std::map<Rank, std::string> write_at_random(Screen& screen, uint64_t seed, int ranks,
                                            Duration longest_pause) {
  simulation::Dice dice(seed);
  std::map<Rank, std::string> written;
  for (int pieces = 0; pieces < 25; ++pieces) {
    const Rank rank = dice.between(0, ranks - 1);
    std::string piece;
    for (int size = dice.between(1, 5); size > 0; --size) {
      const bool may_end = !(written[rank] + piece).empty() && (written[rank] + piece).back() != '\n';
      piece += may_end && dice.one_in(4) ? '\n' : static_cast<char>('a' + rank * 8 + dice.between(0, 7));
    }
    written[rank] += piece;
    screen.merger.add({rank}, piece);
    if (dice.one_in(3)) screen.wait(dice.up_to(longest_pause));
  }
  for (const auto& [rank, text] : written) {
    if (dice.one_in(2) && !text.ends_with('\n')) screen.merger.add({rank}, "");
  }
  screen.merger.finish();
  return written;
}

// Fails if a line holds two ranks' letters.
std::map<Rank, std::string> lines_by_rank(const std::string& shown) {
  std::map<Rank, std::string> found;
  for (const std::string_view line : words(shown)) {
    const Rank rank = (line[0] - 'a') / 8;
    for (const char c : line) EXPECT_EQ((c - 'a') / 8, rank) << shown;
    found[rank].append(line) += '\n';
  }
  return found;
}

TEST(LineMerger, NothingIsLostReorderedOrMixedWhateverThePauses) {
  for (uint64_t seed = 0; seed < 500; ++seed) {
    Screen screen({.patience = kMergerTick * 4});
    auto written = write_at_random(screen, seed, 3, kMergerTick * 6);
    auto found = lines_by_rank(screen.shown);
    for (auto& [rank, text] : written) {
      std::erase(text, '\n');
      std::erase(found[rank], '\n');
      ASSERT_EQ(found[rank], text) << seed;
    }
  }
}

TEST(LineMerger, NoLineIsSplitWithinThePatience) {
  for (uint64_t seed = 0; seed < 500; ++seed) {
    Screen screen({.patience = std::chrono::hours(1)});
    const auto written = write_at_random(screen, seed, 3, kMergerTick * 3);
    auto found = lines_by_rank(screen.shown);
    for (const auto& [rank, text] : written)
      ASSERT_EQ(found[rank], text.ends_with('\n') ? text : text + "\n") << seed;
  }
}

TEST(LineMerger, OneWriterAmongManyRanksIsExact) {
  for (uint64_t seed = 0; seed < 200; ++seed) {
    Screen screen({.patience = kMergerTick * 4});
    const auto written = write_at_random(screen, seed, 1, kMergerTick * 6);
    ASSERT_EQ(screen.shown, written.at(0)) << seed;
  }
}

}  // namespace
}  // namespace rankrun::views
