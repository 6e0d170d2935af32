#include "pmix/fence_queue.h"

#include <algorithm>
#include <utility>

namespace rankrun::pmix {
namespace {

// A part is a flag, the size of its data, and the data. In the first exchange the flag means "I have a
// timeout", and in the second "I have given up".
std::string make_part(bool flag, std::string_view data) {
  const uint64_t size = data.size();
  std::string part(1, flag ? '1' : '0');
  part.append(reinterpret_cast<const char*>(&size), sizeof size).append(data);
  return part;
}

struct JoinedParts {
  bool has_flag = false;  // in any
  std::string data;
};

JoinedParts join_parts(std::string_view parts) {
  JoinedParts joined;
  uint64_t size = 0;
  while (parts.size() > sizeof size) {
    joined.has_flag |= parts.front() == '1';
    parts.copy(reinterpret_cast<char*>(&size), sizeof size, 1);
    parts.remove_prefix(1 + sizeof size);
    const std::string_view data = parts.substr(0, size);
    joined.data += data;
    parts.remove_prefix(data.size());
  }
  return joined;
}

}  // namespace

void FenceQueue::enter(uint64_t id, std::string data, bool has_timeout, Done done) {
  fences_.push_back({.id = id, .data = std::move(data), .has_timeout = has_timeout, .done = std::move(done)});
  if (is_idle()) begin_next();
}

void FenceQueue::begin_next() {
  is_withdrawn_ = false;
  stage_ = fences_.empty() ? Stage::kIdle : Stage::kExchanging;
  if (!fences_.empty()) send_(make_part(fences_.front().has_timeout, fences_.front().data));
}

void FenceQueue::give_up(uint64_t id) {
  const auto fence = std::ranges::find(fences_, id, &Fence::id);
  if (fence == fences_.end()) return;
  const bool is_in_tree = fence == fences_.begin() && !is_withdrawn_;
  if (is_in_tree && stage_ == Stage::kConfirming) {
    fence->is_overdue = true;
    return;
  }
  is_withdrawn_ |= is_in_tree;
  const Done done = std::move(fence->done);
  fences_.erase(fence);
  done(std::nullopt);
}

void FenceQueue::receive(std::string_view parts) {
  if (is_idle()) return;
  JoinedParts joined = join_parts(parts);
  if (stage_ == Stage::kExchanging && joined.has_flag) {
    gathered_ = std::move(joined.data);
    stage_ = Stage::kConfirming;
    send_(make_part(is_withdrawn_, {}));
    return;
  }
  std::string data = stage_ == Stage::kExchanging ? std::move(joined.data) : std::exchange(gathered_, {});
  if (!is_withdrawn_ && !joined.has_flag) {
    finish_first(std::move(data));
  } else if (!is_withdrawn_ && fences_.front().is_overdue) {
    finish_first(std::nullopt);
  }
  begin_next();
}

void FenceQueue::finish_first(std::optional<std::string> data) {
  const Done done = std::move(fences_.front().done);
  fences_.pop_front();
  done(std::move(data));
}

void FenceQueue::abandon() {
  while (!fences_.empty()) finish_first(std::nullopt);
  stage_ = Stage::kIdle;
}

}  // namespace rankrun::pmix
