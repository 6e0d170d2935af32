// Finding and reading policy files (docs/policy.md).
#pragma once

#include <string>
#include <vector>

#include "base/environment.h"
#include "base/error.h"
#include "plan/policy_input.h"

namespace rankrun::policy {

using plan::Change;
using plan::Condition;
using plan::Hook;
using plan::Layer;
using plan::Rule;

inline constexpr std::string_view kSiteVariable = "RANKRUN_SITE_DIR";
inline constexpr std::string_view kDefaultSiteDirectory = "/etc/rankrun";
inline constexpr size_t kMaxPolicyFileSize = size_t{1} << 20;

// One of rankrun's own options, from [options] or a script.
struct OptionSetting {
  std::string name;                  // "--grace"
  std::optional<std::string> value;  // none for a switch
  bool is_off = false;               // a switch that is set to false
  std::string origin;
};

struct Policy {
  std::vector<std::string> files;
  std::vector<Rule> rules;
  std::vector<OptionSetting> options;  // each name once
};

enum class Owners : uint8_t { kAny, kOnlyRoot };

// Adds a file's contents: Lua if its name ends in ".lua", and otherwise TOML.
Result<> add_text(Policy& policy, std::string_view contents, const std::string& path, Layer layer);
Result<> add_file(Policy& policy, const std::string& path, Layer layer, Owners owners = Owners::kAny);
// A folder that does not exist adds nothing.
Result<> add_folder(Policy& policy, const std::string& folder, Layer layer, Owners owners = Owners::kAny);
// A file or a folder, which must exist.
Result<> add_path(Policy& policy, const std::string& path, Layer layer);

std::string site_directory(const Environment& environment);
// The site's, the user's, and then `named` files or folders.
Result<Policy> load_policy(const Environment& caller, const std::vector<std::string>& named);

// "--start-timeout" for "start_timeout" or "start-timeout", if a policy may set that option.
Result<std::string> option_named(std::string_view key);
bool is_variable_name(std::string_view name);

}  // namespace rankrun::policy
