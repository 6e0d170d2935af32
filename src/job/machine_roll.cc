#include "job/machine_roll.h"

#include <algorithm>
#include <set>

#include "base/text.h"

namespace rankrun::job {
namespace {

std::string short_name(std::string_view name) { return lowercase(name.substr(0, name.find('.'))); }

// "r02n7-ib" is "r#n#-ib", with 2 and 7.
struct NameParts {
  std::string shape;
  std::vector<std::string> numbers;
};

NameParts parts_of(std::string_view name) {
  NameParts parts;
  for (const char c : short_name(name)) {
    if (c < '0' || c > '9') {
      parts.shape += c;
      continue;
    }
    if (!parts.shape.ends_with('#')) {
      parts.shape += '#';
      parts.numbers.emplace_back();
    }
    if (c != '0' || !parts.numbers.back().empty()) parts.numbers.back() += c;
  }
  return parts;
}

}  // namespace

bool is_sibling_of(std::string_view name, std::string_view system_name) {
  const NameParts listed = parts_of(name);
  const NameParts own = parts_of(system_name);
  return listed.shape.starts_with(own.shape) &&
         !std::equal(own.numbers.begin(), own.numbers.end(), listed.numbers.begin());
}

std::map<HostId, std::string> MachineRoll::take_misplaced(const HostNames& names) {
  std::set<std::string> listed;
  for (HostId host = 0; host < names.size(); ++host) listed.insert(short_name(names[host]));
  std::map<std::string, size_t> agents_on;
  for (const auto& [machine, host] : main_hosts_) ++agents_on[machine];
  for (const wire::HostUp& up : new_) ++agents_on[up.machine];

  std::map<HostId, std::string> wrong;
  for (const wire::HostUp& up : new_) {
    const std::string& name = names[up.host];
    if (short_name(name) == short_name(up.system_name)) continue;
    if ((!up.machine.empty() && agents_on[up.machine] > 1) || listed.contains(short_name(up.system_name)) ||
        is_sibling_of(name, up.system_name)) {
      wrong[up.host] = up.system_name;
    }
  }
  std::erase_if(new_, [&](const wire::HostUp& up) { return wrong.contains(up.host); });
  return wrong;
}

std::map<HostId, HostId> MachineRoll::settle(std::optional<HostId> preferred) {
  std::ranges::sort(new_, {},
                    [&](const wire::HostUp& up) { return std::pair(up.host != preferred, up.host); });
  std::map<HostId, HostId> aliases;
  for (wire::HostUp& up : std::exchange(new_, {})) {
    if (up.machine.empty()) continue;
    const HostId main = main_hosts_.try_emplace(std::move(up.machine), up.host).first->second;
    if (main != up.host) aliases[up.host] = main;
  }
  return aliases;
}

Error explain_misplacement(const std::map<HostId, std::string>& misplaced, const HostNames& names,
                           const plan::StartMethod& method) {
  constexpr size_t kMaxShown = 4;
  std::vector<std::string> cases;
  for (const auto& [host, machine] : misplaced) {
    if (cases.size() < kMaxShown) cases.push_back(format("for {} on {}", names[host], printable(machine)));
  }
  if (misplaced.size() > kMaxShown) cases.push_back(format("and {} more", misplaced.size() - kMaxShown));
  return {format("{} started agents on the wrong hosts: {}", method.name, join(cases, ", ")),
          method.misplacement_advice};
}

}  // namespace rankrun::job
