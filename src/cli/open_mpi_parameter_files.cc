#include "cli/open_mpi_parameter_files.h"

#include <algorithm>

#include "base/shell_words.h"
#include "cli/actions.h"
#include "cli/job_files.h"
#include "cli/open_mpi_parameters.h"
#include "cli/open_mpi_values.h"
#include "cli/values.h"

namespace rankrun::cli::open_mpi {
namespace {

using Text = std::string_view;

struct FileSetting {
  bool is_variable = false;  // from -x, whose whole word is in `name`
  std::string name;
  std::string value;
};

Result<std::vector<FileSetting>> settings_of_line(Text line) {
  if (const size_t equals = line.find('='); !line.starts_with('-') && equals != Text::npos) {
    RANKRUN_ASSIGN(std::string name, variable_name_value(trim(line.substr(0, equals))));
    Text value = trim(line.substr(equals + 1));
    if (value.size() > 1 && value.starts_with('"') && value.ends_with('"'))
      value = value.substr(1, value.size() - 2);
    return std::vector<FileSetting>{{false, std::move(name), std::string(value)}};
  }
  RANKRUN_ASSIGN(const std::vector<std::string> fields, split_command(line));
  std::vector<FileSetting> settings;
  for (std::span rest = fields; !rest.empty() && !rest[0].starts_with('#');) {
    const bool is_parameter = rest[0] == "-mca" || rest[0] == "--mca";
    if (!is_parameter && rest[0] != "-x" && rest[0] != "--x")
      return fail(format("{} is neither -x nor --mca", in_quotes(rest[0])));
    const bool has_spaced_value = !is_parameter && rest.size() > 3 && rest[2] == "=";
    const size_t length = has_spaced_value ? 4 : is_parameter ? 3 : 2;
    if (rest.size() < length) return fail(format("{} needs a value", rest[0]));
    if (is_parameter) {
      RANKRUN_TRY(variable_name_value(rest[1]));
      settings.push_back({false, rest[1], rest[2]});
    } else {
      settings.push_back({true, has_spaced_value ? rest[1] + "=" + rest[3] : rest[1]});
    }
    rest = rest.subspan(length);
  }
  return settings;
}

// A pipe such as <(command) has no real path.
bool exists(const Parsing& parsing, const std::string& path) {
  return path.starts_with("/dev/") || path.starts_with("/proc/") || parsing.files.real_path(path);
}

// Adds to `weak` what the ranks are to get, unless the command line says otherwise.
Result<> read_parameter_file(Parsing& parsing, const std::string& path, bool passes_on,
                             ProgramRequest& weak) {
  const auto use_line = [&](Text line) -> Result<> {
    const auto settings = settings_of_line(line);
    if (!settings && passes_on) return fail(settings.error());
    if (!settings) action::warn(parsing, format("a line of {}", path), settings.error().message);
    for (const FileSetting& setting : settings.value_or(std::vector<FileSetting>())) {
      const size_t earlier = weak.edits.size();
      const std::string variable =
          setting.name.starts_with("OMPI_MCA_") ? setting.name : "OMPI_MCA_" + setting.name;
      if (setting.is_variable) {
        RANKRUN_TRY(setting.name.ends_with('*') ? Result<>()
                                                : action::set_variable(weak, parsing.caller, setting.name));
      } else {
        suggest_parameter(parsing, Text(variable).substr(variable.find("MCA_") + 4), setting.value,
                          format("{} in {}", setting.name, path));
        const bool is_overridden = !rules_of(parsing).is_version_5 && parsing.caller.has(variable);
        if (passes_on && !is_overridden) weak.edits.push_back({variable, setting.value});
      }
      RANKRUN_TRY(parsing.request.size.add_edits(std::span(weak.edits).subspan(earlier)));
    }
    return {};
  };
  return for_each_line(parsing, path, use_line, EmptyFile::kAllowed);
}

void put_before_command_line(Parsing& parsing, const ProgramRequest& weak) {
  std::vector<plan::VariableEdit>& edits = parsing.request.every_program.edits;
  edits.insert(edits.begin() + static_cast<ptrdiff_t>(parsing.open_mpi.edits_from_files), weak.edits.begin(),
               weak.edits.end());
  parsing.open_mpi.edits_from_files += weak.edits.size();
}

void read_if_there(Parsing& parsing, const std::string& path) {
  if (path.empty() || !exists(parsing, path)) return;
  ProgramRequest weak;
  const Result<> read = read_parameter_file(parsing, path, false, weak);
  if (!read) action::warn(parsing, path, read.error().message);
  put_before_command_line(parsing, weak);
}

Text installation_prefix(const Parsing& parsing) {
  return parsing.caller.get("OPAL_PREFIX").value_or(parsing.request.installation.prefix);
}

// Empty if the installation has no such file. Debian and Fedora keep them outside the prefix.
std::string installation_file(const Parsing& parsing, Text name) {
  const Text prefix = installation_prefix(parsing);
  std::vector<std::string> folders;
  if (const auto named = parsing.caller.get("OPAL_SYSCONFDIR")) folders.emplace_back(*named);
  if (!prefix.empty()) folders.push_back(format("{}/etc", prefix));
  if (prefix == "/usr") folders.insert(folders.end(), {"/etc/openmpi", "/etc/prrte", "/etc/prte"});
  if (prefix == "/usr/lib64/openmpi")
    folders.insert(folders.end(),
                   {"/etc/openmpi-x86_64", "/etc/openmpi-aarch64", "/etc/openmpi-ppc64le", "/etc/prte"});
  for (const std::string& folder : folders) {
    std::string path = format("{}/{}", folder, name);
    if (exists(parsing, path)) return path;
  }
  return "";
}

std::string user_file(const Parsing& parsing, Text name) {
  const Text home = parsing.caller.get("HOME").value_or("");
  return home.empty() ? "" : format("{}/{}", home, name);
}

// The first file of a list is the strongest, so it comes last.
std::vector<std::string> weakest_first(Text list) {
  std::vector<std::string> paths;
  for (const Text part : split(list, ',')) {
    for (const Text path : split(part, ':')) {
      if (!path.empty()) paths.emplace_back(path);
    }
  }
  std::ranges::reverse(paths);
  return paths;
}

// A name without a folder may be that of one of the installation's sets.
std::string named_file_path(const Parsing& parsing, const std::string& name) {
  if (name.starts_with('/') || exists(parsing, name)) return name;
  const std::string sets = format("{}/share/openmpi/amca-param-sets", installation_prefix(parsing));
  const std::string folders =
      format("{}:{}", parsing.caller.get("OMPI_MCA_mca_base_param_file_path").value_or(""), sets);
  for (const Text folder : split(folders, ':')) {
    std::string path = format("{}/{}", folder, name);
    if (!folder.empty() && exists(parsing, path)) return path;
  }
  return name;
}

}  // namespace

void read_default_files(Parsing& parsing) {
  const bool is_version_5 = rules_of(parsing).is_version_5;
  std::string hosts =
      installation_file(parsing, is_version_5 ? "prte-default-hostfile" : "openmpi-default-hostfile");
  if (!hosts.empty()) parsing.request.default_hosts.push_back({.text = std::move(hosts), .is_file = true});

  if (is_version_5) {
    read_if_there(parsing, installation_file(parsing, "prte-mca-params.conf"));
    read_if_there(parsing, user_file(parsing, ".prte/mca-params.conf"));
  }
  auto listed = parsing.caller.get("OMPI_MCA_mca_base_param_files");
  if (!listed) listed = parsing.caller.get("OMPI_MCA_mca_param_files");
  if (listed) {
    for (const std::string& path : weakest_first(*listed)) read_if_there(parsing, path);
  } else {
    read_if_there(parsing, installation_file(parsing, "openmpi-mca-params.conf"));
    read_if_there(parsing, user_file(parsing, ".openmpi/mca-params.conf"));
  }
  for (const Text variable : {"OMPI_MCA_mca_base_param_file_prefix", "OMPI_MCA_mca_base_envar_file_prefix"}) {
    for (const std::string& name : weakest_first(parsing.caller.get(variable).value_or("")))
      read_if_there(parsing, named_file_path(parsing, name));
  }
}

void read_override_file(Parsing& parsing) {
  parsing.open_mpi.settled_parameters.clear();
  read_if_there(parsing, installation_file(parsing, "openmpi-mca-params-override.conf"));
}

Result<> read_named_files(Parsing& parsing, Text list) {
  for (const std::string& name : weakest_first(list)) {
    ProgramRequest weak;
    const std::string path = named_file_path(parsing, name);
    // Version 4 only complains of a file that is missing, and scripts have come to name such.
    if (!rules_of(parsing).is_version_5 && !exists(parsing, path)) {
      action::warn(parsing, format("the parameter file {}", path), "it does not exist");
      continue;
    }
    RANKRUN_TRY(as_option_error(read_parameter_file(parsing, path, true, weak)));
    put_before_command_line(parsing, weak);
  }
  return {};
}

}  // namespace rankrun::cli::open_mpi
