// One job inside the PMIx server process: joins libpmix's requests about the job to the agent.
//
// serve() locates the ranks, and then registers the job with libpmix and opens its port to them. From then on
// libpmix's requests arrive through Requests and leave through `tell_agent`. The agent's answers come to
// receive(), which completes them.
#pragma once

#include <map>
#include <memory>
#include <optional>

#include "job/message_filter.h"
#include "pmix/client_proxy.h"
#include "pmix/fence_queue.h"
#include "pmix/library.h"
#include "pmix/messages.h"

namespace rankrun::pmix {

class ServedJob final : private Requests {
 public:
  using TellAgent = std::function<void(Message)>;

  ServedJob(os::Loop& loop, Library& library, AddJob order, TellAgent tell_agent);
  ~ServedJob() override;

  // `sockets` are the listening one and any that were accepted from it. A failure is told to the agent, and
  // leaves them open.
  void serve(std::vector<os::Fd> sockets);
  void receive(const Message& message);

 private:
  struct OpenFetch {
    Rank rank = 0;
    Completion done;
    std::unique_ptr<os::Timer> deadline;
  };

  void connected(Rank rank) override { tell_agent_(RankJoined{rank}); }
  void finalized(Rank rank) override { tell_agent_(RankFinalized{rank}); }
  bool aborted(Rank rank, int code, const std::string& message) override {
    tell_agent_(RankAborted{rank, code, message});
    return !order_.spec->takes_backtrace;  // it must stay until its stack has been taken
  }
  bool log(const wire::LibraryMessage& message) override { return log_filter_.add(message); }
  void fence(const IdSet& named, std::string data, std::optional<Duration> timeout, Completion done) override;
  void fetch(Rank rank, std::optional<Duration> timeout, Completion done) override;
  void call(plan::Call asked, plan::OnReturn done) override;
  void lacks_groups() override;
  void cannot_serve(const Error& error) override { tell_agent_(Failed{error}); }

  void located(std::vector<Location> locations);
  Result<> open_port(std::vector<Location> locations);
  void complete_fence(const FenceData& everyones);
  void complete_fetch(const Fetched& answer);
  void complete_call(const plan::Return& result);
  void note_deaths(const wire::RanksDied& deaths);
  Result<> register_peer(const plan::JobSpec& peer);

  os::Loop& loop_;
  Library& library_;
  AddJob order_;
  TellAgent tell_agent_;
  std::string name_space_;
  job::MessageFilter log_filter_;
  std::vector<os::Fd> sockets_;          // until proxy_ has them
  std::vector<Message> early_messages_;  // that came before proxy_
  std::shared_ptr<ServedJob*> self_ =
      std::make_shared<ServedJob*>(this);  // for an answer that may outlive it
  std::optional<ClientProxy> proxy_;
  std::map<IdSet, FenceQueue> fences_;
  std::map<uint64_t, std::unique_ptr<os::Timer>> fence_deadlines_;
  bool is_ending_ = false;
  IdSet dead_;
  std::map<uint64_t, OpenFetch> fetches_;
  std::map<uint64_t, plan::OnReturn> calls_;
  uint64_t last_request_id_ = 0;
};

}  // namespace rankrun::pmix
