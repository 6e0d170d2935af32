#include "policy/rule_reader.h"

#include <sys/resource.h>

#include <algorithm>
#include <array>

#include "base/host_list.h"
#include "os/files.h"
#include "os/limits.h"
#include "policy/host_pattern.h"
#include "policy/toml_tree.h"

namespace rankrun::policy {
namespace {

using Keys = std::vector<std::string_view>;
using NodeType = TomlNode::Type;

// Each in the order of its enum.
constexpr auto kChangeKeys =
    std::to_array<std::string_view>({"unset", "forward", "default", "set", "compute", "prepend", "append"});
constexpr auto kFactKeys = std::to_array<std::string_view>(
    {"host", "partition", "user", "group", "account", "program", "starter", "transport", "lua"});
constexpr auto kHookKeys =
    std::to_array<std::string_view>({"node_prolog", "rank_prolog", "rank_epilog", "node_epilog"});
constexpr auto kTypeNames = std::to_array<std::string_view>(
    {"a table", "a list", "a string", "a whole number", "a fraction", "a boolean", "a date or time"});

constexpr Duration kDefaultHookTimeout = std::chrono::seconds(30);
constexpr Duration kLongestHookTimeout = std::chrono::hours(24);

template <class Enum, size_t N>
std::optional<Enum> enum_for_key(const std::array<std::string_view, N>& keys, std::string_view key) {
  const auto found = std::ranges::find(keys, key);
  if (found == keys.end()) return std::nullopt;
  return static_cast<Enum>(found - keys.begin());
}

Keys rule_keys() {
  Keys keys{"name", "scope", "when", "locked", "reject", "limits", "hook_timeout"};
  keys.insert(keys.end(), kChangeKeys.begin(), kChangeKeys.end());
  keys.insert(keys.end(), kHookKeys.begin(), kHookKeys.end());
  return keys;
}

// "64M", "unlimited".
std::optional<uint64_t> limit_value(std::string_view text, bool in_bytes) {
  if (text == "unlimited") return RLIM_INFINITY;
  const size_t digits = std::min(text.find_first_not_of("0123456789"), text.size());
  const auto number = parse_integer<uint64_t>(text.substr(0, digits));
  const std::string unit = lowercase(trim(text.substr(digits)));
  if (!number || unit.empty()) return number;
  const size_t power = std::string_view("kmgt").find(unit[0]);
  if (!in_bytes || power == std::string_view::npos || (unit.size() > 1 && unit.substr(1) != "ib"))
    return std::nullopt;
  const size_t shift = 10 * (power + 1);
  return *number > (UINT64_MAX >> shift) ? std::nullopt : std::optional(*number << shift);
}

// Keeps a rule's changes in the order in which they apply: by kind, and within a kind as written.
void add_change(Rule& rule, Change change) {
  const auto place = std::ranges::upper_bound(rule.changes, change.kind, {}, &Change::kind);
  rule.changes.insert(place, std::move(change));
}

// Reads one file. Each read_* checks one key's value, and adds it to the rule or the policy.
class RuleReader {
 public:
  RuleReader(Policy& policy, const std::string& path, Layer layer)
      : policy_(policy), path_(path), layer_(layer) {}

  Result<> read(const TomlNode& document) {
    for (const TomlNode& section : document.items) {
      if (section.key == "options") {
        RANKRUN_TRY(read_options(section));
      } else if (section.key != "rule") {
        const Keys keys = rule_keys();
        if (std::ranges::find(keys, section.key) == keys.end()) return unknown(section, {"rule", "options"});
        return wrong(section, in_quotes(section.key) + " is outside any rule", "Put [[rule]] above it.");
      } else if (section.type != NodeType::kArray) {
        return wrong(section, "rule must be a list of tables", "Write [[rule]], with two brackets.");
      } else {
        for (const TomlNode& rule : section.items) RANKRUN_TRY(read_rule(rule));
      }
    }
    return {};
  }

 private:
  std::string origin(const TomlNode& node) const { return format("{}:{}", path_, node.line); }

  tl::unexpected<Error> wrong(const TomlNode& node, std::string message, std::string advice = {}) const {
    return fail(located(origin(node), {std::move(message), std::move(advice)}));
  }

  tl::unexpected<Error> unknown(const TomlNode& node, const Keys& valid) const {
    return wrong(node, "unknown key " + in_quotes(node.key), choice_advice(node.key, valid));
  }

  static std::string choice_advice(std::string_view word, const Keys& valid) {
    const auto guess = nearest(lowercase(word), valid);
    return guess ? format("Did you mean '{}'?", *guess) : format("Use one of: {}.", join(valid, ", "));
  }

  tl::unexpected<Error> mistyped(const TomlNode& node, std::string_view wanted) const {
    return wrong(node, format("{} must be {}, not {}", node.key.empty() ? "each item" : printable(node.key),
                              wanted, kTypeNames.at(static_cast<size_t>(node.type))));
  }

