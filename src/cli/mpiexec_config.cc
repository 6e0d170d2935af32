#include "cli/mpiexec_config.h"

#include <algorithm>
#include <utility>

#include "base/shell_words.h"
#include "cli/job_files.h"
#include "cli/option_reader.h"
#include "cli/values.h"

namespace rankrun::cli::mpiexec {
namespace {

using Text = std::string_view;

// Whether the command line has this option before its program.
bool has_option(const Parsing& parsing, Text name) {
  const std::span<const std::string> command = skim_options(kHydraDialect, parsing.arguments).first_command;
  const size_t count = command.empty() ? parsing.arguments.size() : command.data() - parsing.arguments.data();
  return std::ranges::any_of(parsing.arguments.first(count), [&](Text word) {
    word = word.substr(0, word.find('='));
    const size_t dashes = word.find_first_not_of('-');
    return dashes > 0 && dashes != Text::npos && lowercase(word.substr(dashes)) == name;
  });
}

std::vector<std::string> default_config_paths(const Parsing& parsing) {
  const std::string& prefix = parsing.request.installation.prefix;
  std::vector<std::string> paths;
  const auto add = [&](Text folder, Text name) {
    std::string path = format("{}{}", folder, name);
    if (!folder.empty() && parsing.files.real_path(path)) paths.push_back(std::move(path));
  };
  const Text home = parsing.caller.get("HOME").value_or("");
  if (parsing.mpiexec.launcher == Launcher::kIntelMpi) {
    const Text root = parsing.caller.get("I_MPI_ROOT").value_or(prefix);
    add(root, "/etc/mpiexec.conf");
    add(root, "/intel64/etc/mpiexec.conf");
    add(home, "/.mpiexec.conf");
    add(".", "/mpiexec.conf");
    if (!paths.empty() && has_option(parsing, "noconf")) paths.clear();
  } else if (parsing.mpiexec.launcher == Launcher::kMpich) {
    add(parsing.caller.get("HYDRA_CONFIG_FILE").value_or(""), "");
    add(home, "/.mpiexec.hydra.conf");
    add(prefix, "/etc/mpiexec.hydra.conf");
    if (!paths.empty()) paths.resize(has_option(parsing, "configfile") ? 0 : 1);
  }
  return paths;
}

Result<bool> has_only_comments(const Parsing& parsing, Text path) {
  if (!parsing.read_file) return false;
  RANKRUN_ASSIGN(const std::string contents, parsing.read_file(std::string(path), kMaxJobFileSize));
  const auto lines = text_lines(contents);
  return lines && std::ranges::all_of(
                      *lines, [](Text line) { return trim(line).empty() || trim(line).starts_with('#'); });
}

// What a line without a program says of "this program" holds for every one.
Result<> apply_shared_line(Parsing& parsing, std::span<const std::string> line) {
  ProgramRequest own = std::exchange(parsing.program, {});
  for (size_t next = 0; next < line.size();) {
    if (!line[next].starts_with('-')) return fail(format("{} is not an option", in_quotes(line[next])));
    RANKRUN_TRY(read_option(parsing, kHydraDialect, line, next));
  }
  const ProgramRequest said = std::exchange(parsing.program, std::move(own));
  Request& request = parsing.request;
  ProgramRequest& every = request.every_program;
  if (said.rank_count) every.rank_count = said.rank_count;
  if (!said.directory.empty()) every.directory = said.directory;
  if (said.inherited) every.inherited = said.inherited;
  every.edits.insert(every.edits.end(), said.edits.begin(), said.edits.end());
  request.hosts.insert(request.hosts.end(), said.hosts.begin(), said.hosts.end());
  return {};
}

Result<> read_config_file(Parsing& parsing, Text path) {
  MpiexecSettings& settings = parsing.mpiexec;
  RANKRUN_ASSIGN(const bool is_empty, has_only_comments(parsing, path));
  if (is_empty) return {};
  std::vector<HostSource> named = std::exchange(parsing.request.hosts, {});
  const MpiexecSettings::HostForm form = settings.host_form;
  settings.is_in_config_file = true;
  RANKRUN_TRY(for_each_line(parsing, path, [&](Text text) -> Result<> {
    RANKRUN_ASSIGN(std::vector<std::string> line, split_command(text));
    line.erase(std::ranges::find(line, "#"), line.end());
    if (skim_options(kHydraDialect, line).first_command.empty()) return apply_shared_line(parsing, line);
    parsing.program_file = path;
    parsing.program_file_option = "-configfile";
    return {};
  }));
  settings.is_in_config_file = false;
  if (!parsing.request.hosts.empty()) settings.default_hosts = std::move(parsing.request.hosts);
  if (!named.empty()) settings.host_form = form;
  parsing.request.hosts = std::move(named);
  return {};
}

}  // namespace

Result<> read_default_config_files(Parsing& parsing) {
  for (const std::string& path : default_config_paths(parsing)) RANKRUN_TRY(read_config_file(parsing, path));
  return {};
}

Result<> use_config_file(Parsing& parsing, Text path) {
  if (parsing.mpiexec.is_in_config_file || parsing.is_in_program_file)
    return fail("cannot be used inside such a file");
  RANKRUN_TRY(text_value(path));
  return as_option_error(read_config_file(parsing, path));
}

}  // namespace rankrun::cli::mpiexec
