#include "base/id_set.h"

#include <gtest/gtest.h>

#include <bit>

namespace rankrun {
namespace {

// Every set of these few ids is tried against a bit mask.
constexpr uint32_t kIds = 6;

IdSet set_of(uint32_t mask) {
  IdSet set;
  for (const uint32_t id : {4, 0, 2, 5, 1, 3}) {
    if ((mask >> id & 1) != 0) set.add(id);
  }
  return set;
}

TEST(IdSet, AgreesWithABitMask) {
  for (uint32_t a = 0; a < 1 << kIds; ++a) {
    for (uint32_t b = 0; b < 1 << kIds; ++b) {
      IdSet sum = set_of(a);
      sum.add(set_of(b));
      IdSet rest = set_of(a);
      rest.remove(set_of(b));
      ASSERT_TRUE(sum == set_of(a | b) && rest == set_of(a & ~b) &&
                  set_of(a).common(set_of(b)) == set_of(a & b) &&
                  set_of(a).overlaps(set_of(b)) == ((a & b) != 0))
          << a << " " << b;
    }
    ASSERT_EQ(set_of(a).size(), std::popcount(a));
    ASSERT_EQ(set_of(a).position(3), std::popcount(a & 7));
    ASSERT_TRUE(a == 0 || IdSet::from_text(set_of(a).text()) == set_of(a));
  }
}

TEST(IdSet, DividesEvenlyAndInOrder) {
  const auto parts = IdSet::from_text("0-3,7-9").value().divide(3);
  ASSERT_EQ(parts.size(), 3);
  EXPECT_EQ(parts[0].text() + " " + parts[1].text() + " " + parts[2].listed(), "0-2 3,7 8,9");
  EXPECT_EQ(IdSet::of(1).divide(16).size(), 1);
}

TEST(IdSet, RefusesWhatIsNotAList) {
  for (const char* bad : {"", "1,", "-1", "3-1", "1-2-3", "a", "0-4294967295"})
    EXPECT_FALSE(IdSet::from_text(bad)) << bad;
}

}  // namespace
}  // namespace rankrun
