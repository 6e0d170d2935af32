#include "pmix/frames.h"

#include <gmock/gmock.h>

#include "wire/field_check.h"

namespace rankrun::pmix {
namespace {

TEST(PmixFrames, EveryMessageListsAllItsFields) {
  wire::FieldCheck check;
  check.visit<Envelope>();
  EXPECT_TRUE(check.has_seen<AddJob>());
  EXPECT_THAT(check.faulty(), testing::IsEmpty());
}

TEST(PmixFrames, MessagesComeOutWholeAndInOrderFromSingleBytes) {
  const std::string bytes = frame_of({"a", RankAborted{1, 7, "why"}}) + frame_of({"b", Flush{}});
  FrameReader reader;
  std::vector<Envelope> read;
  for (const char& byte : bytes) {
    reader.receive({&byte, 1});
    if (const auto envelope = reader.next().value()) read.push_back(*envelope);
  }
  ASSERT_EQ(read.size(), 2);
  EXPECT_EQ(std::get<RankAborted>(read[0].message).message, "why");
  EXPECT_EQ(read[1].job, "b");
}

}  // namespace
}  // namespace rankrun::pmix
