#pragma once

#include <string>
#include <vector>

#include "base/host_list.h"
#include "base/id_set.h"

namespace rankrun::job {

// The names of a tree's hosts, for messages.
class HostNames {
 public:
  explicit HostNames(std::vector<std::string> names) : names_(std::move(names)) {}

  void add(std::string name) { names_.push_back(std::move(name)); }
  size_t size() const { return names_.size(); }
  const std::string& operator[](HostId host) const { return names_.at(host); }

  // "n[2,5-7]".
  std::string fold(const IdSet& hosts) const {
    std::vector<std::string> chosen;
    for (const HostId host : hosts.ids()) chosen.push_back(names_.at(host));
    return fold_host_list(chosen);
  }

 private:
  std::vector<std::string> names_;
};

}  // namespace rankrun::job
