// The stream between an agent and a PMIx server process. Each frame is a length of 8 bytes and one message.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "pmix/messages.h"

namespace rankrun::pmix {

std::string frame_of(const Envelope& envelope);

// Give it what was read, and then call next() until that has no message.
class FrameReader {
 public:
  void receive(std::string_view bytes);
  Result<std::optional<Envelope>> next();

 private:
  std::string bytes_;
  size_t consumed_ = 0;
};

}  // namespace rankrun::pmix
