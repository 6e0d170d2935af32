// Reads the caller's stdin for ranks that cannot inherit it, no faster than they take it.
#pragma once

#include <functional>
#include <memory>
#include <semaphore>

#include "os/loop.h"
#include "wire/messages.h"

namespace rankrun::frontend {

// Never destroyed once started: its thread may be blocked in a read until the process ends.
class InputForwarder {
 public:
  using Send = std::function<void(wire::Input)>;
  using Failure = std::function<void(const Error&)>;

  InputForwarder(os::Loop& loop, Send send, Failure on_failure)
      : loop_(loop), send_(std::move(send)), on_failure_(std::move(on_failure)) {}

  Result<> start(const IdSet& hosts);
  void receive(const wire::InputTaken& taken);

 private:
  void read_pieces();

  os::Loop& loop_;
  Send send_;
  Failure on_failure_;
  IdSet hosts_;
  IdSet awaited_;
  bool is_wanted_ = false;
  std::binary_semaphore may_read_{1};
};

}  // namespace rankrun::frontend
