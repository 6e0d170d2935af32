#include "wire/channel.h"

#include <gmock/gmock.h>

namespace rankrun::wire {
namespace {

using testing::HasSubstr;

std::string take_outgoing(Channel& channel) { return std::exchange(channel.outgoing(), {}); }

// Each frame in brackets, and then any error.
std::string feed(Channel& channel, std::string_view bytes) {
  channel.receive(bytes);
  for (std::string heard;;) {
    const auto frame = channel.next_frame();
    if (!frame) return heard + frame.error().message;
    if (!*frame) return heard;
    heard += "[" + **frame + "]";
  }
}

struct ChannelPair {
  explicit ChannelPair(char child_key = 'k', char parent_random = 'p')
      : parent(Side::kParent, std::string(kKeySize, 'k'), std::string(kKeySize, parent_random)),
        child(Side::kChild, std::string(kKeySize, child_key), std::string(kKeySize, 'c')) {
    handshake = feed(parent, take_outgoing(child));
    handshake += feed(child, take_outgoing(parent));
  }
  std::string sealed(std::string_view frame) {
    child.send(frame);
    return take_outgoing(child);
  }

  Channel parent;
  Channel child;
  std::string handshake;
};

TEST(Channel, CarriesFramesUnreadablyAndAByteAtATime) {
  ChannelPair pair;
  EXPECT_TRUE(pair.child.is_proven() && !pair.parent.is_proven());
  std::string bytes;
  for (const char* frame : {"secret", "", "more"}) bytes += pair.sealed(frame);
  EXPECT_THAT(bytes, testing::Not(HasSubstr("secret")));
  std::string heard;
  for (const char byte : bytes) heard += feed(pair.parent, {&byte, 1});
  EXPECT_EQ(heard, "[secret][][more]");
}

TEST(Channel, AWrongKeyIsRefusedByBothSides) {
  ChannelPair pair('x');
  EXPECT_THAT(pair.handshake, HasSubstr("different key"));
  EXPECT_THAT(feed(pair.parent, pair.sealed("hello")), HasSubstr("different key"));
  EXPECT_FALSE(pair.parent.is_proven() || pair.child.is_proven());
}

TEST(Channel, NoAlteredFrameOpens) {
  for (size_t at = 0; at < ChannelPair().sealed("hello").size(); ++at) {
    ChannelPair pair;
    std::string bytes = pair.sealed("hello");
    bytes[at] ^= 1;
    EXPECT_THAT(feed(pair.parent, bytes), testing::Not(HasSubstr("["))) << at;
  }
}

TEST(Channel, AReplayedReorderedOrReflectedFrameDoesNotOpen) {
  ChannelPair pair;
  const std::string first = pair.sealed("1");
  const std::string second = pair.sealed("2");
  EXPECT_EQ(feed(pair.parent, first + first), "[1]the data on the link was altered");
  EXPECT_EQ(feed(pair.child, second), "the data on the link was altered");
  ChannelPair same;
  EXPECT_THAT(feed(same.parent, second), HasSubstr("different key"));
  ChannelPair later('k', 'q');
  EXPECT_THAT(feed(later.parent, first), HasSubstr("different key"));
}

TEST(Channel, AStrangerCanMakeItHoldLittle) {
  Channel listener(Side::kParent, std::string(kKeySize, 'k'), std::string(kKeySize, 'p'));
  EXPECT_EQ(feed(listener, "G"), "the other side is not rankrun");
  ChannelPair pair;
  EXPECT_EQ(feed(pair.parent, pair.sealed(std::string(kMaxFirstFrame + 1, 'x')).substr(0, 4)),
            "a frame is too long");
}

TEST(Channel, AFrameOverTheLimitIsRefusedByItsLengthAlone) {
  ChannelPair pair;
  EXPECT_EQ(feed(pair.parent, pair.sealed("hello")), "[hello]");
  EXPECT_EQ(feed(pair.parent, std::string_view("\x01\0\0\x40", 4)), "a frame is too long");
  EXPECT_EQ(feed(pair.child, std::string_view("\0\0\0\x40", 4)), "");
}

}  // namespace
}  // namespace rankrun::wire
