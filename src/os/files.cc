#include "os/files.h"

#include <dirent.h>
#include <fcntl.h>
#include <ftw.h>
#include <poll.h>
#include <sys/statfs.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <cstdio>
#include <cstdlib>

#include "base/text.h"
#include "os/clock.h"
#include "os/host.h"

namespace rankrun::os {

namespace {

// Uses up `patience` in short steps, so that time spent suspended counts as one of them at most.
bool is_readable_within(int fd, Duration& patience) {
  constexpr Duration kStep = std::chrono::seconds(1);
  while (patience > Duration(0)) {
    const Instant began = now();
    pollfd wanted{fd, POLLIN};
    const bool is_ready = poll(&wanted, 1, static_cast<int>(std::min(patience, kStep).count())) > 0;
    patience -= std::min(now() - began, kStep);
    if (is_ready) return true;
  }
  return false;
}

tl::unexpected<Error> too_large(const std::string& path, size_t limit) {
  return fail(format("{} is larger than the limit of {}", in_quotes(path), size_text(limit)));
}

Result<std::string> read_to_end(const Fd& file, const std::string& path, size_t limit,
                                std::optional<Duration> patience) {
  Duration left = patience.value_or(Duration(0));
  std::string contents;
  std::array<char, 8192> buffer;
  // First, because a named pipe that has had no writer yet reads as empty.
  while (!patience || is_readable_within(file.get(), left)) {
    const Transfer got = read_some(file.get(), buffer);
    if (got.error != 0) return system_failure("read " + in_quotes(path), got.error);
    if (got.is_closed()) return contents;
    if (contents.size() + got.size > limit) return too_large(path, limit);
    contents.append(buffer.data(), got.size);
  }
  return fail(format("{} did not come to an end within {}", in_quotes(path), seconds_text(*patience)),
              "It is a pipe or a device. See that something writes to it, and then closes it.");
}

}  // namespace

Result<std::string> read_file_within(const std::string& path, size_t limit, Duration patience) {
  const auto status = file_status(path);
  const bool is_stream = status && !S_ISREG(status->st_mode);
  RANKRUN_ASSIGN(const Fd file, open_file(path, is_stream ? O_RDONLY | O_NONBLOCK : O_RDONLY));
  if (status && !is_stream && static_cast<uint64_t>(status->st_size) > limit) return too_large(path, limit);
  return read_to_end(file, path, limit, is_stream ? std::optional(patience) : std::nullopt);
}

Result<std::string> read_file(const std::string& path, size_t limit) {
  return read_file_within(path, limit, std::chrono::minutes(1));
}

Result<std::string> read_private_file(const std::string& path, size_t limit) {
  RANKRUN_ASSIGN(const Fd file, open_file(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK));
  const auto status = file_status(file.get());
  if (!status || status->st_uid != geteuid() || (status->st_mode & (S_IRWXG | S_IRWXO)) != 0)
    return fail(format("{} is another user's, or open to others", in_quotes(path)));
  return read_to_end(file, path, limit, std::nullopt);
}

Result<std::string> read_standard_input(size_t limit) {
  std::string contents;
  while (contents.size() <= limit) {
    const std::span<char> buffer = scratch_buffer();
    const Transfer got = read_some(STDIN_FILENO, buffer);
    if (got.error != 0) return system_failure("read standard input", got.error);
    if (got.is_closed()) return contents;
    if (got.would_block) wait_until_ready(STDIN_FILENO, POLLIN);
    contents.append(buffer.data(), got.size);
  }
  return fail("standard input has more than " + size_text(limit));
}

std::string read_system_file(const std::string& path) {
  constexpr size_t kLimit = size_t{256} << 20;
  const auto file = open_file(path, O_RDONLY);
  return file ? read_to_end(*file, path, kLimit, std::nullopt).value_or("") : "";
}

std::string read_part(const std::string& path, uint64_t offset, size_t size) {
  const auto file = open_file(path, O_RDONLY);
  std::string part(size, '\0');
  const ssize_t got = file ? pread(file->get(), part.data(), size, static_cast<off_t>(offset)) : 0;
  part.resize(got < 0 ? 0 : static_cast<size_t>(got));
  return part;
}

namespace {

// Gives `draft` the owner and permissions of `target`, and says whether it can then take its place. It could
// not have that file's other names or its access list, nor always its owner.
bool make_like(const std::string& draft, const std::string& target, const struct stat& status) {
  if (status.st_nlink != 1) return false;
  const bool has_access_list = getxattr(target.c_str(), "system.posix_acl_access", nullptr, 0) >= 0;
  if (has_access_list) return false;
  if (chown(draft.c_str(), status.st_uid, status.st_gid) != 0) return false;
  return chmod(draft.c_str(), status.st_mode & 0777) == 0;
}

Result<> write_new_file(const std::string& path, std::string_view contents, mode_t mode) {
  Fd file(open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode));
  if (const int error = errno; !file) return system_failure("create " + in_quotes(path), error);
  int error = write_all(file.get(), contents);
  if (error == 0 && close(file.release()) != 0) error = errno;
  if (error == 0) return {};
  unlink(path.c_str());
  return system_failure("write " + in_quotes(path), error);
}

}  // namespace

