// The PMI-1 and PMI-2 server for one job's ranks on one host. It owns no socket.
//
// Its owner passes each rank's bytes to receive(). The server answers through Listener::reply, at once if it
// can, and tells the Listener what the rank is doing. What needs other hosts leaves by fence_filled,
// group_barrier_filled or call, and comes back by complete_fence, complete_group_barrier or the call's
// `done`.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "plan/calls.h"
#include "pmi/request.h"
#include "pmi/store.h"

namespace rankrun::pmi {

inline constexpr size_t kMaxPutPerRank = size_t{16} << 20;
// Advertised to clients, which size their buffers by it; several break if it is raised.
inline constexpr size_t kAdvertisedValueSize = 1024;

// For a rank of MPICH that waits for one which has made no communicator.
Error explain_partial_session(Rank absent);

// A barrier of PMI 1.2, in which only some ranks take part. PMI-2's ring travels as one too.
struct GroupBarrier {
  std::string label;  // made from the client's tag, and never empty
  IdSet ranks;

  auto operator<=>(const GroupBarrier&) const = default;
};

class Server {
 public:
  class Listener {
   public:
    virtual ~Listener() = default;
    virtual void reply(Rank rank, std::string_view bytes) = 0;
    virtual void joined(Rank rank) = 0;
    // It has asked for the job's layout, as every MPI library does.
    virtual void asked_for_layout(Rank /*rank*/) {}
    virtual void entered_fence(Rank rank) = 0;
    // No two group barriers that are open here have the same `number`.
    virtual void entered_group_barrier(Rank /*rank*/, uint64_t /*number*/, const IdSet& /*ranks*/) {}
    virtual void left_group_barrier(Rank /*rank*/, uint64_t /*number*/) {}
    // For a PMI-2 node attribute, which any other rank on this host may put.
    virtual void awaits_attribute(Rank /*rank*/, bool /*is_waiting*/) {}
    virtual void call(plan::Call call, plan::OnReturn done) = 0;
    virtual void finalized(Rank rank) = 0;
    // Slurm's libpmi2 sends no code, and exits with it.
    virtual void aborted(Rank rank, std::optional<int> code, std::string_view message) = 0;
    // Every rank on this host is in the fence.
    virtual void fence_filled(std::string data) = 0;
    // Every member on this host is in it.
    virtual void group_barrier_filled(const GroupBarrier& barrier, std::string data) = 0;
    // A rank has asked for the host's topology. Answered by topology_found().
    virtual void find_topology() = 0;
  };

  Server(const plan::JobSpec& spec, HostId host, Listener& listener);

  std::string_view protocol_of(Rank rank) const { return clients_.at(rank).speaks_pmi2 ? "PMI-2" : "PMI-1"; }
  // An error is fatal to the job.
  Result<> receive(Rank rank, std::string_view bytes);
  // The rank's next bytes come from another program, which begins with its own init.
  void restart(Rank rank);
  // `data` is what every host gave to fence_filled, in any order.
  void complete_fence(std::string_view data);
  void complete_group_barrier(const GroupBarrier& barrier, std::string_view data);
  // Lists them in PMI_dead_processes, and lets barriers complete without them.
  void note_deaths(const IdSet& ranks);
  // The path of this host's topology as hwloc's XML, which saves each rank discovering it. It may be empty.
  void topology_found(const std::string& path);
  // In the job's first fence. MPICH puts an address as soon as a host's ranks have met.
  bool is_mpich_waiting_with_nothing_put() const;

 private:
  static constexpr std::string_view kRingLabel = "ring";  // those of clients begin with "tag"

  struct Client {
    Rank rank = 0;
    bool speaks_pmi2 = false;
    std::string unparsed;
    std::optional<std::string> fence_reply;  // while it waits in a fence
    std::optional<Request> awaited_attribute;
    std::optional<Request> awaited_topology;
    std::optional<Request> ring_request;  // while it waits in the ring
    plan::Call spawn;                     // the blocks so far
    size_t bytes_stored = 0;
  };
  struct OpenGroupBarrier {
    uint64_t number = 0;
    IdSet missing;  // of the members on this host
    std::string reply;
  };

  Result<> serve_pmi1(Client& client, const Request& request);
  Result<> serve_pmi1_init(Client& client, const Request& request);
  Result<> serve_barrier(Client& client, const Request& request);
  Result<> serve_name(Client& client, const Request& request);
  Result<> call_about_name(Client& client, std::string_view verb, std::string_view name,
                           std::string_view port, plan::OnReturn done);
  Result<> serve_spawn(Client& client, const Request& request);
  Result<> serve_pmi2(Client& client, const Request& request);
  Result<> serve_pmi2_attribute(Client& client, const Request& request);
  Result<> serve_pmi2_name(Client& client, const Request& request);
  Result<> serve_pmi2_spawn(Client& client, const Request& request, std::string_view message);
  void reply_pmi2_value(const Client& client, const Request& request, std::optional<std::string_view> value);

  // A rank's quota is for what the server holds on its behalf, and only for as long as it does.
  static size_t cost_of(std::string_view key, std::string_view value);
  static Result<> charge(Client& client, size_t cost);
  static void refund(Client& client, size_t cost);
  static Result<> charge_for_put(Client& client, const Store& store, std::string_view key,
                                 std::string_view value);
  Result<> put(Client& client, const Request& request);
  std::optional<std::string_view> get(const Client& client, std::string_view key);
  bool answer_plain_get(Rank rank, std::string_view bytes);
  Result<> check_not_left_out(std::string_view key) const;
  Result<> enter_fence(Client& client, std::string reply);
  void fill_fence_if_all_came();
  Result<> enter_group_barrier(Client& client, const GroupBarrier& barrier, std::string reply);
  static size_t cost_of(const GroupBarrier& barrier);
  Result<> enter_ring(Client& client, const Request& request);
  void complete_ring(std::string_view data);
  Result<> abort(const Client& client, const Request& request);

  const plan::JobSpec& spec_;
  Listener& listener_;
  size_t node_;  // this host's position among the job's
  IdSet local_ranks_;
  std::map<Rank, Client> clients_;
  std::string get_reply_;  // kept for its memory
  std::map<GroupBarrier, OpenGroupBarrier> group_barriers_;
  uint64_t last_barrier_number_ = 0;
  Store store_;
  Store node_attributes_;
  IdSet dead_;
  IdSet awaited_in_fence_;  // of the ranks here; empty once it is filled
  size_t in_ring_ = 0;
  uint64_t ring_number_ = 0;  // as a group barrier
  bool has_filled_a_fence_ = false;
  bool has_recent_mpich_ = false;
  bool knows_topology_ = false;
  bool has_offered_groups_ = false;
};

}  // namespace rankrun::pmi
