#include "views/status_view.h"

#include <gmock/gmock.h>

#include "views/sample_job.h"

namespace rankrun::views {
namespace {

using testing::HasSubstr;
using testing::Not;
using enum wire::RankStage;

TEST(StatusView, GroupsRanksByStateAndNamesThoseMissingFromAFence) {
  wire::JobView job = sample_job({kInFence, kInFence, kBeforeInit, kExited});
  job.ranks[0].cpu_percent = 98;
  job.ranks[0].memory_kib = 20 << 10;
  job.ranks[0].silent_for = std::chrono::seconds(3725);
  job.ranks[3].signaled = true;
  job.ranks[3].code = 9;
  EXPECT_EQ(status_text(job, 2), R"(job 0badf00d: 4 ranks on n[1-2], running for 1:07: ./app input
not yet in init: rank 2 on n2
    RANK  HOST              PID      CPU     MEMORY  LAST OUTPUT
       2  n2                102       0%      0 MiB  none
waiting in a fence: ranks 0-1 on n1
    RANK  HOST              PID      CPU     MEMORY  LAST OUTPUT
       0  n1                100      98%     20 MiB  1:02:05 ago
       1  n1                101       0%      0 MiB  none
exited: rank 3 on n2
    RANK  HOST              PID      CPU     MEMORY  LAST OUTPUT
       3  n2                103 exit 137      0 MiB  none
not arrived at the open fence: ranks 2-3 on n2
)");
}

TEST(StatusView, SumsUpALargeGroup) {
  wire::JobView job = sample_job({kRunning, kRunning, kRunning});
  job.ranks[1].cpu_percent = 100;
  job.ranks[1].memory_kib = 12 << 20;
  job.ranks[1].silent_for = std::chrono::seconds(9);
  job.ranks[2].silent_for = std::chrono::seconds(5);
  EXPECT_THAT(status_text(job, 2), HasSubstr("CPU 0% to 100%, memory 0 MiB to 12 GiB, last output 0:05 ago"));
  EXPECT_THAT(status_text(job, 2), Not(HasSubstr("fence")));
}

TEST(StatusView, ChosenRanksDoNotHideThoseMissingFromAFence) {
  const wire::JobView job = sample_job({kInFence, kBeforeInit});
  EXPECT_THAT(status_text(job, 8, IdSet::of(0)), HasSubstr("not arrived at the open fence: rank 1 on n2"));
  EXPECT_THAT(status_text(job, 8, IdSet::of(0)), Not(HasSubstr("not yet in init")));
  const Json json = status_json(job, IdSet::of(0));
  EXPECT_EQ(json["open_fence"]["missing"].text(), "\"1\"\n");
  EXPECT_EQ(json["ranks"].as<Json::Array>()->size(), 1U);
}

TEST(StatusView, NamesHostsThatDidNotAnswer) {
  wire::JobView job = sample_job({kRunning});
  job.unanswered = IdSet::of(2);
  EXPECT_THAT(status_text(job, 8), HasSubstr("no answer from n2\n"));
  EXPECT_EQ(status_json(job)["unanswered_hosts"].text(), "\"n2\"\n");
}

TEST(StalledStart, NamesTheRanksThatHaveNotBegun) {
  EXPECT_EQ(stalled_start_text(sample_job({kInFence, kRunning, kBeforeInit, kBeforeInit})),
            "start-up is still waiting for ranks 2-3 on n2 after 1:07; see rankctl stacks 0badf00d");
}

TEST(StalledStart, CountsALibraryThatWaitsWithoutAFence) {
  wire::JobView job = sample_job({kRunning, kBeforeInit});
  EXPECT_FALSE(stalled_start_text(job));
  job.ranks[0].needs_peers = true;
  EXPECT_TRUE(stalled_start_text(job));
}

TEST(StalledStart, IgnoresALaterFence) {
  wire::JobView job = sample_job({kInFence, kRunning});
  EXPECT_TRUE(stalled_start_text(job));
  job.ranks[0].passed_fence = true;
  EXPECT_FALSE(stalled_start_text(job));
}

}  // namespace
}  // namespace rankrun::views
