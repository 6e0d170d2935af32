#include "plan/layout.h"

#include <gtest/gtest.h>

#include "plan/output_pattern.h"
#include "simulation/world.h"

namespace rankrun::plan {
namespace {

TEST(Layout, AgreesWithAListOfEveryRank) {
  simulation::Dice dice(1);
  for (int trial = 0; trial < 300; ++trial) {
    Layout layout;
    std::vector<HostId> host_of;
    for (int blocks = dice.between(1, 4); blocks > 0; --blocks) {
      const int first = dice.between(0, 4);
      const int hosts = dice.between(1, 3);
      const int per_host = dice.between(0, 2);
      const int rounds = dice.between(1, 2);
      layout.append_rounds(first, hosts, per_host, rounds);
      for (int turn = 0; turn < hosts * rounds; ++turn)
        host_of.insert(host_of.end(), per_host, first + turn % hosts);
    }
    ASSERT_EQ(layout.size(), host_of.size());
    std::map<HostId, IdSet> ranks_on;
    for (Rank rank = 0; rank < layout.size(); ++rank) {
      ASSERT_EQ(layout.host_of(rank), host_of[rank]);
      ranks_on[host_of[rank]].add(rank);
    }
    for (const auto& [host, ranks] : ranks_on) {
      ASSERT_TRUE(layout.ranks_on(host) == ranks && layout.hosts_of(ranks) == IdSet::of(host) &&
                  layout.ranks_by_node().at(layout.hosts().position(host)) == ranks);
    }
  }
}

TEST(Layout, TheProcessMappingNumbersOnlyHostsWithRanks) {
  EXPECT_EQ(Layout::from_counts({4, 4}).process_mapping(), "(vector,(0,2,4))");
  EXPECT_EQ(Layout::from_counts({2, 0, 1}).process_mapping(), "(vector,(0,1,2),(1,1,1))");
}

TEST(OutputPattern, FillsInEachField) {
  EXPECT_EQ(expand_pattern("%j/%h.%n-%3r.100%%", {7, 1, "n%r", "ab"}).value(), "ab/n%r.1-007.100%");
  for (const char* bad : {"%", "a%3", "%q", "%21r", "%99999999999999999999r"})
    EXPECT_FALSE(expand_pattern(bad, {})) << bad;
}

}  // namespace
}  // namespace rankrun::plan
