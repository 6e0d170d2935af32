#include "frontend/file_opener.h"

#include <fcntl.h>
#include <unistd.h>

#include "os/files.h"
#include "os/terminal.h"

namespace rankrun::frontend {
namespace {

Result<OpenedFile> describe_open_file(const std::string& path, int fd) {
  const auto status = os::file_status(fd);
  if (!status) return os::system_failure("open " + in_quotes(path));
  return OpenedFile{
      .id = id_of(*status), .destination = {path, fd, status->st_mode}, .is_terminal = os::is_terminal(fd)};
}

tl::unexpected<Error> abandoned() { return fail("the job has ended"); }

}  // namespace

Result<std::vector<OpenedFile>> FileOpener::open(const std::vector<std::string>& paths, size_t may_keep_open,
                                                 FileProgress& progress) {
  new_files_.clear();
  may_keep_open_ = may_keep_open;
  std::set<FileId> known_before = known_;
  std::vector<OpenedFile> files;
  const Result<> opened =
      open_all(paths, files, progress).and_then([&] { return empty_new_files(progress); });
  if (opened) return files;
  remove_created_files(progress);
  known_ = std::move(known_before);
  return fail(opened.error());
}

Result<> FileOpener::open_all(const std::vector<std::string>& paths, std::vector<OpenedFile>& files,
                              FileProgress& progress) {
  for (const std::string& path : paths) {
    if (progress.is_abandoned()) return abandoned();
    progress.turn_to(path);
    RANKRUN_ASSIGN(OpenedFile file, open_one(path));
    known_.insert(file.id);
    files.push_back(std::move(file));
  }
  return {};
}

Result<OpenedFile> FileOpener::open_one(const std::string& path) {
  const auto old = os::file_status(path);
  if (old && known_.contains(id_of(*old))) return OpenedFile{.id = id_of(*old)};
  // The caller has opened it, and has chosen whether to empty it.
  if (const auto fd = os::descriptor_named(path)) {
    if (!os::is_inherited(*fd)) return fail(format("{} is not open", in_quotes(path)));
    RANKRUN_ASSIGN(OpenedFile file, describe_open_file(path, *fd));
    file.is_inherited = true;
    return file;
  }
  if (!old) os::make_parent_directories(path);
  // O_NONBLOCK refuses a FIFO that nobody reads. It would also refuse a regular file that is only busy, as
  // when a file server has lent it to a client.
  const int waiting = old && S_ISREG(old->st_mode) ? 0 : O_NONBLOCK;
  Result<os::Fd> opened = os::create_or_open(path, O_WRONLY | O_APPEND | waiting);
  const bool is_fifo = old && S_ISFIFO(old->st_mode);
  if (!opened && is_fifo && opened.error().message.ends_with(os::error_text(ENXIO))) {
    return fail(
        format("cannot open {}: it is a FIFO, and no process has it open for reading", in_quotes(path)),
        "Start its reader first, or redirect with the shell's >, which waits for a reader.");
  }
  RANKRUN_ASSIGN(os::Fd fd, std::move(opened));
  RANKRUN_ASSIGN(OpenedFile file, describe_open_file(path, fd.get()));
  const bool is_regular = S_ISREG(file.destination.mode);
  if (may_keep_open_ > 0 || !is_regular) {
    file.kept = std::move(fd);
    if (may_keep_open_ > 0) --may_keep_open_;
  } else {
    file.destination.fd = -1;
  }
  if (is_regular) new_files_.push_back({file.destination, !old});
  return file;
}

Result<> FileOpener::empty_new_files(FileProgress& progress) const {
  for (const auto& [file, was_created] : new_files_) {
    if (progress.is_abandoned()) return abandoned();
    if (was_created || appends_) continue;
    progress.turn_to(file.name);
    const int result = file.fd >= 0 ? ftruncate(file.fd, 0) : truncate(file.name.c_str(), 0);
    if (result != 0) return os::system_failure("empty " + in_quotes(file.name));
  }
  return {};
}

void FileOpener::remove_created_files(FileProgress& progress) const {
  for (const auto& [file, was_created] : new_files_) {
    if (!was_created) continue;
    progress.turn_to(file.name);
    unlink(file.name.c_str());
  }
}

}  // namespace rankrun::frontend
