// Which starter a launch uses, and which hosts it may use.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "plan/placement.h"
#include "starters/starter.h"

namespace rankrun::starters {

// What --starter takes.
std::vector<std::string_view> starter_names();

class Choice {
 public:
  // `wanted` is --starter, or empty. `notes` gets why each starter was chosen or passed over.
  static Result<Choice> make(LaunchContext context, const std::string& wanted,
                             std::vector<std::string>& notes);

  Result<plan::Placement> place(plan::RankRequest request, bool oversubscribe) const;
  // Of all the hosts, used or not. Where none is listed or allocated, this machine's CPUs.
  uint32_t slot_count() const;
  // Whether the front end itself runs the ranks of `host`.
  bool is_own(const plan::Host& host) const;
  std::vector<IdSet> slot_cpus(const plan::Host& host) const;
  Result<Start> prepare_start(const std::vector<plan::Host>& hosts) const {
    return starter_->prepare(context_, hosts);
  }

  std::string_view starter_name() const { return starter_->name; }
  // Whose allocation this is; empty outside one.
  std::string_view scheduler_name() const { return scheduler_ != nullptr ? scheduler_->name : ""; }

 private:
  Result<> choose_starter(const std::string& wanted, std::vector<std::string>& notes);
  Result<> choose_hosts();
  const plan::Host* allocated(const std::string& name) const;

  LaunchContext context_;
  const Starter* starter_ = nullptr;
  const Starter* scheduler_ = nullptr;
  Allocation allocation_;
  std::map<std::string, size_t> allocated_positions_;
  std::vector<plan::Host> hosts_;
};

}  // namespace rankrun::starters
