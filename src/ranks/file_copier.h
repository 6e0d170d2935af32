// Copies one stream of a rank to its output file, on a thread of its own, since any call on a file can hang.
//
// It first opens the file that the front end has described, and answers with Events::opened. If that was the
// same file, its owner hands it the stream's pipes, and at last calls finish(), which Events::finished
// answers. A slow disk holds up the rank through its full pipe. No event follows destruction.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "os/loop.h"
#include "wire/messages.h"

namespace rankrun::ranks {

// The most that a pipe can hold. More than this after the ranks' end comes from a stray that is still
// writing.
inline constexpr size_t kMaxToDrain = size_t{1} << 20;

class FileCopier {
 public:
  // All are called from the loop.
  struct Events {
    std::function<void(bool is_same_file)> opened;
    std::function<void(int error_number)> failed;  // once; what the rank writes later is dropped
    os::Task finished;
  };

  FileCopier(os::Loop& loop, wire::SharedFile file, Events events);
  FileCopier(const FileCopier&) = delete;
  FileCopier& operator=(const FileCopier&) = delete;
  ~FileCopier() { finish(); }

  // `pipe` must not block.
  void add_pipe(os::Fd pipe);
  void add_text(std::string_view text);
  // Copies what the pipes hold, without waiting for them to close, and closes the file.
  void finish();

  const std::string& path() const;
  // Grows as each call on the file begins and ends, so it is odd during one.
  uint64_t progress() const;

 private:
  class Work;

  std::shared_ptr<Events> events_;
  std::shared_ptr<Work> work_;  // the thread holds it too
};

}  // namespace rankrun::ranks
