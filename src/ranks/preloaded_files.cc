#include "ranks/preloaded_files.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/format.h"
#include "os/files.h"
#include "os/host.h"

namespace rankrun::ranks {
namespace {

bool has_same_bytes(const std::string& one, const std::string& other, uint64_t size) {
  for (uint64_t at = 0; at < size; at += wire::kCopyPieceSize) {
    if (os::read_part(one, at, wire::kCopyPieceSize) != os::read_part(other, at, wire::kCopyPieceSize))
      return false;
  }
  return true;
}

// Gives 0 or an errno.
int write_preloaded(const wire::CopyItem& item, const std::string& copy, const std::string& path) {
  os::Fd file(open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, item.mode));
  if (!file) return errno;
  for (uint64_t at = 0; at < item.size; at += wire::kCopyPieceSize) {
    const std::string piece = os::read_part(copy, at, wire::kCopyPieceSize);
    if (const int error = piece.empty() ? EIO : os::write_all(file.get(), piece); error != 0) return error;
  }
  os::set_modified_ns(file.get(), item.modified_ns);
  return close(file.release()) == 0 ? 0 : errno;
}

Result<> preload_file(const wire::CopyItem& item, const std::string& copy, const std::string& path) {
  if (const auto there = os::file_status(path)) {
    const bool is_file = S_ISREG(there->st_mode);
    if (is_file && static_cast<uint64_t>(there->st_size) == item.size &&
        has_same_bytes(copy, path, item.size))
      return {};
    if (!is_file || path != item.source || os::modified_ns(*there) > item.modified_ns)
      return fail(format("cannot preload {}: a different file is there already", in_quotes(path)),
                  "Remove or rename one of the two.");
  }
  // It gets its name once it is whole.
  const std::string draft = format("{}.rankrun-{}", path.substr(0, path.size() - base_name(path).size()),
                                   to_hex(os::random_bytes(8)));
  int error = write_preloaded(item, copy, draft);
  if (error == 0 && rename(draft.c_str(), path.c_str()) != 0) error = errno;
  if (error == 0) return {};
  unlink(draft.c_str());
  return os::system_failure("preload " + in_quotes(path), error);
}

}  // namespace

Result<> put_in_directory(std::span<const wire::CopyItem> items, const std::string& folder,
                          const std::string& directory) {
  for (const wire::CopyItem& item : items) {
    const std::string path = os::resolve_path(directory, item.name);
    os::make_parent_directories(path);
    if (item.kind == wire::CopyItem::Kind::kFile) {
      RANKRUN_TRY(preload_file(item, os::resolve_path(folder, item.name), path));
      continue;
    }
    const bool is_link = item.kind == wire::CopyItem::Kind::kLink;
    const int result =
        is_link ? symlink(item.source.c_str(), path.c_str()) : mkdir(path.c_str(), item.mode | S_IRWXU);
    if (const int error = errno; result != 0 && error != EEXIST)
      return os::system_failure("preload " + in_quotes(path), error);
  }
  return {};
}

}  // namespace rankrun::ranks
