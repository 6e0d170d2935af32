// A command line in any dialect, with the files that it names, as far as the placement of its ranks.
#include <algorithm>

#include "cli/command_line.h"
#include "cli/dialect.h"
#include "cli/program_rules.h"
#include "cli/srun_line.h"
#include "plan/mpiexec_binding.h"
#include "plan/open_mpi_binding.h"
#include "plan/open_mpi_mapping.h"
#include "plan/output_pattern.h"
#include "target.h"

namespace rankrun::fuzz {
namespace {

void check_placement(const cli::Request& request) {
  uint32_t total = 0;
  for (const cli::ProgramRequest& program : request.programs) total += program.rank_count.value_or(0);
  plan::RankRequest wanted{.per_host = request.ranks_per_host, .mapping = request.mapping, .own_name = "n1"};
  if (total > 0) wanted.total = total;
  const auto placement = plan::place({{"n1", "", 2, true}, {"n2"}, {"n3.site", "", 4, true}}, wanted);
  if (!placement) return;
  const uint32_t size = placement->layout.size();
  require(size > 0 && (total == 0 || size == total), "the job has the ranks that were asked for");
  require(placement->layout.hosts() == IdSet::between(0, placement->hosts.size()), "each host has a rank");
  if (request.program_rules.empty()) return;
  const auto programs = cli::apply_program_rules(request.program_rules, request.programs[0], size);
  if (!programs) return;
  uint32_t covered = 0;
  for (const cli::ProgramRequest& program : *programs) covered += *program.rank_count;
  require(covered == size, "--multi-prog gives each rank one program");
}

void check_mpiexec_binding(const cli::Request& request) {
  if (!request.binding.mpiexec.binds_cpus()) return;
  Hardware host{.sockets = {IdSet::between(0, 4), IdSet::between(4, 8)}};
  for (uint32_t cpu = 0; cpu < 8; cpu += 2) host.cores.push_back(IdSet::between(cpu, cpu + 2));
  const IdSet granted = IdSet::between(1, 7);
  const size_t ranks = request.programs[0].rank_count.value_or(1) % 20;
  const auto cpus = plan::mpiexec_cpus(request.binding.mpiexec, host, granted, ranks);
  if (!cpus) return;
  require(cpus->size() == ranks, "each rank has a set of CPUs");
  for (const IdSet& own : *cpus) require(own.common(granted) == own, "no rank leaves the job's CPUs");
}

// On hosts of two sockets with two cores each.
void check_open_mpi_placement(const cli::Request& request) {
  namespace open_mpi = plan::open_mpi;
  open_mpi::HostList list;
  for (const cli::HostSource& source : request.hosts) {
    if (!source.is_file && !open_mpi::read_host_option(source.text, list)) return;
  }
  open_mpi::JobToMap job{*request.open_mpi,
                         {},
                         request.mapping.turns,
                         request.ranks_per_host,
                         request.binding.cpus_per_rank,
                         request.binding.counts_threads,
                         request.oversubscribe};
  for (const cli::ProgramRequest& program : request.programs)
    job.programs.push_back({program.rank_count, list.mentions.empty() ? nullptr : &list});
  const auto units = [](HostId, plan::Level level) { return level <= plan::Level::kCore ? 4U : 2U; };
  const auto mapped = open_mpi::map_job(job, {.hosts = {{{"n1"}}, {{"n2"}}}, .own = 1, .units = units});
  if (!mapped) return;
  uint32_t size = 0;
  for (const plan::HostTurn& turn : mapped->turns) size += turn.ranks;
  const auto asked = request.programs.size() == 1 ? request.programs[0].rank_count : std::nullopt;
  require(size > 0 && size == asked.value_or(size), "the job has the ranks that were asked for");
  if (!mapped->binding) return;

  plan::BindingRequest binding = request.binding;
  binding.open_mpi = mapped->binding;
  const Hardware hardware{.cores = {IdSet::of(0), IdSet::of(1), IdSet::of(2), IdSet::of(3)},
                          .sockets = {IdSet::between(0, 2), IdSet::between(2, 4)}};
  const IdSet granted = IdSet::between(0, 3);
  const auto bound = open_mpi::bind_ranks(binding, hardware, granted, IdSet::between(0, size));
  if (!bound) return;
  require(bound->size() == size, "each rank has an answer");
  for (const IdSet& cpus : *bound) require(cpus.common(granted) == cpus, "no rank leaves the granted CPUs");
}

// The parts are the words, the contents of every file, and the caller's variables.
void fuzz_command_line(std::string_view invoked_as, std::string_view input) {
  if (asks_for_many(input) || input.find('\0') != std::string_view::npos) return;
  const auto given = split(take_part(input), ' ');
  const std::string file(take_part(input));
  const auto variables = split(input, '\n');
  const auto find = [](const std::string& path) { return path == "f" ? std::optional(path) : std::nullopt; };
  const auto request = cli::parse_command_line(
      invoked_as, std::vector<std::string>(given.begin(), given.end()),
      Environment(std::vector<std::string>(variables.begin(), variables.end())), {},
      [&](const std::string&, size_t) -> Result<std::string> { return file; }, {.real_path = find});
  if (!request) {
    require(!request.error().message.empty() && request.error().status == kStatusOwnFailure,
            "a refusal has a message and status 125");
    return;
  }
  if (request->action != cli::Request::Action::kLaunch) return;
  require(!request->programs.empty(), "a launch has a program");
  for (const cli::ProgramRequest& program : request->programs)
    require(!program.arguments.empty() || !request->program_rules.empty(), "a program has a name");
  for (const std::string& pattern : {request->label, request->output_pattern, request->error_pattern})
    require(plan::expand_pattern(pattern, {}).has_value(), "a pattern that is accepted can be expanded");
  check_placement(*request);
  if (request->open_mpi) check_open_mpi_placement(*request);
  check_mpiexec_binding(*request);
}

// The parts are the words, and a --multi-prog file.
void fuzz_srun_line(std::string_view input) {
  const auto given = split(take_part(input), ' ');
  const cli::SrunLine line =
      cli::read_srun_line(std::vector<std::string>(given.begin(), given.end()), {},
                          [](const std::string& option) { return option.size() % 2 == 0; });
  if (line.use != cli::SrunLine::Use::kStep) return;
  const std::string prefix = "a prefix";  // no word has a space
  const auto call = cli::call_with_prefix(line, {prefix}, {}, [&](const std::string& /*path*/) {
    return cli::with_prefix(input, {prefix}).transform([&](const std::string& /*text*/) {
      return std::string(prefix);
    });
  });
  if (!call) return;
  const auto commands =
      std::ranges::count_if(line.components, [](const auto& each) { return !each.command.empty(); });
  require(commands > 0 && std::ranges::count(call->arguments, prefix) == commands,
          "each command has the prefix");
}

std::string option_names(std::span<const cli::Option> options) {
  std::string names = ": -- = , ";
  for (const cli::Option& option : options) names.append(option.names) += ' ';
  return names;
}

std::string native_option_names() {
  std::string names;
  for (const cli::OptionGroup& group : cli::native_options()) names += option_names(group.options);
  return names;
}

}  // namespace

std::vector<Target> command_line_targets() {
  return {
      {"rankrun",
       [](std::string_view input) { fuzz_command_line("rankrun", input); },
       {"-n 4 --hosts n1:2,n2 --env A=b --env C --output o.%r --timeout 1.5 a x : -n2 --wdir /d b\f\fC=d",
        "--map cyclic --ppn 2 --bind core --port-range 1-9 --stdin all --ssh ssh --dry-run --json -- a :"},
       native_option_names()},
      {"mpirun",
       [](std::string_view input) { fuzz_command_line("mpirun", input); },
       {"-np 4 --map-by ppr:2:node:PE=2 --bind-to core:report -x A=b --mca btl self --output tag,dir=d a",
        "-H n1:3,n2:* -np 5 --map-by socket:span --rank-by core:fill --cpu-set 0-2 a",
        "--dialect=openmpi5 -H n2,+e --map-by package:pe=2:oversubscribe --bind-to hwthread a",
        "--app f\f-np 1 -H n1 a 'b c' # d\n-np 2 \\\n -H n2 e\n",
        "--rankfile f a\frank 0=n1 slot=1:0-2\nrank 1=+n1 slot=0,2;1:*\n",
        "--tune f --prefix /p a\f-x A --mca b c\nplm_rsh_args = -v\n",
        "a\f\fOMPI_MCA_rmaps_base_mapping_policy=node"},
       option_names(cli::kOpenMpiDialect.options) + "ppr: :PE= :file= socket slot= rank mca_base_env_list"},
      {"mpiexec",
       [](std::string_view input) { fuzz_command_line("mpiexec", input); },
       {"-n 4 -ppn 2 -genv A b -envlist A,B -bind-to user:0+2,1 -prepend-pattern %r%p%g%% a",
        "-rankmap (vector,(0,2,1),(1,1,2)) -bind-to core:2 -nolocal a\f\fMPIEXEC_TIMEOUT=5",
        "-configfile f\f-genv A b\n-n 1 -host n1 a : -n 1 -host n2 b\n",
        "-n 3 -bind-to numa:3 -map-by l2cache:2 -membind bind:0 -usize 9 -s 0,2 -rankmap 1,(0,1,2) a",
        "-n 3 -d 2 --cpu-bind verbose,list:0-1,3:2 --mem-bind mask:0x1,2 --gpu-bind list:0.1:1 --umask 027 a",
        "-n 5 -binding domain=2;order=spread a\f\fI_MPI_PIN_DOMAIN=[3,c]\nI_MPI_PIN_PROCESSOR_EXCLUDE_LIST=1",
        "-n 9 a\f\fI_MPI_PIN_PROCESSOR_LIST=all:map=scatter\nI_MPI_PIN_CELL=core\nI_MPI_PERHOST=2"},
       option_names(cli::kHydraDialect.options) + "(vector, ,(0,1,1) user: list: mask: socket core "
                                                  "HYDRA_BINDING= I_MPI_PIN_DOMAIN= I_MPI_PIN_ORDER=scatter"},
      {"srun",
       [](std::string_view input) { fuzz_command_line("srun", input); },
       {"-lN2-3 -n5 -m plane=2:block,pack --cpu-bind=v,mask_cpu:0x3*2,c -t 1-2:3 --export=ALL,A=b -r1 a",
        "-n4 --multi-prog f x\f0,2 a %t '%o'\n* b %o\n",
        "-o %3t%j%x%N -D d -w n[1-2] -x n3 a\f\fSLURM_JOB_ID=7\nSLURM_NTASKS=3",
        "-m arbitrary -F f a\fn2\nn1 # c\nn2\n"},
       option_names(cli::kSrunDialect.options) + "map_cpu: cyclic NONE %t %% SLURM_NTASKS_PER_NODE="},
      {"srun-step",
       fuzz_srun_line,
       {"-lN2 -n 5 --mpi=pmix --exclusive --ear on --timeout 5 a x : -n1 : -J b -- c",
        "--multi-prog f x\f0,2 a %t \\\n b\n# c\n* d\n"},
       option_names(cli::kSrunDialect.options)},
  };
}

}  // namespace rankrun::fuzz
