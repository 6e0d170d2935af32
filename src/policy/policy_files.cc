#include <unistd.h>

#include <algorithm>

#include "base/text.h"
#include "os/fd.h"
#include "os/files.h"
#include "policy/policy.h"
#include "policy/rule_reader.h"

namespace rankrun::policy {
namespace {

// `is_target` is false for a folder that is only on the way to the policy.
bool only_root_can_change(const std::string& path, bool is_target) {
  const auto status = os::file_status(path);
  struct stat link{};
  if (!status || lstat(path.c_str(), &link) != 0) return false;
  const bool root_owns_it = status->st_uid == 0 && link.st_uid == 0;
  const bool others_can_write = (status->st_mode & (S_IWGRP | S_IWOTH)) != 0;
  // In a sticky folder such as /tmp, others cannot replace what root owns.
  const bool is_guarded = !is_target && (status->st_mode & S_ISVTX) != 0;
  return root_owns_it && (!others_can_write || is_guarded);
}

// Whoever could change the file, or any folder on the way to it, could run code as root.
Result<> require_root_alone(const std::string& path) {
  const auto real = os::real_path(path);
  if (!real) return os::system_failure("open " + in_quotes(path));
  for (std::string part : {path, *real}) {
    for (bool is_target = true; !part.empty(); part.resize(part.rfind('/')), is_target = false) {
      if (only_root_can_change(part, is_target)) continue;
      return fail(format("{} is not loaded, because a user other than root can change {}", path, part),
                  "It must be owned by root, and writable by no group and no other user.");
    }
  }
  return {};
}

// Whether it exists. A policy that is there and cannot be read must not pass for none.
Result<bool> is_present(const std::string& path, int mode) {
  const int error = os::access_error(path, mode);
  if (error == 0) return true;
  if (error == ENOENT || error == ENOTDIR) return false;
  return os::system_failure("read the policy in " + in_quotes(path), error);
}

std::string absolute_path(const std::string& path) {
  return path.starts_with('/') ? path : os::resolve_path(os::current_directory().value_or("."), path);
}

std::string user_directory(const Environment& caller) {
  const std::string_view chosen = caller.get("XDG_CONFIG_HOME").value_or("");
  if (chosen.starts_with('/')) return os::resolve_path(chosen, "rankrun");
  const std::string_view home = caller.get("HOME").value_or("");
  return home.empty() ? "" : os::resolve_path(home, ".config/rankrun");
}

}  // namespace

Result<> add_text(Policy& policy, std::string_view contents, const std::string& path, Layer layer) {
  const auto lines = text_lines(contents);
  if (!lines) return fail(located(path + ":1", lines.error()));
  std::string text = join(*lines, "\n") + '\n';
  policy.files.push_back(path);
  if (!lowercase(path).ends_with(".lua")) return read_rules(policy, text, path, layer);
  if (text.starts_with('#')) text.insert(0, "--");  // a "#!" line
  policy.rules.push_back({.origin = path, .layer = layer, .script = std::move(text)});
  return {};
}

Result<> add_file(Policy& policy, const std::string& path, Layer layer, Owners owners) {
  if (owners == Owners::kOnlyRoot) {
    RANKRUN_TRY(require_root_alone(path));
  }
  RANKRUN_ASSIGN(const std::string contents, os::read_file(path, kMaxPolicyFileSize));
  return add_text(policy, contents, path, layer);
}

Result<> add_folder(Policy& policy, const std::string& folder, Layer layer, Owners owners) {
  // $HOME may be another user's after su, and then even the folder's existence is hidden.
  if (os::access_error(folder, F_OK) != 0) return {};
  RANKRUN_TRY(is_present(folder, X_OK));
  if (owners == Owners::kOnlyRoot) {
    RANKRUN_TRY(require_root_alone(folder));
  }
  std::vector<std::string> names{"policy.toml"};
  const std::string parts = os::resolve_path(folder, "policy.d");
  RANKRUN_TRY(is_present(parts, R_OK | X_OK));
  for (const std::string& name : os::list_directory(parts)) {
    if (!name.starts_with('.') && (name.ends_with(".toml") || name.ends_with(".lua")))
      names.push_back("policy.d/" + name);
  }
  std::sort(names.begin() + 1, names.end());
  names.insert(names.end(), {"policy.lua", "job_submit.lua"});
  for (const std::string& name : names) {
    const std::string path = os::resolve_path(folder, name);
    RANKRUN_ASSIGN(const bool present, is_present(path, R_OK));
    if (!present) continue;
    RANKRUN_TRY(add_file(policy, path, layer, owners));
  }
  return {};
}

Result<> add_path(Policy& policy, const std::string& path, Layer layer) {
  const auto status = os::file_status(path);
  return status && S_ISDIR(status->st_mode) ? add_folder(policy, path, layer) : add_file(policy, path, layer);
}

std::string site_directory(const Environment& environment) {
  const std::string chosen(environment.get(kSiteVariable).value_or(""));
  return chosen.empty() ? std::string(kDefaultSiteDirectory) : absolute_path(chosen);
}

Result<Policy> load_policy(const Environment& caller, const std::vector<std::string>& named) {
  Policy policy;
  const std::string site = site_directory(caller);
  RANKRUN_TRY(add_folder(policy, site, Layer::kSite));
  if (const std::string own = user_directory(caller); own != site) {
    RANKRUN_TRY(add_folder(policy, own, Layer::kUser));
  }
  for (const std::string& path : named) RANKRUN_TRY(add_path(policy, path, Layer::kPolicyOption));
  return policy;
}

}  // namespace rankrun::policy
