// Files and directories by name. Any of these can block for as long as a file server does. Errors name the
// path and the system's reason, and are fit to show as they are.
#pragma once

#include <sys/stat.h>

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "base/text.h"
#include "os/fd.h"

namespace rankrun::os {

// The whole file, or an error if it has more than `limit` bytes. It may be a pipe or a device, which has a
// minute to come to its end.
Result<std::string> read_file(const std::string& path, size_t limit);
// The same, with `patience` in place of that minute.
Result<std::string> read_file_within(const std::string& path, size_t limit, Duration patience);
// To its end, however long that takes.
Result<std::string> read_standard_input(size_t limit);
// For /proc and /sys: empty if it cannot be read.
std::string read_system_file(const std::string& path);
// At most `size` bytes from `offset`; fewer, or none, if there are not so many or it cannot be read.
std::string read_part(const std::string& path, uint64_t offset, size_t size);
// Makes a new file that only its owner can read.
Result<> write_private_file(const std::string& path, std::string_view contents);
// Only such a file: not a link, and nothing that another user has made or could have changed.
Result<std::string> read_private_file(const std::string& path, size_t limit);

// Whether there is anything at `path`. It fails if another user has planted it there, in a shared folder such
// as /tmp, where it could redirect what we write. That is the rule of fs.protected_symlinks, _regular and
// _fifos, which many kernels leave off.
Result<bool> exists_unplanted(const std::string& path);
// Opens `path` with `flags`, creating it if need be. It refuses what has been planted, as does
// replace_file().
Result<Fd> create_or_open(const std::string& path, int flags);
// Readers see the old contents or the new, never a part, unless only writing in place keeps the file's links,
// owner and permissions. A device, a pipe, /dev/fd/N and the files behind stdout and stderr are added to.
Result<> replace_file(const std::string& path, std::string_view contents);
// The file must exist.
Result<> append_to_file(const std::string& path, std::string_view contents);
// 3 for /dev/fd/3, and 1 for /dev/stdout.
std::optional<int> descriptor_named(std::string_view path);

// Without "." and "..". Empty if it cannot be read.
std::vector<std::string> list_directory(const std::string& path);
// Follows links. None if stat fails, for whatever reason.
std::optional<struct stat> file_status(const std::string& path);
std::optional<struct stat> file_status(int fd);
bool is_same_file(const std::optional<struct stat>& a, const std::optional<struct stat>& b);
int64_t modified_ns(const struct stat& status);
void set_modified_ns(int fd, int64_t time);

// What a symbolic link says. None for anything else.
std::optional<std::string> link_target(const std::string& path);
// 0, or the errno that says why not. `mode` is as for access().
int access_error(const std::string& path, int mode);
bool is_writable_directory(const std::string& path);
// Whether the disk that holds `path` has that many bytes free, and can take a few more files.
bool has_room(const std::string& path, uint64_t bytes);

// Whether it is mounted noexec.
bool forbids_programs(const std::string& path);
// Whether writing to `path` might go to a private copy of it: it is on an overlay, as in a container, or on
// FUSE, which may be one. Also if that cannot be told.
bool may_copy_on_write(const std::string& path);
// Absolute, with every link followed. None if it does not exist.
std::optional<std::string> real_path(const std::string& path);

// Only its owner can enter it. It fails if the path exists.
Result<> make_private_directory(const std::string& path);
// Reports nothing: a failure shows when `path` itself is opened.
void make_parent_directories(const std::string& path);
// Follows no link, and leaves alone a tree that another user owns. `on_progress` is called after each entry.
void remove_tree(const std::string& path, const std::function<void()>& on_progress = {});

// `path` as seen from `directory`. It only joins the texts.
std::string resolve_path(std::string_view directory, std::string_view path);
// As the user's shell spells it, if `logical` ($PWD) is still right: automounted paths differ between hosts.
Result<std::string> current_directory(std::optional<std::string_view> logical = std::nullopt);

// The first executable called `name` in the directories of a PATH value, or else the first such file at all,
// so that the user can be told what is wrong with it. `directory` anchors relative entries.
std::optional<std::string> search_path(std::string_view name, std::optional<std::string_view> path,
                                       std::string_view directory = ".");

}  // namespace rankrun::os
