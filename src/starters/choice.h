// Which starter a launch uses, and which hosts it may use.
//
// Choice::make() picks the starter and reads the scheduler's allocation, if there is one. inventory() then
// gives the hosts. The Choice is kept for the whole launch, and prepare_start() gives the command each time
// that agents are needed.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "plan/inventory.h"
#include "starters/starter.h"

namespace rankrun::starters {

// What --starter takes.
std::vector<std::string_view> starter_names();

// Gives all the names of this machine in `context.listed` one spelling, so that they count as one host. No
// name is looked up.
Result<> unify_own_names(LaunchContext& context);

class Choice {
 public:
  // `wanted` is --starter, or empty. `notes` gets why each starter was chosen or passed over.
  static Result<Choice> make(LaunchContext context, const std::string& wanted,
                             std::vector<std::string>& notes);

  // The choice for a launch that lists `hosts` too. The allocation is not read again.
  Result<Choice> with_more_hosts(const std::vector<plan::Host>& hosts, const std::string& wanted) const;

  // The listed hosts, or else the allocation's, or else this machine. It fails if a listed host is outside
  // the allocation.
  Result<plan::Inventory> inventory() const;
  // What the user should be told about the allocation, even without -v.
  const std::vector<std::string>& warnings() const { return allocation_.warnings; }
  // `earlier_command` is as in StartRequest.
  Result<Start> prepare_start(const std::vector<plan::Host>& hosts,
                              const std::vector<std::string>& earlier_command = {}) const;

 private:
  Result<> choose_starter(const std::string& wanted, std::vector<std::string>& notes);
  Result<std::vector<plan::Host>> chosen_hosts() const;
  plan::InventoryHost describe(plan::Host host) const;
  const plan::Host* allocated(const std::string& name) const;

  LaunchContext context_;
  const Starter* starter_ = nullptr;
  const Starter* scheduler_ = nullptr;  // whose allocation this is; null outside one
  Allocation allocation_;
  std::map<std::string, size_t> allocated_positions_;
};

}  // namespace rankrun::starters
