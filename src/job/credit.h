// Flow control for output. Each link may have one window of a job's output unanswered. A receiver answers
// only for what it has passed on, so a slow reader at the front end slows the ranks, and nothing piles up.
#pragma once

#include <cstdint>
#include <optional>
#include <utility>

#include "wire/messages.h"

namespace rankrun::job {

inline constexpr int64_t kOutputWindow = int64_t{256} << 10;

inline int64_t cost_of(const wire::Output& output) {
  constexpr int64_t kMessageOverhead = 256;
  return static_cast<int64_t>(output.bytes.size()) + kMessageOverhead;
}

// Any other message on credit only keeps its place in the queue.
inline int64_t cost_of(const wire::Message& message) {
  const auto* output = std::get_if<wire::Output>(&message);
  return output != nullptr ? cost_of(*output) : 0;
}

// The sender's side. It may overdraw by one message.
class Allowance {
 public:
  bool is_open() const { return left_ > 0; }
  void spend(int64_t cost) { left_ -= cost; }
  void add(const wire::Credit& credit) { left_ += static_cast<int64_t>(credit.amount); }

 private:
  int64_t left_ = kOutputWindow;
};

// The receiver's side. It answers in large pieces, so that a quiet job costs no message.
class CreditOwed {
 public:
  void add(int64_t cost) { owed_ += cost; }
  std::optional<wire::Credit> take_if_due() {
    if (owed_ < kOutputWindow / 2) return std::nullopt;
    return wire::Credit{static_cast<uint64_t>(std::exchange(owed_, 0))};
  }

 private:
  int64_t owed_ = 0;
};

}  // namespace rankrun::job
