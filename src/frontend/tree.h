// The agents that a launch runs on: its own (OwnTree), or a pool's (pool::PoolClient).
//
// The launch calls place_first() once, place_spawned() for each spawn, and place_again() for each restart.
// When `done` has given a job's final spec, the job's messages go down through send() and come up through
// Events::message; a wire::Release frees its slots. The launch ends with shut_down(), which Events::down
// answers.
#pragma once

#include <functional>
#include <optional>

#include "cli/request.h"
#include "job/exit_rule.h"
#include "job/moved_job.h"
#include "os/loop.h"
#include "wire/messages.h"

namespace rankrun::frontend {

class Tree {
 public:
  struct Events {
    std::function<void(wire::Envelope)> message;  // a job's, or the loss of a host
    std::function<void(const Error&)> say;
    std::function<void(const std::string&)> waiting;
    std::function<void(const std::string&)> log;
    os::Task down;
    std::function<void(std::string)> print;  // for stdout: what a starter's command printed
  };
  // The cause's text has been said already.
  using Placed = std::function<void(tl::expected<Shared<plan::JobSpec>, job::Cause>)>;

  virtual ~Tree() = default;

  // Of every host that a job may get, by id.
  virtual const job::HostNames& names() const = 0;
  // Makes further hosts known, for a spawn. By default none can be added, and a spawn that names one fails.
  virtual Result<> add_hosts(const std::vector<plan::Host>& /*hosts*/) { return {}; }
  // Each gets agents and slots for a job, and gives its spec with the final layout.
  virtual void place_first(wire::JobKey key, Shared<plan::JobSpec> spec, Events events, Placed done) = 0;
  // `hosts` has a list, or nothing, for each program.
  virtual void place_spawned(wire::JobKey key, plan::JobSpec spec, const std::vector<std::string>& hosts,
                             Placed done) = 0;
  // For a job whose layout has the tree's own host ids. A host that can no longer be had is told as a
  // HostLost first.
  virtual void place_again(wire::JobKey key, Shared<plan::JobSpec> spec, Placed done) = 0;
  // Whether place_again() finds hosts by itself, whatever the layout says.
  virtual bool places_afresh() const { return false; }
  // Whether other launches use it too, so that a job may have to wait for them.
  virtual bool is_shared() const { return false; }
  // Gives up whatever is being placed.
  virtual void cancel(const job::Cause& cause) = 0;

  // Never calls back before it returns.
  virtual void send(wire::Envelope envelope) = 0;
  virtual void shut_down(const wire::Verdict& verdict) = 0;
};

// Its programs with their arguments, as a user would type them.
std::string command_of(const plan::JobSpec& spec);

// For an alias, the host that runs its ranks.
std::optional<HostId> host_named(const std::string& name, const job::HostNames& names);
// Whether it asks for ranks to be dealt over the hosts, which then holds for its spawns too.
bool spreads_ranks(const cli::Request& request);
// A request for each program of a spawn, on the hosts that it names or else on any that are `permitted`.
Result<plan::SlotClaim> claim_of_spawn(const plan::JobSpec& spec, const std::vector<std::string>& hosts,
                                       const job::HostNames& names, const IdSet& permitted);

plan::Layout layout_of(const std::vector<plan::SlotShare>& shares);

}  // namespace rankrun::frontend
