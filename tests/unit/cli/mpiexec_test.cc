// mpiexec's command lines, as far as each rank's host and CPUs. Those expected of Hydra and Intel MPI are
// what MPICH 5.0.1 and Intel MPI 2021.17 gave, and those of PALS follow ALCF's guides.
#include <gmock/gmock.h>

#include <map>

#include "base/shell_words.h"
#include "cli/command_line.h"
#include "cli/dialect.h"
#include "frontend/rank_placement.h"
#include "os/hardware.h"
#include "plan/binding.h"

namespace rankrun::cli {
namespace {

using testing::Contains;
using testing::HasSubstr;
using testing::IsEmpty;
using Files = std::map<std::string, std::string>;
using Cases = std::vector<std::pair<std::string, std::string>>;

const Files kHostFiles{{"repeats", "a\na\na\nb\nb\nb\n"}, {"counts", "a:3\nb:1\n"}, {"mixed", "a\nb\na\n"}};

// A line as a shell would see it: variables, the name of a launcher for --dialect, and the arguments.
Result<Request> read_mpiexec(std::string_view line, const Files& files = kHostFiles) {
  std::vector<std::string> arguments = split_command(line).value();
  Environment caller({"HOME=/home"});
  for (; arguments[0].find('=') != std::string::npos; arguments.erase(arguments.begin()))
    caller.set(Environment::name_of(arguments[0]), arguments[0].substr(arguments[0].find('=') + 1));
  const bool is_mpirun = arguments[0] == "intel-mpirun";
  caller.set("RANKRUN_DIALECT", is_mpirun ? "intel" : arguments[0]);
  const auto read_file = [&](const std::string& path, size_t) -> Result<std::string> {
    if (!files.contains(path)) return fail("no such file");
    return files.at(path);
  };
  const auto real_path = [&](const std::string& path) {
    return files.contains(path) ? std::optional(path) : std::nullopt;
  };
  return parse_command_line(is_mpirun ? "mpirun" : "mpiexec", {arguments.begin() + 1, arguments.end()},
                            caller, {}, read_file, {real_path});
}

Request mpiexec(std::string_view line, const Files& files = kHostFiles) {
  auto request = read_mpiexec(line, files);
  if (!request) throw std::runtime_error(format("{}: {}", line, request.error().message));
  return *request;
}

std::string refusal(std::string_view line, const Files& files = kHostFiles) {
  const auto request = read_mpiexec(line, files);
  return request ? "" : request.error().message;
}

// With no hosts listed, the job has an allocation whose node file is "repeats".
frontend::PlacedRanks placed_ranks(std::string_view line) {
  const Request request = mpiexec(line);
  frontend::HostLists lists;
  for (const HostSource& source : request.hosts) {
    EXPECT_TRUE(lists.of_job.add_file(source.is_file ? kHostFiles.at(source.text) : source.text, ""));
  }
  plan::Inventory inventory{.scheduler = "pbs"};
  for (const plan::Host& host : lists.of_job.hosts()) inventory.hosts.push_back({host});
  if (request.hosts.empty()) {
    inventory.hosts = {{{"a", "", 3}}, {{"b", "", 3}}};
    inventory.rank_order = {"a", "a", "a", "b", "b", "b"};
  }
  return frontend::place_ranks(request, lists, inventory).value();
}

std::string hosts_of_ranks(std::string_view line) {
  const plan::PlacedJob job = placed_ranks(line).job;
  std::string names;
  for (Rank rank = 0; rank < job.layout.size(); ++rank)
    names += job.inventory.hosts[job.layout.host_of(rank)].name;
  return names;
}

// Two sockets of two NUMA nodes of three cores. Core N has CPUs N and N+12.
Hardware two_socket_host() {
  std::vector<std::string> numbers;
  numbers.reserve(12);
  for (int core = 0; core < 12; ++core) numbers.push_back(format("{},{}", core, core + 12));
  const std::string shape =
      format("pack:2 l3:1 group:2 [numa] l2:3 core:1 pu:2(indexes={})", join(numbers, ","));
  Hardware host = os::find_hardware({.synthetic = shape, .with_all_levels = true}).value();
  host.devices = {
      {"ib0", host.sockets[1]}, {"ib1", host.sockets[0]}, {"pci:0000:3b:00.0", host.numa_nodes[2]}};
  return host;
}

Result<std::vector<plan::RankResources>> resources_of_ranks(std::string_view line,
                                                            std::string_view granted = "0-23") {
  static const Hardware kHost = two_socket_host();
  const Request request = mpiexec(line);
  return plan::assign_resources(request.binding, kHost, *IdSet::from_text(granted), {},
                                IdSet::between(0, *request.programs[0].rank_count));
}

// "-" stands for an unbound rank.
std::string cpus_of_ranks(std::string_view line, std::string_view granted = "0-23") {
  const auto all = resources_of_ranks(line, granted);
  if (!all) return all.error().message;
  std::vector<std::string> texts;
  for (const plan::RankResources& resources : *all)
    texts.push_back(resources.cpus.empty() ? "-" : resources.cpus.text());
  return join(texts, " ");
}

TEST(Mpiexec, DealsRanksToHostsInRounds) {
  for (const auto& [line, expected] : Cases{
           {"mpich -f repeats -ppn 2 -n 4 x", "aabb"},
           {"mpich -f repeats -ppn 2 x", "aabb"},
           {"mpich -f mixed -ppn 2 x", "aabbaa"},
           {"mpich -f counts -n 6 x", "aaabaa"},
           {"mpich -f counts -order-nodes up x", "baaa"},
           {"mpich -ppn 2 -n 5 x", "aabba"},
           {"mpich -n 7 x", "aaabbba"},
           {"mpich -hosts a,b -n 1 x : y", "aba"},
           {"mpich -n 1 x : -host b,a -n 2 y", "bab"},
           {"mpich -hosts a:2,b:2 -rankmap 1,(0,1,2) x", "baab"},
           {"HYDRA_HOST_FILE=counts mpich x", "aaab"},
           {"HYDRA_HOST_FILE=counts mpich -hosts b x", "b"},
           {"I_MPI_PERHOST=1 mpiexec -hosts a:2,b:2 -n 4 x", "abab"},
           {"I_MPI_PERHOST=1 intel -ppn 2 -hosts a,b x", "aabb"},
           {"intel -genv I_MPI_PERHOST 3 -hosts a,b -n 4 x", "aaab"},
           {"intel -f repeats -ppn 2 x", "aabb"},
           {"intel -hosts a,a,b -ppn 1 x", "aab"},
           {"intel -machinefile counts -rr -n 4 x", "abab"},
           {"intel -rr -machinefile counts -n 4 x", "aaab"},
           {"intel -f counts -n 3 x : -n 2 y", "aaaba"},
           {"I_MPI_HYDRA_HOST_FILE=repeats intel -n 1 x : -n 3 y", "aaab"},
           {"intel -machinefile counts -ppn 2 -n 4 x", "aaab"},
           {"PBS_JOBID=1 PBS_ENVIRONMENT=x intel -ppn 2 -n 4 x", "aabb"},
           {"PBS_JOBID=1 PBS_ENVIRONMENT=x intel-mpirun -ppn 2 -n 4 x", "aaab"},
           {"PBS_JOBID=1 PBS_ENVIRONMENT=x intel-mpirun -f repeats -n 4 x", "abab"},
           {"PBS_ENVIRONMENT=x I_MPI_JOB_RESPECT_PROCESS_PLACEMENT=0 intel-mpirun -ppn 2 -n 4 x", "aabb"},
           {"PALS_NRANKS=7 PALS_PPN=4 mpiexec x", "aaaabbb"},
           {"PBS_NODEFILE=counts pals x", "aaab"},
       })
    EXPECT_EQ(hosts_of_ranks(line), expected) << line;
}

TEST(Mpiexec, UniverseSize) {
  EXPECT_EQ(placed_ranks("mpich x").stated_universe, -1);
  EXPECT_EQ(placed_ranks("mpich -usize 17 x").stated_universe, 17);
  EXPECT_EQ(placed_ranks("mpich -usize SYSTEM -f counts -ppn 1 x").stated_universe, 4);
  EXPECT_EQ(placed_ranks("intel -usize SYSTEM -hosts a,b -ppn 3 x").stated_universe, 6);
}

TEST(Mpiexec, HydrasBinding) {
  for (const auto& [options, expected] : Cases{
           {"", "- - -"},
           {"-map-by socket", "- - -"},
           {"-bind-to rr", "0 1 2"},
           {"-bind-to hwthread", "0 12 1"},
           {"-bind-to core:2", "0-1,12-13 2-3,14-15 4-5,16-17"},
           {"-bind-to l2ucache", "0,12 1,13 2,14"},
           {"-bind-to socket", "0-5,12-17 6-11,18-23 0-5,12-17"},
           {"-bind-to numa:3", "0-8,12-20 0-5,9-17,21-23 0-2,6-14,18-23"},
           {"-bind-to core -map-by socket", "0,12 6,18 1,13"},
           {"-bind-to core:2 -map-by core:4", "0-1,12-13 4-5,16-17 8-9,20-21"},
           {"-bind-to socket -map-by numa", "0-5,12-17 0-5,12-17 6-11,18-23"},
           {"-bind-to user:0+2,4-5", "0,2 4-5 -"},
           {"-bind-to user:7x2,1", "7 7 1"},
           {"-bind-to ib", "6-11,18-23 0-5,12-17 6-11,18-23"},
           {"-bind-to ib1", "0-5,12-17 0-5,12-17 0-5,12-17"},
           {"-bind-to pci:3B:00.0", "6-8,18-20 6-8,18-20 6-8,18-20"},
       })
    EXPECT_EQ(cpus_of_ranks(format("mpich -n 3 {} x", options)), expected) << options;
  EXPECT_EQ(cpus_of_ranks("HYDRA_BINDING=core HYDRA_MAPPING=numa mpich -n 2 x"), "0,12 3,15");
  EXPECT_EQ(cpus_of_ranks("HYDRA_BINDING=core mpich -bind-to none -n 1 x"), "-");
  EXPECT_EQ(cpus_of_ranks("mpich -bind-to core -n 3 x", "4-5"), "4 5 4");
  EXPECT_EQ(cpus_of_ranks("mpich -bind-to user:4,6 -n 2 x", "4-5"), "4 -");
  EXPECT_EQ(cpus_of_ranks("mpich -bind-to core:4 -n 2 x", "4-5"), "4-5 4-5");
  EXPECT_THAT(cpus_of_ranks("mpich -bind-to socket:3 -n 1 x"), HasSubstr("groups of 3 sockets"));
  EXPECT_THAT(cpus_of_ranks("mpich -bind-to hfi -n 1 x"), HasSubstr("no such device"));
  EXPECT_THAT(cpus_of_ranks("mpich -bind-to user:30 -n 1 x"), HasSubstr("CPUs 30 were asked for"));
  EXPECT_EQ(
      resources_of_ranks("mpich -bind-to socket -membind interleave:0 -n 2 x")->at(1).memory_nodes.text(),
      "2-3");
}

TEST(Mpiexec, IntelsPinning) {
  for (const auto& [line, expected] : Cases{
           {"intel -n 1", "0-23"},
           {"intel -n 3", "0-2,12-14 3-5,15-17 6-11,18-23"},
           {"intel -n 5", "0-1,12-13 2-3,14-15 4-5,16-17 6-8,18-20 9-11,21-23"},
           {"intel -n 7", "0-1,12-13 2,14 3-4,15-16 5,17 6-7,18-19 8,20 9-11,21-23"},
           {"intel -n 13", "0,12 1,13 2 14 3,15 4,16 5,17 6,18 7,19 8,20 9,21 10,22 11,23"},
           {"I_MPI_PIN=off I_MPI_PIN_DOMAIN=core intel -n 2", "- -"},
           {"I_MPI_PIN_DOMAIN=core mpiexec -n 3", "0,12 1,13 6,18"},
           {"I_MPI_PIN_DOMAIN=core intel -n 4", "0,12 3,15 6,18 9,21"},
           {"I_MPI_PIN_DOMAIN=socket intel -n 3", "0-5,12-17 6-11,18-23 0-5,12-17"},
           {"I_MPI_PIN_DOMAIN=numa intel -n 2", "0-2,12-14 6-8,18-20"},
           {"I_MPI_PIN_DOMAIN=omp:compact OMP_NUM_THREADS=4 intel -n 2", "0-1,12-13 2-3,14-15"},
           {"I_MPI_PIN_DOMAIN=omp:platform OMP_NUM_THREADS=4 intel -n 2", "0-1,12-13 6-7,18-19"},
           {"I_MPI_PIN_ORDER=scatter intel -n 12",
            "0,12 1,13 2,14 3,15 4,16 5,17 6,18 7,19 8,20 9,21 10,22 11,23"},
           {"I_MPI_PIN_DOMAIN=omp intel -env OMP_NUM_THREADS 1 -n 3", "0 12 6"},
           {"SLURM_CPUS_PER_TASK=2 intel -n 2", "0,12 6,18"},
           {"I_MPI_PIN_DOMAIN=[0x3,c] intel -n 3", "0-1 2-3 0-1"},
           {"I_MPI_PIN_DOMAIN=2 I_MPI_PIN_ORDER=compact intel -n 3", "0,12 1,13 2,14"},
           {"I_MPI_PIN_DOMAIN=2 I_MPI_PIN_ORDER=spread intel -n 5", "0,12 1,13 3,15 6,18 9,21"},
           {"I_MPI_PIN_DOMAIN=2 I_MPI_PIN_ORDER=scatter intel -n 5", "0,12 6,18 1,13 9,21 3,15"},
           {"I_MPI_PIN_CELL=core intel -n 2", "0-5 6-11"},
           {"I_MPI_PIN_PROCESSOR_LIST=5,1-2 I_MPI_PIN_DOMAIN=core intel -n 4", "5 1 2 5"},
           {"I_MPI_PIN_PROCESSOR_LIST=allcores intel -n 3", "0 1 2"},
           {"SLURM_CPUS_PER_TASK=2 I_MPI_PIN_PROCESSOR_LIST=allcores intel -n 2", "0,12 1,13"},
           {"SLURM_CPUS_PER_TASK=2 I_MPI_PIN_PROCESSOR_LIST=0-5 intel -n 2", "0-1 2-3"},
           {"I_MPI_PIN_PROCESSOR_LIST=allcores intel -n 2", "0-5 6-11"},
           {"I_MPI_PIN_PROCESSOR_EXCLUDE_LIST=0,12 I_MPI_PIN_DOMAIN=core intel -n 2", "1,13 6,18"},
           {"mpiexec -genv I_MPI_PIN_DOMAIN=2 -n 2", "0,12 6,18"},
           {"intel -binding 'domain=2;order=compact' -n 2", "0,12 1,13"},
           {"intel -cpu-bind list:1:0 -n 2", "1 0"},
           {"I_MPI_PIN_DOMAIN=socket intel --bind core -n 2", "0,12 1,13"},
       })
    EXPECT_EQ(cpus_of_ranks(line + " x"), expected) << line;
  // A job that holds most of its CPUs on one socket.
  EXPECT_EQ(cpus_of_ranks("intel -n 4 x", "3-6"), "3 4 5 6");
  EXPECT_EQ(cpus_of_ranks("I_MPI_PIN_PROCESSOR_LIST=0,2 intel -n 2 x", "0-1"), "0 0");
  EXPECT_EQ(cpus_of_ranks("I_MPI_PIN_PROCESSOR_LIST=0,2 intel -n 2 x", "4-7"), "4 5");
  EXPECT_EQ(cpus_of_ranks("I_MPI_PIN_DOMAIN=core intel -n 2 x", "0-10"), "0 1");
}

TEST(Mpiexec, IntelsDomainsThatSpanOrFillTheHost) {
  EXPECT_EQ(cpus_of_ranks("I_MPI_PIN_DOMAIN=node intel -n 1 x"), "0-23");
  EXPECT_EQ(cpus_of_ranks("I_MPI_PIN_DOMAIN=6 I_MPI_PIN_ORDER=scatter intel -n 4 x"),
            "0-2,12-14 6-8,18-20 3-5,15-17 9-11,21-23");
  EXPECT_EQ(cpus_of_ranks("I_MPI_PIN_DOMAIN=numa I_MPI_PIN_ORDER=spread intel -n 2 x"), "0,12 6,18");
}

TEST(Mpiexec, IntelOrdersPartsOfCoresByTheirLowestCpus) {
  EXPECT_EQ(cpus_of_ranks("I_MPI_PIN_DOMAIN=core intel -n 3 x", "1,6,12-13"), "1,13 12 6");
  EXPECT_EQ(cpus_of_ranks("I_MPI_PIN_DOMAIN=2 intel -n 2 x", "1,6,12-13"), "1,13 6,12");
}

TEST(Mpiexec, PalsBinding) {
  for (const auto& [options, expected] : Cases{
           {"--depth 8 --cpu-bind depth", "0-7 8-15"},
           {"--depth=2", "0-1 2-3"},
           {"-d 2 --cpu-bind=core", "0-1,12-13 2-3,14-15"},
           {"-d 6 --cpu-bind numa", "0-2,12-14 3-5,15-17"},
           {"--cpu-bind verbose,list:0-1,12:5", "0-1,12 5"},
           {"--cpu-bind mask:0x30,1", "4-5 0"},
           {"-d 4 --cpu-bind none", "- -"},
       })
    EXPECT_EQ(cpus_of_ranks(format("mpiexec -n 2 {} x", options)), expected) << options;
  EXPECT_EQ(cpus_of_ranks("PALS_DEPTH=3 PALS_CPU_BIND=depth mpiexec -n 2 x"), "0-2 3-5");
  const auto second = resources_of_ranks("pals -n 2 --mem-bind list:0:2-3 --gpu-bind list:0.0:0.1 x")->at(1);
  EXPECT_EQ(second.memory_nodes.text() + " " + join(second.gpus, ","), "2-3 0.1");
  EXPECT_EQ(mpiexec("mpiexec --no-transfer -l x").label, "%h %r: ");
  EXPECT_EQ(mpiexec("mpiexec --label x").label, "%r: ");
}

TEST(Mpiexec, FilesOfDefaultOptions) {
  const auto edits = [](std::string_view line, const Files& files) {
    std::string text;
    for (const plan::VariableEdit& edit : mpiexec(line, files).every_program.edits) text += *edit.value;
    return text;
  };
  const Files files{{"/home/.mpiexec.hydra.conf", "# mine\n-genv A h -ppn 3 -hosts a\n"},
                    {"/home/.mpiexec.conf", "-genv A i"},
                    {"./mpiexec.conf", "-env A j"},
                    {"empty", "# nothing\n"},
                    {"job", "-genv A k\n-n 1 x\n-n 2 y\n"},
                    {"loop", "-configfile loop"}};
  EXPECT_EQ(edits("mpich -genv A c x", files), "hc");
  EXPECT_EQ(mpiexec("mpich -ppn 2 x", files).ranks_per_host, 2);
  EXPECT_EQ(mpiexec("mpich x", files).hosts.at(0).text, "a");
  EXPECT_EQ(mpiexec("mpich -hosts b x", files).hosts.at(0).text, "b");
  EXPECT_EQ(edits("HYDRA_CONFIG_FILE=empty mpich x", files), "");
  EXPECT_EQ(edits("intel x -noconf", files), "ij");
  EXPECT_EQ(edits("intel -noconf x", files), "");
  EXPECT_EQ(edits("mpich -configfile job", files), "k");
  EXPECT_EQ(mpiexec("HYDRA_CONFIG_FILE=job mpich", files).programs.size(), 2);
  EXPECT_THAT(refusal("mpich -configfile loop", files),
              HasSubstr("loop:1: -configfile cannot be used inside"));
  for (const std::string saved :
       {"\xEF\xBB\xBF-genv A k\r\n", "\n\t-GENV\tA  k  \n\n", "-genv \\\n A k # why"})
    EXPECT_EQ(edits("intel x", {{"./mpiexec.conf", saved}}), "k") << saved;
}

TEST(Mpiexec, WhatCannotBeObeyedIsNamed) {
  for (const auto& [line, expected] : Cases{
           {"I_MPI_PIN_DOMAIN=half intel x", "I_MPI_PIN_DOMAIN is ignored: it needs one of"},
           {"I_MPI_PIN_PROCESSOR_LIST=all:grain=2 intel x", "'grain=2' is not supported"},
           {"intel -genv I_MPI_HBW_POLICY hbw_bind x", "I_MPI_HBW_POLICY is ignored"},
           {"I_MPI_OFFLOAD_CELL_LIST=1 intel x", "I_MPI_OFFLOAD_CELL_LIST is ignored"},
           {"HYDRA_LAUNCHER=manual mpich x", "HYDRA_LAUNCHER is ignored"},
           {"PALS_SOFT=1:4 pals x", "PALS_SOFT is ignored"},
           {"pals --exclusive x", "--exclusive is ignored"},
           {"I_MPI_BIND_NUMA=0 intel x", "I_MPI_BIND_NUMA is ignored"},
           {"intel -map-by ppr:2:node x", "-map-by ppr:2:node is ignored"},
           {"intel -machinefile counts -ppn 2 x", "the counts of -machinefile hold"},
       })
    EXPECT_THAT(mpiexec(line).warnings, Contains(HasSubstr(expected))) << line;
  EXPECT_THAT(mpiexec("I_MPI_OFFLOAD_PIN=0 I_MPI_HYDRA_BRANCH_COUNT=4 I_MPI_FABRICS=shm intel x").warnings,
              IsEmpty());
  for (const auto& [line, expected] : Cases{
           {"mpich -nameserver h:1 x", "-nameserver is not supported"},
           {"mpich -bind-to core -map-by ib x", "the same kind of device"},
           {"mpich -bind-to core -map-by ppr:2:node x", "-map-by needs a unit"},
           {"mpich -bind-to user:0x70000 x", "more than 65536 ranks"},
           {"pals -n 1 -d 2 x : -n 1 -d 4 y", "-d with 'another value for each program' is not supported"},
           {"intel -n 1 x : -n 1 -env I_MPI_PIN_DOMAIN 2 y", "different ways of pinning"},
       })
    EXPECT_THAT(refusal(line), HasSubstr(expected)) << line;
}

TEST(Mpiexec, ReachingHosts) {
  EXPECT_THAT(mpiexec("HYDRA_LAUNCHER_EXTRA_ARGS='--external-launcher -p 22' mpich x").starter_arguments,
              testing::ElementsAre("-p", "22"));
  EXPECT_EQ(mpiexec("I_MPI_HYDRA_BOOTSTRAP=slurm intel -bootstrap ssh x").starter, "ssh");
  EXPECT_EQ(mpiexec("I_MPI_HYDRA_BOOTSTRAP=rsh I_MPI_HYDRA_BOOTSTRAP_EXEC=pbs_tmrsh intel x").starter, "");
  EXPECT_EQ(mpiexec("MPIEXEC_PORT_RANGE=5000:5100 mpich x").tree.ports.high, 5100);
}

}  // namespace
}  // namespace rankrun::cli
