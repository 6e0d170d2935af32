#include "starters/address_book.h"

#include "os/resolver.h"

namespace rankrun::starters {

std::string AddressBook::name_for(const std::string& listed) {
  const auto endpoint = os::Endpoint::from_address(listed);
  if (!endpoint) return listed;
  const std::string address = endpoint->address();
  for (; looked_up_ < hosts_.size() && !names_.contains(address); ++looked_up_) {
    const std::string& name = hosts_[looked_up_].name;
    for (const os::Endpoint& own : os::addresses_of_host(name)) names_.try_emplace(own.address(), name);
  }
  const auto found = names_.find(address);
  return found == names_.end() ? listed : found->second;
}

}  // namespace rankrun::starters
