#include "job/join_roll.h"

#include <algorithm>
#include <cctype>

#include "base/format.h"
#include "base/text.h"

namespace rankrun::job {
namespace {

std::string without_domain(std::string_view name) { return lowercase(name.substr(0, name.find('.'))); }

bool can_be_listed(std::string_view name) {
  const auto is_plain = [](char c) { return std::isalnum(static_cast<unsigned char>(c)) != 0; };
  return !name.empty() && is_plain(name.front()) && name != "localhost" &&
         std::ranges::all_of(name, [&](char c) { return is_plain(c) || c == '-' || c == '.' || c == '_'; });
}

}  // namespace

JoinRoll::JoinRoll(uint32_t host_count, const std::string& own_name, std::string version)
    : version_(std::move(version)), names_(host_count), missing_(IdSet::between(1, host_count)) {
  names_.at(0) = own_name;
  indexes_[without_domain(own_name)] = 0;
}

std::optional<wire::JoinAnswer> JoinRoll::admit(const wire::JoinClaim& claim) {
  const std::string who = printable(claim.name);
  if (claim.version != version_) {
    return wire::JoinAnswer{
        {format("{} has rankrun {}, and {} has {}", who, printable(claim.version), names_[0], version_),
         "Give every host the same build."}};
  }
  if (claim.host_count != names_.size() || claim.index >= names_.size()) {
    return wire::JoinAnswer{{format("{} says that the job has {}, and {} says {}", who,
                                    counted(claim.host_count, "host"), names_[0], names_.size()),
                             "Give every host the same --nodes."}};
  }
  if (!missing_.contains(claim.index)) {
    return wire::JoinAnswer{
        {format("{} claims index {}, which {} has", who, claim.index, names_[claim.index]),
         "Give each host a --node-index of its own."},
        true};
  }
  missing_.remove(claim.index);
  give_name(claim.index, can_be_listed(claim.name) ? claim.name : format("host-{}", claim.index));
  return std::nullopt;
}

void JoinRoll::give_name(uint32_t index, std::string name) {
  while (indexes_.try_emplace(without_domain(name), index).first->second != index)
    name = format("{}-{}", without_domain(name), index);
  names_[index] = std::move(name);
}

std::optional<uint32_t> JoinRoll::index_of(const std::string& name) const {
  const auto found = indexes_.find(without_domain(name));
  return found == indexes_.end() ? std::nullopt : std::optional(found->second);
}

}  // namespace rankrun::job
