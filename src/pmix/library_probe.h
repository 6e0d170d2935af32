// Finds out whether libpmix can be loaded on this host, to explain a rank's failure. A short-lived child does
// the loading, which can block or crash.
//
// After start(), when_idle() holds its tasks back, in order, until problem() is known or the child has taken
// too long. At any other time it runs them at once.
#pragma once

#include <optional>
#include <vector>

#include "base/environment.h"
#include "os/loop.h"

namespace rankrun::pmix {

class LibraryProbe {
 public:
  explicit LibraryProbe(os::Loop& loop);
  ~LibraryProbe() { stop_child(); }

  // Only the first call counts. `caller` may choose the library.
  void start(const Environment& caller);
  void when_idle(os::Task task);
  // None unless the library is known not to load.
  const std::optional<Error>& problem() const { return problem_; }

 private:
  void read_answer();
  void finish();
  void stop_child();

  os::Loop& loop_;
  bool has_started_ = false;
  pid_t child_ = 0;  // while its answer is awaited
  std::optional<os::Watch> socket_;
  os::Timer patience_;
  std::vector<os::Task> waiting_;
  std::optional<Error> problem_;
};

}  // namespace rankrun::pmix
