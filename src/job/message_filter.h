// Chooses what one host passes up of the messages that a job's libraries hand it. They travel without credit,
// so that they pass waiting output and an abort cannot strand them; a ration bounds what can pile up instead.
#pragma once

#include <functional>

#include "job/repeated_messages.h"
#include "wire/messages.h"

namespace rankrun::job {

inline constexpr size_t kMessageRation = size_t{1} << 20;

class MessageFilter {
 public:
  using Send = std::function<void(wire::LibraryMessage)>;

  explicit MessageFilter(Send send) : send_(std::move(send)) {}

  // False if it is refused. Open MPI then writes the message to the rank's stderr.
  bool add(wire::LibraryMessage message);

 private:
  Send send_;
  RepeatedMessages repeats_;
  size_t ration_ = kMessageRation;
  bool has_refused_ = false;
};

}  // namespace rankrun::job
