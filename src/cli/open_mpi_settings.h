// What the mpirun dialect can act on only when it has seen every option, variable and parameter file.
#pragma once

#include <set>
#include <string>
#include <string_view>

namespace rankrun::cli {

struct OpenMpiSettings {
  std::string ssh_arguments;
  std::string exec_agent;  // a command that runs each rank
  std::string variable_list;
  char variable_separator = ';';
  std::string map_file;              // a rank file, or the hosts of --map-by seq
  bool has_physical_cpus = false;    // in the rank file
  bool merges_filed_output = false;  // version 4's --merge-stderr-to-stdout
  bool has_mapping_option = false;   // which replaces the mapping that a parameter gives
  bool has_binding_option = false;
  bool is_width_from_parameter = false;  // that mapping has set the CPUs of each rank
  // Parameters that a --tune file does not override, each by the names of its row.
  std::set<std::string_view> settled_parameters;
  size_t edits_from_files = 0;  // the first of Request::every_program's
};

}  // namespace rankrun::cli
