// Finds the host of an allocation that a user's list gives by its IP address.
//
// Make one from the allocation's hosts, and ask name_for() about each listed name. The hosts are looked up in
// their order, once each, and only as far as an address requires. So a list of names causes no look-up.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "plan/hosts.h"

namespace rankrun::starters {

class AddressBook {
 public:
  explicit AddressBook(std::vector<plan::Host> hosts) : hosts_(std::move(hosts)) {}

  // The name of the host that has the address `listed`. Anything else comes back unchanged.
  std::string name_for(const std::string& listed);

 private:
  std::vector<plan::Host> hosts_;
  size_t looked_up_ = 0;
  std::map<std::string, std::string> names_;  // by address
};

}  // namespace rankrun::starters
