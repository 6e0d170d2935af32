#include "os/users.h"

#include <grp.h>
#include <pwd.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

namespace rankrun::os {
namespace {

template <class Entry, class Id>
std::string look_up_name(Id id, int (*look_up)(Id, Entry*, char*, size_t, Entry**), char* Entry::* name) {
  constexpr size_t kLargestEntry = size_t{16} << 20;  // a group's lists its members
  Entry entry{};
  Entry* found = nullptr;
  std::vector<char> buffer(1024);
  while (look_up(id, &entry, buffer.data(), buffer.size(), &found) == ERANGE && buffer.size() < kLargestEntry)
    buffer.resize(buffer.size() * 4);
  return found != nullptr ? entry.*name : std::to_string(id);
}

}  // namespace

std::string user_name(uid_t user) { return look_up_name(user, getpwuid_r, &passwd::pw_name); }

std::string group_name(gid_t id) { return look_up_name(id, getgrgid_r, &group::gr_name); }

std::vector<gid_t> own_groups() {
  std::vector<gid_t> groups(std::max(getgroups(0, nullptr), 0));
  groups.resize(std::max(getgroups(static_cast<int>(groups.size()), groups.data()), 0));
  std::erase(groups, getgid());
  groups.insert(groups.begin(), getgid());
  return groups;
}

}  // namespace rankrun::os
