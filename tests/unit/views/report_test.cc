#include "views/report.h"

#include <gtest/gtest.h>

#include "os/files.h"
#include "views/sample_job.h"

namespace rankrun::views {
namespace {

using namespace std::chrono_literals;

// Rank 0 failed, and rank 1's host was never heard from again.
JobRecord sample_record() {
  JobRecord record{sample_job({wire::RankStage::kExited, wire::RankStage::kBeforeInit}),
                   "ssh",
                   1'700'000'000'500,
                   {1ms, 301ms, 303ms, 2400ms},
                   139,
                   job::Cause{{"rank 0 on n1 died of SIGSEGV", "", 139}, job::Cause::Kind::kSignal, 0, 1}};
  wire::RankView& rank = record.job.ranks[0];
  rank.protocol = "PMIx";
  rank.started_at = 4ms;
  rank.joined_at = 54ms;
  rank.ended_at = 2054ms;
  rank.cpu_time = 1500ms;
  rank.memory_kib = 2048;
  rank.signaled = true;
  rank.code = 11;
  record.job.ranks[1].pid = 0;
  return record;
}

// Members may be added to a version of the format; none may go or change.
void expect_all_of(const Json& saved, const Json& now, const std::string& path) {
  if (const auto* members = saved.as<Json::Object>()) {
    const auto* present = now.as<Json::Object>();
    ASSERT_NE(present, nullptr) << path;
    for (const auto& [name, member] : *members) {
      EXPECT_NE(std::ranges::find(*present, name, &Json::Object::value_type::first), present->end()) << name;
      if (name != "rankrun_version") expect_all_of(member, now[name], format("{}.{}", path, name));
    }
  } else if (const auto* items = saved.as<Json::Array>()) {
    const auto* present = now.as<Json::Array>();
    ASSERT_TRUE(present != nullptr && present->size() == items->size()) << path;
    for (size_t i = 0; i < items->size(); ++i) expect_all_of((*items)[i], (*present)[i], path);
  } else {
    EXPECT_EQ(now.text(), saved.text()) << path;
  }
}

TEST(Report, StillMatchesTheSavedOneOfVersion1) {
  const auto saved = os::read_file(RANKRUN_SOURCE_DIR "/tests/unit/views/saved/report-1.json", 1 << 20)
                         .and_then(Json::parse);
  ASSERT_TRUE(saved);
  expect_all_of(*saved, report_json(sample_record()), "report");
}

TEST(Report, PhasesFollowEachOther) {
  EXPECT_EQ(
      phases_text(sample_record()),
      "plan 1.0 ms, agents 300.0 ms, check 2.0 ms, spawn 4.0 ms, init 50.0 ms, run 2000.0 ms, end 43.0 ms");
}

TEST(Report, LeavesOutPhasesThatWereNeverReached) {
  EXPECT_EQ(phases_text({.milestones = {.planned = 1ms, .ended = 5ms}}), "plan 1.0 ms, end 4.0 ms");
}

TEST(Report, AnyBytesStayOneString) {
  JobRecord record = sample_record();
  record.job.command = "\"}\n\xff\x1b";
  const auto read_back = Json::parse(report_json(record).text());
  ASSERT_TRUE(read_back);
  EXPECT_EQ(*(*read_back)["command"].as<std::string>(), "\"}\n\uFFFD\x1b");
}

}  // namespace
}  // namespace rankrun::views
