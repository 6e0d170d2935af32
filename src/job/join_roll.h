// Which host has which index in a job whose hosts join it, and what each is called. It judges every claim.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "base/id_set.h"
#include "wire/join.h"

namespace rankrun::job {

class JoinRoll {
 public:
  // `own_name` is that of host 0.
  JoinRoll(uint32_t host_count, const std::string& own_name, std::string version);

  // Gives the host its index, or else the reason why not.
  std::optional<wire::JoinAnswer> admit(const wire::JoinClaim& claim);
  // Its host has gone, and another may take its place.
  void vacate(uint32_t index) { missing_.add(index); }

  const IdSet& missing() const { return missing_; }
  // The latest for each index. No two are equal, even where the hosts call themselves alike.
  const std::vector<std::string>& names() const { return names_; }
  // For an earlier name too.
  std::optional<uint32_t> index_of(const std::string& name) const;

 private:
  void give_name(uint32_t index, std::string name);

  std::string version_;
  std::vector<std::string> names_;
  std::map<std::string, uint32_t> indexes_;  // by name, without its domain
  IdSet missing_;
};

}  // namespace rankrun::job
