#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <rapidcheck.h>

#include "base/host_list.h"
#include "policy/evaluator.h"
#include "policy/host_pattern.h"
#include "policy/undo_record.h"

namespace rankrun::policy {
namespace {

using testing::HasSubstr;

Facts some_facts() {
  return {{.size = 8,
           .node_cpus = 4,
           .local_ranks = 4,
           .user = "ada",
           .groups = {"staff", "hpc"},
           .partition = "debug",
           .starter = "ssh",
           .arguments = {"/opt/solver"}},
          {.name = "n07.cluster", .cpus = 16}};
}

Result<Environment> apply_policy(const Policy& policy, Environment start, const Facts& facts) {
  std::vector<const Rule*> order;
  order.reserve(policy.rules.size());
  for (const Rule& rule : policy.rules) order.push_back(&rule);
  TracedEnvironment traced(std::move(start), "the caller");
  RANKRUN_TRY(Evaluator(order, facts).apply_to_rank(traced, {}));
  return traced.environment();
}

// The value of A, "unset", or the error.
std::string outcome(const std::string& text, std::vector<std::string> start = {},
                    const char* path = "p.toml") {
  Policy policy;
  const auto result = add_text(policy, text, path, Layer::kSite).and_then([&] {
    return apply_policy(policy, Environment(start), some_facts());
  });
  return result ? std::string(result->get("A").value_or("unset")) : render(result.error());
}

std::string rule(const std::string& body, std::vector<std::string> start = {}) {
  return outcome("[[rule]]\n" + body, std::move(start));
}

std::string computed(const std::string& code) { return rule("name = 'r'\ncompute.A = '''" + code + " '''"); }

TEST(Rules, EachKindOfChange) {
  EXPECT_EQ(rule("default.A = 1"), "1");
  EXPECT_EQ(rule("default.A = 1", {"A="}), "");
  EXPECT_EQ(rule("unset = '*'", {"A=1"}), "unset");
  EXPECT_EQ(rule("set.A = 2\nunset = 'A'", {"A=1"}), "2");
  EXPECT_EQ(rule("prepend.A = '/x'", {"A="}), "/x");
  EXPECT_EQ(rule("prepend.A = ['/x', '/y']", {"A=/z:/x"}), "/x:/y:/z");
  EXPECT_EQ(rule("append.A = '/x'", {"A=/x:/z"}), "/z:/x");
  EXPECT_EQ(rule("compute = { B = '3', A = 'env.B * 2' }"), "6");
  EXPECT_EQ(rule("scope = 'agent'\nset.A = 1"), "unset");
  EXPECT_EQ(rule("locked = true\nset.A = 1\n[[rule]]\nset.A = 2"), "1");
}

TEST(Rules, EveryConditionMustHold) {
  for (const std::string when : {"host = 'n[01-09]'", "host = 'x,*.cluster'", "user = ['bob', 'ada']",
                                 "group = 'hpc'", "program = 'solver'", "program = '/opt/*'",
                                 "partition = 'debug', starter = 'ssh'", "lua = 'job.size > 4'"})
    EXPECT_EQ(rule("set.A = 1\nwhen = {" + when + "}"), "1") << when;
  for (const std::string when : {"host = 'n[1-9]'", "user = 'ad'", "account = '*'", "group = []",
                                 "partition = 'debug', starter = 'slurm'", "lua = 'job.size > 8'"})
    EXPECT_EQ(rule("set.A = 1\nwhen = {" + when + "}"), "unset") << when;
}

TEST(Rules, MistakesNameTheirLine) {
  for (const auto& [body, fact] : std::vector<std::pair<std::string, std::string>>{
           {"when.hots = 'n1'", "'host'"},
           {"scope = 'rank'", "'ranks'"},
           {"limits.memlok = 1", "'memlock'"},
           {"limits.nofile = '1K'", "whole number"},
           {"limits.stack = '99999999999T'", "whole number"},
           {"set = 'A=1'", "a table"},
           {"set.A = 1.10", "quotes"},
           {"set.'A=B' = 1", "name"},
           {R"(set.A = "\u0000")", "NUL"},
           {"locked = 'yes'", "boolean"},
           {"when.host = 'n[3-1]'", "host list"},
           {"when = 'job.sise'", "nil"},
           {"hook_timeout = -1", "above 0"},
           {"set.A = " + std::string(5000, '['), "nested"},
           {join(std::vector<std::string>(5000, "a"), ".") + " = 1", "dots"}}) {
    EXPECT_THAT(rule(body), testing::AllOf(HasSubstr("p.toml:2: "), HasSubstr(fact)));
  }
  EXPECT_THAT(outcome("[rule]\nset.A = 1"), HasSubstr("[[rule]]"));
  Policy policy;
  EXPECT_FALSE(add_text(policy, "[[rule]]\nlocked = true", "p.toml", Layer::kUser));
}

TEST(Rules, FilesAsPeopleSaveThem) {
  EXPECT_EQ(outcome("\xEF\xBB\xBF[[rule]]\r\n\r\n\tset.A = 1"), "1");
  EXPECT_EQ(outcome("[[rule]]\rset.A = 1\r"), "1");
  EXPECT_EQ(outcome("#!/usr/bin/lua\r\nfunction on_node() env.A = 1 end", {}, "p.lua"), "1");
  EXPECT_THAT(outcome("\xFF\xFE["), HasSubstr("UTF-16"));
  EXPECT_THAT(rule("set.A = \xE2\x80\x9Cx\xE2\x80\x9D"), HasSubstr("curly"));
}

TEST(Lua, NumbersAreWrittenPlainly) {
  EXPECT_EQ(computed("32 / 2"), "16");
  EXPECT_EQ(computed("2 ^ 53"), "9007199254740992");
  EXPECT_EQ(computed("1 / 4"), "0.25");
}

TEST(Lua, FailuresNameTheRule) {
  for (const char* code :
       {"job.missing", "1 / 0", "{}", "1 +", "error('x')", "os.execute('true')", "io.popen('true')",
        "require('os')", "load(string.dump(function() return 1 end))()", "('x'):rep(1 << 30)",
        "setmetatable({}, {__gc = next}) and 1"})
    EXPECT_THAT(computed(code), HasSubstr("p.toml:3: rule 'r'")) << code;
}

TEST(Lua, NoLoopEscapesTheBudget) {
  EXPECT_THAT(computed("('a'):rep(9999):find('.-.-.-.-b')"), HasSubstr("ran past"));
  EXPECT_THAT(computed("(function() while true do pcall(function() return env.A end) end end)()"),
              HasSubstr("ran past"));
}

TEST(Lua, ScriptsCannotWriteOrGoUnnoticed) {
  EXPECT_THAT(outcome("function on_node() assert(io.open('x', 'w')) end", {}, "p.lua"),
              HasSubstr("cannot write"));
  EXPECT_THAT(outcome("function onnode() end", {}, "p.lua"), HasSubstr("none of"));
  EXPECT_THAT(outcome("function on_node() pcall(reject, 'no') end", {}, "p.lua"),
              HasSubstr("rejects the job: no"));
}

TEST(HostPattern, AgreesWithExpansion) {
  EXPECT_TRUE(rc::check([] {
    const auto number = [] {
      return std::string(*rc::gen::inRange(0, 2), '0') + std::to_string(*rc::gen::inRange(0, 15));
    };
    const std::string pattern = format("n[{}-{},{}]", number(), *rc::gen::inRange(15, 20), number());
    const std::string name = "n" + number();
    RC_ASSERT(matches_host(pattern, name) == (std::ranges::count(*expand_host_list(pattern), name) > 0));
  }));
}

TEST(Psm2Example, JobsThatShareANodeNeverGetMoreContextsThanItHas) {
  Policy policy;
  ASSERT_TRUE(add_file(policy, RANKRUN_SOURCE_DIR "/examples/policy/psm2-contexts.toml", Layer::kSite));
  int accepted = 0;
  EXPECT_TRUE(rc::check([&] {
    Facts facts = some_facts();
    const uint32_t contexts = *rc::gen::inRange(1U, 161U);
    facts.node.cpus = *rc::gen::inRange(1U, 257U);
    facts.node.devices = {{"hfi1_0", true, contexts}, {"hfi1_1", false, 100}};
    uint32_t taken = 0;
    for (uint32_t free = facts.node.cpus; free > 0; free -= facts.job.node_cpus) {
      facts.job.node_cpus = *rc::gen::inRange(1U, free + 1);
      facts.job.local_ranks = *rc::gen::inRange(1U, 2 * facts.job.node_cpus + 1);
      const auto result = apply_policy(policy, Environment({"PSM2_MAX_CONTEXTS_PER_JOB=999"}), facts);
      if (!result) {
        RC_ASSERT(result.error().message.find("too-few-contexts") != std::string::npos);
        continue;
      }
      const uint32_t share = *parse_integer<uint32_t>(*result->get("PSM2_MAX_CONTEXTS_PER_JOB"));
      RC_ASSERT(share * 8 >= facts.job.local_ranks);
      taken += share;
      ++accepted;
    }
    RC_ASSERT(taken <= contexts);
  }));
  EXPECT_GT(accepted, 100);
}

TEST(UndoRecord, TakesBackOnlyWhatIsStillAsTheRulesLeftIt) {
  Environment task({"CHANGED=new", "ADDED=", "EDITED=rule"});
  add_undo_record(task, Environment({"CHANGED=old", "REMOVED=x"}));
  task.set("EDITED", "user");
  undo_recorded_changes(task);
  EXPECT_THAT(task.entries(), testing::UnorderedElementsAre("CHANGED=old", "REMOVED=x", "EDITED=user"));
}

}  // namespace
}  // namespace rankrun::policy
