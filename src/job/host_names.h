// The names of a tree's hosts, by id, for messages. It also knows which of them have turned out to be one
// machine.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/host_list.h"
#include "base/id_set.h"

namespace rankrun::job {

class HostNames {
 public:
  explicit HostNames(std::vector<std::string> names) : names_(std::move(names)) {}

  size_t size() const { return names_.size(); }
  IdSet all() const { return IdSet::between(0, static_cast<HostId>(names_.size())); }
  const std::string& operator[](HostId host) const { return names_.at(host); }

  // Its id is the former size().
  void add(std::string name) { names_.push_back(std::move(name)); }

  void rename(HostId host, std::string name) { names_.at(host) = std::move(name); }

  // What other hosts know it by, where that is not its name.
  void set_address(HostId host, std::string address) { addresses_[host] = std::move(address); }
  const std::string& address(HostId host) const {
    const auto found = addresses_.find(host);
    return found == addresses_.end() ? names_.at(host) : found->second;
  }

  // `alias` has turned out to be on the machine of `main`, which runs the ranks of both.
  void join(HostId alias, HostId main) { main_hosts_[alias] = main; }
  // By alias.
  const std::map<HostId, HostId>& main_hosts() const { return main_hosts_; }
  HostId main_host(HostId host) const {
    const auto found = main_hosts_.find(host);
    return found == main_hosts_.end() ? host : found->second;
  }

  // "n[2,5-7]".
  std::string fold(const IdSet& hosts) const {
    std::vector<std::string> chosen;
    for (const HostId host : hosts.ids()) chosen.push_back(names_.at(host));
    return fold_host_list(chosen);
  }

 private:
  std::vector<std::string> names_;
  std::map<HostId, HostId> main_hosts_;
  std::map<HostId, std::string> addresses_;
};

}  // namespace rankrun::job
