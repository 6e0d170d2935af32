// The one rule for waits: a rank is stranded if it waits for one that has gone without doing its part. A
// WaitBook applies the rule for the ranks of one job on one host.
//
// HostJob tells it when a rank begins or ends a wait and when a rank exits, hands it the messages of other
// hosts' books, and calls review() every kWaitReviewInterval for as long as that returns true. It answers
// through its Callbacks.
//
// A barrier: the book counts each rank's entries, so it knows the first round that a gone rank has missed.
// A round that is still open at a review is announced to the members' hosts (RoundAwaited). A host where a
// member has missed it, or does so later, tells them all (RoundMissed). So an exit alone costs no message.
// Counts do not depend on the order of events: a rank may pass a round and exit before its peers hear that
// the round is complete.
//
// A value: the request for another host's value is its announcement, and the reply tells of the exit.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <vector>

#include "wire/messages.h"

namespace rankrun::job {

inline constexpr Duration kWaitReviewInterval{100};

// A rank may have several waits at once, from threads or from calls that do not block.
struct WaitId {
  enum class Kind : uint8_t { kInit, kPmiFence, kPmiGroup, kPmiAttribute, kPmix };
  Rank rank = 0;
  Kind kind = Kind::kInit;
  uint64_t number = 0;  // among the rank's open waits of this kind

  auto operator<=>(const WaitId&) const = default;
};

class WaitBook {
 public:
  struct Callbacks {
    std::function<void(wire::Message)> send;
    std::function<void(Rank waiter, const wire::GoneRank& gone)> stranded;
  };

  WaitBook(const plan::Layout& layout, HostId host, Callbacks callbacks)
      : layout_(layout), host_(host), callbacks_(std::move(callbacks)) {}

  // ---- What the ranks here do ----

  void joined(Rank rank) { joined_.add(rank); }
  // A barrier with no ranks is one whose members are not known. It never strands.
  void enter_barrier(const WaitId& id, const wire::Barrier& barrier);
  // Any one of `owners` can end it. With a `timeout`, the library will end it in any case.
  void await_value(const WaitId& id, IdSet owners, std::optional<Duration> timeout);
  void end_wait(const WaitId& id);
  // The wait has failed, so the rank's entry does not count.
  void withdraw(const WaitId& id);
  void end_waits_of(Rank rank);
  // Its PMIx values can be read from now on, even after its exit.
  void committed(Rank rank);
  void exited(Rank rank, int pid);

  // Init is not counted as one.
  bool is_in_barrier(Rank rank) const;

  // ---- What other hosts say ----

  void receive(const wire::RoundAwaited& awaited);
  void receive(const wire::RoundMissed& missed);
  void receive(const wire::FinishedHostsLost& lost);
  // These return whether the message is dealt with. If not, it is for the PMIx server.
  bool intercept(const wire::ModexRequest& request);
  bool intercept(const wire::ModexReply& reply);

  // Returns whether another review is needed, even if no wait begins meanwhile.
  bool review();

 private:
  struct BarrierState {
    std::map<Rank, uint32_t> entries;         // of the ranks here
    uint32_t entered_round = 0;               // the latest that a rank here has entered
    uint32_t awaited_round = 0;               // the latest that any host has announced
    std::optional<wire::RoundMissed> missed;  // the earliest that is known
    bool is_missed_untold = false;            // it was found here, and no other host has been told
  };
  using Barriers = std::map<wire::Barrier, BarrierState>;
  struct ValueWait {
    IdSet owners;
    std::optional<Duration> timeout;
    Duration since_owners_left{};  // counted in reviews, so that a suspension adds nothing
  };

  Barriers::value_type& find_or_add(const wire::Barrier& barrier);
  void note_absence(const wire::Barrier& barrier, BarrierState& state, Rank rank);
  void act_on_absence(BarrierState& state);
  void check_for_lost(Rank waiter, const IdSet& awaited);
  Duration patience_for(const ValueWait& wait) const;
  wire::GoneRank describe(Rank rank, wire::GoneRank::Before before) const;
  void refuse(const wire::ModexRequest& request);

  const plan::Layout& layout_;
  HostId host_;
  Callbacks callbacks_;
  Barriers barriers_;
  std::map<WaitId, Barriers::value_type*> barrier_waits_;
  std::map<WaitId, ValueWait> value_waits_;
  IdSet joined_;
  IdSet committed_;
  IdSet lost_;                // ranks of other hosts, whose books can no longer answer
  std::map<Rank, int> gone_;  // with the pid
  std::map<Rank, std::vector<wire::ModexRequest>> early_requests_;  // for ranks that have yet to commit
};

}  // namespace rankrun::job
