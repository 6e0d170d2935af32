#include "cli/dialect_choice.h"

#include <gmock/gmock.h>

#include <map>

#include "base/shell_words.h"
#include "cli/command_line.h"

namespace rankrun::cli {
namespace {

FileLookup machine_with_every_mpi() {
  static const std::map<std::string, std::string> kLinks{
      {"/compat/mpirun", "/rr/rankrun"},
      {"/compat/mpiexec", "/rr/rankrun"},
      {"/o4/bin/mpirun", "/o4/bin/orterun"},
      {"/o4/bin/mpiexec", "/o4/bin/orterun"},
      {"/o5/bin/mpirun", "/o5/bin/mpirun"},
      {"/o5/bin/ompi_info", "/o5/bin/ompi_info"},
      {"/i/bin/mpirun", "/i/bin/mpirun"},
      {"/i/bin/hydra_bstrap_proxy", "/i/bin/hydra_bstrap_proxy"},
      {"/usr/bin/orted", "/usr/bin/orted"},
      {"/usr/bin/mpirun", "/usr/bin/mpiexec.hydra"},
      {"/usr/bin/mpiexec.hydra", "/usr/bin/mpiexec.hydra"}};
  const auto real_path = [](const std::string& path) {
    return kLinks.contains(path) ? std::optional(kLinks.at(path)) : std::nullopt;
  };
  const auto libraries_of = [](const std::string& command) -> std::vector<std::string> {
    if (command == "ompi_app") return {"libm.so.6", "libmpi.so.40"};
    return {command == "mpich_app" ? "libmpich.so.12" : "libc.so.6"};
  };
  return {real_path, libraries_of};
}

Request request_with_path(std::string_view path, std::string_view line) {
  const std::vector<std::string> arguments = split_command(line).value();
  return parse_command_line(arguments[0], {arguments.begin() + 1, arguments.end()},
                            Environment({format("PATH=/compat:{}", path)}), {}, {}, machine_with_every_mpi())
      .value();
}

Launcher launcher_for(std::string_view path, std::string_view line) {
  return request_with_path(path, line).installation.launcher;
}

TEST(DialectChoice, AnOptionOfOneFamilyDecides) {
  EXPECT_EQ(launcher_for("/o4/bin", "mpirun -genv A b ompi_app"), Launcher::kMpich);
  EXPECT_EQ(launcher_for("/o4/bin:/i/bin", "mpirun -n 1 a : -n 1 -ppn 2 b"), Launcher::kIntelMpi);
  EXPECT_EQ(launcher_for("", "mpiexec --allow-run-as-root a"), Launcher::kOpenMpi4);
  EXPECT_EQ(launcher_for("", "mpiexec -H n1,n2 a"), Launcher::kOpenMpi4);
  EXPECT_EQ(launcher_for("", "mpirun --dry-run a -genv"), Launcher::kOpenMpi4);
}

TEST(DialectChoice, TheProgramsLibraryDecidesWhatASharedWordMeans) {
  EXPECT_EQ(request_with_path("/o4/bin", "mpirun -N 4 mpich_app").programs[0].rank_count, 4U);
  EXPECT_EQ(launcher_for("/usr/bin", "mpiexec -N 4 numactl -l ompi_app"), Launcher::kOpenMpi4);
}

TEST(DialectChoice, ThenTheNextLauncherOnThePath) {
  EXPECT_EQ(launcher_for("/o4/bin", "mpiexec -N 4 a"), Launcher::kOpenMpi4);
  EXPECT_EQ(launcher_for("/usr/bin:/o4/bin", "mpirun -N 4 a"), Launcher::kMpich);
  EXPECT_EQ(launcher_for("/o5/bin:/o4/bin", "mpirun -N 4 a"), Launcher::kOpenMpi5);
  EXPECT_EQ(request_with_path("/o5/bin:/o4/bin", "rankrun --dialect openmpi4 a").installation.prefix, "/o4");
  EXPECT_EQ(launcher_for("", "mpiexec -N 4 a"), Launcher::kMpich);
}

TEST(DialectChoice, TheVersionNamesOneFamily) {
  using testing::AllOf, testing::ContainsRegex, testing::HasSubstr, testing::Not;
  const auto version = [](const char* path) {
    return information_text(request_with_path(path, "mpirun --version"));
  };
  EXPECT_THAT(version("/o5/bin"), AllOf(HasSubstr("(Open MPI) 5."), HasSubstr("rankrun")));
  EXPECT_THAT(version("/usr/bin"), AllOf(HasSubstr("HYDRA"), Not(HasSubstr("Open MPI"))));
  EXPECT_THAT(version("/i/bin"),
              AllOf(HasSubstr("Intel(R) MPI"), Not(ContainsRegex("HYDRA|MPICH|Open MPI"))));
}

}  // namespace
}  // namespace rankrun::cli
