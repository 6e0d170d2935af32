#include "plan/placement.h"

#include <gmock/gmock.h>
#include <rapidcheck.h>

#include "base/text.h"
#include "plan/output_pattern.h"

namespace rankrun::plan {
namespace {

using Kind = Mapping::Kind;

// The hosts of the ranks, whose names are single letters; or the error.
std::string placed(std::string_view list, const RankRequest& request) {
  HostTable table;
  EXPECT_TRUE(table.add_list(list));
  const auto placement = place(table.hosts(), request);
  if (!placement) return placement.error().message;
  std::string names;
  for (Rank rank = 0; rank < placement->layout.size(); ++rank)
    names += placement->hosts[placement->layout.host_of(rank)].name;
  return names;
}

TEST(Placement, EachMapping) {
  EXPECT_EQ(placed("a:2,b", {}), "aab");
  EXPECT_EQ(placed("a:2,b", {.total = 8}), "aaaaaabb");
  EXPECT_EQ(placed("a:2,b", {.total = 7, .mapping = {Kind::kRounds}}), "aabaaba");
  EXPECT_EQ(placed("a,b", {.total = 5, .per_host = 2, .mapping = {Kind::kRounds}}), "aabba");
  EXPECT_EQ(placed("a:3,b,c:2", {.mapping = {Kind::kCyclic}}), "abcaca");
  EXPECT_EQ(placed("a:8,b:3,c", {.total = 7, .mapping = {Kind::kCyclic, 2}}), "aabbcaa");
  EXPECT_EQ(placed("a:8,b:3,c", {.total = 7, .mapping = {Kind::kEven}}), "aaabbbc");
}

TEST(Placement, ASchedulersOrderGivesWayToAnotherMapping) {
  const std::vector<std::string> order{"b", "b", "a"};
  EXPECT_EQ(placed("a,b:2", {.order = order}), "bba");
  EXPECT_EQ(placed("a,b:2", {.order = order, .mapping = {Kind::kCyclic}}), "abb");
}

TEST(Placement, HostsCanBeChosen) {
  EXPECT_EQ(placed("a,b,c", {.mapping = {.required = {"c.example"}, .host_count = 2}}), "ac");
  EXPECT_EQ(placed("a,b,c", {.mapping = {.skipped = 1, .excluded = {"localhost"}}, .own_name = "c"}), "b");
  EXPECT_EQ(placed("a,b", {.mapping = {.turns = {{"+n1"}, {"a", 2}}}}), "baa");
}

TEST(Placement, WhatCannotBeMetIsNamed) {
  EXPECT_THAT(placed("a,b", {.mapping = {.required = {"z"}}}), testing::HasSubstr("'z' is not one of"));
  EXPECT_THAT(placed("a,b", {.mapping = {.host_count = 3, .is_host_count_exact = true}}),
              testing::HasSubstr("3 hosts"));
  EXPECT_THAT(placed("a,b", {.total = 3, .per_host = 1}), testing::HasSubstr("do not fit"));
  EXPECT_THAT(placed("a", {.mapping = {.excluded = {"a"}}}), testing::HasSubstr("no host"));
}

TEST(Placement, ALargeCyclicJobHasAShortProcessMapping) {
  const auto placement =
      place(std::vector<Host>(1000, {.slots = 128}), {.total = 127'500, .mapping = {Kind::kCyclic}});
  EXPECT_EQ(placement->layout.process_mapping(), "(vector,(0,1000,1))");
}

// As MPICH reads PMI_process_mapping.
std::vector<HostId> hosts_by_process_mapping(const Layout& layout) {
  std::string text = layout.process_mapping();
  std::erase_if(text, [](char c) { return c == '(' || c == ')'; });
  const auto fields = split(text, ',');
  std::vector<HostId> hosts;
  for (size_t i = 1; hosts.size() < layout.size(); i = i + 3 < fields.size() ? i + 3 : 1) {
    const auto number = [&](size_t offset) { return *parse_integer<uint32_t>(fields[i + offset]); };
    for (HostId host = number(0); host < number(0) + number(1); ++host)
      hosts.insert(hosts.end(), number(2), host);
  }
  return hosts;
}

TEST(Placement, EveryRankHasAHostAndSlotsAreExceededOnlyWhenAllAreFull) {
  EXPECT_TRUE(rc::check([] {
    const auto any_from = [](uint32_t low, uint32_t end) {
      return *rc::gen::resize(100, rc::gen::inRange(low, end));
    };
    std::vector<Host> hosts(any_from(1, 5));
    uint32_t slots = 0;
    for (Host& host : hosts) slots += host.slots = any_from(1, 4);
    const uint32_t total = any_from(1, 25);
    for (const Kind kind : {Kind::kBlock, Kind::kCyclic, Kind::kEven, Kind::kRounds}) {
      const Placement placement = place(hosts, {.total = total, .mapping = {kind, any_from(1, 4)}}).value();
      const Layout& layout = placement.layout;
      RC_ASSERT(layout.size() == total);
      RC_ASSERT(layout.hosts().text() == IdSet::between(0, placement.hosts.size()).text());
      for (HostId id = 0; id < hosts.size(); ++id) {
        const size_t count = layout.ranks_on(id).size();
        RC_ASSERT((total <= slots ? count <= hosts[id].slots : count >= hosts[id].slots));
      }
      const std::vector<HostId> mapped = hosts_by_process_mapping(layout);
      for (Rank rank = 0; rank < total; ++rank) RC_ASSERT(mapped[rank] == layout.host_of(rank));
    }
  }));
}

TEST(Pattern, FieldsAndWidths) {
  EXPECT_EQ(expand_pattern("%3r|%_3r|%n|%h|%H|%j|%s|%%", {7, 1, "a.b", "job", true}),
            "007|  7|1|a.b|a|job|stderr|%");
  EXPECT_EQ(expand_pattern(literal_pattern("5%r%"), {}), "5%r%");
  for (const char* wrong : {"%", "%_", "%q", "%99r"}) EXPECT_FALSE(expand_pattern(wrong, {})) << wrong;
}

}  // namespace
}  // namespace rankrun::plan