Result<> write_private_file(const std::string& path, std::string_view contents) {
  return write_new_file(path, contents, 0600);
}

Result<bool> exists_unplanted(const std::string& path) {
  struct stat entry{};
  if (lstat(path.c_str(), &entry) != 0) return false;
  if (entry.st_uid == geteuid() || entry.st_uid == 0) return true;
  constexpr mode_t kShared = S_ISVTX | S_IWOTH;
  const auto folder = file_status(path.substr(0, path.size() - base_name(path).size()) + ".");
  if (folder && ((folder->st_mode & kShared) != kShared || folder->st_uid == entry.st_uid)) return true;
  return fail(
      format("{} was put in that shared folder by another user (uid {})", in_quotes(path), entry.st_uid),
      "Choose another name, or a folder of your own.");
}

Result<Fd> create_or_open(const std::string& path, int flags) {
  RANKRUN_ASSIGN(const bool existed, exists_unplanted(path));
  auto file = open_file(path, flags | O_CREAT | (existed ? 0 : O_EXCL));
  if (file || existed) return file;
  // It may have appeared just now, as when two jobs share a log.
  RANKRUN_ASSIGN(const bool exists, exists_unplanted(path));
  return exists ? open_file(path, flags) : std::move(file);
}

Result<> append_to_file(const std::string& path, std::string_view contents) {
  RANKRUN_ASSIGN(const Fd file, open_file(path, O_WRONLY | O_APPEND | O_NONBLOCK));
  const int error = write_all(file.get(), contents);
  return error == 0 ? Result<>() : system_failure("write " + in_quotes(path), error);
}

std::optional<int> descriptor_named(std::string_view path) {
  if (path == "/dev/stdout") return STDOUT_FILENO;
  if (path == "/dev/stderr") return STDERR_FILENO;
  const bool is_numbered = path.starts_with("/dev/fd/") || path.starts_with("/proc/self/fd/");
  return is_numbered ? parse_integer<int>(base_name(path)) : std::nullopt;
}

Result<> replace_file(const std::string& path, std::string_view contents) {
  RANKRUN_ASSIGN(const bool exists, exists_unplanted(path));
  const auto old = file_status(path);
  auto open_as = descriptor_named(path);
  for (const int fd : {STDOUT_FILENO, STDERR_FILENO}) {
    if (!open_as && is_same_file(old, file_status(fd))) open_as = fd;
  }
  if (open_as) {
    const int error = is_inherited(*open_as) ? write_all(*open_as, contents) : EBADF;
    return error == 0 ? Result<>() : system_failure("write " + in_quotes(path), error);
  }
  if (old && !S_ISREG(old->st_mode)) return append_to_file(path, contents);

  const std::string target = exists ? real_path(path).value_or(path) : path;
  const std::string draft = format("{}.{}.part", target, to_hex(random_bytes(8)));
  RANKRUN_TRY(write_new_file(draft, contents, old ? 0600 : 0666));
  const bool can_stand_in = !old || make_like(draft, target, *old);
  if (can_stand_in && rename(draft.c_str(), target.c_str()) == 0) return {};
  const int error = errno;
  unlink(draft.c_str());
  if (can_stand_in) return system_failure("write " + in_quotes(path), error);
  RANKRUN_TRY(open_file(target, O_WRONLY | O_TRUNC));
  return append_to_file(target, contents);
}

std::vector<std::string> list_directory(const std::string& path) {
  std::vector<std::string> names;
  DIR* directory = opendir(path.c_str());
  if (directory == nullptr) return names;
  while (const dirent* entry = readdir(directory)) {
    const std::string_view name = entry->d_name;
    if (name != "." && name != "..") names.emplace_back(name);
  }
  closedir(directory);
  return names;
}

std::optional<struct stat> file_status(const std::string& path) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0) return std::nullopt;
  return status;
}

std::optional<struct stat> file_status(int fd) {
  struct stat status{};
  if (fstat(fd, &status) != 0) return std::nullopt;
  return status;
}