  Result<> require(const TomlNode& node, NodeType type) const {
    if (node.type != type) return mistyped(node, kTypeNames.at(static_cast<size_t>(type)));
    if (node.text.find('\0') != std::string::npos) return wrong(node, "a value cannot hold a NUL character");
    return {};
  }

  Result<std::string> string_of(const TomlNode& node) const {
    RANKRUN_TRY(require(node, NodeType::kString));
    return node.text;
  }

  // A string, or a list of them.
  Result<std::vector<std::string>> strings_of(const TomlNode& node) const {
    if (node.type != NodeType::kArray && node.type != NodeType::kString)
      return mistyped(node, "a string or a list of strings");
    std::vector<std::string> strings;
    for (const TomlNode& item : node.type == NodeType::kArray ? std::span(node.items) : std::span(&node, 1)) {
      RANKRUN_ASSIGN(strings.emplace_back(), string_of(item));
    }
    return strings;
  }

  Result<> read_options(const TomlNode& table) {
    RANKRUN_TRY(require(table, NodeType::kTable));
    for (const TomlNode& item : table.items) {
      auto name = option_named(item.key);
      if (!name) return fail(located(origin(item), name.error()));
      if (item.type == NodeType::kTable || item.type == NodeType::kArray || item.type == NodeType::kTime)
        return mistyped(item, "a string, a number or a boolean");
      const bool is_switch = item.type == NodeType::kBoolean;
      std::erase_if(policy_.options, [&](const OptionSetting& earlier) { return earlier.name == *name; });
      policy_.options.push_back({*name, is_switch ? std::nullopt : std::optional(item.text),
                                 is_switch && item.text == "false", origin(item)});
    }
    return {};
  }

  Result<> read_rule(const TomlNode& table) {
    RANKRUN_TRY(require(table, NodeType::kTable));
    Rule rule{.origin = origin(table), .layer = layer_};
    hook_timeout_ = kDefaultHookTimeout;
    for (const TomlNode& item : table.items) RANKRUN_TRY(read_key(rule, item));
    for (Hook& hook : rule.hooks) hook.timeout_ms = static_cast<uint32_t>(hook_timeout_.count());
    policy_.rules.push_back(std::move(rule));
    return {};
  }

  Result<> read_key(Rule& rule, const TomlNode& item) {
    if (const auto kind = enum_for_key<Change::Kind>(kChangeKeys, item.key))
      return *kind <= Change::Kind::kForward ? read_patterns(rule, item, *kind)
                                             : read_values(rule, item, *kind);
    if (const auto moment = enum_for_key<Hook::Moment>(kHookKeys, item.key))
      return read_hook(rule, item, *moment);
    if (item.key == "when") return read_conditions(rule, item);
    if (item.key == "scope") return read_scope(rule, item);
    if (item.key == "limits") return read_limits(rule, item);
    if (item.key == "name") {
      RANKRUN_ASSIGN(rule.name, string_of(item));
    } else if (item.key == "reject") {
      RANKRUN_ASSIGN(rule.rejection, string_of(item));
    } else if (item.key == "locked") {
      RANKRUN_TRY(require(item, NodeType::kBoolean));
      rule.locked = item.text == "true";
      if (rule.locked && layer_ != Layer::kSite) return wrong(item, "only the site's rules can be locked");
    } else if (item.key == "hook_timeout") {
      if (item.type != NodeType::kInteger && item.type != NodeType::kFloat) return mistyped(item, "a number");
      hook_timeout_ = parse_seconds(item.text).value_or(Duration(0));
      if (hook_timeout_ <= Duration(0) || hook_timeout_ > kLongestHookTimeout)
        return wrong(item, "hook_timeout must be above 0 seconds, and at most a day");
    } else {
      return unknown(item, rule_keys());
    }
    return {};
  }

  Result<> read_scope(Rule& rule, const TomlNode& item) const {
    RANKRUN_ASSIGN(const std::string scope, string_of(item));
    rule.for_ranks = scope == "ranks" || scope == "both";
    rule.for_agent = scope == "agent" || scope == "both";
    if (rule.for_ranks || rule.for_agent) return {};
    return wrong(item, "unknown scope " + in_quotes(scope), choice_advice(scope, {"ranks", "agent", "both"}));
  }

  Result<> read_conditions(Rule& rule, const TomlNode& when) const {
    if (when.type == NodeType::kString) {
      rule.conditions.push_back({Condition::Fact::kLua, {when.text}, origin(when)});
      return {};
    }
    RANKRUN_TRY(require(when, NodeType::kTable));
    for (const TomlNode& item : when.items) {
      const auto fact = enum_for_key<Condition::Fact>(kFactKeys, item.key);
      if (!fact) return unknown(item, {kFactKeys.begin(), kFactKeys.end()});
      RANKRUN_ASSIGN(auto choices, strings_of(item));
      if (*fact == Condition::Fact::kHost) {
        const std::string list = join(std::exchange(choices, {}), ",");
        for (const std::string_view pattern : split_host_list(list)) {
          if (!is_host_pattern(pattern))
            return wrong(item, in_quotes(pattern) + " is not a host list",
                         "Write it like n[1-64,70],gpu*, with at most 4 stars and ranges in a name.");
          choices.emplace_back(pattern);
        }
      }
      rule.conditions.push_back({*fact, std::move(choices), origin(item)});
    }
    // Lua comes last, so that it is not started for a rule that cannot apply.
    std::ranges::sort(rule.conditions, {}, &Condition::fact);
    return {};
  }

