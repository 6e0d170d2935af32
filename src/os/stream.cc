#include "os/stream.h"

namespace rankrun::os {

Stream::Stream(Loop& loop, Fd fd, Task on_readable, Task on_sent)
    : on_sent_(std::move(on_sent)), watch_(loop, std::move(fd), std::move(on_readable), [this] {
        flush();
        if (!has_unsent() && on_sent_) on_sent_();
      }) {}

void Stream::write(std::string_view bytes) {
  if (!is_open() || write_error_ != 0 || bytes.empty()) return;
  if (!has_unsent()) {
    const Transfer sent = write_some(watch_.fd(), bytes);
    write_error_ = sent.error;
    if (sent.error != 0 || sent.size == bytes.size()) return;
    bytes.remove_prefix(sent.size);
    watch_.want_write(true);
  }
  unsent_ += bytes;
}

void Stream::flush() {
  const Transfer sent = write_some(watch_.fd(), std::string_view(unsent_).substr(sent_));
  write_error_ = sent.error;
  sent_ = sent.error != 0 ? unsent_.size() : sent_ + sent.size;
  if (sent_ >= unsent_.size() / 2) {
    unsent_.erase(0, sent_);
    sent_ = 0;
  }
  watch_.want_write(has_unsent());
}

Fd Stream::release() {
  unsent_.clear();
  sent_ = 0;
  return watch_.release();
}

}  // namespace rankrun::os
