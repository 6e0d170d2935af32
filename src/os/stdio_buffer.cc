// glibc publishes the layout of FILE and cannot change it, since putc() is compiled into programs.
#include "os/stdio_buffer.h"

#include <fcntl.h>
#include <sys/uio.h>
#include <unistd.h>

#include <climits>
#include <cstddef>
#include <cstdio>
#include <map>

#include "base/format.h"
#include "os/elf.h"
#include "os/pipes.h"

namespace rankrun::os {

#ifdef __GLIBC__
namespace {

constexpr unsigned kStreamMagic = 0xFBAD0000;
constexpr unsigned kMagicMask = 0xFFFF0000;
constexpr unsigned kOwnBuffer = 0x1;
constexpr unsigned kUnbuffered = 0x2;
constexpr unsigned kLineBuffered = 0x200;

char* find_stdout(pid_t pid, std::string_view maps) {
  static std::map<std::string, std::optional<uint64_t>> offsets;  // by the library's device and inode
  for (const std::string_view line : split(maps, '\n')) {
    if (!line.ends_with("/libc.so.6") && !matches("libc-2.*.so", base_name(line))) continue;
    const auto fields = words(line);  // addresses mode offset device inode path
    if (fields.size() < 6) return nullptr;
    const auto [offset, is_new] = offsets.try_emplace(format("{} {}", fields[3], fields[4]));
    if (is_new)
      offset->second =
          elf_symbol(format("/proc/{}/root{}", pid, line.substr(line.find('/'))), "_IO_2_1_stdout_");
    const uint64_t start = std::strtoull(std::string(fields[0]).c_str(), nullptr, 16);
    // NOLINTNEXTLINE(performance-no-int-to-ptr): an address in the other process
    return offset->second ? reinterpret_cast<char*>(start + *offset->second) : nullptr;
  }
  return nullptr;
}

bool copy_from(pid_t pid, void* there, void* here, size_t size) {
  const iovec local{here, size};
  const iovec remote{there, size};
  return process_vm_readv(pid, &local, 1, &remote, 1, 0) == static_cast<ssize_t>(size);
}

bool copy_to(pid_t pid, void* there, void* here, size_t size) {
  const iovec local{here, size};
  const iovec remote{there, size};
  return process_vm_writev(pid, &local, 1, &remote, 1, 0) == static_cast<ssize_t>(size);
}

bool is_locked(pid_t pid, const FILE& stream) {
  int lock = 1;
  return !copy_from(pid, stream._lock, &lock, sizeof lock) || lock != 0;
}

// Flushes the process's buffer for it. That must be all or nothing, which a pipe promises up to PIPE_BUF.
void write_pending(pid_t pid, char* address, FILE& stream) {
  const ptrdiff_t size = stream._IO_write_ptr - stream._IO_write_base;
  // A file is left to the process's next line, since only the process can move its offset.
  if (size <= 0 || size > PIPE_BUF || !pipe_end(pid, STDOUT_FILENO)) return;
  std::string pending(static_cast<size_t>(size), '\0');
  const auto pipe = open_file(format("/proc/{}/fd/1", pid), O_WRONLY | O_NONBLOCK);
  if (!pipe || !copy_from(pid, stream._IO_write_base, pending.data(), pending.size())) return;
  const Transfer written = write_some(pipe->get(), pending);
  if (written.size == 0) return;
  copy_to(pid, address + offsetof(FILE, _IO_write_ptr), static_cast<void*>(&stream._IO_write_base),
          sizeof(char*));
}

}  // namespace

void make_line_buffered(pid_t pid, std::string_view maps) {
  char* const address = find_stdout(pid, maps);
  FILE stream{};  // NOLINT(misc-non-copyable-objects): only looked at
  if (address == nullptr || !copy_from(pid, address, &stream, sizeof stream)) return;
  auto flags = static_cast<unsigned>(stream._flags);
  const bool is_stdout = (flags & kMagicMask) == kStreamMagic && stream._fileno == STDOUT_FILENO;
  const bool has_default_buffer = (flags & (kOwnBuffer | kUnbuffered | kLineBuffered)) == 0;
  const bool is_wide = stream._mode > 0;
  if (!is_stdout || !has_default_buffer || is_wide || is_locked(pid, stream)) return;

  // With no room shown, every character takes the slow path, which looks for the end of a line.
  flags |= kLineBuffered;
  const bool set_flags = copy_to(pid, address + offsetof(FILE, _flags), &flags, sizeof flags);
  if (!set_flags) return;
  const bool hid_room = copy_to(pid, address + offsetof(FILE, _IO_write_end),
                                static_cast<void*>(&stream._IO_write_base), sizeof(char*));
  if (hid_room) write_pending(pid, address, stream);
}
#else
void make_line_buffered(pid_t /*pid*/, std::string_view /*maps*/) {}
#endif

}  // namespace rankrun::os
