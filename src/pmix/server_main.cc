#include "pmix/server_main.h"

#include <unistd.h>

#include <csignal>
#include <map>
#include <memory>

#include "os/limits.h"
#include "os/packet.h"
#include "os/processes.h"
#include "os/signals.h"
#include "pmix/frames.h"
#include "pmix/served_job.h"

namespace rankrun::pmix {
namespace {

// It blocks until the kernel has the message. So whatever a rank has been answered for, the agent can read
// by the time that it learns of the rank's exit. An agent always reads, and its own writes never block.
void tell_agent(const Envelope& envelope) {
  if (os::write_all(STDIN_FILENO, frame_of(envelope)) != 0) os::exit_now(0);
}

// The ranks' connections stay open meanwhile, so that no rank fails first and hides the reason.
[[noreturn]] void report_and_await_end(const Error& error) {
  tell_agent({"", Failed{error}});
  while (true) pause();
}

// Reads the agent's messages, and hands each to the job that it names.
class Dispatcher {
 public:
  Dispatcher(os::Loop& loop, Library& library, int handover)
      : loop_(loop), library_(library), handover_(handover), agent_(loop, os::Fd(STDIN_FILENO), [this] {
          if (const auto outcome = read(); !outcome) report_and_await_end(outcome.error());
        }) {}

 private:
  Result<> read() {
    const auto buffer = os::scratch_buffer();
    const os::Transfer got = os::read_some(agent_.fd(), buffer);
    if (got.is_closed()) os::exit_now(0);
    frames_.receive({buffer.data(), got.size});
    while (true) {
      RANKRUN_ASSIGN(const auto envelope, frames_.next());
      if (!envelope) return {};
      RANKRUN_TRY(dispatch(envelope->job, envelope->message));
    }
  }

  Result<> dispatch(const std::string& job_id, const Message& message) {
    if (const auto* order = std::get_if<AddJob>(&message)) return add_job(*order);
    if (std::holds_alternative<Ping>(message)) {
      library_.ping([] { tell_agent({"", Ping{}}); });
    } else if (std::holds_alternative<RemoveJob>(message)) {
      jobs_.erase(job_id);
    } else if (const auto job = jobs_.find(job_id); job != jobs_.end()) {
      job->second->receive(message);
    }
    return {};
  }

  Result<> add_job(const AddJob& order) {
    os::receive_packet(handover_.get(), sockets_);  // the agent has sent it before the message
    if (sockets_.lost_fds || sockets_.fds.empty())
      return os::system_failure("take over the PMIx port", EMFILE);
    RANKRUN_TRY(library_.start(order));

    const std::string& id = order.spec->id;
    jobs_[id] = std::make_unique<ServedJob>(loop_, library_, order,
                                            [id](Message message) { tell_agent({id, std::move(message)}); });
    jobs_[id]->serve(std::exchange(sockets_.fds, {}));
    return {};
  }

  os::Loop& loop_;
  Library& library_;
  os::Fd handover_;
  os::Packet sockets_;  // of the job that is being added; a failure leaves them open
  os::Watch agent_;
  FrameReader frames_;
  std::map<std::string, std::unique_ptr<ServedJob>> jobs_;
};

// The process starts with every signal blocked, since those that a scheduler sends to a whole job are not
// meant for it. These few mean that it has crashed.
void unblock_fault_signals() {
  sigset_t faults;
  sigemptyset(&faults);
  for (const int number : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT}) sigaddset(&faults, number);
  sigprocmask(SIG_UNBLOCK, &faults, nullptr);
}

// Returns only if it cannot begin.
Result<> serve(int handover) {
  os::rename_process(kServerProcessName);
  unblock_fault_signals();
  os::use_all_open_files();
  for (const int fd : os::inherited_descriptors()) {
    if (fd != handover) close(fd);
  }
  RANKRUN_ASSIGN(os::Loop* const loop, os::Loop::create());
  RANKRUN_ASSIGN(Library* const library, Library::load(*loop));
  Dispatcher dispatcher(*loop, *library, handover);
  loop->run();
  os::exit_now(0);
}

}  // namespace

void act_as_server_if_asked(int count, char** arguments) {
  if (count != 3 || arguments[1] != kServerFlag) return;
  const auto handover = parse_integer<int>(arguments[2]);
  if (!handover || !os::is_inherited(*handover)) return;
  report_and_await_end(serve(*handover).error());
}

}  // namespace rankrun::pmix