  Result<> read_patterns(Rule& rule, const TomlNode& item, Change::Kind kind) const {
    RANKRUN_ASSIGN(auto patterns, strings_of(item));
    for (std::string& pattern : patterns) {
      if (!is_variable_name(pattern) || pattern.find_first_of(",?[") != std::string::npos) {
        return wrong(item, in_quotes(pattern) + " is not a variable's name or a pattern",
                     R"(Write a list like ["UCX_TLS", "PSM2_*"]. Only * is special.)");
      }
      add_change(rule, {kind, std::move(pattern), "", origin(item)});
    }
    return {};
  }

  Result<> read_values(Rule& rule, const TomlNode& table, Change::Kind kind) const {
    RANKRUN_TRY(require(table, NodeType::kTable));
    for (const TomlNode& item : table.items) {
      if (!is_variable_name(item.key) || item.key.find('*') != std::string::npos)
        return wrong(item, in_quotes(item.key) + " is not a variable's name");
      std::string value = item.text;
      if (kind >= Change::Kind::kPrepend) {
        RANKRUN_ASSIGN(const auto parts, strings_of(item));
        value = join(parts, ":");
      } else if (item.type != NodeType::kInteger) {
        // 1.10 and true have several spellings, and a library accepts only some.
        if (auto checked = require(item, NodeType::kString); !checked)
          return fail(checked.error().message, "Put the value in quotes.");
      }
      add_change(rule, {kind, item.key, std::move(value), origin(item)});
    }
    return {};
  }

  Result<> read_limits(Rule& rule, const TomlNode& table) const {
    RANKRUN_TRY(require(table, NodeType::kTable));
    const auto kinds = os::limit_kinds();
    for (const TomlNode& item : table.items) {
      const auto kind = std::ranges::find(kinds, item.key, &os::LimitKind::name);
      if (kind == kinds.end()) {
        Keys names;
        for (const os::LimitKind& known : kinds) names.push_back(known.name);
        return unknown(item, names);
      }
      const auto value = limit_value(item.text, kind->in_bytes);
      if (!value) {
        return wrong(item, format(R"({} must be a whole number{} or "unlimited")", item.key,
                                  kind->in_bytes ? R"( of bytes, a size such as "64M",)" : ""));
      }
      rule.limits.push_back({kind->resource, *value, origin(item)});
    }
    return {};
  }

  Result<> read_hook(Rule& rule, const TomlNode& item, Hook::Moment moment) const {
    RANKRUN_ASSIGN(auto arguments, strings_of(item));
    if (arguments.empty() || arguments[0].empty()) return wrong(item, item.key + " names no program");
    const std::string file = os::resolve_path(os::current_directory().value_or("."), path_);
    arguments[0] = os::resolve_path(file.substr(0, file.rfind('/') + 1), arguments[0]);
    rule.hooks.push_back({moment, std::move(arguments), 0, origin(item)});
    return {};
  }

  Policy& policy_;
  const std::string& path_;
  Layer layer_;
  Duration hook_timeout_{};  // of the rule being read, which may give it after its hooks
};

}  // namespace

Result<> read_rules(Policy& policy, std::string_view text, const std::string& path, Layer layer) {
  RANKRUN_ASSIGN(const TomlNode document, parse_toml(text, path));
  return RuleReader(policy, path, layer).read(document);
}

std::string_view hook_key(Hook::Moment moment) { return kHookKeys.at(static_cast<size_t>(moment)); }

std::string_view change_key(Change::Kind kind) { return kChangeKeys.at(static_cast<size_t>(kind)); }

Result<std::string> option_named(std::string_view key) {
  std::string name(key);
  std::ranges::replace(name, '_', '-');
  // These add to a list that the command line could not take back, or start no job.
  constexpr auto kRefused = std::to_array<std::string_view>(
      {"env", "unset", "hosts", "hostfile", "policy", "explain", "help", "h", "version", "v"});
  if (matches_any(kRefused, name)) return fail(format("a policy cannot set the option {}", in_quotes(name)));
  return (name == "n" ? "-" : "--") + name;
}

bool is_variable_name(std::string_view name) {
  return !name.empty() &&
         std::ranges::none_of(name, [](char c) { return c == '=' || static_cast<unsigned char>(c) <= ' '; });
}

}  // namespace rankrun::policy
