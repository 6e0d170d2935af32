// Asks a pool's hosts for their cores and GPUs, by a job that starts no ranks. That takes some 40 ms, so it
// is done once, and only when a job or rankctl needs to know.
#pragma once

#include <functional>
#include <map>
#include <vector>

#include "frontend/tree.h"
#include "os/loop.h"
#include "plan/inventory.h"

namespace rankrun::pool {

class HardwareSurvey {
 public:
  using Found = std::map<HostId, plan::SlotHardware>;
  using Done = std::function<void(const Found&, const IdSet& silent)>;

  // `slots` is the pool's count for each host. A host that does not answer within `patience` is left out.
  HardwareSurvey(os::Loop& loop, frontend::Tree& tree, const std::vector<uint32_t>& slots, Duration patience,
                 Done on_done)
      : tree_(tree),
        slots_(slots),
        patience_(patience),
        on_done_(std::move(on_done)),
        deadline_(loop, [this] { finish(); }) {}

  // Only the first call does anything.
  void start(const plan::Inventory& inventory, const Environment& environment);
  // Every message from the tree.
  void receive(const wire::Envelope& envelope);
  bool is_done() const { return is_done_; }

 private:
  void finish();

  frontend::Tree& tree_;
  const std::vector<uint32_t>& slots_;
  Duration patience_;
  Done on_done_;
  os::Timer deadline_;
  IdSet awaited_;
  Found found_;
  bool is_done_ = false;
};

}  // namespace rankrun::pool
