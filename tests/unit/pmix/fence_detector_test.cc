#include "pmix/fence_detector.h"

#include <arpa/inet.h>
#include <gtest/gtest.h>

#include <array>

#include "base/format.h"

namespace rankrun::pmix {
namespace {

using namespace std::string_literals;

std::string pmix_message(uint32_t tag, const std::string& body, bool is_greeting = false) {
  const auto length = static_cast<uint32_t>(body.size());
  const std::array<uint32_t, 4> header{0, htonl(tag), is_greeting ? length : htonl(length), 0};
  return std::string(reinterpret_cast<const char*>(header.data()), sizeof header) + body;
}

// Its parameter is how many bytes arrive at a time.
class FenceDetectorTest : public testing::TestWithParam<size_t> {
 protected:
  void feed(void (FenceDetector::*side)(std::string_view), std::string_view bytes) {
    for (size_t at = 0; at < bytes.size(); at += GetParam()) (detector_.*side)(bytes.substr(at, GetParam()));
  }
  void greet(const std::string& name_space) {
    feed(&FenceDetector::from_client, pmix_message(0, "native\0"s + name_space + "\0\0\0\0\x07"s, true));
    feed(&FenceDetector::from_server, "\0\0\0\0\0\0\0\x01"s);
  }
  void request(uint32_t tag, const std::string& body) {
    feed(&FenceDetector::from_client, pmix_message(tag, body));
  }
  void answer(uint32_t tag) { feed(&FenceDetector::from_server, pmix_message(tag, std::string(700, 'x'))); }

  std::string changes_;
  FenceDetector detector_{
      "job", [this](Rank rank, bool is_in) { changes_ += format("{} {};", rank, is_in ? "in" : "out"); }};
};

TEST_P(FenceDetectorTest, ARankIsInAFenceUntilThatRequestIsAnswered) {
  greet("job");
  request(100, "\x02\x02" + std::string(2000, '\x03'));
  request(101, "\x02\x03 all");
  answer(100);
  EXPECT_EQ(changes_, "7 in;");
  answer(101);
  EXPECT_EQ(changes_, "7 in;7 out;");
}

TEST_P(FenceDetectorTest, KnowsTheRequestOfOlderClients) {
  greet("job");
  request(100, "\0\0\0\x01\x03"s);
  EXPECT_EQ(changes_, "7 in;");
}

TEST_P(FenceDetectorTest, SaysNothingOfAClientThatItCannotName) {
  greet("other");
  request(100, "\x02\x03");
  answer(100);
  EXPECT_EQ(changes_, "");
}

TEST_P(FenceDetectorTest, ARankIsLoggingUntilEveryMessageIsAnswered) {
  greet("job");
  request(100, "\x02\x10 one");
  request(101, "\x02\x10 two");
  answer(101);
  EXPECT_TRUE(detector_.is_logging());
  answer(100);
  EXPECT_FALSE(detector_.is_logging());
}

INSTANTIATE_TEST_SUITE_P(Pieces, FenceDetectorTest, testing::Values(1, 17, 65536));

}  // namespace
}  // namespace rankrun::pmix
