// PMIx for one job on one host, as the agent sees it.
//
// A Service listens on a loopback port, which add_variables() names to the ranks. That is all that a job pays
// if it never speaks PMIx. The first connection, or the first request from another host, starts the launch's
// server process, and the port is handed to it.
//
// What the ranks then do is told to the Listener. Its owner answers fences and fetches with complete_fence()
// and complete_fetch(), and calls before_exit() ahead of reporting each rank's exit.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>

#include "plan/job_paths.h"
#include "plan/rank_environment.h"
#include "pmix/server_process.h"

namespace rankrun::pmix {

// What a Service does for itself, for ranks that must start before it exists: see ServerSettings::open_port.
Result<os::Fd> open_port();
void add_client_variables(Environment& environment, const std::string& job_id, const plan::HostFacts& host,
                          uint16_t port, Rank rank);

class Service final : private ServerProcess::Job {
 public:
  class Listener {
   public:
    virtual ~Listener() = default;
    virtual void pmix_joined(Rank rank) = 0;
    virtual void pmix_observed(const ClientEvent& event) = 0;
    virtual void pmix_finalized(Rank rank) = 0;
    virtual void pmix_aborted(Rank rank, int code, const std::string& message) = 0;
    virtual void pmix_log(wire::LibraryMessage message) = 0;
    // Answered by complete_fence and complete_fetch.
    virtual void pmix_fence(const IdSet& ranks, std::string data) = 0;
    virtual void pmix_fetch(Rank rank, uint64_t request_id) = 0;
    // `done` must not be called once the Service has been destroyed.
    virtual void pmix_call(plan::Call call, plan::OnReturn done) = 0;
    virtual void pmix_failed(const Error& error) = 0;
    // `done` is called at most once, maybe before this returns, and never after after_last_messages().
    virtual void pmix_paths(plan::OnPaths done) = 0;
  };
  using OnData = std::function<void(int status, std::string data)>;

  // `settings` count only if it is this job that starts the server. If the launch's server already runs,
  // pmix_paths() is called from here. `rank_cpus` is as in AddJob.
  Service(os::Loop& loop, Servers& servers, const plan::JobSpec& spec, const plan::HostFacts& host,
          ServerSettings settings, std::vector<IdSet> rank_cpus, Listener& listener);
  ~Service() override;

  // What leads a rank's PMIx client here.
  void add_variables(Environment& environment, Rank rank) const;
  // Tells the listener now of every request for which the rank had its answer.
  void before_exit(Rank rank);
  // A rank may also exit as soon as it has sent a message. Once the ranks have gone, this waits for pmix_log.
  void after_last_messages(os::Task task);
  void complete_fence(const IdSet& ranks, const std::string& data) { send(FenceData{ranks, data}); }
  void complete_fetch(uint64_t request_id, int status, const std::string& data) {
    send(Fetched{request_id, status, data});
  }
  // For another host: what a rank here has committed, once it has.
  void read_committed(Rank rank, OnData done);
  // Of any job of the launch.
  void note_deaths(const wire::RanksDied& deaths) {
    if (is_handed_over_) send(deaths);
  }

 private:
  void introduce() override;
  void receive(Message message) override;
  void server_failed(const Error& error) override;

  void admit();
  void start_server();
  void hand_over(const plan::JobPaths& paths);
  void withdraw(const Error& reason);
  void pass_on(plan::Call call);
  void send(Message message) { server_->send({spec_.id, std::move(message)}); }
  void stop_waiting();

  const plan::JobSpec& spec_;
  const plan::HostFacts& host_;
  ServerSettings settings_;
  std::vector<IdSet> rank_cpus_;
  Listener& listener_;
  std::shared_ptr<ServerProcess> server_;
  uint16_t port_number_ = 0;
  std::optional<os::Watch> port_;  // none where loopback is down; closed once it is handed over
  os::Fd first_client_;
  bool is_handed_over_ = false;
  std::optional<Error> no_paths_;
  IdSet finalized_;
  std::map<uint64_t, OnData> reads_;
  uint64_t last_request_id_ = 0;
  os::Task after_flush_;
  os::Timer flush_timer_;
};

}  // namespace rankrun::pmix
