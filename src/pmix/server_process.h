// The agent's side of the PMIx server processes (server_main.h). There is one for each launch on this host,
// shared by the launch's jobs, because libpmix connects a parent with the children that it has spawned.
//
// An agent has one Servers. Each job's Service gets its launch's ServerProcess from it, and attaches itself.
// Nothing runs until some job calls start(); every attached job is then asked to introduce itself. When the
// last job lets go of the ServerProcess, the process is killed. So it is if the agent dies.
#pragma once

#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <set>

#include "os/signals.h"
#include "os/stream.h"
#include "pmix/frames.h"

namespace rankrun::pmix {

// What the process is started with.
struct ServerSettings {
  Environment environment;
  std::vector<plan::SoftLimit> limits;  // beyond the agent's; one above the hard limit is lowered to it
  // If it is not -1: a socket that listens on the port which the job's ranks have been given already.
  int open_port = -1;
};

class ServerProcess;

class Servers {
 public:
  // A server that is silent for `patience` has stalled. `on_gone` is called when has_processes() may have
  // become false.
  Servers(os::Loop& loop, os::Signals& signals, Duration patience, os::Task on_gone);

  std::shared_ptr<ServerProcess> of_launch(const std::string& launch_id);
  // Whether any that was killed has yet to be reaped. One that is stuck in the kernel is soon given up.
  bool has_processes() const { return !dying_.empty(); }

 private:
  friend class ServerProcess;

  void kill_process(pid_t pid);

  os::Loop& loop_;
  os::Signals& signals_;
  Duration patience_;
  os::Task on_gone_;
  std::map<std::string, std::weak_ptr<ServerProcess>> by_launch_;
  std::set<pid_t> dying_;
  os::Timer give_up_timer_;
};

class ServerProcess {
 public:
  class Job {
   public:
    virtual ~Job() = default;
    // The process runs. The job answers with add_job(), now or later.
    virtual void introduce() = 0;
    virtual void receive(Message message) = 0;
    // The process serves nobody any longer.
    virtual void server_failed(const Error& error) = 0;
  };

  explicit ServerProcess(Servers& servers);
  ServerProcess(const ServerProcess&) = delete;
  ServerProcess& operator=(const ServerProcess&) = delete;
  ~ServerProcess();

  void attach(const std::string& job_id, Job& job);
  void detach(const std::string& job_id);
  // Only the first call counts. A failure goes to server_failed().
  void start(const ServerSettings& settings);
  bool is_serving() const { return stream_ && !failure_; }

  // Later messages, of any job, wait for this one. So libpmix knows of a spawned job's ranks on this host
  // before their parent hears that they exist.
  void add_job(AddJob order, std::vector<os::Fd> sockets);
  void send(Envelope envelope);

  // Delivers all that the process has written so far.
  void catch_up();
  // Reports now a death that has begun. A rank can notice one, and exit, before the agent is told of it.
  void check_alive();

 private:
  struct Outgoing {
    Envelope envelope;
    std::vector<os::Fd> sockets;
    bool is_placeholder = false;  // for the add_job() of `envelope.job`
  };

  Result<> spawn(const ServerSettings& settings);
  void ask_to_introduce(const std::string& job_id, Job& job);
  void flush();
  size_t read();
  Result<> deliver();
  void tick();
  void died(int wait_status);
  void fail_jobs(const Error& error);

  Servers& servers_;
  std::map<std::string, Job*> jobs_;
  pid_t pid_ = 0;  // 0 before the start, and once it has been reaped
  std::optional<os::Stream> stream_;
  os::Fd handover_;
  FrameReader frames_;
  std::deque<Outgoing> outbox_;
  os::Timer retry_timer_;
  os::Timer ticker_;
  int silent_ticks_ = 0;  // since the ping that is unanswered
  std::optional<Error> failure_;
};

}  // namespace rankrun::pmix
