// What the policy needs to travel with a job, and what each host reports back about it (docs/policy.md).
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/id_set.h"

namespace rankrun::plan {

// Who gave a value, weakest first.
enum class Layer : uint8_t { kCaller, kNode, kBuiltIn, kSite, kUser, kPolicyOption, kCommandLine };

// Every `origin` below is "file:line", or says what else made the setting.
struct Change {
  enum class Kind : uint8_t { kUnset, kForward, kDefault, kSet, kCompute, kPrepend, kAppend };
  Kind kind = Kind::kSet;
  std::string name;   // a pattern, for kUnset and kForward
  std::string value;  // Lua, for kCompute
  std::string origin;

  void serialize(auto& archive) { archive(kind, name, value, origin); }
};

struct Condition {
  enum class Fact : uint8_t {
    kHost,
    kPartition,
    kUser,
    kGroup,
    kAccount,
    kProgram,
    kStarter,
    kTransport,
    kLua
  };
  Fact fact = Fact::kHost;
  std::vector<std::string> choices;  // one must match
  std::string origin;

  void serialize(auto& archive) { archive(fact, choices, origin); }
};

struct LimitChange {
  int resource = 0;  // RLIMIT_*
  uint64_t value = 0;
  std::string origin;

  void serialize(auto& archive) { archive(resource, value, origin); }
};

struct Hook {
  enum class Moment : uint8_t { kNodeProlog, kRankProlog, kRankEpilog, kNodeEpilog };
  Moment moment = Moment::kNodeProlog;
  std::vector<std::string> arguments;
  uint32_t timeout_ms = 0;
  std::string origin;

  void serialize(auto& archive) { archive(moment, arguments, timeout_ms, origin); }
};

// A [[rule]], a whole Lua script, or what a script did at submission.
struct Rule {
  std::string name;
  std::string origin;  // a script's is its path
  Layer layer = Layer::kSite;
  bool for_ranks = true;
  bool for_agent = false;
  bool locked = false;
  bool from_submission = false;
  std::vector<Condition> conditions;
  std::vector<Change> changes;
  std::vector<LimitChange> limits;
  std::vector<Hook> hooks;
  std::optional<std::string> rejection;
  std::string script;

  void serialize(auto& archive) {
    archive(name, origin, layer, for_ranks, for_agent, locked, from_submission, conditions, changes, limits,
            hooks, rejection, script);
  }
};

struct PolicyInput {
  std::string transport;
  std::string transport_interface;
  bool fast_start = false;
  std::vector<Rule> rules;  // as the launch host has them, weakest first
  std::string site_directory;

  std::vector<std::string> explained;  // names or patterns, or "all"

  void serialize(auto& archive) {
    archive(transport, transport_interface, fast_start, rules, site_directory, explained);
  }
};

// One thing that happened to a variable.
struct Step {
  std::string origin;
  std::string action;                // "set", "prepend", ...
  std::optional<std::string> value;  // afterwards

  auto operator<=>(const Step&) const = default;
  void serialize(auto& archive) { archive(origin, action, value); }
};

struct Provenance {
  std::string name;
  bool of_agent = false;
  std::vector<Step> steps;  // the last has the value; none: it was never set

  auto operator<=>(const Provenance&) const = default;
  void serialize(auto& archive) { archive(name, of_agent, steps); }
};

struct RankProvenance {
  Provenance provenance;
  IdSet ranks;  // for an agent's provenance, all of its host's

  void serialize(auto& archive) { archive(provenance, ranks); }
};

struct PolicyFindings {
  std::vector<RankProvenance> provenances;  // for --explain

  void serialize(auto& archive) { archive(provenances); }
};

}  // namespace rankrun::plan
