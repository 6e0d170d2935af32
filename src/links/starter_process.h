// One run of a starter's command, such as ssh or srun. An AgentSource starts it, and is told through Events
// what it prints and when it ends. Its status proves nothing: a start counts only when the agent answers.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/environment.h"
#include "os/signals.h"
#include "plan/tree_settings.h"
#include "wire/ticket.h"

namespace rankrun::links {

class StarterProcess {
 public:
  struct Events {
    os::Task greeted;                            // an agent of our version has spoken on its stdout
    std::function<void(const Error&)> misspoke;  // something else has
    os::Task exited;
    // These two may be empty. A line on its stderr; the answer is whether said() should keep it.
    std::function<bool(std::string_view)> complained;
    // Whole lines on its stdout, where no greeting is then looked for.
    std::function<void(std::string)> printed;
    // Also optional. It has printed something that is no greeting, or has the room that was wanted.
    os::Task stirred;
  };

  static Result<std::unique_ptr<StarterProcess>> start(os::Loop& loop, os::Signals& signals,
                                                       plan::StarterStreams streams,
                                                       const std::vector<std::string>& command,
                                                       const Environment& environment, Events events);
  StarterProcess(os::Loop& loop, os::Signals& signals, pid_t pid, os::Fd talk, os::Fd errors, Events events);
  // Kills it if it is still running.
  ~StarterProcess();

  // To its stdin. `text` is short, so this does not block.
  void write(std::string_view text);
  void end_input();
  // For more than that. Neither blocks.
  os::Transfer write_some(std::string_view bytes) { return os::write_some(talk_.fd(), bytes); }
  void want_room(bool wanted) {
    if (talk_.is_open()) talk_.want_write(wanted);
  }
  // Its stdin and stdout, for use as the link.
  os::Fd take_socket() { return talk_.release(); }

  std::optional<int> wait_status() const { return wait_status_; }
  bool has_greeted() const { return greeted_; }
  pid_t pid() const { return pid_; }
  // The end of its stdout, up to the greeting.
  std::string_view noise() const { return greeting_.noise(); }
  // After the greeting of an agent that has no stdin.
  std::optional<wire::Ticket> offered_ticket() const { return wire::offered_ticket(greeting_.noise()); }
  // The last lines of its stderr, or else of its stdout.
  std::string said();
  // The last few KiB of its stderr.
  const std::string& errors();

 private:
  bool read_output();
  bool read_errors();
  void sift_errors(std::string_view bytes, bool is_last);
  void pass_on_output(std::string_view bytes, bool is_last);

  os::Signals& signals_;
  pid_t pid_;
  Events events_;
  os::Watch talk_;
  os::Watch errors_;
  wire::GreetingReader greeting_;
  bool greeted_ = false;
  std::string error_tail_;
  std::string unfinished_error_;
  std::string unfinished_output_;
  std::optional<int> wait_status_;
};

}  // namespace rankrun::links
