// A connection to a pool. A rankrun has one for its one launch, and a sweep has one for all of its launches.
//
// The pool listens on a local socket that RANKRUN_POOL names. Both ends check the other's user with the
// kernel, so the link's key need not be a secret.
//
// Each launch attaches a Member, and numbers its jobs as it likes. On the link they get other keys.
#pragma once

#include <map>
#include <memory>
#include <optional>

#include "job/host_names.h"
#include "links/link.h"
#include "plan/inventory.h"

namespace rankrun::pool {

// After this long a wait, a job says what it is waiting for.
inline constexpr Duration kLongWait = std::chrono::seconds(5);

Error explain_queue_timeout(Duration limit);

// It depends on the version, so that programs of different versions cannot misread each other.
std::string pool_link_key();

class PoolLink {
 public:
  class Member {
   public:
    virtual ~Member() = default;
    // A message for one of its jobs, or the loss of a host.
    virtual void receive(wire::Envelope envelope) = 0;
    virtual void on_pool_ended() = 0;
  };

  // Runs the loop until the pool has described itself. A pool that is short of descriptors answers only once
  // other jobs have left.
  static Result<std::shared_ptr<PoolLink>> connect(os::Loop& loop, std::string_view name,
                                                   std::optional<Duration> queue_timeout = {});
  PoolLink(os::Loop& loop, os::Fd socket);

  // The hosts that the pool still has, or an error if there are none.
  Result<plan::Inventory> inventory() const;
  const wire::PoolOffer& offer() const { return offer_; }
  const job::HostNames& names() const { return names_; }
  bool has_ended() const { return has_ended_; }

  // Whether a scheduler has sent TERM to the processes of any of these hosts, at that moment or later.
  bool was_terminated_since(const IdSet& hosts, Instant moment) const;

  void attach(Member& member) { members_.try_emplace(&member); }
  void send(Member& member, wire::Envelope envelope);
  // Releases the jobs that it still has. It gets no further call.
  void detach(Member& member);
  // The pool takes that for the end of all its jobs.
  void close() { link_.close(); }

 private:
  void greet();
  void receive(wire::Envelope envelope);
  void on_closed();
  void tell_all(const std::function<void(Member&)>& tell);

  os::Loop& loop_;
  links::Link link_;
  wire::PoolOffer offer_;
  job::HostNames names_{{}};
  bool has_greeted_ = false;
  bool has_offer_ = false;
  bool has_ended_ = false;
  std::map<Member*, std::map<wire::JobKey, wire::JobKey>>
      members_;  // with the link's key for each of their own
  std::map<wire::JobKey, std::pair<Member*, wire::JobKey>> owners_;  // by the link's key
  std::map<HostId, Instant> terminated_at_;
  wire::JobKey last_key_ = wire::kTree;
};

}  // namespace rankrun::pool
