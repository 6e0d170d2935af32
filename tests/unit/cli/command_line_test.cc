#include "cli/command_line.h"

#include <gmock/gmock.h>
#include <rapidcheck.h>

#include "base/shell_words.h"
#include "cli/dialect.h"
#include "cli/program_rules.h"
#include "cli/slurm_values.h"

namespace rankrun::cli {
namespace {

using plan::Level;
using testing::HasSubstr;

// A line as a shell would see it: variables, a command and its arguments. Every file holds `file`.
Result<Request> try_parsing(std::string_view line, const std::string& file = "") {
  std::vector<std::string> arguments = split_command(line).value();
  Environment caller({"SLURM_JOB_ID=42", "KNOWN=yes"});
  for (; arguments[0].find('=') != std::string::npos; arguments.erase(arguments.begin()))
    caller.set(Environment::name_of(arguments[0]), arguments[0].substr(arguments[0].find('=') + 1));
  const auto find = [](const std::string& path) { return path == "f" ? std::optional(path) : std::nullopt; };
  return parse_command_line(arguments[0], {arguments.begin() + 1, arguments.end()}, caller, {},
                            [&](const std::string&, size_t) { return file; }, {.real_path = find});
}

Request parsed(std::string_view line, const std::string& file = "") {
  auto request = try_parsing(line, file);
  if (!request) throw std::runtime_error(format("{}: {}", line, request.error().message));
  return *request;
}

std::string problem(std::string_view line, const std::string& file = "") {
  const auto request = try_parsing(line, file);
  return request ? "" : request.error().message + " " + request.error().advice;
}

std::string described(const std::vector<ProgramRequest>& programs) {
  std::vector<std::string> texts;
  for (const ProgramRequest& program : programs) {
    std::string& text = texts.emplace_back(format("{}", program.rank_count.value_or(0)));
    if (!program.directory.empty()) text += " in " + program.directory;
    for (const auto& edit : program.edits)
      text += format(" {}={}", edit.name, edit.value.value_or("(unset)"));
    if (!program.arguments.empty()) text += " " + join(program.arguments, "|");
  }
  return join(texts, "; ");
}

std::string programs(std::string_view line, const std::string& file = "") {
  return described(parsed(line, file).programs);
}

TEST(OwnOptions, ValuesMayBeJoinedOrFollow) {
  for (const char* line : {"rankrun -n 3 a", "rankrun -n3 a", "rankrun --np=3 a", "renamed -np 3 -- a"})
    EXPECT_EQ(programs(line), "3 a");
}

TEST(OwnOptions, EachProgramHasItsOwnSettings) {
  EXPECT_EQ(programs("rankrun -n 1 --env KNOWN --env UNKNOWN a -n : -n 3 --wdir d --unset X b"),
            "1 KNOWN=yes a|-n; 3 in d X=(unset) b");
  EXPECT_EQ(described({parsed("rankrun --env-all A=1 a").every_program}), "0 A=1");
}

TEST(OwnOptions, AColonCanBePassed) {
  EXPECT_EQ(programs(R"(rankrun -n 1 a '\:' a:b : -n 1 -- b : '\:')"), R"(1 a|:|a:b; 1 b|:|\:)");
}

TEST(OwnOptions, ALaterOptionReachesEveryProgram) {
  Request request = parsed("rankrun -n 1 a : -n 1 b");
  ASSERT_TRUE(apply_option(request, {}, "--env", "A=1"));
  EXPECT_EQ(described(request.programs), "1 A=1 a; 1 A=1 b");
}

TEST(Mistakes, AreNamed) {
  for (const auto& [line, named] : std::initializer_list<std::pair<const char*, const char*>>{
           {"rankrun", "no program"},
           {"rankrun -n 1 a :", "no program follows"},
           {"rankrun -n 1 a : b", "'b' needs -n"},
           {"rankrun --bind cores a", "one of none, thread, core"},
           {"rankrun --json a", "needs --dry-run"},
           {"rankrun --gpu-peers a", "needs --gpus-per-rank"},
           {"rankrun --label=1 a", "takes no value"},
           {"rankrun -N 4 a", "unknown option '-N'"},
           {"rankrun -v --dialect srun a", "first option"},
           {"rankrun --dialect lam a", "'lam'"},
           {"mpirun --mca btl", "--mca needs a value"},
           {"mpirun --tag-ouput a", "Did you mean --tag-output?"},
           {"mpirun --xml a", "--xml is not supported"},
           {"mpirun --map-by dist:span a", "'dist' is not supported"},
           {"mpirun --app f a", "cannot name one"},
           {"mpiexec -soft 1:4 a", "-soft is not supported"},
           {"mpiexec -outfile-pattern %t a", "'%t' is not supported"},
           {"srun --pty a", "--pty is not supported"},
           {"srun -n1 a : -n1 b", "heterogeneous"},
           {"srun --ntask 1 a", "unknown option"},
           {"SLURM_CPUS_PER_TASK=x srun a", "SLURM_CPUS_PER_TASK needs"}}) {
    EXPECT_THAT(problem(line), HasSubstr(named)) << line;
  }
  EXPECT_THAT(parse_command_line("srun", {"a"}, {}).error().message, HasSubstr("inside an allocation"));
}

TEST(Dialects, GiveOneLetterThreeMeanings) {
  EXPECT_EQ(parsed("/x/oshrun -N 4 a").ranks_per_host, 4U);
  EXPECT_EQ(programs("mpiexec.hydra -N 4 a"), "4 a");
  EXPECT_EQ(parsed("rankrun --dialect=srun -N 4 a").mapping.host_count, 4U);
  EXPECT_EQ(programs("RANKRUN_DIALECT=mpiexec mpirun -N 4 a"), "4 a");
  EXPECT_TRUE(parsed("srun --dry-run a").dry_run);
}

TEST(OpenMpi, Parameters) {
  EXPECT_EQ(
      described({parsed("mpirun --mca btl ^ib --pmixmca gds hash --tune f a", "-x A=1 --mca btl x\npml = ob1")
                     .every_program}),
      "0 A=1 OMPI_MCA_btl=x OMPI_MCA_pml=ob1 OMPI_MCA_btl=^ib PMIX_MCA_gds=hash");
  EXPECT_EQ(
      join(parsed("mpirun --mca plm_rsh_agent 'my ssh : rsh' -mca plm_rsh_args '-p 2' a").ssh_command, "|"),
      "my|ssh|-p|2");
  EXPECT_EQ(parsed("mpirun --output tag,file=5% a").error_pattern, "5%%.prterun-%j@1.%R.err");
}

TEST(JobFiles, AreReadAsPeopleSaveThem) {
  const std::string file = "\xEF\xBB\xBF# two programs\r\n\r\n-n 1\t-wdir d \\\r\n a 'x y' # one\r\n-n 2 b";
  EXPECT_EQ(programs("mpirun --app f", file), "1 in d a|x y; 2 b");
  EXPECT_EQ(programs("mpiexec -configfile f", file), "1 in d a|x y; 2 b");
  EXPECT_THAT(problem("mpirun --app f", "-n 1 a\n-n x b"), HasSubstr("f:2: -n needs"));
  EXPECT_THAT(problem("mpirun --app f", "--app f"), HasSubstr("inside such a file"));
  EXPECT_THAT(problem("mpirun --app f", "\n"), HasSubstr("lists nothing"));
  EXPECT_THAT(problem("mpirun --tune f a", "--tune f"), HasSubstr("neither -x nor --mca"));
}

TEST(JobFiles, RankFile) {
  const Request request = parsed("mpirun -rf f a", "rank 1 = +n0 slot=0:*\nrank 0=b slot=1:0-2,4 # x");
  EXPECT_EQ(request.mapping.turns, (std::vector<plan::HostTurn>{{"b"}, {"+n0"}}));
  const plan::CorePick& pick = request.binding.listed.at(0).picks.at(1);
  EXPECT_EQ(std::tuple(pick.socket, pick.cores.text()), std::tuple(1U, "4"));
  EXPECT_THAT(problem("mpirun -rf f a", "rank 1=a slot=0"), HasSubstr("rank 0 is missing"));
  EXPECT_THAT(problem("mpirun -rf f -n 2 a", "rank 0=a slot=0"), HasSubstr("2 ranks were asked"));
  EXPECT_THAT(problem("mpirun -rf f a", "rank 0=a"), HasSubstr("f:1:"));
}

TEST(JobFiles, ProgramRules) {
  const Request request = parsed("srun --multi-prog f z", "1,3 a %t %o '%t' 5%\n* b");
  EXPECT_EQ(described(apply_program_rules(request.program_rules, request.programs[0], 6).value()),
            "1 b|z; 1 a|1|0|%t|5%|z; 1 b|z; 1 a|3|1|%t|5%|z; 2 b|z");
  EXPECT_THAT(apply_program_rules(request.program_rules, {}, 2).error().message, HasSubstr("rank 3"));
  EXPECT_THAT(apply_program_rules({request.program_rules[0]}, {}, 4).error().message, HasSubstr("rank 0"));
}

TEST(Hydra, VariablesAndPatterns) {
  EXPECT_EQ(programs("mpiexec -ENV A 1 --env B=2=3 -env C '' a"), "0 A=1 B=2=3 C= a");
  EXPECT_EQ(parsed("mpiexec -prepend-pattern '%g:%p:%r 5%' a").label, "0:%n:%r 5%%");
  EXPECT_EQ(parsed("MPIEXEC_TIMEOUT=5 mpiexec a").timeout, std::chrono::seconds(5));
}

TEST(Srun, LettersRunTogetherAndNamesAreCutShort) {
  const Request request = parsed("srun -ln11 -K --cpus-per-t 2 -Dd a");
  EXPECT_EQ(described(request.programs), "11 in d a");
  EXPECT_EQ(std::tuple(request.label, request.keep_going, request.binding.cpus_per_rank),
            std::tuple("%_2r: ", false, 2U));
}

TEST(Srun, AllMayStandAnywhereAmongTheExports) {
  EXPECT_FALSE(parsed("srun --export=A=1,ALL a").every_program.inherited);
  EXPECT_TRUE(parsed("srun --export=A=1 a").every_program.inherited);
}

TEST(Srun, Times) {
  for (const auto& [text, seconds] : std::initializer_list<std::pair<const char*, int>>{{"2", 120},
                                                                                        {"2:03", 123},
                                                                                        {"1:00:01", 3601},
                                                                                        {"1-2", 93600},
                                                                                        {"1-0:1", 86460},
                                                                                        {"1-0:0:1", 86401}}) {
    EXPECT_EQ(slurm_time_value(text).value(), std::chrono::seconds(seconds)) << text;
  }
  EXPECT_EQ(slurm_time_value("0").value(), std::nullopt);
  for (const char* wrong : {"", "1:2:3:4", "1-2:3:4:5", "1.5", "-2"})
    EXPECT_FALSE(slurm_time_value(wrong)) << wrong;
}

TEST(Srun, PatternsAndMasks) {
  EXPECT_EQ(parsed("SLURM_JOB_NAME=5% srun -o %x-%4j-%3t.%N.%s a").error_pattern, "5%%-0042-%3r.%H.%j");
  EXPECT_EQ(parsed(R"(srun -D d -o '\%t' a)").output_pattern, "d/%%t");
  const auto listed = parsed("srun --cpu-bind=v,mask_cpu:0x103*2,C a").binding.listed;
  EXPECT_EQ(listed.at(1).cpus.text() + " " + listed.at(2).cpus.text(), "0-1,8 2-3");
}

TEST(Dialects, AnyWordsGiveARequestOrAMessage) {
  const std::vector<std::string> values{"a", ":",  "--",  "-", "",  "2",     "0",
                                        "=", "a=", "1:2", "%", ",", "ppr:1", "1-"};
  for (const Dialect* dialect : {&kOpenMpiDialect, &kHydraDialect, &kSrunDialect}) {
    for (const Option& option : dialect->options) {
      for (const std::string& value : values) {
        const auto request = parse_command_line(
            dialect->name, {std::string(words(option.names)[0]), value, "1", "a"},
            Environment({"SLURM_JOB_ID=1"}), {}, [&](const std::string&, size_t) { return value; });
        EXPECT_TRUE(request ? request->action != Request::Action::kLaunch || !request->programs.empty()
                            : !request.error().message.empty());
      }
    }
  }
}

TEST(OwnOptions, ArgumentsAfterTwoDashesArriveUnchanged) {
  EXPECT_TRUE(rc::check([](const std::vector<std::string>& drawn) {
    std::vector<std::string> command = drawn;
    command.insert(command.end(), {":", "--help"});
    std::vector<std::string> arguments{"--"};
    arguments.insert(arguments.end(), command.begin(), command.end());
    RC_ASSERT(parse_command_line("rankrun", arguments, {}).value().programs.at(0).arguments == command);
  }));
}

}  // namespace
}  // namespace rankrun::cli
