// rankctl gdb on a rank's host: runs a gdbserver for each session, and carries its stdin and stdout.
//
// rankctl takes each step by a query of its own. It opens the session, sends what gdb writes, and always has
// a kReceive waiting, which is answered within a second. When those stop coming, gdbserver's input is closed.
// It then takes out its breakpoints and detaches, so no rank is left stopped.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>

#include "inspect/crash_catcher.h"
#include "job/host_job.h"
#include "os/signals.h"
#include "os/stream.h"

namespace rankrun::inspect {

class DebugSessions {
 public:
  DebugSessions(os::Loop& loop, os::Signals& signals, const plan::JobSpec& spec, job::HostJob& job,
                CrashCatcher& crashes)
      : loop_(loop), signals_(signals), spec_(spec), job_(job), crashes_(crashes) {}
  ~DebugSessions();

  // Answered through the job, now or later.
  void serve(const wire::DebugCall& call);
  bool is_attached_to(Rank rank) const;
  // The job is ending, and a rank under a debugger would not.
  void close_all();
  // The ranks have ended, and gdb may have yet to hear how. `then` is called once it has, or has stopped
  // asking.
  void when_all_told(os::Task then);

 private:
  struct Session {
    Rank rank = 0;
    pid_t server = 0;
    std::unique_ptr<os::Stream> stream;
    os::Fd errors;
    std::string unreceived;
    std::optional<uint64_t> receiver;  // the request that waits for more
    std::optional<Error> ending;       // once gdbserver has exited
    bool is_closed = false;
    bool is_followed = true;  // gdb still wants what gdbserver says
    std::unique_ptr<os::Timer> timer;
  };

  void reply(uint64_t request_id, Result<std::string> outcome);
  Result<std::string> find_server(Rank rank) const;
  Result<> open(const wire::DebugStep& step);
  void read(Session& session);
  void answer_receiver(Session& session);
  void stop_following(Session& session);
  void on_time(const std::string& name);
  void on_exit(Session& session, int wait_status);
  static void close(Session& session);

  os::Loop& loop_;
  os::Signals& signals_;
  const plan::JobSpec& spec_;
  job::HostJob& job_;
  CrashCatcher& crashes_;
  std::map<std::string, Session> sessions_;
  os::Task on_all_told_;
};

}  // namespace rankrun::inspect
