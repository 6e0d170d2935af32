// mpirun, from its words to each rank's host and CPUs. tests/differential compares the same with Open MPI.
#include <gmock/gmock.h>

#include <map>

#include "base/shell_words.h"
#include "cli/actions.h"
#include "cli/command_line.h"
#include "cli/dialect.h"
#include "os/files.h"
#include "plan/binding.h"
#include "plan/open_mpi_mapping.h"

namespace rankrun::cli {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using Files = std::map<std::string, std::string>;

// A line of variables, "4" or "5" for the version, and the arguments. Open MPI is installed in /mpi.
Result<Request> try_mpirun(std::string_view line, const Files& files = {}) {
  std::vector<std::string> arguments = split_command(line).value();
  Environment caller({"HOME=/home", "OPAL_PREFIX=/mpi"});
  for (; arguments[0].find('=') != std::string::npos; arguments.erase(arguments.begin()))
    caller.set(Environment::name_of(arguments[0]), arguments[0].substr(arguments[0].find('=') + 1));
  arguments[0].insert(0, "--dialect=openmpi");
  const auto read = [&](const std::string& path, size_t) -> Result<std::string> {
    if (!files.contains(path)) return fail(path + " does not exist");
    return files.at(path);
  };
  const auto find = [&](const std::string& path) {
    return files.contains(path) ? std::optional(path) : std::nullopt;
  };
  return parse_command_line("rankrun", arguments, caller, {}, read, {.real_path = find});
}

Request mpirun(std::string_view line, const Files& files = {}) {
  auto request = try_mpirun(line, files);
  if (!request) throw std::runtime_error(format("{}: {}", line, request.error().message));
  return *request;
}

// Two sockets of two cores.
Hardware small_host() {
  return {.cores = {IdSet::of(0), IdSet::of(1), IdSet::of(2), IdSet::of(3)},
          .sockets = {IdSet::between(0, 2), IdSet::between(2, 4)}};
}

// "HOST/CPUS" for each rank of one program on the hosts a and b, or the error. `hosts` is the file f.
// With `allocated`, a scheduler has given each host that many slots.
std::string layout_of(std::string_view line, const std::string& hosts = "", uint32_t allocated = 0) {
  namespace open_mpi = plan::open_mpi;
  const Request request = mpirun(format("{} app", line));
  open_mpi::HostList list;
  for (const HostSource& source : request.hosts) {
    const Result<> read = source.is_file ? open_mpi::read_host_file(hosts, "f", list)
                                         : open_mpi::read_host_option(source.text, list);
    if (!read) return read.error().message;
  }
  const IdSet all_cpus = IdSet::between(0, 4);
  const auto units = [&](HostId, plan::Level level) {
    return static_cast<uint32_t>(plan::units_within(small_host(), level, all_cpus).size());
  };
  plan::BindingRequest binding = request.binding;
  const auto mapped =
      open_mpi::map_job({*request.open_mpi,
                         {{request.programs[0].rank_count, request.hosts.empty() ? nullptr : &list}},
                         {},
                         request.ranks_per_host,
                         binding.cpus_per_rank,
                         binding.counts_threads,
                         request.oversubscribe},
                        {.hosts = {{{"a", "", allocated}}, {{"b", "", allocated}}},
                         .are_allocated = allocated > 0,
                         .units = units});
  if (!mapped) return mapped.error().message;

  binding.open_mpi = mapped->binding;
  std::vector<std::string> texts;
  std::map<std::string, IdSet> ranks_of_hosts;
  for (const plan::HostTurn& turn : mapped->turns) {
    ranks_of_hosts[turn.name].add(IdSet::between(texts.size(), texts.size() + turn.ranks));
    texts.resize(texts.size() + turn.ranks, turn.name);
  }
  for (const auto& [host, ranks] : ranks_of_hosts) {
    const auto resources = plan::assign_resources(binding, small_host(), all_cpus, {}, ranks);
    if (!resources) return resources.error().message;
    for (const Rank rank : ranks.ids()) {
      const IdSet& cpus = resources->at(ranks.position(rank)).cpus;
      if (!cpus.empty()) texts[rank] += "/" + cpus.text();
    }
  }
  return join(texts, " ");
}

TEST(Mpirun, BindsByDefaultAsItsVersionDoes) {
  EXPECT_EQ(layout_of("4 -H a:4 -np 2"), "a/0 a/1");
  EXPECT_EQ(layout_of("4 -H a:4 -np 3"), "a/0-1 a/2-3 a/0-1");
  EXPECT_EQ(layout_of("5 -H a:4 -np 3"), "a/0 a/1 a/2");
  EXPECT_EQ(layout_of("4 -H a:4 -np 2 --bind-to none"), "a a");
  EXPECT_EQ(layout_of("4", "", 2), "a/0 a/1 b/0 b/1");
  EXPECT_EQ(layout_of("4 -np 4", "", 2), "a/0-1 a/2-3 b/0-1 b/2-3");
  EXPECT_EQ(layout_of("4 -H a:1 -np 2 --oversubscribe"), "a a");
}

TEST(Mpirun, MapsRanksAndBinds) {
  EXPECT_EQ(layout_of("4 -H a:2,b:2 --map-by node --bind-to core"), "a/0 b/0 a/1 b/1");
  EXPECT_EQ(layout_of("4 -H a:2,b:2 --map-by node --rank-by slot --bind-to none"), "a a b b");
  EXPECT_EQ(layout_of("4 -H a:4 --map-by socket --bind-to core"), "a/0 a/2 a/1 a/3");
  EXPECT_EQ(layout_of("5 -H a:4 --map-by package --bind-to core"), "a/0 a/1 a/2 a/3");
  EXPECT_EQ(layout_of("4 -H a:4,b:4 --map-by ppr:1:socket:PE=2"), "a/0-1 a/2-3 b/0-1 b/2-3");
  EXPECT_EQ(layout_of("4 -H a:4 -np 2 --cpu-list 3,1 --bind-to cpulist:ordered"), "a/1 a/3");
  EXPECT_EQ(layout_of("5 -H a:4 -np 2 --map-by pe-list=3,1:ordered"), "a/3 a/1");
  EXPECT_EQ(layout_of("5 --hostfile f --map-by seq", "b\na\nb\n"), "b/0 a/0 b/1");
  EXPECT_EQ(layout_of("4 -H a:4 -np 2 --cpu-set 1-2 --bind-to core"), "a/1-2 a/1-2");
  EXPECT_EQ(layout_of("5 -H a:1,b:4 -np 2 --map-by ppr:1:package"), "a/0-1 b/0-1");
  EXPECT_EQ(layout_of("4 --hostfile f --map-by seq --bind-to none", "b\na\nb\n"), "b a b");
  EXPECT_THAT(layout_of("4 -H a:5 --bind-to core"), HasSubstr("cannot be bound"));
}

TEST(Mpirun, WideRanksGoOnToTheNextHost) {
  EXPECT_EQ(layout_of("5 --hostfile f -np 2 --map-by slot:PE=4", "a\nb\n"), "a/0-3 b/0-3");
  EXPECT_EQ(layout_of("4 --hostfile f -np 2 --map-by slot:PE=4", "a\nb\n"), "a/0-3 b/0-3");
}

TEST(Mpirun, AMentionIsOneSlotInAnAllocationToo) {
  EXPECT_EQ(layout_of("4 -H a,b -np 2 --bind-to none", "", 4), "a b");
  EXPECT_EQ(layout_of("4 --hostfile f --bind-to none", "b\n", 3), "b b b");
}

TEST(Mpirun, ReadsEveryFormOfHost) {
  const auto from_file = [](const std::string& text) {
    return layout_of("5 --bind-to none --hostfile f", text);
  };
  EXPECT_EQ(layout_of("4 --bind-to none -H a:0,b:2"), "b b");
  EXPECT_EQ(layout_of("4 --bind-to none -H a:*"), "a a a a");
  EXPECT_EQ(layout_of("4 --bind-to none -H +n1:1", "", 2), "b");
  EXPECT_EQ(from_file("a\nb\nb\n"), "a a a a b b");
  EXPECT_EQ(from_file("a max-slots=1\nb cpu=2 user=me port=22 // c\n"), "a b b");
  EXPECT_EQ(from_file("a\nb count=1\n^a\n"), "b");
  EXPECT_EQ(from_file("\xEF\xBB\xBF# c\r\n\r\n a\tSLOTS = 1 \r\nb\xC2\xA0slots=2"), "a b b");
  EXPECT_THAT(from_file("a\nb sockets=2\n"), HasSubstr("f:2: 'sockets=2' is not a known setting"));
  EXPECT_THAT(layout_of("5 --hostfile f -np 3 --oversubscribe", "a slots=1 max_slots=2\n"),
              HasSubstr("the hosts take 2"));
  EXPECT_THAT(layout_of("4 -H a -np 2 --nooversubscribe"), HasSubstr("which has 1 slot"));
}

TEST(Mpirun, Version4OversubscribesPastMaxSlots) {
  const std::string hosts = "a slots=1 max_slots=1\nb slots=1\n";
  EXPECT_EQ(layout_of("4 --hostfile f -np 4 --bynode --oversubscribe", hosts), "a b a b");
  EXPECT_EQ(layout_of("4 --hostfile f -np 4 --bynode", hosts), "a b b b");
}

TEST(Mpirun, Version4TakesEachListedSlotForARankHoweverWide) {
  EXPECT_THAT(layout_of("4 -H a:1,b:3 --map-by socket:PE=2"), HasSubstr("3 ranks with 2 cores each cannot"));
  EXPECT_EQ(layout_of("4 --hostfile f --map-by socket:PE=2", "a\n"), "a/0-1 a/2-3");
}

// The host of each rank, for programs of which the first has a host file, and the second perhaps a -H.
std::string hosts_beside_a_file(bool is_version_5, const plan::open_mpi::Machines& machines,
                                std::string_view file, std::optional<uint32_t> count,
                                std::string_view option = "") {
  namespace open_mpi = plan::open_mpi;
  open_mpi::HostList of_file;
  open_mpi::HostList of_option;
  EXPECT_TRUE(open_mpi::read_host_file(file, "f", of_file));
  EXPECT_TRUE(open_mpi::read_host_option(option, of_option));
  open_mpi::JobToMap job{{.is_version_5 = is_version_5, .bind = {plan::Level::kNone}}, {{count, &of_file}}};
  if (!option.empty()) job.programs.push_back({1, &of_option});
  const open_mpi::MappedJob mapped = open_mpi::map_job(job, machines).value();
  std::string names;
  for (const plan::HostTurn& turn : mapped.turns) names.append(turn.ranks, turn.name[0]);
  return names;
}

TEST(Mpirun, BesideAnotherProgramsListAFileOnlyChoosesAmongItsHosts) {
  const plan::open_mpi::Machines machines{.hosts = {{{"a"}}, {{"b"}}},
                                          .units = [](HostId, plan::Level) { return 4U; }};
  for (const bool is_version_5 : {false, true}) {
    EXPECT_EQ(hosts_beside_a_file(is_version_5, machines, "a slots=1\nb slots=1\n", 2, "b:4"), "bbb");
    EXPECT_EQ(hosts_beside_a_file(is_version_5, machines, "a slots=2\n", 2, "b:4"), "aab");
  }
}

TEST(Mpirun, AFileDoesNotLowerTheSlotsOfALoneLaunchHost) {
  plan::open_mpi::Machines machines{
      .hosts = {{{"a", "", 4}}}, .are_allocated = true, .own = 0, .units = [](HostId, plan::Level) {
        return 4U;
      }};
  EXPECT_EQ(hosts_beside_a_file(true, machines, "a slots=2 max_slots=3", std::nullopt), "aaaa");
  EXPECT_EQ(hosts_beside_a_file(false, machines, "a slots=2", std::nullopt), "aaaa");
  machines.own.reset();
  EXPECT_EQ(hosts_beside_a_file(true, machines, "a slots=2", std::nullopt), "aa");
}

TEST(Mpirun, ALaterProgramWithoutAListMayUseTheLaunchHostOfAnAllocation) {
  namespace open_mpi = plan::open_mpi;
  const auto hosts_of = [](bool is_version_5, uint32_t first_count) {
    open_mpi::HostList list;
    EXPECT_TRUE(open_mpi::read_host_option("c:2,b:2", list));
    const open_mpi::MappedJob mapped =
        open_mpi::map_job({{.is_version_5 = is_version_5, .bind = {plan::Level::kNone}},
                           {{first_count, &list}, {2, &list}}},
                          {.hosts = {{{"a", "", 2}}, {{"b", "", 2}}, {{"c", "", 2}}},
                           .are_allocated = true,
                           .own = 0,
                           .units = [](HostId, plan::Level) { return 4U; }})
            .value();
    std::string names;
    for (const plan::HostTurn& turn : mapped.turns) names.append(turn.ranks, turn.name[0]);
    return names;
  };
  EXPECT_EQ(hosts_of(false, 1), "bbc");
  EXPECT_EQ(hosts_of(false, 2), "bbaa");
  EXPECT_EQ(hosts_of(true, 1), "caa");
}

TEST(Mpirun, Version5DropsAParametersBindingUnderOversubscribe) {
  EXPECT_EQ(layout_of("PRTE_MCA_hwloc_default_binding_policy=core 5 -H a:2 --oversubscribe"), "a a");
  EXPECT_EQ(layout_of("5 -H a:2 --oversubscribe --bind-to core"), "a/0 a/1");
}

TEST(Mpirun, InVersion5WideRanksThatAreBoundToCoresCountCores) {
  const Hardware two_threads{.cores = {IdSet::between(0, 2), IdSet::between(2, 4)},
                             .sockets = {IdSet::between(0, 4)}};
  const plan::BindingRequest binding{
      .cpus_per_rank = 2, .counts_threads = true, .open_mpi = plan::OpenMpiBinding{.is_version_5 = true}};
  EXPECT_EQ(
      plan::assign_resources(binding, two_threads, IdSet::between(0, 4), {}, IdSet::of(0))->at(0).cpus.text(),
      "0-3");
}

TEST(Mpirun, AnOptionReplacesTheWholeMappingOfAParameter) {
  EXPECT_EQ(layout_of("OMPI_MCA_rmaps_base_mapping_policy=socket:PE=2 4 -H a:2"), "a/0-1 a/2-3");
  EXPECT_EQ(layout_of("OMPI_MCA_rmaps_base_mapping_policy=socket:PE=2 4 -H a:2 --map-by core"), "a/0 a/1");
  EXPECT_EQ(layout_of("5 -H a:2,b:2 -N 2 --bind-to none --prtemca rmaps_default_mapping_policy node"),
            "a a b b");
}

TEST(MpirunParameters, TheStrongerSourceWins) {
  const auto file_of = [](std::string_view line, const Files& files) {
    return mpirun(line, files).default_hosts.back().text;
  };
  Files files{{"/mpi/etc/openmpi-default-hostfile", ""}, {"t", "--mca orte_default_hostfile tuned"}};
  EXPECT_EQ(file_of("4 a", files), "/mpi/etc/openmpi-default-hostfile");
  files["/mpi/etc/openmpi-mca-params.conf"] = "orte_default_hostfile = site";
  EXPECT_EQ(file_of("4 a", files), "site");
  files["/home/.openmpi/mca-params.conf"] = "\xEF\xBB\xBF# mine\r\n\r\n\torte_default_hostfile=\"user\" \r\n";
  EXPECT_EQ(file_of("4 a", files), "user");
  EXPECT_EQ(file_of("4 -am t a", files), "tuned");
  EXPECT_EQ(file_of("OMPI_MCA_orte_default_hostfile=variable 4 --tune t a", files), "variable");
  EXPECT_EQ(file_of("PRTE_MCA_prte_default_hostfile=variable 5 a", files), "variable");
  EXPECT_EQ(file_of("PRTE_MCA_prte_default_hostfile=variable 5 --tune t a", files), "tuned");
  EXPECT_EQ(file_of("4 --mca orte_default_hostfile option --tune t a", files), "option");
  files["/mpi/etc/openmpi-mca-params-override.conf"] = "orte_default_hostfile = forced";
  EXPECT_EQ(file_of("4 --default-hostfile option a", files), "forced");
}

TEST(MpirunParameters, TheShellsArgumentsMayComeBeforeItsName) {
  EXPECT_THAT(
      mpirun("4 --mca plm_rsh_args '-p 2' --mca plm_rsh_agent 'no : rsh' a", {{"/rsh", ""}}).ssh_command,
      ElementsAre("rsh", "-p", "2"));
  EXPECT_THAT(mpirun("PRTE_MCA_plm_ssh_args=-4 5 a").ssh_command, ElementsAre("ssh", "-4"));
}

TEST(MpirunParameters, OneThatCannotBeObeyedIsRefusedOrWarnedOf) {
  EXPECT_THAT(try_mpirun("4 --mca orte_xml_output 1 a").error().message,
              HasSubstr("orte_xml_output is not supported"));
  EXPECT_THAT(mpirun("OMPI_MCA_orte_xml_output=1 4 a").warnings,
              ElementsAre(HasSubstr("OMPI_MCA_orte_xml_output")));
  EXPECT_THAT(
      mpirun("4 a", {{"/home/.openmpi/mca-params.conf", "rmaps_base_mapping_policy = dist"}}).warnings,
      ElementsAre(HasSubstr("rmaps_base_mapping_policy in /home/.openmpi/mca-params.conf")));
  EXPECT_THAT(mpirun("OMPI_MCA_orte_xml_output=0 OMPI_MCA_btl=self OMPI_MCA_plm_base_verbose=5 4 a").warnings,
              IsEmpty());
  EXPECT_THAT(mpirun("4 -am missing a").warnings, ElementsAre(HasSubstr("missing")));
  EXPECT_FALSE(try_mpirun("5 -am missing a"));
}

TEST(Mpirun, Version4TakesAProgramsOptionsOnlyFromItsAppFile) {
  const Files files{{"f", "-np 1 a"}};
  const Request request = mpirun("4 -H n1 --app f", files);
  EXPECT_THAT(request.hosts, IsEmpty());
  EXPECT_THAT(request.warnings, ElementsAre(HasSubstr("hosts")));
  EXPECT_EQ(mpirun("5 -H n1 --app f", files).hosts.size(), 1U);
}

TEST(Mpirun, HardwareThreadsAreSlotsOnlyIfVersion4BindsToThem) {
  EXPECT_EQ(mpirun("4 --map-by hwthread a").open_mpi->slot_level, plan::Level::kCore);
  const Request bound = mpirun("4 --bind-to hwthread a");
  EXPECT_TRUE(bound.binding.counts_threads && !bound.open_mpi->slot_level);
  EXPECT_FALSE(mpirun("5 --bind-to hwthread a").binding.counts_threads);
}

TEST(Mpirun, Version4MergesOnlyFiles) {
  EXPECT_FALSE(mpirun("4 --merge-stderr-to-stdout a").errors_to_output);
  EXPECT_TRUE(mpirun("4 --merge-stderr-to-stdout --output-filename d a").errors_to_output);
  EXPECT_TRUE(mpirun("5 --merge-stderr-to-stdout a").errors_to_output);
}

TEST(Mpirun, ItsPageNamesEveryOptionThatIsIgnoredOrRefused) {
  const std::string page = os::read_file(RANKRUN_SOURCE_DIR "/docs/mpirun.md", size_t{1} << 20).value();
  const size_t refused = page.find("## Options that are refused");
  for (const Option& option : kOpenMpiDialect.options) {
    if (option.apply != action::ignore && option.apply != action::refuse) continue;
    const std::string part = option.apply == action::ignore ? page.substr(0, refused) : page.substr(refused);
    for (const std::string_view name : words(option.names))
      EXPECT_NE(part.find(format("`{}`", name)), std::string::npos) << name;
  }
}

}  // namespace
}  // namespace rankrun::cli
