#include "wire/codec.h"

#include <gmock/gmock.h>

#include "wire/channel.h"
#include "wire/field_check.h"
#include "wire/keeper_messages.h"
#include "wire/ticket.h"

namespace rankrun::wire {
namespace {

using testing::HasSubstr;
using testing::IsEmpty;

template <size_t... kIndex>
std::vector<Message> sample_messages(std::index_sequence<kIndex...> /*kinds*/) {
  return {Message(std::in_place_index<kIndex>)...,
          Prepare{Shared(plan::JobSpec{.programs = {{.arguments = {"a", ""}, .edits = {{"X", "1"}, {"Y"}}}},
                                       .layout = plan::Layout::from_counts({2, 3})})},
          Failure{.kind = Failure::Kind::kAborted, .rank = 3, .code = -1, .detail = "why"},
          Fence{Protocol::kPmix, IdSet::between(2, 9), Shared(std::string("\0\xff", 2))}};
}

std::vector<Message> sample_messages() {
  return sample_messages(std::make_index_sequence<std::variant_size_v<Message>>());
}

TEST(Codec, EveryMessageReadsBackWholeAndOnlyWhole) {
  for (const Message& message : sample_messages()) {
    const std::string bytes = encode({7, message});
    const Envelope read = decode(bytes).value();
    EXPECT_TRUE(read.job == 7 && read.message.index() == message.index() && encode(read) == bytes);
    EXPECT_FALSE(decode(bytes + "x"));
    for (size_t size = 0; size < bytes.size(); ++size)
      ASSERT_FALSE(decode(bytes.substr(0, size))) << message.index();
  }
}

TEST(Codec, EveryStructureListsEachOfItsFields) {
  FieldCheck check;
  check.visit<Envelope>();
  check.visit<KeeperOrder>();
  check.visit<KeeperEvent>();
  check.visit<CopyOrder>();
  check.visit<CopyEvent>();
  EXPECT_THAT(check.faulty(), IsEmpty());
  EXPECT_TRUE(check.has_seen<plan::Rule>() && check.has_seen<IdSet::Range>() && check.has_seen<Frame>());
}

template <class Last>
struct ForgetsLast {
  int first = 0;
  Last last{};
  void serialize(auto& archive) { archive(first); }
};

struct ListsOneTwice {
  int first = 0;
  int second = 0;
  void serialize(auto& archive) { archive(first, first); }
};

class ForgetsPrivate {
 public:
  void serialize(auto& archive) { archive(first_); }
  size_t size() const { return first_.size() + second_.size(); }

 private:
  std::string first_;
  std::string second_;
};

template <class... Types>
size_t faults_in() {
  FieldCheck check;
  (check.visit<Types>(), ...);
  return check.faulty().size();
}

TEST(Codec, AFieldThatIsLeftOutIsNoticed) {
  EXPECT_EQ(
      (faults_in<ForgetsLast<bool>, ForgetsLast<std::string>, ForgetsLast<std::optional<int>>,
                 ForgetsLast<std::optional<Error>>, ForgetsLast<std::vector<int>>, ForgetsLast<Duration>,
                 ForgetsLast<IdSet>, ForgetsLast<Shared<std::string>>, ForgetsLast<Message>>()),
      9);
  EXPECT_EQ((faults_in<ListsOneTwice, ForgetsPrivate>()), 2);
  EXPECT_EQ((faults_in<std::variant<int, std::vector<std::optional<Shared<ListsOneTwice>>>>>()), 1);
}

TEST(Codec, FieldsKeepTheirValues) {
  const auto failure =
      std::get<Failure>(decode(encode({1, Failure{.rank = 3, .code = -1, .detail = "why"}})).value().message);
  EXPECT_TRUE(failure.rank == 3U && failure.code == -1 && failure.detail == "why");
}

TEST(Codec, NoLengthOrKindIsBelieved) {
  std::string bytes = encode({1, Hello{"name"}});
  EXPECT_FALSE(decode(std::string(bytes).replace(8, 4, "\xff\xff\xff\x7f")));
  EXPECT_FALSE(decode(std::string(bytes).replace(4, 4, "\xff\xff\xff\x7f")));
  EXPECT_FALSE(decode(bytes.replace(4, 4, "\xff\xff\xff\xff")));
}

TEST(Ticket, ReadsBack) {
  const std::string key(kKeySize, '\n');
  for (const Ticket& ticket : {Ticket{key}, Ticket{key, "n1", {"10.0.0.1:5", "[::1]:6"}}})
    EXPECT_TRUE(parse_ticket(ticket_line(ticket)) == ticket);
  EXPECT_FALSE(parse_ticket("") || parse_ticket(ticket_line({"short"})) ||
               parse_ticket(ticket_line({key, std::string(kMaxTicket, 'n')})));
  EXPECT_THAT(parse_ticket("rankrun-ticket 99.0").error().message, HasSubstr("started with version 99.0"));
}

TEST(Greeting, IsFoundAfterLoginNoiseInAnySplit) {
  const std::string bytes = std::string(5000, '#') + "\nWelcome" + greeting();
  for (const size_t size : {1, 7, 2001, 9000}) {
    GreetingReader reader;
    for (size_t at = 0; at < bytes.size(); at += size)
      ASSERT_EQ(reader.receive(bytes.substr(at, size)).value(), at + size >= bytes.size());
    EXPECT_TRUE(reader.noise().ends_with("Welcome"));
  }
}

TEST(Greeting, AnotherVersionAndEndlessNoiseAreErrors) {
  EXPECT_THAT(GreetingReader().receive("rankrun-agent 99.0\r\n").error().message, HasSubstr("version 99.0,"));
  EXPECT_THAT(GreetingReader().receive(std::string(kMaxLoginNoise + 1, 'y')).error().message,
              HasSubstr("16 MiB"));
}

TEST(Greeting, NoiseThatMentionsAnAgentIsNotAGreeting) {
  GreetingReader reader;
  EXPECT_TRUE(reader.receive("note: rankrun-agent processes end at logout\n") == false);
  EXPECT_TRUE(reader.receive(greeting()) == true);
}

}  // namespace
}  // namespace rankrun::wire
