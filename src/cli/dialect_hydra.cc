// mpiexec: the MPI standard's keys, MPICH's Hydra, and Intel MPI's common additions to it.
#include <array>

#include "base/host_list.h"
#include "cli/actions.h"
#include "cli/dialect.h"
#include "cli/values.h"

namespace rankrun::cli {
namespace hydra {
namespace {

using Text = std::string_view;
using plan::Level;

constexpr auto kLevels = std::to_array<NamedLevel>({{"none", Level::kNone},
                                                    {"hwthread", Level::kThread},
                                                    {"core", Level::kCore},
                                                    {"l3cache", Level::kL3},
                                                    {"numa", Level::kNuma},
                                                    {"socket", Level::kSocket}});

Result<> set_variable(ProgramRequest& program, Text name, Text value) {
  RANKRUN_ASSIGN(std::string checked, variable_name_value(name));
  program.edits.push_back({std::move(checked), std::string(value)});
  return {};
}

Result<> inherit_only(ProgramRequest& program, Text names) {
  const std::vector<Text> parts = split(names, ',');
  program.inherited.emplace(parts.begin(), parts.end());
  return {};
}

// "0+2,1+3" gives the first rank of each host CPUs 0 and 2.
Result<> bind_as_listed(plan::BindingRequest& binding, Text list) {
  binding.listed.clear();
  for (const Text entry : split(list, ',')) {
    IdSet& cpus = binding.listed.emplace_back().cpus;
    for (const Text part : split(entry, '+')) {
      RANKRUN_ASSIGN(const IdSet ids, id_list_value(part));
      cpus.add(ids);
    }
  }
  return {};
}

Result<> bind_to(Parsing& parsing, Text text) {
  plan::BindingRequest& binding = parsing.request.binding;
  const Text unit = text.substr(0, text.find(':'));
  const Text rest = text.substr(std::min(unit.size() + 1, text.size()));
  if (unit == "user") return bind_as_listed(binding, rest);
  RANKRUN_ASSIGN(binding.level, level_value(unit == "rr" ? "hwthread" : unit, kLevels));
  if (rest.empty() || rest == "1") return {};
  return binding.level > Level::kCore ? unsupported(text) : action::set_cpus_per_rank(parsing, rest);
}

Result<> bind_memory(Parsing& /*parsing*/, Text text) {
  return text == "firsttouch" ? Result<>() : unsupported(text);  // which is what Linux does anyway
}

// Hydra has %r for the rank, %h the host, %p its number, %g the group of processes and %t the time.
Result<std::string> translated_pattern(Text text) {
  std::string pattern;
  for (size_t i = 0; i < text.size(); ++i) {
    const Text field = text.substr(i, 2);
    if (field == "%t") return unsupported(field);
    if (field == "%r" || field == "%h" || field == "%%" || field == "%p" || field == "%g") {
      pattern += field == "%p" ? "%n" : field == "%g" ? "0" : field;
      ++i;
    } else {
      pattern.append(text[i] == '%' ? 2 : 1, text[i]);
    }
  }
  return text_value(pattern);
}

Result<> set_launcher(Parsing& parsing, Text name) {
  if (name == "rsh") return action::set_ssh(parsing, name);
  if (name == "fork" || name == "ssh")
    return store(parsing.request.starter, text_value(name == "ssh" ? name : "local"));
  // A scheduler's own starter is chosen anyway inside its job.
  return name == "slurm" || name == "lsf" || name == "sge" || name == "pbs" ? Result<>() : unsupported(name);
}

Result<> use_config_file(Parsing& parsing, Text path) {
  parsing.program_file_option = "-configfile";
  return store(parsing.program_file, text_value(path));
}

// "(vector,(0,2,1),(1,1,2))": each triple is a first host, a number of hosts, and the ranks on each.
Result<> use_rank_map(Parsing& parsing, Text text) {
  constexpr Text kStart = "(vector,";
  const auto wrong = [&] { return fail("needs (vector,(HOST,HOSTS,RANKS),...), not " + in_quotes(text)); };
  if (!text.starts_with(kStart)) return wrong();
  std::string numbers(text.substr(kStart.size()));
  std::erase_if(numbers, [](char c) { return c == '(' || c == ')' || c == ' '; });
  const std::vector<Text> fields = split(numbers, ',');
  if (fields.size() % 3 != 0) return wrong();
  std::vector<plan::HostTurn>& turns = parsing.request.mapping.turns;
  for (size_t i = 0; i < fields.size(); i += 3) {
    const auto first = parse_integer<uint32_t>(fields[i]);
    const auto hosts = count_value(fields[i + 1]);
    const auto ranks = count_value(fields[i + 2]);
    if (!first || !hosts || !ranks || turns.size() + *hosts > kMaxHosts) return wrong();
    for (uint64_t host = *first; host < uint64_t{*first} + *hosts; ++host)
      turns.push_back({format("+n{}", host), *ranks});
  }
  return {};
}

constexpr auto kOptions = std::to_array<Option>({
    {"-n -np", "N", "ranks (default: one per slot)", action::set_rank_count_or_default},
    {"-ppn -perhost -grr", "K", "ranks per host, in each round over the hosts", action::set_ranks_per_host},
    {"-rr", "", "one rank per host in each round",
     [](Parsing& p, Text) { return action::set_ranks_per_host(p, "1"); }},
    {"-hosts -hostlist", "LIST", "hosts, as in n1:2,n2", action::add_hosts},
    {"-host", "LIST", "hosts for this program", action::add_program_hosts},
    {"-f -hostfile -machinefile -machine", "FILE", "hosts from a file", action::add_host_file},
    {"-skip-launch-node -nolocal", "", "run no rank on this host", action::leave_out_own_host},
    {"-rankmap", "MAP", "ranks for each host, as (vector,(0,2,1))", use_rank_map},
    {"-bind-to -binding", "UNIT[:K]", "none, hwthread, core, l3cache, numa, socket, user:0+2,1", bind_to},
    {"-map-by", "UNIT", "deal a host's ranks over these",
     [](Parsing& p, Text v) { return store(p.request.binding.spread, level_value(v, kLevels)); }},
    {"-membind", "POLICY", "", bind_memory},
    {"-gpus-per-proc", "K", "GPUs for each rank", action::set_gpus_per_rank},
    {"-report-bindings -print-rank-map", "", "each rank says what it is bound to", action::report_bindings},
    {"-genv", "NAME VALUE", "set a variable for every program",
     [](Parsing& p, Text v) { return set_variable(p.request.every_program, p.key, v); }},
    {"-env", "NAME VALUE", "set a variable for this program",
     [](Parsing& p, Text v) { return set_variable(p.program, p.key, v); }},
    {"-genvlist", "NAMES", "pass on only these variables (-envlist: to this program)",
     [](Parsing& p, Text v) { return inherit_only(p.request.every_program, v); }},
    {"-genvnone", "", "pass on none (-envnone)",
     [](Parsing& p, Text) { return inherit_only(p.request.every_program, ""); }},
    {"-genvall", "", "pass on all, which is the default (-envall)",
     [](Parsing& p, Text) { return inherit_only(p.request.every_program, "*"); }},
    {"-envlist", "NAMES", "", [](Parsing& p, Text v) { return inherit_only(p.program, v); }},
    {"-envnone", "", "", [](Parsing& p, Text) { return inherit_only(p.program, ""); }},
    {"-envall", "", "", [](Parsing& p, Text) { return inherit_only(p.program, "*"); }},
    {"-wdir", "DIR", "directory for this program", action::set_directory},
    {"-gwdir", "DIR", "directory for every program",
     [](Parsing& p, Text v) { return store(p.request.every_program.directory, text_value(v)); }},
    {"-path", "DIRS", "look for the program here first", action::extend_program_path},
    {"-configfile", "FILE", "programs from a file, one a line", use_config_file},
    {"-l -prepend-rank", "", "start each line with [RANK]",
     [](Parsing& p, Text) { return store(p.request.label, text_value("[%r] ")); }},
    {"-prepend-pattern", "PATTERN", "start each line with this: %r rank, %h host",
     [](Parsing& p, Text v) { return store(p.request.label, translated_pattern(v)); }},
    {"-outfile-pattern -outfile", "PATTERN", "stdout to files",
     [](Parsing& p, Text v) { return store(p.request.output_pattern, translated_pattern(v)); }},
    {"-errfile-pattern -errfile", "PATTERN", "stderr to files",
     [](Parsing& p, Text v) { return store(p.request.error_pattern, translated_pattern(v)); }},
    {"-s", "RANK|all|none", "who reads stdin",
     [](Parsing& p, Text v) { return store(p.request.input, input_value(v)); }},
    {"-disable-auto-cleanup", "", "let the others run on when a rank fails", action::keep_going},
    {"-launcher -bootstrap", "NAME", "ssh, rsh, fork or the job's scheduler", set_launcher},
    {"-launcher-exec -bootstrap-exec", "COMMAND", "use this in place of ssh", action::set_ssh},
    {"-v -verbose", "", "say what rankrun does", action::be_verbose},
    {"-version -info", "", "print the version", action::print_version},
    {"-h -help", "", "print this help", action::print_help},
    {"-print-all-exitcodes -enable-auto-cleanup -disable-x -ordered-output -disable-hostname-propagation "
     "-enable-hostname-propagation -noconf -cleanup",
     "", "", action::ignore},
    {"-rmk -demux -topolib -localhost -order-nodes", "VALUE", "", action::ignore},
    {"-soft -arch -file -usize -initial-errhandler -memory-alloc-kinds -enable-x -nameserver -pmi-port -gdb "
     "-gtool "
     "-gtoolfile -trace -aps -mps -check_mpi -tune -hosts-group -genvexcl -envexcl -umask -gumask",
     "[VALUE]", "", action::refuse},
});

Result<> begin(Parsing& parsing) {
  parsing.request.tells_host_name = true;
  parsing.request.mapping.kind = plan::Mapping::Kind::kRounds;
  parsing.request.binding.may_share = true;
  RANKRUN_TRY(action::apply_variable(parsing, "HYDRA_BINDING", bind_to));
  RANKRUN_TRY(action::apply_variable(parsing, "I_MPI_JOB_TIMEOUT", action::set_timeout));
  return action::apply_variable(parsing, "MPIEXEC_TIMEOUT", action::set_timeout);
}

Result<> finish(Parsing& parsing) {
  Request& request = parsing.request;
  plan::BindingRequest& binding = request.binding;
  if (binding.spread == Level::kNone && binding.level > Level::kCore) binding.spread = *binding.level;
  if (!request.hosts.empty() || !request.programs.front().hosts.empty()) return {};
  RANKRUN_TRY(action::apply_variable(parsing, "HYDRA_HOST_FILE", action::add_host_file));
  if (!request.hosts.empty()) return {};
  return action::apply_variable(parsing, "I_MPI_HYDRA_HOST_FILE", action::add_host_file);
}

}  // namespace
}  // namespace hydra

constexpr Dialect kHydraDialect{
    "mpiexec", "mpiexec mpiexec.hydra hydra", Syntax::kAnyCase, hydra::kOptions, hydra::begin, hydra::finish};

}  // namespace rankrun::cli
