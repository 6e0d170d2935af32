#include "policy/prolog_output.h"

#include <algorithm>

#include "base/text.h"
#include "policy/policy.h"

namespace rankrun::policy {

PrologOutput read_prolog_output(std::string_view output) {
  PrologOutput read;
  for (std::string_view line : split(output, '\n')) {
    line = line.substr(0, line.find('\0'));
    if (line.ends_with('\r')) line.remove_suffix(1);
    const auto parts = words(line);
    if (parts.empty()) continue;
    const std::string_view rest = line.substr(line.find(parts[0]) + parts[0].size());
    if (parts[0] == "print") {
      read.printed.append(rest.substr(std::min<size_t>(1, rest.size()))) += '\n';
    } else if (parts[0] == "unset" && parts.size() == 2) {
      read.changes.push_back({Change::Kind::kUnset, std::string(parts[1])});
    } else if (const size_t equals = rest.find('=');
               parts[0] == "export" && equals != std::string_view::npos) {
      const std::string name(trim(rest.substr(0, equals)));
      if (is_variable_name(name))
        read.changes.push_back({Change::Kind::kSet, name, std::string(rest.substr(equals + 1))});
    }
  }
  return read;
}

}  // namespace rankrun::policy
