// Host lists, shell words, environments and JSON.
#include <gmock/gmock.h>
#include <rapidcheck.h>

#include <map>

#include "base/environment.h"
#include "base/host_list.h"
#include "base/json.h"
#include "base/shell_words.h"
#include "base/text.h"

namespace rankrun {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

TEST(HostList, ExpandsRangesWithTheirPadding) {
  EXPECT_EQ(join(expand_host_list("n[08-10,7],login r[1-2]c[1-2]").value(), " "),
            "n08 n09 n10 n7 login r1c1 r1c2 r2c1 r2c2");
}

TEST(HostList, RefusesBrokenAndEndlessRanges) {
  for (const char* bad :
       {"n[1", "n]", "n[[1]]", "n[]", "n[3-1]", "n[a]", "n[0-18446744073709551615]", "a[0-1999]b[0-999]"})
    EXPECT_FALSE(expand_host_list(bad)) << bad;
}

TEST(HostList, TheWidestNumberCountsTowardsANamesLength) {
  const std::string prefix(kMaxHostName - 2, 'n');
  EXPECT_TRUE(expand_host_list(prefix + "[10,1]"));
  EXPECT_FALSE(expand_host_list(prefix + "[100,1]"));
}

TEST(HostList, AFoldedListExpandsToTheSameNames) {
  EXPECT_EQ(fold_host_list({"n2", "n5", "n6", "n7", "x"}), "n[2,5-7],x");
  EXPECT_TRUE(rc::check([](const std::string& choices) {
    std::vector<std::string> names;
    for (const unsigned char c : choices)
      names.push_back(format("n{:0{}}{}", 7 + c % 5, 1 + c / 5 % 3, c > 200 ? "-ib" : ""));
    return expand_host_list(fold_host_list(names)) == names;
  }));
}

TEST(ShellWords, SplitsAsShDoesAndExpandsNothing) {
  EXPECT_THAT(split_command(R"(ssh -o 'A b' "c\"d\e" f\ g '' $HOME)").value(),
              ElementsAre("ssh", "-o", "A b", "c\"d\\e", "f g", "", "$HOME"));
  EXPECT_THAT(split_command("ssh 'a").error().message, HasSubstr("unclosed quote"));
}

TEST(ShellWords, ABackslashJoinsTwoLines) {
  EXPECT_THAT(split_command("ssh \\\n  -p 2\\\n2").value(), ElementsAre("ssh", "-p", "22"));
}

TEST(ShellWords, AnEscapedOrShownWordReadsBack) {
  EXPECT_FALSE(escape_for_any_shell("a\nb"));
  EXPECT_EQ(escape_for_any_shell("a $b!").value(), "a\\ \\$b\\!");
  EXPECT_TRUE(rc::check([](std::string word) {
    std::erase_if(word, [](unsigned char c) { return c < ' ' || c == 0x7f; });
    const std::vector<std::string> command{word};
    return split_command(escape_for_any_shell(word).value()) == command &&
           split_command(command_text(command)) == command;
  }));
}

TEST(Environment, KeepsOddEntriesAndReplacesRepeats) {
  Environment environment({"AB=1", "A=x=\ny", "odd", "A=2"});
  EXPECT_EQ(environment.get("A"), "x=\ny");
  EXPECT_FALSE(environment.has("odd"));
  environment.set("A", environment.get("A").value());
  environment.set_default("AB", "no");
  EXPECT_THAT(environment.entries(), ElementsAre("AB=1", "odd", "A=x=\ny"));
  environment.unset_if([](std::string_view name) { return name.starts_with('A'); });
  EXPECT_THAT(environment.entries(), ElementsAre("odd"));
}

TEST(Environment, ALargeOneAgreesWithAMapAsItGrowsAndShrinks) {
  Environment environment({"odd"});
  std::map<std::string, std::string> model;
  for (size_t step = 0; step < 6000; ++step) {
    const std::string name = format("V{}", step * step % 1999);
    if (step % 5 == 0 || step > 4000) {
      environment.unset(name);
      model.erase(name);
    } else {
      environment.set(name, model[name] = std::to_string(step));
    }
    if (step == 3000) {
      ASSERT_GT(model.size(), 600U);
      environment.unset_if([](std::string_view other) { return other.ends_with('7'); });
      std::erase_if(model, [](const auto& entry) { return entry.first.ends_with('7'); });
    }
    ASSERT_EQ(environment.entries().size(), model.size() + 1);
    if (step % 500 != 0) continue;
    for (const auto& [known, value] : model) ASSERT_EQ(environment.get(known), value);
  }
}

TEST(Environment, ALargeOneStillLosesEveryRepeat) {
  std::vector<std::string> entries{"A=1", "A=2"};
  while (entries.size() < 1000) entries.push_back(format("V{}=", entries.size()));
  Environment environment(entries);
  EXPECT_EQ(environment.get("A"), "1");
  environment.unset("A");
  EXPECT_EQ(environment.entries().size(), 998U);
}

TEST(Json, OnlyBracketsOutsideStringsNest) {
  const auto nested = [](size_t depth) { return std::string(depth, '[') + std::string(depth, ']'); };
  EXPECT_TRUE(Json::parse(nested(kMaxJsonDepth)));
  EXPECT_FALSE(Json::parse(nested(kMaxJsonDepth + 1)));
  EXPECT_TRUE(Json::parse(R"("\")" + std::string(100, '[') + '"'));
  EXPECT_FALSE(Json::parse(R"(["\\",)" + nested(kMaxJsonDepth) + "]"));
}

TEST(Json, WritesAnyBytesAndReadsThemBack) {
  const Json read = Json::parse(Json(Json::Object{{"n", -3}, {"s", "\"\n\xff"}}).text()).value();
  EXPECT_EQ(*read["n"].as<int64_t>(), -3);
  EXPECT_EQ(*read["s"].as<std::string>(), "\"\n\xEF\xBF\xBD");
  EXPECT_TRUE(read["missing"]["too"].as<std::nullptr_t>() != nullptr);
}

TEST(Json, AHugeNumberDoesNotTurnNegative) {
  const Json read = Json::parse("18446744073709551615").value();
  EXPECT_TRUE(read.as<double>() != nullptr && *read.as<double>() > 1e19);
}

TEST(Json, RefusesBrokenAndDeepText) {
  EXPECT_FALSE(Json::parse("{\"a\":") || Json::parse("") || Json::parse("1 2"));
  EXPECT_THAT(Json::parse(std::string(100'000, '[')).error().message, HasSubstr("nests more than 64"));
}

}  // namespace
}  // namespace rankrun
