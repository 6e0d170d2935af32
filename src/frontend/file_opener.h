// Opens and empties the files of --output and --error. Its calls block, so Outputs uses it only through the
// FileWorker: open() once for each job.
//
// It remembers the files of earlier jobs, so that no file is opened or emptied twice, whatever names it has.
#pragma once

#include <sys/stat.h>

#include <set>
#include <string>
#include <utility>
#include <vector>

#include "frontend/background_writer.h"
#include "frontend/file_worker.h"

namespace rankrun::frontend {

using FileId = std::pair<uint64_t, uint64_t>;  // the device and the inode
inline FileId id_of(const struct stat& status) { return {status.st_dev, status.st_ino}; }

struct OpenedFile {
  FileId id;
  // The rest is set only the first time that a file is met.
  Destination destination;
  os::Fd kept;                // none if it is the caller's, or must be opened for each write
  bool is_inherited = false;  // the caller has opened it, as with /dev/fd/3
  bool is_terminal = false;
};

class FileOpener {
 public:
  // `already_open` are the files behind stdout and stderr. With `appends`, no file is emptied.
  FileOpener(std::set<FileId> already_open, bool appends)
      : known_(std::move(already_open)), appends_(appends) {}

  // Gives one entry for each path, and keeps at most `may_keep_open` regular files open. Unless all can be
  // opened, no file is emptied and none is left that was not there before.
  Result<std::vector<OpenedFile>> open(const std::vector<std::string>& paths, size_t may_keep_open,
                                       FileProgress& progress);

 private:
  // A regular file that this call of open() has met first.
  struct NewFile {
    Destination destination;
    bool was_created = false;
  };

  Result<OpenedFile> open_one(const std::string& path);
  Result<> open_all(const std::vector<std::string>& paths, std::vector<OpenedFile>& files,
                    FileProgress& progress);
  Result<> empty_new_files(FileProgress& progress) const;
  void remove_created_files(FileProgress& progress) const;

  std::set<FileId> known_;
  bool appends_;
  // During open().
  std::vector<NewFile> new_files_;
  size_t may_keep_open_ = 0;
};

}  // namespace rankrun::frontend
