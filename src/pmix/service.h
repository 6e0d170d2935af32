// PMIx for one job on one host. Nothing is loaded or registered until a rank, or another host, first asks.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "base/shared.h"
#include "os/loop.h"
#include "plan/calls.h"
#include "plan/job_paths.h"
#include "plan/rank_environment.h"
#include "pmix/client_event.h"

namespace rankrun::pmix {

// What a rank's library asks the launcher to print: whole lines.
struct LogEntry {
  Rank rank = 0;
  bool is_error_stream = true;
  std::string topic;  // the same for a message that is repeated; may be empty
  std::string text;
};

class Service {
 public:
  class Listener {
   public:
    virtual ~Listener() = default;
    virtual void pmix_joined(Rank rank) = 0;
    // Whatever a client did before it exited must be told before its exit is.
    virtual void pmix_observed(const ClientEvent& event) = 0;
    virtual void pmix_finalized(Rank rank) = 0;
    virtual void pmix_aborted(Rank rank, int code, const std::string& message) = 0;
    // False if it is refused.
    virtual bool pmix_log(const LogEntry& entry) = 0;
    // Answered by complete_fence and complete_fetch.
    virtual void pmix_fence(const IdSet& ranks, std::string data) = 0;
    virtual void pmix_fetch(Rank rank, uint64_t request_id) = 0;
    virtual void pmix_call(plan::Call call, plan::OnReturn done) = 0;
    virtual void pmix_failed(const Error& error) = 0;
    // A directory of the job's own, which is removed with it.
    virtual Result<std::string> pmix_directory() = 0;
    // `done` is called once, maybe before this returns, and never after the listener has been destroyed.
    virtual void pmix_paths(plan::OnPaths done) = 0;
  };

  static std::unique_ptr<Service> create(os::Loop& loop, const plan::JobSpec& spec,
                                         const plan::HostFacts& host, Listener& listener);
  virtual ~Service() = default;

  // What leads a rank's PMIx client here.
  virtual void add_variables(Environment& environment, Rank rank) const = 0;
  // A rank may exit as soon as it has sent a message. Once the ranks have gone, this waits for pmix_log.
  virtual void after_last_messages(os::Task task) = 0;
  virtual void complete_fence(const IdSet& ranks, const std::string& data) = 0;
  virtual void complete_fetch(uint64_t request_id, int status, const std::string& data) = 0;
  // For another host: what a rank here has committed.
  virtual void read_committed(Rank rank, std::function<void(int status, std::string data)> done) = 0;
};

}  // namespace rankrun::pmix
