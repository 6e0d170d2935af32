// The Tree of a launch in a pool: it borrows the pool's standing agents.
//
// The launch is planned on PoolLink::inventory(), and adopt() takes that plan. From there on it is driven
// like any frontend::Tree: each job claims slots, and is moved onto the hosts that the pool's answer names.
#pragma once

#include <map>
#include <memory>

#include "cli/request.h"
#include "frontend/launch_plan.h"
#include "frontend/spawn_retries.h"
#include "frontend/tree.h"
#include "pool/pool_link.h"

namespace rankrun::pool {

class PoolClient final : public frontend::Tree, private PoolLink::Member {
 public:
  // `on_dequeued` is called once, when the first job's wait is over for whatever reason.
  PoolClient(os::Loop& loop, std::shared_ptr<PoolLink> link, os::Task on_dequeued = {});
  PoolClient(const PoolClient&) = delete;
  PoolClient& operator=(const PoolClient&) = delete;
  ~PoolClient() override { link_->detach(*this); }

  // Checks that the planned hosts are in the pool, and notes how freely the request lets its ranks be moved.
  Result<> adopt(const cli::Request& request, const frontend::LaunchPlan& plan);

  // After adopt(): whether the pool has the slots that the job needs, as far as can be told without asking
  // it.
  Result<> check_fit(const plan::JobSpec& spec) const;

  const job::HostNames& names() const override { return names_; }
  void place_first(wire::JobKey key, Shared<plan::JobSpec> spec, Events events, Placed done) override;
  void place_spawned(wire::JobKey key, plan::JobSpec spec, const std::vector<std::string>& hosts,
                     Placed done) override;
  void place_again(wire::JobKey key, Shared<plan::JobSpec> spec, Placed done) override;
  bool places_afresh() const override { return places_afresh_; }
  void cancel(const job::Cause& cause) override;
  bool is_shared() const override { return true; }
  void send(wire::Envelope envelope) override { link_->send(*this, std::move(envelope)); }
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
  plan::SlotClaim first_claim(const plan::Layout& layout, bool is_shaped) const;

  // Says what each rank needs, and whose claim it is.
  void complete(plan::SlotClaim& claim, const plan::JobSpec& spec) const;
  void end_wait();
  size_t usable_slots() const;
  bool keeps_shape(const plan::JobSpec& spec) const;
  void claim_as_planned(wire::JobKey key, plan::JobSpec spec, Placed done);
  void receive(wire::Envelope envelope) override;
  void on_claim_answer(wire::JobKey key, const wire::ClaimAnswer& granted);
  void on_pool_ended() override;
  void refuse(Placed done, const Error& error);

  os::Loop& loop_;
  std::shared_ptr<PoolLink> link_;
  const wire::PoolOffer& offer_;
  const job::HostNames& names_;
  os::Task on_dequeued_;
  std::string name_;
  std::optional<Duration> queue_timeout_;
  bool is_in_sweep_ = false;
  Freedom freedom_ = Freedom::kAnySlots;
  bool oversubscribes_ = false;
  bool spreads_ = false;
  bool places_afresh_ = false;
  plan::Layout planned_layout_;

  std::vector<HostId> planned_hosts_;  // the pool's id of each host of the first job's plan
  IdSet permitted_hosts_;  // those of the pool that the command line leaves to the launch and its spawns
  IdSet spares_;
  IdSet granted_hosts_;
  Events events_;
  std::map<wire::JobKey, Placing> placing_;
  frontend::SpawnRetries retries_{loop_};
  // While the first job waits.
  os::Timer long_wait_;
  os::Timer queue_deadline_;
};

}  // namespace rankrun::pool
