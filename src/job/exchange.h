// Serves the calls that reach across jobs, except spawn: names, collectives, and fetches of another job's
// layout or data. There is one, at the root of the tree.
//
// TreeNode tells it of each job with add_job() and remove_job(), and offers it every message on its way up.
// Each plan::Call is answered once, now or later, by a plan::Return through `send`.
#pragma once

#include <functional>
#include <list>
#include <map>
#include <string>

#include "wire/messages.h"

namespace rankrun::job {

// The sender of a ModexRequest that the exchange makes for another job. No host has this id, so the reply
// travels all the way up.
inline constexpr HostId kExchangeHost = 0xffffff00;
inline constexpr size_t kMaxPublishedBytes = size_t{64} << 20;

class Exchange {
 public:
  using SendDown = std::function<void(wire::JobKey, wire::Message)>;

  explicit Exchange(SendDown send) : send_(std::move(send)) {}

  void add_job(wire::JobKey key, const Shared<plan::JobSpec>& spec) {
    jobs_.emplace(spec->id, KnownJob{key, spec});
  }
  // Its names go, and whoever waits for it is told.
  void remove_job(wire::JobKey key);
  // No call waits for them from now on.
  void note_deaths(const wire::RanksDied& deaths);
  // Returns whether the message was for the exchange.
  bool receive(wire::JobKey key, const wire::Message& message);

 private:
  struct KnownJob {
    wire::JobKey key;
    Shared<plan::JobSpec> spec;
    IdSet dead;
  };
  struct Caller {
    wire::JobKey key = 0;
    HostId host = 0;
    uint64_t request_id = 0;

    bool operator==(const Caller&) const = default;
  };
  struct Published {
    plan::NamedValue value;
    wire::JobKey key = 0;
    bool read_once = false;
  };
  // A host has a PMIx server for each launch, and each server calls once for all its members.
  using ServersByLaunch = std::map<std::string, IdSet>;
  struct Collective {
    ServersByLaunch awaited;
    std::vector<std::pair<Caller, std::string>> callers;  // each with its data
  };
  using CollectiveId = std::pair<std::string, std::vector<plan::Member>>;  // with its label

  struct Fetch {
    Caller caller;
    wire::JobKey target = 0;
    Rank rank = 0;
  };

  void answer(const Caller& caller, plan::Return result);
  void refuse(const Caller& caller, std::string reason) { answer(caller, {.failure = std::move(reason)}); }
  void publish(const Caller& caller, const plan::Call& call);
  bool look_up(const Caller& caller, const plan::Call& call);
  void give_up(const Caller& caller);
  bool leave_collective(const Caller& caller);
  void unpublish(const Caller& caller, const plan::Call& call);
  size_t forget(const std::function<bool(const Published&)>& is_unwanted);
  Result<IdSet> hosts_of(const plan::Member& member) const;
  Result<ServersByLaunch> servers_of(const std::vector<plan::Member>& members) const;
  std::string launch_of(wire::JobKey key) const;
  void join_collective(const Caller& caller, const plan::Call& call);
  void complete_if_all_came(const CollectiveId& id);
  plan::JobSpec description_of(const std::string& job) const;
  void describe(const Caller& caller, const plan::Call& call);
  void fetch(const Caller& caller, const plan::Call& call);

  SendDown send_;
  std::map<std::string, KnownJob> jobs_;
  std::map<std::string, Published> names_;
  size_t published_bytes_ = 0;
  std::list<std::pair<Caller, plan::Call>> lookups_;
  std::map<CollectiveId, Collective> collectives_;
  std::map<uint64_t, Fetch> fetches_;
  uint64_t last_number_ = 0;
};

}  // namespace rankrun::job