bool is_same_file(const std::optional<struct stat>& a, const std::optional<struct stat>& b) {
  return a && b && a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

int access_error(const std::string& path, int mode) { return access(path.c_str(), mode) == 0 ? 0 : errno; }

bool is_writable_directory(const std::string& path) {
  return !path.empty() && access_error(path + "/.", W_OK | X_OK) == 0;
}

bool may_copy_on_write(const std::string& path) {
  constexpr std::array<uint32_t, 3> kKinds{0x794c7630, 0x61756673, 0x65735546};  // overlayfs, aufs, FUSE
  struct statfs system{};
  return statfs(path.c_str(), &system) != 0 ||
         std::ranges::count(kKinds, static_cast<uint32_t>(system.f_type)) > 0;
}

bool has_room(const std::string& path, uint64_t bytes) {
  constexpr fsfilcnt_t kFewFiles = 16;
  struct statvfs disk{};
  if (statvfs(path.c_str(), &disk) != 0) return true;
  // A total of 0 means that there is no limit, or none that is known.
  return (disk.f_blocks == 0 || disk.f_bavail * disk.f_frsize >= bytes) &&
         (disk.f_files == 0 || disk.f_favail >= kFewFiles);
}

bool forbids_programs(const std::string& path) {
  struct statvfs disk{};
  return statvfs(path.c_str(), &disk) == 0 && (disk.f_flag & ST_NOEXEC) != 0;
}

int64_t modified_ns(const struct stat& status) {
  return int64_t{status.st_mtim.tv_sec} * 1'000'000'000 + status.st_mtim.tv_nsec;
}

void set_modified_ns(int fd, int64_t time) {
  const timespec moment{time / 1'000'000'000, time % 1'000'000'000};
  const std::array<timespec, 2> times{moment, moment};
  futimens(fd, times.data());
}

std::optional<std::string> link_target(const std::string& path) {
  std::array<char, PATH_MAX> target;
  const ssize_t size = readlink(path.c_str(), target.data(), target.size());
  return size < 0 ? std::nullopt : std::optional(std::string(target.data(), size));
}

std::optional<std::string> real_path(const std::string& path) {
  std::array<char, PATH_MAX> resolved;
  if (realpath(path.c_str(), resolved.data()) == nullptr) return std::nullopt;
  return resolved.data();
}

Result<> make_private_directory(const std::string& path) {
  if (mkdir(path.c_str(), 0700) == 0 && chmod(path.c_str(), 0700) == 0) return {};
  const int error = errno;
  return system_failure("create the directory " + in_quotes(path), error);
}

void make_parent_directories(const std::string& path) {
  for (size_t slash = path.find('/', 1); slash != std::string::npos; slash = path.find('/', slash + 1)) {
    mkdir(path.substr(0, slash).c_str(), 0777);
  }
}

void remove_tree(const std::string& path, const std::function<void()>& on_progress) {
  constexpr int kOpenDirectories = 16;
  struct stat status{};
  if (lstat(path.c_str(), &status) != 0 || status.st_uid != geteuid()) return;
  static thread_local const std::function<void()>* report = nullptr;  // nftw passes on no context
  static thread_local bool has_opened = false;
  report = &on_progress;
  const auto remove_entry = [](const char* entry, const struct stat*, int, FTW*) {
    std::remove(entry);
    if (*report) (*report)();
    return 0;
  };
  // A rank may have left directories that their owner cannot write to or list. Each round opens one more
  // level of those.
  const auto open_directory = [](const char* entry, const struct stat* about, int kind, FTW*) {
    const bool is_closed = kind != FTW_NS && S_ISDIR(about->st_mode) && (about->st_mode & S_IRWXU) != S_IRWXU;
    if (is_closed && chmod(entry, S_IRWXU) == 0) has_opened = true;
    return 0;
  };
  for (has_opened = true; std::exchange(has_opened, false);) {
    nftw(path.c_str(), remove_entry, kOpenDirectories, FTW_DEPTH | FTW_PHYS);
    nftw(path.c_str(), open_directory, kOpenDirectories, FTW_PHYS | FTW_MOUNT);
  }
  report = nullptr;
}

std::string resolve_path(std::string_view directory, std::string_view path) {
  if (path.starts_with('/')) return std::string(path);
  if (path.starts_with("./")) path.remove_prefix(2);
  return format("{}{}{}", directory, directory.ends_with('/') ? "" : "/", path);
}

Result<std::string> current_directory(std::optional<std::string_view> logical) {
  if (logical && logical->starts_with('/') &&
      is_same_file(file_status(std::string(*logical)), file_status("."))) {
    return std::string(*logical);
  }
  std::array<char, PATH_MAX> physical;
  if (getcwd(physical.data(), physical.size()) == nullptr)
    return system_failure("find the current directory");
  return physical.data();
}

std::optional<std::string> search_path(std::string_view name, std::optional<std::string_view> path,
                                       std::string_view directory) {
  std::optional<std::string> first_file;
  for (const std::string_view entry : split(path.value_or("/usr/local/bin:/usr/bin:/bin"), ':')) {
    std::string candidate = resolve_path(resolve_path(directory, entry), name);
    const auto status = file_status(candidate);
    if (!status || S_ISDIR(status->st_mode)) continue;
    if (access_error(candidate, X_OK) == 0) return candidate;
    if (!first_file) first_file = std::move(candidate);
  }
  return first_file;
}

}  // namespace rankrun::os
