// mpirun and oshrun of Open MPI 4 and 5.
#include <algorithm>
#include <array>

#include "base/host_list.h"
#include "base/shell_words.h"
#include "cli/actions.h"
#include "cli/job_files.h"
#include "cli/option_reader.h"
#include "cli/values.h"
#include "plan/output_pattern.h"

namespace rankrun::cli {
namespace open_mpi {
namespace {

using Text = std::string_view;
using plan::Level;
using Kind = plan::Mapping::Kind;

constexpr auto kLevels = std::to_array<NamedLevel>({{"none", Level::kNone},
                                                    {"hwthread", Level::kThread},
                                                    {"core", Level::kCore},
                                                    {"l3cache", Level::kL3},
                                                    {"numa", Level::kNuma},
                                                    {"socket", Level::kSocket},
                                                    {"package", Level::kSocket}});

// The parts of "socket:PE=2,OVERSUBSCRIBE".
std::vector<Text> directives_of(Text text) {
  std::vector<Text> directives;
  for (const Text part : split(text, ':')) {
    for (const Text directive : split(part, ',')) directives.push_back(directive);
  }
  return directives;
}

Result<> use_hardware_threads(Parsing& parsing, Text /*value*/) {
  parsing.request.slot_unit = Level::kThread;
  return turn_on(parsing.request.binding.counts_threads);
}

Result<> use_rank_file(Parsing& parsing, Text path) { return as_option_error(read_rank_file(parsing, path)); }

Result<> set_ranks_per(Parsing& parsing, Text count, Text unit) {
  if (lowercase(unit) == "node") return action::set_ranks_per_host(parsing, count);
  plan::BindingRequest& binding = parsing.request.binding;
  RANKRUN_ASSIGN(binding.spread, level_value(unit, std::span(kLevels).subspan(1)));
  RANKRUN_ASSIGN(binding.spread_run, count_value(count));
  return turn_on(parsing.request.counts_ranks_per_unit);
}

Result<> apply_map_modifier(Parsing& parsing, Text modifier) {
  const std::string name = lowercase(Environment::name_of(modifier));
  const Text value = modifier.substr(std::min(name.size() + 1, modifier.size()));
  if (name == "pe") return action::set_cpus_per_rank(parsing, value);
  if (name == "file") return use_rank_file(parsing, value);
  if (name == "oversubscribe") return action::oversubscribe(parsing, value);
  if (name == "hwtcpus") return use_hardware_threads(parsing, value);
  if (name == "nolocal") return action::leave_out_own_host(parsing, value);
  if (name == "nooversubscribe" || name == "corecpus" || name == "inherit" || name == "noinherit") return {};
  return unsupported(modifier);
}

// "UNIT[:MODIFIER...]", or "ppr:COUNT:UNIT[:MODIFIER...]".
Result<> map_by(Parsing& parsing, Text text) {
  const std::vector<Text> directives = directives_of(text);
  const std::string unit = lowercase(directives[0]);
  size_t next = 1;
  if (unit == "ppr") {
    if (directives.size() < 3) return fail("needs ppr:COUNT:UNIT, not " + in_quotes(text));
    RANKRUN_TRY(set_ranks_per(parsing, directives[1], directives[2]));
    next = 3;
  } else if (unit == "node" || unit == "slot") {
    parsing.request.mapping.kind = unit == "node" ? Kind::kCyclic : Kind::kBlockThenEven;
  } else if (const auto level = level_value(unit, kLevels)) {
    parsing.request.binding.spread = *level;
  } else if (!unit.empty() && unit != "rankfile") {
    return unsupported(directives[0]);
  }
  for (; next < directives.size(); ++next) {
    RANKRUN_TRY(apply_map_modifier(parsing, directives[next]));
  }
  return {};
}

Result<> bind_to(Parsing& parsing, Text text) {
  const std::vector<Text> directives = directives_of(text);
  RANKRUN_ASSIGN(parsing.request.binding.level, level_value(directives[0], kLevels));
  for (const Text modifier : std::span(directives).subspan(1)) {
    const std::string name = lowercase(modifier);
    if (name == "overload-allowed") {
      parsing.request.binding.may_share = true;
    } else if (name == "report") {
      parsing.request.binding.report = true;
    } else if (name != "if-supported" && name != "no-overload") {
      return unsupported(modifier);
    }
  }
  return {};
}

// Ranks are numbered as they are mapped, which is what these two give for a mapping by slot or core.
Result<> rank_by(Parsing& /*parsing*/, Text text) {
  return lowercase(text) == "slot" || lowercase(text) == "core" ? Result<>() : unsupported(text);
}

Result<> export_variable(Parsing& parsing, Text text) {
  // The whole environment is passed on anyway.
  if (text.ends_with('*') && text.find('=') == Text::npos) return {};
  return action::set_variable(parsing.program, parsing.caller, text);
}

// The parameters that speak to the launcher and not to the library.
Result<> apply_launcher_parameter(Parsing& parsing, Text value) {
  const Text key = parsing.key;
  const bool is_on = value != "0" && lowercase(value) != "false";
  if (key == "plm_rsh_agent" || key == "plm_ssh_agent" || key == "orte_rsh_agent")
    return action::set_ssh(parsing, value.substr(0, value.find(':')));
  if (key == "plm_rsh_args" || key == "plm_ssh_args") {
    const std::vector<std::string>& ssh = parsing.request.ssh_command;
    return action::set_ssh(parsing, format("{} {}", ssh.empty() ? "ssh" : command_text(ssh), value));
  }
  if (key == "rmaps_base_mapping_policy" || key == "rmaps_default_mapping_policy")
    return map_by(parsing, value);
  if (key == "hwloc_base_binding_policy" || key == "hwloc_default_binding_policy")
    return bind_to(parsing, value);
  if (key == "orte_default_hostfile") return action::add_host_file(parsing, value);
  if (key == "rmaps_base_oversubscribe") parsing.request.oversubscribe = is_on;
  if (key == "hwloc_base_report_bindings") parsing.request.binding.report = is_on;
  if (key == "orte_abort_on_non_zero_status") parsing.request.keep_going = !is_on;
  if (key != "mca_base_env_list") return {};
  for (const Text entry : split(value, ';')) {
    RANKRUN_TRY(action::set_variable(parsing.request.every_program, parsing.caller, entry));
  }
  return {};
}

Result<> set_parameter(Parsing& parsing, Text prefix, Text value) {
  RANKRUN_TRY(variable_name_value(parsing.key));
  parsing.request.every_program.edits.push_back({format("{}{}", prefix, parsing.key), std::string(value)});
  return apply_launcher_parameter(parsing, value);
}

// Lines of -x and --mca options, or of "name = value".
Result<> apply_tune_line(Parsing& parsing, Text line) {
  if (const size_t equals = line.find('='); !line.starts_with('-') && equals != Text::npos) {
    RANKRUN_TRY(parsing.request.size.add_text(line));
    parsing.key = trim(line.substr(0, equals));
    return set_parameter(parsing, "OMPI_MCA_", trim(line.substr(equals + 1)));
  }
  RANKRUN_ASSIGN(const auto options, split_command(line));
  for (size_t next = 0; next < options.size();) {
    if (options[next] != "-x" && options[next] != "-mca" && options[next] != "--mca")
      return fail(format("{} is neither -x nor --mca", in_quotes(options[next])));
    RANKRUN_TRY(read_option(parsing, kOpenMpiDialect, options, next));
  }
  return {};
}

// The command line beats these files, and they hold for every program.
Result<> tune(Parsing& parsing, Text paths) {
  std::vector<plan::VariableEdit>& shared = parsing.request.every_program.edits;
  const auto earlier_shared = std::exchange(shared, {});
  auto earlier_own = std::exchange(parsing.program.edits, {});
  for (const Text path : split(paths, ',')) {
    RANKRUN_TRY(as_option_error(
        for_each_line(parsing, path, [&](Text line) { return apply_tune_line(parsing, line); })));
  }
  shared.insert(shared.end(), parsing.program.edits.begin(), parsing.program.edits.end());
  shared.insert(shared.end(), earlier_shared.begin(), earlier_shared.end());
  parsing.program.edits = std::move(earlier_own);
  return {};
}

Result<> set_prefix(Parsing& parsing, Text prefix) {
  RANKRUN_TRY(text_value(prefix));
  action::prepend_to_path(parsing.request.every_program, parsing.caller, "PATH", format("{}/bin", prefix));
  action::prepend_to_path(parsing.request.every_program, parsing.caller, "LD_LIBRARY_PATH",
                          format("{}/lib", prefix));
  return {};
}

Result<> write_to_files(Parsing& parsing, Text name, Text rest_of_pattern) {
  RANKRUN_TRY(text_value(name));
  parsing.request.output_pattern = parsing.request.error_pattern =
      plan::literal_pattern(name).append(rest_of_pattern);
  return {};
}

Result<> set_output_directory(Parsing& parsing, Text text) {
  const std::vector<Text> parts = split(text, ':');
  const bool has_job = lowercase(text.substr(parts[0].size())).find("nojobid") == std::string::npos;
  return write_to_files(parsing, parts[0], has_job ? "/1/rank.%r/%s" : "/rank.%r/%s");
}

Result<> apply_output_directive(Parsing& parsing, Text directive) {
  Request& request = parsing.request;
  const std::string name = lowercase(Environment::name_of(directive));
  const Text value = directive.substr(std::min(name.size() + 1, directive.size()));
  if (name == "tag") return store(request.label, text_value("[1,%r]<%s>: "));
  if (name == "timestamp") return turn_on(request.diagnosis.timestamp);
  if (name == "merge" || name == "merge-stderr-to-stdout") return turn_on(request.errors_to_output);
  if (name == "dir" || name == "directory") return write_to_files(parsing, value, "/%j/rank.%r/%s");
  if (name == "nocopy" || name == "raw") return {};
  if (name != "file" && name != "filename") return unsupported(directive);
  RANKRUN_TRY(write_to_files(parsing, value, ".%j.%r."));
  request.output_pattern += "out";
  request.error_pattern += "err";
  return {};
}

Result<> set_output(Parsing& parsing, Text text) {
  for (const Text directive : directives_of(text)) {
    RANKRUN_TRY(apply_output_directive(parsing, directive));
  }
  return {};
}

Result<> display(Parsing& parsing, Text text) {
  const std::string what = lowercase(text);
  parsing.request.binding.report |= what.find("bind") != Text::npos || what.find("map") != Text::npos;
  return {};
}

Result<> use_app_file(Parsing& parsing, Text path) {
  parsing.program_file_option = "--app";
  return store(parsing.program_file, text_value(path));
}

constexpr auto kOptions = std::to_array<Option>({
    {"-n -np -c", "N", "ranks (default: one per slot)", action::set_rank_count_or_default},
    {"-N --npernode", "K", "ranks per host", action::set_ranks_per_host},
    {"--pernode", "", "one rank per host",
     [](Parsing& p, Text) { return action::set_ranks_per_host(p, "1"); }},
    {"--npersocket", "K", "ranks per socket",
     [](Parsing& p, Text v) { return set_ranks_per(p, v, "socket"); }},
    {"-H --host", "LIST", "hosts, as in n1:2,n2", action::add_program_hosts},
    {"--hostfile --machinefile --default-hostfile", "FILE", "hosts from a file", action::add_host_file},
    {"--nolocal", "", "run no rank on this host", action::leave_out_own_host},
    {"--oversubscribe", "", "allow more ranks than slots", action::oversubscribe},
    {"--map-by", "UNIT[:PE=K]", "slot, node, core, numa, socket or ppr:K:UNIT", map_by},
    {"--rank-by", "slot", "", rank_by},
    {"--bynode", "", "", [](Parsing& p, Text) { return map_by(p, "node"); }},
    {"--byslot", "", "", [](Parsing& p, Text) { return map_by(p, "slot"); }},
    {"--bycore", "", "", [](Parsing& p, Text) { return map_by(p, "core"); }},
    {"--bysocket", "", "", [](Parsing& p, Text) { return map_by(p, "socket"); }},
    {"--rankfile -rf", "FILE", "a host and cores for each rank", use_rank_file},
    {"--bind-to", "UNIT", "none, hwthread, core, l3cache, numa or socket", bind_to},
    {"--bind-to-core", "", "", [](Parsing& p, Text) { return bind_to(p, "core"); }},
    {"--bind-to-socket", "", "", [](Parsing& p, Text) { return bind_to(p, "socket"); }},
    {"--cpus-per-proc --cpus-per-rank", "K", "cores for each rank", action::set_cpus_per_rank},
    {"--use-hwthread-cpus", "", "count hardware threads as CPUs", use_hardware_threads},
    {"--cpu-set --cpu-list", "LIST", "use only these cores",
     [](Parsing& p, Text v) { return store(p.request.binding.only_cores, id_list_value(v)); }},
    {"--report-bindings --display-map", "", "each rank says what it is bound to", action::report_bindings},
    {"--display", "WHAT", "", display},
    {"--do-not-launch", "", "print the plan", [](Parsing& p, Text) { return turn_on(p.request.dry_run); }},
    {"-x", "NAME[=VALUE]", "set a variable for this program", export_variable},
    {"--mca --gmca --omca --gomca", "NAME VALUE", "set a parameter of Open MPI",
     [](Parsing& p, Text v) { return set_parameter(p, "OMPI_MCA_", v); }},
    {"--pmixmca --gpmixmca", "NAME VALUE", "",
     [](Parsing& p, Text v) { return set_parameter(p, "PMIX_MCA_", v); }},
    {"--prtemca", "NAME VALUE", "", apply_launcher_parameter},
    {"--tune", "FILES", "-x and --mca options from files", tune},
    {"--wdir --wd", "DIR", "directory to run in", action::set_directory},
    {"--path", "DIRS", "look for the program here first", action::extend_program_path},
    {"--prefix", "DIR", "put DIR/bin and DIR/lib on the search paths", set_prefix},
    {"--app", "FILE", "programs from a file, one a line", use_app_file},
    {"--tag-output", "", "start each line with [1,RANK]<stdout>:",
     [](Parsing& p, Text) { return store(p.request.label, text_value("[1,%r]<%s>:")); }},
    {"--timestamp-output", "", "start each line with the time",
     [](Parsing& p, Text) { return apply_output_directive(p, "timestamp"); }},
    {"--merge-stderr-to-stdout", "", "send stderr to stdout",
     [](Parsing& p, Text) { return apply_output_directive(p, "merge"); }},
    {"--output-filename", "DIR", "write DIR/1/rank.N/stdout and stderr", set_output_directory},
    {"--output", "LIST", "tag, timestamp, merge, dir=DIR or file=NAME", set_output},
    {"--timeout", "SECONDS", "time limit", action::set_timeout},
    {"--enable-recovery --continuous", "", "let the others run on when a rank fails", action::keep_going},
    {"-v --verbose", "", "say what rankrun does", action::be_verbose},
    {"-V --version", "", "print the version", action::print_version},
    {"-h --help", "[TOPIC]", "print this help", action::print_help},
    {"--allow-run-as-root -q --quiet --nooversubscribe --noprefix --display-allocation --display-topo "
     "--display-devel-map --display-devel-allocation -d --debug-devel --debug-daemons "
     "--leave-session-attached "
     "--hetero-nodes --show-progress --report-state-on-timeout --get-stack-traces --novm --disable-recovery",
     "", "", action::ignore},
    {"--tmpdir --launch-agent --max-vm-size", "VALUE", "", action::ignore},
    {"-s --preload-binary --preload-files --xml --xml-file --xterm --debug --debugger --tv -am --ompi-server "
     "--report-uri --report-pid --report-events --hnp --dvm --max-restarts --set-cwd-to-session-dir "
     "--index-argv-by-rank --runtime-options --with-ft --personality --stream-buffering --add-host "
     "--add-hostfile --ppr --initial-errhandler --memory-alloc-kinds --soft --arch --file -p --parseable",
     "[VALUE]", "", action::refuse},
});

Result<> begin(Parsing& parsing) {
  parsing.request.mapping.kind = Kind::kBlockThenEven;
  parsing.request.slot_unit = Level::kCore;
  constexpr Text kPrefix = "OMPI_MCA_";
  for (const Text entry : parsing.caller.entries()) {
    const Text name = Environment::name_of(entry);
    if ((!name.starts_with(kPrefix) && !name.starts_with("PRTE_MCA_")) || name == entry) continue;
    parsing.key = name.substr(kPrefix.size());
    RANKRUN_TRY(action::apply_variable(parsing, name, apply_launcher_parameter));
  }
  return action::apply_variable(parsing, "MPIEXEC_TIMEOUT", action::set_timeout);
}

// Beside a host file, -H without counts chooses among that file's hosts.
Result<> filter_host_file(Request& request) {
  std::vector<HostSource>& named = request.programs.front().hosts;
  if (request.hosts.empty() || request.programs.size() > 1 || named.empty()) return {};
  if (std::ranges::any_of(named, [](const HostSource& list) { return list.text.find(':') != Text::npos; })) {
    request.hosts.clear();
    return {};
  }
  for (const HostSource& list : named) {
    RANKRUN_ASSIGN(const auto names, expand_host_list(list.text));
    request.mapping.required.insert(request.mapping.required.end(), names.begin(), names.end());
  }
  named.clear();
  request.mapping.only_required = true;
  return {};
}

Result<> finish(Parsing& parsing) {
  Request& request = parsing.request;
  RANKRUN_TRY(filter_host_file(request));
  if (!request.programs.front().hosts.empty())
    request.slot_unit = Level::kNone;  // there, a mention is one slot
  plan::BindingRequest& binding = request.binding;
  const Level smallest = binding.counts_threads ? Level::kThread : Level::kCore;
  // As in Open MPI, a binding that is only implied gives way to oversubscription.
  if (!binding.level && binding.cpus_per_rank > 0) binding.level = smallest;
  if (!binding.level && binding.spread != Level::kNone && !request.oversubscribe)
    binding.level = binding.spread;
  if (binding.spread == Level::kNone && binding.level > Level::kCore) binding.spread = *binding.level;
  if (binding.spread == Level::kNone && binding.level == Level::kThread && !binding.counts_threads)
    binding.spread = Level::kCore;
  if (binding.spread <= Level::kCore && binding.cpus_per_rank > 1 && !request.counts_ranks_per_unit)
    binding.spread = Level::kNone;
  return {};
}

}  // namespace
}  // namespace open_mpi

constexpr Dialect kOpenMpiDialect{"mpirun",           "mpirun oshrun openmpi", Syntax::kAnyDashes,
                                  open_mpi::kOptions, open_mpi::begin,         open_mpi::finish};

}  // namespace rankrun::cli
