#include "cli/srun_line.h"

#include <gtest/gtest.h>

#include "base/shell_words.h"
#include "base/text.h"

namespace rankrun::cli {
namespace {

using Use = SrunLine::Use;

// Here the only option of a plugin that takes a value is --ear.
SrunLine line_of(std::string_view text, const Environment& caller = {}) {
  return read_srun_line(split_command(text).value(), caller,
                        [](const std::string& option) { return option == "--ear"; });
}

std::string call_of(std::string_view text, const Environment& caller = Environment({"SLURM_JOB_NAME=j"})) {
  const auto copy = [](const std::string& path) { return "copy-of-" + path; };
  return join(call_with_prefix(line_of(text, caller), {"RR"}, caller, copy)->arguments, " ");
}

TEST(SrunLine, TheProgramIsFoundAfterAnyOption) {
  for (const char* options :
       {"-n 2", "-n2", "-ln 2", "-lK1", "-K", "--ntasks 2", "--ntasks-per-n 2", "--exclusive",
        "--exclusive=user", "--cpu_bind cores", "--ear on", "--ear=on", "--plain-switch", "-J -n"})
    EXPECT_EQ(call_of(format("{} app -n 3", options)), format("{} RR app -n 3", options));
  EXPECT_EQ(call_of("-n 2 -- app"), "-n 2 RR app");
}

TEST(SrunLine, EachComponentGetsThePrefix) {
  EXPECT_EQ(call_of("-n1 a x : -n2 b"), "-n1 RR a x : -n2 RR b");
  EXPECT_EQ(call_of("-n1 : -n2 b"), "-n1 : -n2 RR b");
  EXPECT_EQ(call_of("--multi-prog rules x"), "--multi-prog copy-of-rules x");
}

TEST(SrunLine, TheStepIsNamedAfterTheProgramUnlessItHasAName) {
  const Environment in_job({"SLURM_JOB_NAME=j", "SLURM_JOB_ID=1"});
  EXPECT_EQ(call_of("/bin/app", in_job), "--job-name=app RR /bin/app");
  EXPECT_EQ(call_of("-Jmine app", in_job), "-Jmine RR app");
}

TEST(SrunLine, RankrunTakesThePlaceOfSlurmsPmiPlugins) {
  EXPECT_EQ(call_of("--mpi=pmix_v4 a"), "--mpi=pmix_v4 --mpi=none RR a");
  EXPECT_EQ(line_of("a", Environment({"SLURM_MPI_TYPE=pmi2"})).replaced_mpi, "pmi2");
  EXPECT_FALSE(line_of("a", Environment({"SLURM_MPI_TYPE=none"})).wants_wire_up);
  EXPECT_TRUE(line_of("a", Environment({"SLURM_MPI_TYPE=none", "SLURM_STEP_ID=0"})).wants_wire_up);
  for (const char* text : {"--mpi=none a", "--mpi cray_shasta a"}) {
    EXPECT_FALSE(line_of(text).wants_wire_up);
    EXPECT_EQ(line_of(text).replaced_mpi, "");
  }
}

TEST(SrunLine, WhereNothingCanBeAddedItIsUnchanged) {
  for (const char* text : {"--pty bash", "--mpi=list", "-V", "--help", "-n1", "--container-image x a",
                           "--bcast a", "-N2 /usr/bin/orted", "-M other a"})
    EXPECT_EQ(line_of(text).use, Use::kUnchanged) << text;
  EXPECT_EQ(line_of("a", Environment({"SLURM_CONTAINER=c"})).use, Use::kUnchanged);
  EXPECT_EQ(line_of("a --pty").use, Use::kStep);
}

TEST(SrunLine, RankrunsOwnOptionsAreTakenOut) {
  EXPECT_EQ(call_of("--timeout 5 -n2 --env=A=1 a"), "-n2 RR a");
  EXPECT_EQ(line_of("--timeout 5 a").use, Use::kStep);
  EXPECT_EQ(line_of("--dry-run a").use, Use::kOwnReading);
}

TEST(SrunLine, EachProgramOfAMultiProgFileGetsThePrefix) {
  EXPECT_EQ(with_prefix("# 0 a\n0 a \\\n b\n\n\t1-2\tc %t\r\n", {"/r r%", "-t"}),
            "# 0 a\n0 /r\\ r\\% -t a \\\n b\n\n\t1-2 /r\\ r\\% -t\tc %t\n");
}

}  // namespace
}  // namespace rankrun::cli
