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
  void answer(uint32_t tag, const std::string& status = "\x02\0"s) {
    feed(&FenceDetector::from_server, pmix_message(tag, status + std::string(3000, 'x')));
  }
  void record(const ClientEvent& event) {
    constexpr auto kNames =
        std::to_array<std::string_view>({"fence", "get", "answered", "refused", "committed", "unreadable"});
    events_ += format("{} {}", event.rank, kNames.at(static_cast<size_t>(event.kind)));
    if (!event.ranks.empty()) events_ += " " + event.ranks.text();
    if (event.timeout) events_ += format(" {} ms", event.timeout->count());
    events_ += ";";
  }

  std::string events_;
  FenceDetector detector_{"job", 1000, [this](const ClientEvent& event) { record(event); }};
};

TEST_P(FenceDetectorTest, ARankIsInAFenceUntilThatRequestIsAnswered) {
  greet("job");
  request(100, "\x02\x02" + std::string(3000, '\x03'));
  request(101, "\x02\x03\x02\x01\x02\x08job\0\xfe\xff\xff\xff\x0f"s);
  answer(100);
  EXPECT_EQ(events_, "7 committed;7 fence 0-999;");
  answer(101);
  EXPECT_EQ(events_, "7 committed;7 fence 0-999;7 answered;");
}

TEST_P(FenceDetectorTest, ReadsEveryMemberOfALongFenceThatIsOfItsOwnJob) {
  greet("job");
  std::string body =
      "\x02\x03\x0c"
      "other\0\x05"s;
  for (int rank = 128; rank < 900; ++rank)
    body += "\x08job\0"s + static_cast<char>(0x80 | (rank & 0x7f)) + static_cast<char>(rank >> 7);
  request(100, body);
  answer(100, "\x02\x2f");
  EXPECT_EQ(events_, "7 fence 128-899;7 refused;");
}

TEST_P(FenceDetectorTest, ReadsTheOwnerAndTimeoutOfAGet) {
  greet("job");
  request(100, "\x02\x04\x02\x08job\0\x02\x05"s);
  request(101, "\x02\x04\x02\x08job\0\x02\x06\x02\x01\x02\x1apmix.timeout\0\0\x06\x06"s);
  request(102, "\x02\x04\x02\x08job\0\x02\xfe\xff\xff\xff\x0f"s);  // a value of the whole job
  answer(102);
  answer(100);
  EXPECT_EQ(events_, "7 get 5;7 get 6 3000 ms;7 answered;");
}

TEST_P(FenceDetectorTest, KnowsTheRequestsOfOlderClients) {
  greet("job");
  request(100, "\0\0\0\x01\x03\0\0\0\x04job\0\0\0\0\x07\0\0\0\x04job\0\0\0\x01\0"s);
  answer(100, "\0\0\0\x01\0\0\0\0"s);
  request(101,
          "\0\0\0\x01\x04\0\0\0\x04job\0\0\0\0\x01\0\0\0\x05pmix.timeout\0\0\0\0\0\0\x06\0\x09\0\0\0\x02"s);
  EXPECT_EQ(events_, "7 fence 7,256;7 answered;7 get 5 2000 ms;");
}

TEST_P(FenceDetectorTest, SaysOnceThatItCannotReadAClient) {
  greet("job");
  request(100, "\x09\x02");
  request(101, "\x09\x02");
  EXPECT_EQ(events_, "7 unreadable;");
}

TEST_P(FenceDetectorTest, SaysNothingOfAClientThatItCannotName) {
  greet("other");
  request(100, "\x02\x03");
  answer(100);
  EXPECT_EQ(events_, "");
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
