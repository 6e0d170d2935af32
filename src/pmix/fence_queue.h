// One host's PMIx fences among one set of ranks. The tree tells fences apart by their ranks, so they go
// through it one at a time. The queue also lets a fence that has a timeout be taken back.
//
// ServedJob calls enter() when the members on this host have all arrived, give_up() if that fence's time runs
// out, and receive() with each exchange that the tree completes. The queue gives this host's part of an
// exchange to `send`, and answers each fence once, through its `done`.
//
// What has been sent cannot be recalled. So if any host's fence has a timeout, a second exchange follows the
// one with the data, and in it each host says whether it is still waiting. If one is not, the others send
// their data again, and wait for that host's next fence. Without a timeout there is only the first exchange.
#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <optional>
#include <string>

namespace rankrun::pmix {

class FenceQueue {
 public:
  using Send = std::function<void(std::string part)>;
  // Gets every host's data, or none if the fence was given up.
  using Done = std::function<void(std::optional<std::string> data)>;

  explicit FenceQueue(Send send) : send_(std::move(send)) {}

  // `id` names the fence to give_up().
  void enter(uint64_t id, std::string data, bool has_timeout, Done done);
  // If this host has just said that it is still waiting, the fence may yet succeed.
  void give_up(uint64_t id);
  // `parts` are those of all hosts, one after another.
  void receive(std::string_view parts);
  // Gives up every fence at once, because the job has ended.
  void abandon();
  bool is_idle() const { return stage_ == Stage::kIdle; }

 private:
  enum class Stage : uint8_t { kIdle, kExchanging, kConfirming };
  struct Fence {
    uint64_t id = 0;
    std::string data;
    bool has_timeout = false;
    bool is_overdue = false;
    Done done;
  };

  void begin_next();
  void finish_first(std::optional<std::string> data);

  Send send_;
  Stage stage_ = Stage::kIdle;
  std::deque<Fence> fences_;   // that are not answered yet
  bool is_withdrawn_ = false;  // the fence whose data is in the tree has been given up
  std::string gathered_;       // while it is being confirmed
};

}  // namespace rankrun::pmix
