#include "base/text.h"

#include <gmock/gmock.h>

#include <csignal>

#include "base/signal_names.h"

namespace rankrun {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

TEST(Text, SplitKeepsEmptyPartsAndWordsDoesNot) {
  EXPECT_THAT(split(",a,,b", ','), ElementsAre("", "a", "", "b"));
  EXPECT_THAT(words(" a\t\r\nb "), ElementsAre("a", "b"));
  EXPECT_EQ(trim("\t a b\r\n"), "a b");
}

TEST(Text, LinesAreTheSameHoweverTheFileWasSaved) {
  for (const char* file : {"a\n\nb\n", "a\r\n\r\nb\r\n", "a\r\rb",
                           "\xEF\xBB\xBF"
                           "a\n\nb"})
    EXPECT_THAT(text_lines(file).value(), ElementsAre("a", "", "b"));
  EXPECT_THAT(text_lines("\xFF\xFEx").error().message, HasSubstr("UTF-16"));
  EXPECT_THAT(text_lines({"a\0b", 3}).error().message, HasSubstr("NUL"));
}

TEST(Text, LinesAreLimitedInLength) {
  const std::string longest = "\n" + std::string(kMaxLineSize, 'x');
  EXPECT_TRUE(text_lines(longest));
  EXPECT_EQ(text_lines(longest + "x").error().message, "line 2 is longer than the limit of 4 MiB");
}

TEST(Text, ANumberIsTheWholeTextAndFitsItsType) {
  EXPECT_EQ(parse_integer<uint8_t>("255"), 255);
  for (const char* bad : {"", "256", "-1", "+1", " 1", "1x", "0x1"})
    EXPECT_FALSE(parse_integer<uint8_t>(bad)) << bad;
}

TEST(Text, SecondsRoundUpAndReadBack) {
  EXPECT_EQ(parse_seconds(".0001").value().count(), 1);
  for (const char* bad : {"", ".", "-1", "1e3", "1,5", "1.2.3", "99999999999"})
    EXPECT_FALSE(parse_seconds(bad)) << bad;
  for (Duration time{0}; time.count() < 11'000; time += Duration(5))
    ASSERT_TRUE(parse_seconds(words(seconds_text(time))[0]) == time) << time.count();
}

TEST(Text, ForeignTextCannotDriveTheTerminal) {
  EXPECT_EQ(printable("a\n\x1b[2J\x7f"), "a\\n\\x1b[2J\\x7f");
  EXPECT_EQ(printable("abcdef", 3), "abc...");
}

TEST(Text, ACutNeverSplitsACharacter) {
  EXPECT_EQ(printable("a\xE2\x82\xAC!", 3), "a...");
  EXPECT_EQ(printable("a\xE2\x82\xAC!", 4), "a\xE2\x82\xAC...");
}

TEST(Text, HexReadsBackEveryByte) {
  std::string bytes;
  for (int byte = 0; byte < 256; ++byte) bytes += static_cast<char>(byte);
  EXPECT_EQ(from_hex(to_hex(bytes)), bytes);
  EXPECT_FALSE(from_hex("abc") || from_hex("zz"));
}

TEST(Text, OnlyANearWordIsSuggested) {
  EXPECT_EQ(nearest("lable", {"hosts", "label"}), "label");
  EXPECT_FALSE(nearest("zzzzz", {"hosts", "label"}));
}

TEST(Text, AStarMatchesAnyRun) {
  EXPECT_TRUE(matches("SSH_*", "SSH_") && matches("a*b*c", "abxbc") && matches("*", ""));
  EXPECT_FALSE(matches("ab*ba", "aba") || matches("a*b*b", "ab") || matches("a", "ab"));
}

TEST(Text, ARangeHasOneOrTwoBounds) {
  const NumberRange range = parse_range("007 - 12").value();
  EXPECT_TRUE(range.low == 7 && range.high == 12 && range.width == 3 && !range.runs_backwards());
  EXPECT_EQ(parse_range("5").value().high, 5);
  EXPECT_TRUE(parse_range("9:2", ':').value().runs_backwards());
  for (const char* text : {"", "-", "1-", "-1", "1-2-3", "1:2", "a", "18446744073709551616"})
    EXPECT_FALSE(parse_range(text)) << text;
}

TEST(SignalNames, AreReadInAnySpellingAndWrittenInOne) {
  for (const char* text : {"SEGV", "segv", "SigSegv", "11"}) EXPECT_EQ(parse_signal(text), SIGSEGV) << text;
  for (const char* text : {"", "sig", "sig11", "sigsigsegv", "0", "-9", "1000"})
    EXPECT_FALSE(parse_signal(text)) << text;
  EXPECT_EQ(signal_text(SIGSEGV), "signal 11, SIGSEGV (segmentation fault)");
  EXPECT_EQ(signal_text(SIGUSR1), format("signal {}, SIGUSR1", SIGUSR1));
  EXPECT_EQ(signal_text(40), "signal 40");
}

}  // namespace
}  // namespace rankrun
