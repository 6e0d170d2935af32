// A sweep's folder: results.jsonl, which it holds locked, and each attempt's output under jobs/.
//
// A result is one write at the file's end, so a kill can leave no more than half a last line, which open()
// drops. Room on the disk is set aside before a job starts, so that its result can be stored even if its
// output fills the disk.
#pragma once

#include <functional>
#include <string>

#include "base/format.h"
#include "os/fd.h"
#include "sweep/result_line.h"

namespace rankrun::sweep {

class ResultsFolder {
 public:
  // Makes it if need be, and tells every result that it has.
  static Result<ResultsFolder> open(const std::string& path,
                                    const std::function<void(const StoredResult&)>& on_result);

  // For a name within the folder.
  std::string path_of(std::string_view name) const { return format("{}/{}", path_, name); }

  // Sets room aside for this much beyond the results so far.
  Result<> reserve(uint64_t size);
  // After a failure the line is kept, and tried again with the next.
  Result<> add(std::string_view line);
  const std::string& unwritten() const { return unwritten_; }
  // Makes the results outlast a crash of this host.
  Result<> sync();
  // From now on another sweep waits for the folder, and is not refused.
  void note_ending();
  // Frees the room that is left over.
  Result<> close();

 private:
  Result<> read_results(const std::function<void(const StoredResult&)>& on_result);
  tl::unexpected<Error> write_failure(int error_number) const;

  std::string path_;
  os::Fd file_;
  uint64_t size_ = 0;
  uint64_t reserved_size_ = 0;
  std::string unwritten_;
  bool is_synced_ = true;
  bool is_removed_ = false;
};

// "jobs/NAME.ID.ATTEMPT", to which .out and .err are added.
std::string output_stem(std::string_view name, const ListedJob& job, uint32_t attempt);

}  // namespace rankrun::sweep
