// An agent's way to its parent over TCP. It dials every address at once and keeps the first connection on
// which the other side proves the key, so a wrong address, such as the same docker0 on every host, is
// harmless.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "links/link.h"

namespace rankrun::links {

class Dialer {
 public:
  using Done = std::function<void(Result<std::unique_ptr<Link>>)>;

  // `done` is called once, from the loop.
  Dialer(os::Loop& loop, const std::vector<std::string>& addresses, const std::string& key, Done done);

  // "10.0.0.1:80 (Connection refused), ...": how each address has fared so far.
  std::string failures() const;

  // `done` is then never called.
  void cancel();

 private:
  struct Attempt {
    std::string address;
    std::unique_ptr<Link> link;
    std::string failure = "no answer";
  };

  void finish(std::unique_ptr<Link> link);

  os::Loop& loop_;
  Done done_;
  std::vector<Attempt> attempts_;
  size_t open_count_ = 0;
  os::Timer deadline_;
};

}  // namespace rankrun::links
