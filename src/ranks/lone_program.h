// Serves PMI to one program as a world of one rank, which has nothing to do with the job. It stands in for
// what an MPI library does by itself when it finds no launcher.
//
// It is given the program's connection, and answers from the loop until is_over().
#pragma once

#include "pmi/server.h"
#include "ranks/pmi_sockets.h"

namespace rankrun::ranks {

class LoneProgram final : private pmi::Server::Listener {
 public:
  // `id` must be unique on the host, since libraries name their shared memory by it.
  LoneProgram(os::Loop& loop, std::string id, os::Fd connection);

  bool is_over() const { return !socket_.is_connected(0); }

 private:
  bool receive(std::string_view bytes);

  void reply(Rank rank, std::string_view bytes) override { socket_.send(rank, bytes); }
  void joined(Rank /*rank*/) override {}
  void entered_fence(Rank /*rank*/) override {}
  void call(plan::Call call, plan::OnReturn done) override;
  void finalized(Rank /*rank*/) override {}
  void aborted(Rank rank, std::optional<int> /*code*/, std::string_view /*message*/) override {
    socket_.hang_up(rank);
  }
  void fence_filled(std::string data) override { server_.complete_fence(data); }
  void group_barrier_filled(const pmi::GroupBarrier& barrier, std::string data) override;
  void find_topology() override { server_.topology_found(""); }

  plan::JobSpec spec_;
  pmi::Server server_;
  PmiSockets socket_;
};

}  // namespace rankrun::ranks
