// Names of users and groups. These ask the name service, which may be slow.
#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

namespace rankrun::os {

// The number as text, if it has no name.
std::string user_name(uid_t user);
std::string group_name(gid_t id);
// The primary one first.
std::vector<gid_t> own_groups();

}  // namespace rankrun::os
