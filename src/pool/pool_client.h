// A pool's standing agents, as a rankrun under "rankctl pool" uses them.
//
// The pool listens on a local socket that RANKRUN_POOL names. Both ends check the other's user with the
// kernel, so the link's key need not be a secret. The pool speaks first, with its hosts.
#pragma once

#include <map>
#include <memory>

#include "cli/request.h"
#include "frontend/launch_plan.h"
#include "frontend/tree.h"
#include "links/link.h"

namespace rankrun::pool {

// It depends on the version, so that programs of different versions cannot misread each other.
std::string pool_link_key();

class PoolClient final : public frontend::Tree {
 public:
  // Runs the loop until the pool has described itself.
  static Result<std::unique_ptr<PoolClient>> connect(os::Loop& loop, std::string_view name);
  PoolClient(os::Loop& loop, os::Fd socket);

  // Makes a request be planned on the pool's hosts, and notes how freely its ranks may then be moved.
  Result<> confine(cli::Request& request);
  // The names that the plan's host ids stand for.
  Result<> adopt(const job::HostNames& planned);

  const job::HostNames& names() const override { return names_; }
  void place_first(wire::JobKey key, Shared<plan::JobSpec> spec, Events events, Placed done) override;
  void place_spawned(wire::JobKey key, plan::JobSpec spec, const std::vector<std::string>& hosts,
                     Placed done) override;
  void cancel(const job::Cause& cause) override;
  void send(wire::Envelope envelope) override { link_.send(envelope); }
  void shut_down() override;

 private:
  enum class Freedom : uint8_t { kAnySlots, kAnyHosts, kNamedHosts };
  struct Placing {
    plan::JobSpec spec;
    Placed done;
    bool keeps_shape = false;  // the layout stays, and only its hosts change
  };

  void receive(wire::Envelope envelope);
  void on_claim_answer(wire::JobKey key, const wire::ClaimAnswer& granted);
  void on_closed();
  void refuse(Placed done, const Error& error);

  os::Loop& loop_;
  links::Link link_;
  std::optional<wire::PoolOffer> offer_;
  job::HostNames names_{{}};
  Freedom freedom_ = Freedom::kAnySlots;
  bool oversubscribes_ = false;
  bool spreads_ = false;
  uint32_t slots_per_rank_ = 1;
  std::vector<HostId> planned_hosts_;
  IdSet granted_hosts_;
  Events events_;
  std::map<wire::JobKey, Placing> placing_;
};

}  // namespace rankrun::pool
