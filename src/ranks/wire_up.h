// Serves PMI-1, PMI-2 and PMIx to one job's ranks on this host, all at once, and tells the job what they do.
#pragma once

#include <memory>
#include <string>

#include "job/host_job.h"
#include "pmi/server.h"
#include "pmix/service.h"
#include "ranks/job_files.h"
#include "ranks/pmi_ports.h"
#include "ranks/pmi_sockets.h"
#include "ranks/rank_output.h"

namespace rankrun::ranks {

class WireUp final : private pmi::Server::Listener, private pmix::Service::Listener {
 public:
  WireUp(os::Loop& loop, const plan::JobSpec& spec, const plan::HostFacts& host, job::HostJob& job,
         JobFiles& files, RankOutput& output, pmix::Servers& pmix_servers, pmix::ServerSettings pmix_settings,
         std::vector<IdSet> rank_cpus);

  void add_variables(Environment& environment, Rank rank) const { pmix_.add_variables(environment, rank); }
  // `socket` is the rank's PMI connection, or its port if the job has_pmi_ports().
  void connect(Rank rank, os::Fd socket);
  // Delivers all that the rank said before it exited.
  void disconnect(Rank rank);
  void after_last_messages(os::Task task) { pmix_.after_last_messages(std::move(task)); }
  void receive(const job::WireUpMessage& message);
  const pmi::Server& pmi_server() const { return pmi_; }
  // The process that has joined the job for a rank, whose own process may be a script.
  pid_t program_of(pid_t rank_pid) const;

 private:
  struct OpenCall {
    plan::OnReturn done;
    std::unique_ptr<os::Timer> deadline;
  };

  void take_fence_piece(const wire::Fence& fence);
  void finish_call(const plan::Return& result);
  pid_t find_program(Rank rank);
  void record_segments();
  void review_waits_soon();
  void review_waits();

  void reply(Rank rank, std::string_view bytes) override { sockets_.send(rank, bytes); }
  void joined(Rank rank) override;
  void asked_for_layout(Rank rank) override;
  void entered_fence(Rank rank) override;
  void entered_group_barrier(Rank rank, uint64_t number, const IdSet& ranks) override;
  void left_group_barrier(Rank rank, uint64_t number) override;
  void awaits_attribute(Rank rank, bool is_waiting) override;
  void call(plan::Call call, plan::OnReturn done) override;
  void finalized(Rank rank) override;
  void aborted(Rank rank, std::optional<int> code, std::string_view message) override;
  void fence_filled(std::string data) override;
  void group_barrier_filled(const pmi::GroupBarrier& barrier, std::string data) override;
  void find_topology() override;

  void pmix_joined(Rank rank) override;
  void pmix_observed(const pmix::ClientEvent& event) override;
  void pmix_finalized(Rank rank) override { job_.finalized(rank); }
  void pmix_aborted(Rank rank, int code, const std::string& message) override {
    job_.aborted(rank, code, message);
  }
  void pmix_log(wire::LibraryMessage message) override { output_.add_message(std::move(message)); }
  void pmix_fence(const IdSet& ranks, std::string data) override;
  void pmix_fetch(Rank rank, uint64_t request_id) override;
  void pmix_call(plan::Call asked, plan::OnReturn done) override { call(std::move(asked), std::move(done)); }
  void pmix_failed(const Error& error) override { job_.failed(std::nullopt, error); }

  void pmix_paths(plan::OnPaths done) override { files_.request(std::move(done)); }

  os::Loop& loop_;
  const plan::JobSpec& spec_;
  HostId host_;
  job::HostJob& job_;

  JobFiles& files_;
  RankOutput& output_;

  std::map<pid_t, pid_t> programs_;  // by the rank's own pid
  IdSet in_pmix_fence_;
  std::string fence_data_;  // that has come down so far
  pmi::Server pmi_;

  PmiSockets sockets_;
  PmiPorts ports_;
  pmix::Service pmix_;
  os::Timer abort_timer_;
  os::Timer review_timer_;
  std::map<uint64_t, OpenCall> calls_;
  uint64_t last_request_id_ = 0;
};

}  // namespace rankrun::ranks
