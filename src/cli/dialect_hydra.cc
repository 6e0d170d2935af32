// mpiexec: the options of MPICH's Hydra, of Intel MPI's launcher and of Cray PALS (docs/mpiexec.md). They
// share one table, since they share most words. Where a word has several meanings, its action keeps it in
// Parsing::mpiexec, and finish() settles it by the launcher that the script was written for.
#include <array>

#include "cli/actions.h"
#include "cli/dialect.h"
#include "cli/mpiexec_actions.h"
#include "cli/mpiexec_binding.h"
#include "cli/mpiexec_config.h"
#include "cli/mpiexec_variables.h"
#include "cli/values.h"

namespace rankrun::cli {
namespace mpiexec {
namespace {

using Text = std::string_view;

Result<> pass_variable(Parsing& parsing, ProgramRequest& program, Text value) {
  RANKRUN_TRY(set_variable_of(program, parsing.key, value));
  read_passed_variable(parsing, parsing.key, value);
  return {};
}

Result<> pass_variable_to_all(Parsing& parsing, Text value) {
  parsing.mpiexec.shared_names.emplace_back(parsing.key);
  return pass_variable(parsing, parsing.request.every_program, value);
}

Result<> deal_one_by_one(Parsing& parsing, Text /*value*/) {
  parsing.mpiexec.is_round_robin = true;
  return set_ranks_per_turn(parsing, "1");
}

Result<> set_label(Parsing& parsing, Text pattern) {
  parsing.mpiexec.short_label.clear();
  return store(parsing.request.label, translated_pattern(pattern));
}

// A file under Intel MPI, and a list under Hydra.
Result<> add_machine(Parsing& parsing, Text value) {
  const bool is_list =
      parsing.mpiexec.launcher != Launcher::kIntelMpi && !parsing.files.real_path(std::string(value));
  return is_list ? add_host_list(parsing, value) : add_machine_file(parsing, value);
}

// Hydra ignores case. Intel's -V is its version.
Result<> be_verbose_or_print_version(Parsing& parsing, Text value) {
  const bool stands_alone = parsing.arguments.size() == 1 && parsing.arguments.front() == "-V";
  return stands_alone ? action::print_version(parsing, value) : action::be_verbose(parsing, value);
}

Result<> show_only(Parsing& parsing, Text value) {
  return store(parsing.request.diagnosis.only, id_list_value(value));
}

Result<> ignore_for_pals(Parsing& parsing, Text /*value*/) {
  parsing.mpiexec.launcher = Launcher::kPals;
  return {};
}

Result<> warn_of_shared_hosts(Parsing& parsing, Text value) {
  action::warn(parsing, "--exclusive", "a launch uses its hosts whatever else runs there");
  return ignore_for_pals(parsing, value);
}

Result<> turn_off(bool& flag) {
  flag = false;
  return {};
}

// Versions of Intel MPI before 2019 have this switch.
Result<> use_psm2(Parsing& parsing, Text /*value*/) {
  RANKRUN_TRY(set_variable_of(parsing.request.every_program, "I_MPI_FABRICS_LIST", "tmi"));
  return set_variable_of(parsing.request.every_program, "I_MPI_TMI_PROVIDER", "psm2");
}

constexpr auto kOptions = std::to_array<Option>({
    // Ranks and hosts.
    {"-n -np", "N", "ranks (default: one per slot)", action::set_rank_count_or_default},
    {"-ppn -perhost -grr", "K", "ranks per host, in each round over the hosts", set_ranks_per_turn},
    {"-rr", "", "one rank per host in each round", deal_one_by_one},
    {"-hosts -hostlist -hosts-group -machines -machinelist", "LIST", "hosts, as in n1:2,n2", add_host_list},
    {"-host", "LIST", "hosts for this program", add_hosts_of_program},
    {"-f -hostfile", "FILE", "hosts from a file", add_host_file},
    {"-machinefile", "FILE", "the same, but Intel MPI keeps its counts", add_machine_file},
    {"-machine", "FILE", "", add_machine},
    {"-skip-launch-node -nolocal", "", "run no rank on this host", action::leave_out_own_host},
    {"-rankmap", "MAP", "ranks for each host, as (vector,(0,2,1))", use_rank_map},
    {"-order-nodes", "up|down", "sort the hosts by their slots", order_hosts},
    {"-rmk", "NAME", "user: leave the allocation's hosts alone", set_resource_manager},
    {"-usize", "N|SYSTEM|INFINITE", "MPI_UNIVERSE_SIZE (default: not set)", set_universe_size},
    {"-configfile", "FILE", "programs from a file, one a line", use_config_file},

    // Binding.
    {"-bind-to -binding", "UNIT[:K]", "none, hwthread, core, l2cache, numa, socket, ib, user:0+2,1", bind_to},
    {"-map-by", "UNIT[:K]", "deal a host's ranks over these", map_by},
    {"-membind", "POLICY", "firsttouch, bind: or interleave:", bind_memory_by_policy},
    {"-gpus-per-proc -g", "K", "GPUs for each rank", set_gpus_per_process},
    {"-gpu-subdevs-per-proc", "K", "",
     [](Parsing&, Text v) { return v == "AUTO" ? Result<>() : unsupported(v); }},
    {"--depth -d", "K", "CPUs for each rank (PALS)", set_depth},
    {"--cpu-bind", "HOW", "none, depth, thread, core, numa, socket, list:0-3:4-7, mask:", bind_cpus},
    {"--mem-bind", "HOW", "none, local, list:0:1 or mask: (PALS)", bind_memory},
    {"--gpu-bind", "HOW", "none or list:0:1 (PALS)", bind_gpus},
    {"-report-bindings -print-rank-map", "", "each rank says what it is bound to", action::report_bindings},

    // The ranks' environment.
    {"-genv", "NAME VALUE", "set a variable for every program", pass_variable_to_all},
    {"-env", "NAME VALUE", "set a variable for this program",
     [](Parsing& p, Text v) { return pass_variable(p, p.program, v); }},
    {"-genvlist", "NAMES", "pass on only these variables (-envlist: to this program)",
     [](Parsing& p, Text v) { return inherit_only(p.request.every_program, v); }},
    {"-genvexcl", "NAMES", "pass on all but these (-envexcl)",
     [](Parsing& p, Text v) { return withhold(p.request.every_program, v); }},
    {"-genvnone", "", "pass on none (-envnone)",
     [](Parsing& p, Text) { return inherit_only(p.request.every_program, ""); }},
    {"-genvall", "", "pass on all, which is the default (-envall)",
     [](Parsing& p, Text) { return inherit_only(p.request.every_program, "*"); }},
    {"-envlist", "NAMES", "", [](Parsing& p, Text v) { return inherit_only(p.program, v); }},
    {"-envexcl", "NAMES", "", [](Parsing& p, Text v) { return withhold(p.program, v); }},
    {"-envnone", "", "", [](Parsing& p, Text) { return inherit_only(p.program, ""); }},
    {"-envall", "", "", [](Parsing& p, Text) { return inherit_only(p.program, "*"); }},
    {"-wdir", "DIR", "directory for this program", action::set_directory},
    {"-gwdir", "DIR", "directory for every program",
     [](Parsing& p, Text v) { return store(p.request.every_program.directory, text_value(v)); }},
    {"-path", "DIRS", "look for the program here first (-gpath: for every one)", action::extend_program_path},
    {"-gpath", "DIRS", "", extend_path_of_all},
    {"-umask -gumask", "MASK", "the ranks' umask", set_umask},
    {"-memory-alloc-kinds", "KINDS", "the kinds of memory that MPI is to support",
     [](Parsing& p, Text v) { return store(p.request.memory_kinds, text_value(v)); }},
    {"-disable-hostname-propagation", "", "let MPICH find its host's name itself",
     [](Parsing& p, Text) { return turn_off(p.request.tells_host_name); }},
    {"-enable-hostname-propagation", "", "",
     [](Parsing& p, Text) { return turn_on(p.request.tells_host_name); }},

    // Intel MPI's library and tools.
    {"-trace", "", "preload Intel's trace collector",
     [](Parsing& p, Text) { return preload(p, "libVT.so", "I_MPI_JOB_TRACE_LIBS"); }},
    {"-trace-imbalance -trace_imbalance", "", "", [](Parsing& p, Text) { return preload(p, "libVTim.so"); }},
    {"-check_mpi -check-mpi -check", "", "preload Intel's correctness checker",
     [](Parsing& p, Text) { return preload(p, "libVTmc.so", "I_MPI_JOB_CHECK_LIBS"); }},
    {"-ilp64", "", "preload Intel's library for 64-bit integers",
     [](Parsing& p, Text) { return preload(p, "libmpi_ilp64.so"); }},
    {"-tune", "FILE", "Intel MPI's tuning file",
     [](Parsing& p, Text v) { return set_variable_of(p.request.every_program, "I_MPI_TUNING_BIN", v); }},
    {"-prot", "", "",
     [](Parsing& p, Text) { return set_variable_of(p.request.every_program, "I_MPI_PRINT_PROT", "1"); }},
    {"-silent-abort", "", "",
     [](Parsing& p, Text) { return set_variable_of(p.request.every_program, "I_MPI_SILENT_ABORT", "1"); }},
    {"-psm2", "", "", use_psm2},

    // Input, output and the end.
    {"-l", "", "start each line with [RANK], or under PALS with HOST RANK:",
     [](Parsing& p, Text) { return store(p.mpiexec.short_label, text_value("[%r] ")); }},
    {"-prepend-rank", "", "", [](Parsing& p, Text) { return set_label(p, "[%r] "); }},
    {"--label", "", "", [](Parsing& p, Text) { return store(p.mpiexec.short_label, text_value("%r: ")); }},
    {"--no-label", "", "",
     [](Parsing& p, Text) { return store(p.mpiexec.short_label, Result<std::string>()); }},
    {"-prepend-pattern", "PATTERN", "start each line with this: %r rank, %h host", set_label},
    {"-prepend-timestamp", "", "start each line with the time",
     [](Parsing& p, Text) { return turn_on(p.request.diagnosis.timestamp); }},
    {"-outfile-pattern -outfile", "PATTERN", "stdout to files",
     [](Parsing& p, Text v) { return store(p.request.output_pattern, translated_pattern(v)); }},
    {"-errfile-pattern -errfile", "PATTERN", "stderr to files",
     [](Parsing& p, Text v) { return store(p.request.error_pattern, translated_pattern(v)); }},
    {"-output-from", "RANK", "show only this rank's output", show_only},
    {"-s", "RANKS|all|none", "who reads stdin", set_input_ranks},
    {"-disable-auto-cleanup --no-abort-on-failure -dac", "", "let the others run on when a rank fails",
     [](Parsing& p, Text) {
       p.request.tells_of_deaths = true;
       return turn_on(p.request.keep_going);
     }},
    {"-enable-auto-cleanup --abort-on-failure", "", "",
     [](Parsing& p, Text) { return turn_off(p.request.keep_going); }},

    // Reaching hosts.
    {"-launcher -bootstrap", "NAME", "ssh, rsh, fork or the job's scheduler", set_start_method},
    {"-launcher-exec -bootstrap-exec -rsh -r", "COMMAND", "use this in place of ssh", set_start_command},
    {"-bootstrap-exec-args", "WORDS", "more words for ssh or the scheduler's command", set_start_arguments},
    {"-iface", "NAME", "the network interface to use", set_interface},

    {"-v", "", "", be_verbose_or_print_version},
    {"-verbose -debug", "", "say what rankrun does", action::be_verbose},
    {"-version -info", "", "print the version", action::print_version},
    {"-h -help", "", "print this help", action::print_help},

    // These cannot change the job.
    {"-print-all-exitcodes -disable-x -ordered-output -noconf -cleanup -pmi-aggregate -pmi-noaggregate", "",
     "", action::ignore},
    {"-demux -topolib -localhost -branch-count -pmi-connect -tmpdir -gdb-args", "VALUE", "", action::ignore},
    {"--transfer --no-transfer --line-buffer --no-line-buffer --sstartup --no-sstartup --shared --no-vni "
     "--spindle",
     "", "", ignore_for_pals},
    {"--pmi --rlimits --rlimit", "VALUE", "", ignore_for_pals},

    {"--exclusive", "", "", warn_of_shared_hosts},

    // These would, and rankrun has no counterpart to them.
    {"-enable-x -pmi-port -hybrid-hosts -profile -gdb -idb -tv -aps -mps -trace-pt2pt -trace-collectives "
     "--single-node-vni",
     "", "", action::refuse},
    {"-soft -arch -file -initial-errhandler -nameserver -pmi_args -gdba -gtool -gtoolfile -use-app-topology "
     "--include-tasks --exclude-tasks --procinfo-file",
     "VALUE", "", action::refuse},
});

Result<> begin(Parsing& parsing) {
  Request& request = parsing.request;
  request.mapping.kind = plan::Mapping::Kind::kRounds;
  request.rounds.emplace();
  request.binding.may_share = true;
  request.tells_host_name = true;
  parsing.skips_lines_without_program = true;
  parsing.mpiexec.sites_level = request.binding.level;
  if (request.installation.launcher != Launcher::kUnknown)
    parsing.mpiexec.launcher = request.installation.launcher;
  read_variables(parsing);
  return read_default_config_files(parsing);
}

Result<> finish(Parsing& parsing) {
  Request& request = parsing.request;
  const MpiexecSettings& settings = parsing.mpiexec;
  if (settings.launcher == Launcher::kPals) {
    request.binding.pals_depth = settings.depth.value_or(1);
  } else if (request.universe.kind == UniverseChoice::Kind::kCapacity) {
    request.universe.kind = UniverseChoice::Kind::kUnlimited;
  }
  request.conventions.signals_process_groups = true;
  request.conventions.forgives_plain_exits = settings.launcher != Launcher::kPals;
  settle_hosts(parsing);
  settle_start(parsing);
  settle_labels(parsing);
  RANKRUN_TRY(settle_binding(parsing));
  return settle_variables(parsing);
}

}  // namespace
}  // namespace mpiexec

constexpr Dialect kHydraDialect{"mpiexec",        "mpiexec mpiexec.hydra hydra",
                                Syntax::kAnyCase, mpiexec::kOptions,
                                mpiexec::begin,   mpiexec::finish};

}  // namespace rankrun::cli
