// A pool's dealings with its clients: it hands out slots in order of asking, and carries each job's messages
// between its client and the root of the tree. A client numbers its own jobs; on the tree they get other
// keys.
//
// The pool passes it every message from either side, and each client's end. It answers through Ports. A job
// begins with a plan::SlotClaim, which a wire::ClaimAnswer answers when its turn comes, and ends with a
// wire::Release.
#pragma once

#include <deque>
#include <functional>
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
  };

  PoolScheduler(std::vector<uint32_t> slots, Ports ports)
      : book_(std::move(slots)), ports_(std::move(ports)) {}

  // 0 for a host that has been lost.
  const std::vector<uint32_t>& slots() const { return book_.slots(); }
  // Before any client comes: `alias` is another name of `main`.
  void join_hosts(HostId alias, HostId main) { book_.join(alias, main); }
  void from_client(ClientId client, wire::Envelope envelope);
  // Its jobs are killed, and keep their slots until their processes have gone.
  void client_gone(ClientId client);
  void from_tree(wire::Envelope envelope);

 private:
  using ClientJob = std::pair<ClientId, wire::JobKey>;
  struct AdmittedJob {
    ClientJob owner;
    SlotBook::Shares shares;
    IdSet alive;  // hosts that have been told to start, and have not ended
    bool is_abandoned = false;
  };

  bool try_admitting(const ClientJob& owner, const plan::SlotClaim& claim);
  void admit_waiting();
  void abandon(wire::JobKey key);
  void release_if_ended(wire::JobKey key);
  void lose(const wire::HostLost& lost);

  SlotBook book_;
  Ports ports_;
  std::set<ClientId> clients_;  // that have claimed slots
  std::deque<std::pair<ClientJob, plan::SlotClaim>> waiting_;
  std::map<ClientJob, wire::JobKey> keys_;
  std::map<wire::JobKey, AdmittedJob> admitted_;
  wire::JobKey last_key_ = wire::kTree;
};

}  // namespace rankrun::job
