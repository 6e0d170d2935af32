#include "plan/copies.h"

#include <gmock/gmock.h>

#include "job/agent_offer.h"
#include "job/copy_progress.h"

namespace rankrun::job {
namespace {

using testing::HasSubstr;

TEST(Copies, ANameNeverLeavesTheFolder) {
  for (const auto& [path, name] : std::map<std::string, std::string>{{"a", "a"},
                                                                     {"./a//b/", "a/b"},
                                                                     {"/x/a", "a"},
                                                                     {"../a", "a"},
                                                                     {"x/../../a", "a"},
                                                                     {".", ""},
                                                                     {"a/..", ""}}) {
    EXPECT_EQ(plan::name_in_folder(path), name);
    EXPECT_EQ(plan::is_name_in_folder(path), path == "a");
  }
}

TEST(Copies, ProgressIsThatOfTheSlowestLink) {
  CopyProgress progress;
  for (const HostId host : {1, 2, 3}) progress.expect(host, IdSet::of(host));
  const auto report = [&](HostId host, uint64_t steps) {
    return progress.add(host, {steps, IdSet::of(host), IdSet::of(host * 10)});
  };
  EXPECT_FALSE(report(1, 4));
  EXPECT_EQ(report(3, 4).value().slowest, IdSet::of(2));
  EXPECT_FALSE(report(3, 8));
  const wire::CopyTaken sum = report(2, 4).value();
  EXPECT_TRUE(sum.steps == 4 && sum.wanted.text() == "10,20,30" && !sum.has_failed);
  progress.add(1, {.steps = wire::CopyTaken::kFailed, .has_failed = true});
  const wire::CopyTaken after = report(2, 8).value();
  EXPECT_TRUE(after.steps == 8 && after.has_failed);
}

TEST(Copies, TheChecksumIsThatOfCksum) {
  Checksum sum;
  EXPECT_EQ(sum.value(), 4294967295U);
  sum.add("1234");
  sum.add("56789");
  EXPECT_EQ(sum.value(), 930766865U);
}

TEST(Copies, AHostWithAnotherLibcIsExplained) {
  EXPECT_THAT(explain_failed_copy("\nrankrun-copy ready \n", "sh: not found", "Linux x86_64").value().message,
              HasSubstr("not glibc"));
  EXPECT_FALSE(explain_failed_copy("\nrankrun-copy ready glibc 2.36\n", "", "Linux x86_64"));
  EXPECT_FALSE(copy_remark("\nrankrun-copy ready glibc", "ready"));
}

}  // namespace
}  // namespace rankrun::job
