// The Tree of a rankrun that runs under "rankctl pool": it borrows the pool's standing agents.
//
// connect() gets the pool's offer, and inventory() gives its hosts to plan the launch on. adopt() then takes
// that plan. From there on it is driven like any frontend::Tree: each job claims slots, and is moved onto the
// hosts that the pool's answer names.
//
// The pool listens on a local socket that RANKRUN_POOL names. Both ends check the other's user with the
// kernel, so the link's key need not be a secret.
#pragma once

#include <map>
#include <memory>

#include "cli/request.h"
#include "frontend/launch_plan.h"
#include "frontend/spawn_retries.h"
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

  // The hosts that the pool still has, or an error if there are none.
  Result<plan::Inventory> inventory() const;
  // Checks that the planned hosts are in the pool, and notes how freely the request lets its ranks be moved.
  Result<> adopt(const cli::Request& request, const frontend::LaunchPlan& plan);

  const job::HostNames& names() const override { return names_; }
  void place_first(wire::JobKey key, Shared<plan::JobSpec> spec, Events events, Placed done) override;
  void place_spawned(wire::JobKey key, plan::JobSpec spec, const std::vector<std::string>& hosts,
                     Placed done) override;
  void place_again(wire::JobKey key, Shared<plan::JobSpec> spec, Placed done) override;
  bool places_afresh() const override { return places_afresh_; }
  void cancel(const job::Cause& cause) override;
  void send(wire::Envelope envelope) override { link_.send(envelope); }
  void shut_down(const wire::Verdict& verdict) override;

 private:
  // What the first job will take.
  enum class Freedom : uint8_t {
    kAnySlots,
    kAnyHosts,    // with as many ranks on each as were planned
    kNamedHosts,  // exactly those of the plan
  };
  // What the pool's answer does to a job's layout.
  enum class Shape : uint8_t {
    kAsGranted,
    kOnOtherHosts,  // it stays, and only its hosts change
    kAsItIs,
  };

  struct Placing {
    plan::JobSpec spec;
    Placed done;
    Shape shape = Shape::kAsGranted;
    std::optional<plan::SlotClaim> spawn_claim;  // for asking again
  };

  static Freedom freedom_of(const cli::Request& request);
  plan::SlotClaim first_claim(const plan::Layout& layout, bool keeps_shape) const;

  void greet();
  void claim_as_planned(wire::JobKey key, plan::JobSpec spec, Placed done);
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
  bool places_afresh_ = false;
  plan::Layout planned_layout_;
  uint32_t slots_per_rank_ = 1;
  bool has_greeted_ = false;
  bool has_closed_ = false;
  std::vector<HostId> planned_hosts_;  // the pool's id of each host of the first job's plan
  IdSet permitted_hosts_;  // those of the pool that the command line leaves to the launch and its spawns
  IdSet spares_;
  IdSet granted_hosts_;
  Events events_;
  std::map<wire::JobKey, Placing> placing_;
  frontend::SpawnRetries retries_{loop_};
};

}  // namespace rankrun::pool
