// Finds and reads policy files (docs/policy.md). A policy is a list of rules, each of which changes ranks'
// variables or limits where its conditions hold, and of defaults for rankrun's own options.
//
// The front end calls load_policy() once. The rules then travel with the job, and each host evaluates them
// (policy/host_policy.h). The add_* functions are its steps, for callers that choose the files themselves. A
// `layer` says whose a file is: the site's, the user's, or one named by --policy.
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
  std::string origin;                // "file:line"
};

struct Policy {
  std::vector<std::string> files;  // all that were read, in order
  std::vector<Rule> rules;
  std::vector<OptionSetting> options;  // each name once
};

// Who may be able to change a file, or a folder above it, for it to be loaded. The Slurm plugin runs rules as
// root.
enum class Owners : uint8_t { kAny, kOnlyRoot };

// Adds a file's contents: Lua if its name ends in ".lua", and otherwise TOML.
Result<> add_text(Policy& policy, std::string_view contents, const std::string& path, Layer layer);
Result<> add_file(Policy& policy, const std::string& path, Layer layer, Owners owners = Owners::kAny);
// Adds policy.toml, the files of policy.d by name, policy.lua and job_submit.lua, where they exist. A folder
// that does not exist adds nothing.
Result<> add_folder(Policy& policy, const std::string& folder, Layer layer, Owners owners = Owners::kAny);
// A file or a folder, which must exist.
Result<> add_path(Policy& policy, const std::string& path, Layer layer);

// The folder that kSiteVariable names, or else the default.
std::string site_directory(const Environment& environment);
// The site's folder, the user's, and then the `named` files or folders.
Result<Policy> load_policy(const Environment& caller, const std::vector<std::string>& named);

// "--start-timeout" for "start_timeout" or "start-timeout", if a policy may set that option.
Result<std::string> option_named(std::string_view key);
bool is_variable_name(std::string_view name);

}  // namespace rankrun::policy
