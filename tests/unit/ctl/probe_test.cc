#include <gmock/gmock.h>

#include "base/secrets.h"
#include "ctl/probe_difference.h"
#include "os/files.h"

namespace rankrun::ctl {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

std::string differing_names(const Probe& first, const Probe& second, bool with_noise = false) {
  std::vector<std::string> names;
  for (const Difference& difference : compare_probes(first, second, with_noise))
    names.push_back(difference.name);
  return join(names, ", ");
}

TEST(ProbeRecords, SurviveLabelsMixingDamageAndRepeats) {
  const std::string long_record = std::string(500, 'a') + "\n\xff";
  const auto first = record_lines("x", long_record);
  const auto second = record_lines("y", "short");
  ASSERT_EQ(first.size(), 2U);
  std::string damaged = first[0];
  damaged[40] = '0';
  const std::string output =
      "Welcome!\n[1,0]<stdout>:" + first[1] + first[0].substr(0, 50) + second[0] + first[0] + damaged;
  EXPECT_THAT(records_in(output).value(), ElementsAre(long_record, "short"));
  EXPECT_FALSE(records_in(first[1] + damaged));
}

TEST(SavedProbe, Version1IsStillRead) {
  const auto probe = os::read_file(RANKRUN_SOURCE_DIR "/tests/unit/views/saved/probe-1.json", kMaxProbeSize)
                         .and_then(Json::parse)
                         .and_then(probe_from);
  ASSERT_TRUE(probe);
  ASSERT_EQ(probe->ranks.size(), 2U);
  EXPECT_EQ(probe->ranks[1].facts.at("host"), "n2");
  EXPECT_EQ(probe->ranks[1].variables.at("SLURM_PROCID"), "1");
  EXPECT_EQ(differing_names(*probe, probe_from(probe_json(*probe)).value(), true), "");
}

TEST(SavedProbe, AnotherFileIsRefusedWithTheReason) {
  const auto refusal = [](std::string_view text) {
    return Json::parse(text).and_then(probe_from).error().message;
  };
  EXPECT_THAT(refusal(R"({"probe_version": 2})"), HasSubstr("format 2"));
  EXPECT_THAT(refusal(R"({"version": 1, "ranks": []})"), HasSubstr("not written by rankctl probe"));
  EXPECT_THAT(refusal(R"({"probe_version": 1, "launcher": "", "ranks": [{"rank": 0}]})"),
              HasSubstr("no facts"));
}

TEST(ProbeDifference, WhatMattersComesFirstAndNoiseIsHidden) {
  const Probe first{"a",
                    {{0, {{"wire-up", "none"}, {"umask", "0022"}}, {{"AAA", "1"}, {"SLURM_JOB_ID", "1"}}}}};
  const Probe second{"b", {{0, {{"wire-up", "PMIx"}, {"umask", "0077"}}, {{"UCX_TLS", "tcp"}}}, {1}}};
  EXPECT_EQ(differing_names(first, second), "rank count, wire-up, UCX_TLS, umask, AAA");
  EXPECT_EQ(differing_names(first, second, true), "rank count, wire-up, UCX_TLS, umask, AAA, SLURM_JOB_ID");
}

TEST(ProbeDifference, FoldsRanksThatDifferAlike) {
  const Probe first{"a", {{0, {}, {{"X", ""}}}, {1, {}, {{"X", ""}}}, {2, {}, {{"X", "2"}}}}};
  const Probe second{"b", {{0}, {1}, {2}}};
  EXPECT_EQ(differences_text(first, second, compare_probes(first, second, false)), R"(A: a
B: b

Other differences:
  X
    ranks 0-1:  A (empty)  |  B (unset)
    rank 2:  A 2  |  B (unset)
)");
}

TEST(ProbeDifference, ListsManyOneSidedVariablesByName) {
  Probe first{"a", {{0}}};
  for (const char* name : {"A", "B", "C", "D", "E", "F", "UCX_TLS"}) first.ranks[0].variables[name] = "set";
  const Probe second{"b", {{0}}};
  const std::string text = differences_text(first, second, compare_probes(first, second, false));
  EXPECT_THAT(text, HasSubstr("  UCX_TLS\n    rank 0:  A set"));
  EXPECT_THAT(text, testing::EndsWith("Set only under A (--json has the values):\n  A B C D E F\n"));
}

TEST(Secrets, AreKnownByNameOrByValue) {
  EXPECT_TRUE(looks_secret("HF_TOKEN", "x"));
  EXPECT_TRUE(looks_secret("https_proxy", "http://me:word@proxy"));
  EXPECT_TRUE(looks_secret("SLURM_EXPORT_ENV", "ALL,API_KEY=x,A=1"));
  EXPECT_FALSE(looks_secret("PWD", "/home/me/tokens"));
  EXPECT_FALSE(looks_secret("SLURM_EXPORT_ENV", "ALL,A=1"));
  EXPECT_FALSE(looks_secret("EMPTY", ""));
}

TEST(Secrets, AreTakenOutOfALaunchersCommand) {
  EXPECT_EQ(without_secrets({"API_KEY=x", "srun", "--export=ALL,DB_PASS=x,A=1"}),
            "'API_KEY=(secret)' srun '--export=(secret)'");
  EXPECT_EQ(without_secrets({"mpiexec", "-genv", "API_KEY", "x", "-n", "2"}),
            "mpiexec -genv API_KEY '(secret)' -n 2");
  EXPECT_EQ(without_secrets({"mpirun", "-x", "API_KEY", "-n", "2"}), "mpirun -x API_KEY -n 2");
}

}  // namespace
}  // namespace rankrun::ctl
