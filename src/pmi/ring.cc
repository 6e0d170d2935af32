// PMI-2's ring, an addition of Slurm's: every rank gives a value, and gets those of its two neighbours. The
// ring goes through the hosts in order, and through each host's ranks in order. So a host tells the others
// only the values at its two ends.
#include "base/text.h"
#include "pmi/server.h"

namespace rankrun::pmi {
namespace {

std::string left_end_key(size_t node) { return format("left {}", node); }
std::string right_end_key(size_t node) { return format("right {}", node); }

}  // namespace

Result<> Server::enter_ring(Client& client, const Request& request) {
  RANKRUN_TRY(request.require("ring-left"));
  RANKRUN_TRY(request.require("ring-right"));
  if (client.ring_request) return fail("it entered a PMI ring while it was waiting in one");
  client.ring_request = request;
  if (in_ring_ == 0) ring_number_ = ++last_barrier_number_;
  ++in_ring_;
  const IdSet everyone = IdSet::between(0, spec_.layout.size());
  listener_.entered_group_barrier(client.rank, ring_number_, everyone);
  if (in_ring_ < clients_.size()) return {};

  Store ends;
  ends.put(left_end_key(node_), *clients_.begin()->second.ring_request->find("ring-left"));
  ends.put(right_end_key(node_), *clients_.rbegin()->second.ring_request->find("ring-right"));
  listener_.group_barrier_filled({std::string(kRingLabel), everyone}, ends.news());
  return {};
}

void Server::complete_ring(std::string_view data) {
  if (in_ring_ < clients_.size()) return;
  in_ring_ = 0;
  std::vector<Request> requests;  // by local rank
  requests.reserve(clients_.size());
  for (auto& [rank, client] : clients_) {
    requests.push_back(std::move(*client.ring_request));
    client.ring_request.reset();
  }

  const std::vector<IdSet> nodes = spec_.layout.ranks_by_node();
  size_t ranks_before = 0;
  for (size_t node = 0; node < node_; ++node) ranks_before += nodes[node].size();
  Store ends;
  ends.merge(data);
  const auto from_previous_host = ends.get(right_end_key((node_ + nodes.size() - 1) % nodes.size()));
  const auto from_next_host = ends.get(left_end_key((node_ + 1) % nodes.size()));

  for (const Rank rank : local_ranks_.ids()) {
    const size_t place = local_ranks_.position(rank);
    const auto left = place == 0 ? from_previous_host : requests[place - 1].find("ring-right");
    const auto right = place + 1 == requests.size() ? from_next_host : requests[place + 1].find("ring-left");
    listener_.left_group_barrier(rank, ring_number_);
    listener_.reply(rank,
                    pmi2_response(requests[place], {{"rc", "0"},
                                                    {"ring-count", std::to_string(ranks_before + place)},
                                                    {"ring-left", left.value_or("")},
                                                    {"ring-right", right.value_or("")}}));
  }
}

}  // namespace rankrun::pmi
