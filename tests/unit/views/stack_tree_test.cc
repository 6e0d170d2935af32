#include "views/stack_tree.h"

#include <gmock/gmock.h>

#include "views/sample_job.h"

namespace rankrun::views {
namespace {

wire::JobView job_with_stacks(const std::vector<std::vector<wire::Frame>>& stacks) {
  wire::JobView job = sample_job(std::vector(stacks.size(), wire::RankStage::kRunning));
  for (size_t i = 0; i < stacks.size(); ++i) job.ranks[i].stack = stacks[i];
  return job;
}

std::string shown_stack(std::string_view functions) {
  std::vector<wire::Frame> stack;
  for (const std::string_view function : words(functions)) stack.push_back({std::string(function)});
  const std::string text = stacks_text(job_with_stacks({stack}), false);
  return join(words(std::string_view(text).substr(text.find('\n'))), " ");
}

TEST(StackTree, IndentsWhereRanksPartAndPutsTheOddOneLast) {
  const wire::Frame main{"main", "/src/app.c", 7};
  const auto job = job_with_stacks({{{"_start"}, main, {"read_input", "/src/io.c", 17}, {"read"}},
                                    {{"_start"}, main, {"PMPI_Barrier"}, {"poll"}},
                                    {{"_start"}, main, {"PMPI_Barrier"}, {"sched_yield"}}});
  EXPECT_EQ(stacks_text(job, false), R"(3 ranks (0-2) on n[1-2]:
  main at app.c:7
    2 ranks (1-2) on n[1-2]:
      MPI_Barrier
    rank 0 on n1:
      read_input at io.c:17
      read
odd one out: rank 0 on n1
)");
  EXPECT_THAT(stacks_text(job, true),
              testing::AllOf(testing::HasSubstr("_start"), testing::HasSubstr("sched_yield")));
}

TEST(StackTree, TwoCallsOfOneFunctionStayApart) {
  const auto job = job_with_stacks({{{"main", "a.c", 1}, {"MPI_Recv"}}, {{"main", "a.c", 2}, {"MPI_Recv"}}});
  EXPECT_EQ(stacks_json(job, false)["stacks"].as<Json::Array>()->size(), 2U);
}

TEST(StackTree, EndsAtTheCallAsTheStandardNamesIt) {
  EXPECT_EQ(shown_stack("main ompi_mpi_finalize usleep"), "main MPI_Finalize");
  EXPECT_EQ(shown_stack("main ompi_comm_dup_f PMPI_Comm_dup poll"), "main MPI_Comm_dup");
  EXPECT_EQ(shown_stack("main pmpi_barrier__ poll"), "main MPI_Barrier");
  EXPECT_EQ(shown_stack("main pmpi_recv_f08ts_ poll"), "main MPI_Recv");
  EXPECT_EQ(shown_stack("main pshmem_barrier_all PMPI_Barrier"), "main shmem_barrier_all");
  EXPECT_EQ(shown_stack("main mpi_exchange_ read"), "main mpi_exchange_ read");
}

TEST(StackTree, LeavesOutTheStartUpCodeOfAStrippedProgram) {
  EXPECT_EQ(shown_stack("app+0x10 __libc_start_main libc.so.6+0x27 app+0x20 read"), "app+0x20 read");
  EXPECT_EQ(shown_stack("_start __libc_start_main app+0x20 read"), "app+0x20 read");
  EXPECT_EQ(shown_stack("_start __libc_start_main"), "_start __libc_start_main");
}

TEST(StackTree, SaysWhyAStackIsMissing) {
  wire::JobView job = job_with_stacks({{}, {}});
  for (wire::RankView& rank : job.ranks) rank.stack_problem = "it has exited";
  EXPECT_EQ(stacks_text(job, false), "2 ranks (0-1) on n[1-2]: no stack: it has exited\n");
}

}  // namespace
}  // namespace rankrun::views
