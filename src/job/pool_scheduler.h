// A pool's dealings with its clients: it hands out slots and GPUs, and carries each job's messages between
// its client and the root of the tree. A client numbers its own jobs; on the tree they get other keys.
//
// The pool passes it every message from either side, and each client's end. It answers through Ports. A job
// begins with a plan::SlotClaim, which a wire::ClaimAnswer answers when its turn comes, and ends with a
// wire::Release.
//
// Claims are tried in the order of asking, and one that fits passes those that do not. Nobody knows how long
// a job will run, so starving is bounded by a count: once later jobs have taken eight times the slots of a
// claim's hosts, whatever comes free there is kept for it.
#pragma once

#include <functional>
#include <limits>
#include <list>
#include <map>
#include <set>

#include "job/slot_book.h"
#include "wire/messages.h"

namespace rankrun::job {

class PoolScheduler {
 public:
  using ClientId = uint64_t;

  struct Ports {
    std::function<void(ClientId, wire::Envelope)> to_client;
    std::function<void(wire::Envelope)> to_tree;
    // A claim needs to know the hosts' GPUs or cores. The answer is hardware_found(), later. If it is empty,
    // a slot is one CPU.
    std::function<void()> find_hardware = {};
    std::function<Instant()> now = [] { return Instant(); };
  };

  PoolScheduler(std::vector<uint32_t> slots, Ports ports)
      : book_(std::move(slots)), ports_(std::move(ports)) {}

  // 0 for a host that has been lost.
  const std::vector<uint32_t>& slots() const { return book_.slots(); }
  // Before any client comes: `alias` is another name of `main`.
  void join_hosts(HostId alias, HostId main) { book_.join(alias, main); }
  void hardware_found(const std::map<HostId, plan::SlotHardware>& hosts);

  void from_client(ClientId client, wire::Envelope envelope);
  // Its jobs are killed, and keep their slots until their processes have gone.
  void client_gone(ClientId client);
  void from_tree(wire::Envelope envelope);

  wire::PoolView view() const;

 private:
  using ClientJob = std::pair<ClientId, wire::JobKey>;

  struct WaitingJob {
    ClientJob owner;
    plan::SlotClaim claim;
    Instant since{};
    IdSet hosts;              // that it could use
    int64_t patience = 0;     // slots that later jobs may yet take there
    bool is_checked = false;  // it would fit in the empty pool
  };

  struct AdmittedJob {
    ClientJob owner;
    SlotBook::Shares shares;  // that it still holds
    wire::PoolView::Job summary;
    Instant since{};
    IdSet alive;  // hosts that have been told to start, and have not ended
    bool is_abandoned = false;
  };

  void enqueue(const ClientJob& owner, plan::SlotClaim claim);
  bool needs_hardware(const plan::SlotClaim& claim) const;
  void admit_waiting();
  void reserve_if_overdue(const WaitingJob& job, SlotBook::Reserved& reserved) const;
  // Returns whether the claim has been answered, either way.
  bool try_admitting(std::list<WaitingJob>::iterator job, const SlotBook::Reserved& reserved);
  void admit(std::list<WaitingJob>::iterator job, const SlotBook::Shares& shares);
  void refuse(const ClientJob& owner, Error reason);
  void explain_wait(const ClientJob& owner);
  void free_slots(AdmittedJob& job, const IdSet& hosts);
  void abandon(wire::JobKey key);
  void release_if_ended(wire::JobKey key);
  void tell_clients(const wire::Message& news);
  void lose(const wire::HostLost& lost);

  SlotBook book_;
  Ports ports_;
  bool knows_hardware_ = false;
  std::set<ClientId> clients_;  // that have been in touch
  std::list<WaitingJob> waiting_;
  std::map<ClientJob, wire::JobKey> keys_;
  std::map<wire::JobKey, AdmittedJob> admitted_;
  wire::JobKey last_key_ = wire::kTree;
};

// For the pool's own use: no client's job gets it.
inline constexpr wire::JobKey kPoolsOwnJob = std::numeric_limits<wire::JobKey>::max();

}  // namespace rankrun::job
