#include "plan/inventory.h"

#include <gtest/gtest.h>

namespace rankrun::plan {
namespace {

// The hosts that remain of a to d, with two slots each, when two ranks have been placed from host a.
std::string inventory_after(Mapping mapping) {
  Inventory inventory;
  for (const char* name : {"a", "b", "c", "d"}) inventory.hosts.push_back({{name, "", 2, true}, 2});
  const PlacedJob placed =
      place_job(inventory, {.total = 2, .mapping = std::move(mapping), .own_name = "a"}, false).value();
  return format("{}: {}", join(placed.inventory.names(), " "), placed.inventory.total_capacity());
}

TEST(Inventory, TheJobsHostsComeFirstAndUnusedOnesStay) {
  EXPECT_EQ(inventory_after({}), "a b c d: 8");
  EXPECT_EQ(inventory_after({.turns = {{"d"}, {"b"}}}), "d b a c: 8");
  EXPECT_EQ(inventory_after({.required = {"c"}, .host_count = 1}), "c a b d: 8");
}

TEST(Inventory, HostsThatAreRuledOutGo) {
  EXPECT_EQ(inventory_after({.excluded = {"localhost", "c"}}), "b d: 4");
  EXPECT_EQ(inventory_after({.skipped = 2}), "c d: 4");
}

}  // namespace
}  // namespace rankrun::plan
