#include "links/starter_process.h"

#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <csignal>

#include "os/files.h"
#include "os/limits.h"
#include "os/spawn.h"

namespace rankrun::links {
namespace {

constexpr size_t kErrorTailSize = 4096;
constexpr size_t kLongestLine = size_t{1} << 20;
constexpr size_t kLinesShown = 6;

// Reads until there is nothing more. It is bounded, since the command or its children may write without end.
void drain(const std::function<bool()>& read) {
  constexpr size_t kMaxReads = 8;
  bool got_any = true;
  for (size_t reads = 0; got_any && reads < kMaxReads; ++reads) got_any = read();
}

}  // namespace

Result<std::unique_ptr<StarterProcess>> StarterProcess::start(os::Loop& loop, os::Signals& signals,
                                                              plan::StarterStreams streams,
                                                              const std::vector<std::string>& command,
                                                              const Environment& environment, Events events) {
  const std::string& name = command.front();
  const auto path =
      name.find('/') != std::string::npos ? name : os::search_path(name, environment.get("PATH"));
  if (!path) return fail(format("{} was not found in PATH", in_quotes(name)));
  RANKRUN_ASSIGN(auto talk, os::make_socket_pair(SOCK_STREAM));
  RANKRUN_ASSIGN(os::Pipe errors, os::make_pipe());
  // In a session of its own it cannot ask for a password, and Ctrl-C does not cut the link under the job.
  // A scheduler answers the death of its command by killing all that it started, keepers too. Left alone, the
  // agents see their links close, clean up and exit, and the command follows them.
  RANKRUN_ASSIGN(
      const pid_t pid,
      os::spawn({.path = *path,
                 .arguments = command,
                 .environment = environment,
                 .standard = {talk.second.get(), talk.second.get(), errors.write.get()},
                 // srun would hand the limit that this process has raised for itself on to the ranks.
                 .limits = {{RLIMIT_NOFILE, os::initial_limit(RLIMIT_NOFILE),
                             os::current_limit(RLIMIT_NOFILE).hard}},
                 .own_session = true,
                 .outlives_us = streams != plan::StarterStreams::kBothWays}));
  return std::make_unique<StarterProcess>(loop, signals, pid, std::move(talk.first), std::move(errors.read),
                                          std::move(events));
}

StarterProcess::StarterProcess(os::Loop& loop, os::Signals& signals, pid_t pid, os::Fd talk, os::Fd errors,
                               Events events)
    : signals_(signals),
      pid_(pid),
      events_(std::move(events)),
      talk_(
          loop, std::move(talk), [this] { read_output(); }, [this] { events_.stirred(); }),
      errors_(loop, std::move(errors), [this] { read_errors(); }) {
  signals.watch_child(pid, [this](int wait_status) {
    wait_status_ = wait_status;
    drain([this] { return read_output(); });
    if (events_.printed) pass_on_output({}, true);
    events_.exited();
  });
}

StarterProcess::~StarterProcess() {
  if (wait_status_) return;
  signals_.forget_child(pid_);
  kill(-pid_, SIGKILL);
  waitpid(pid_, nullptr, 0);
}

void StarterProcess::write(std::string_view text) {
  if (talk_.is_open()) os::write_all(talk_.fd(), text);
}

void StarterProcess::end_input() {
  if (talk_.is_open()) shutdown(talk_.fd(), SHUT_WR);
}

// Each returns whether there was anything to read.
bool StarterProcess::read_output() {
  if (!talk_.is_open()) return false;
  const auto buffer = os::scratch_buffer();
  const os::Transfer got = os::read_some(talk_.fd(), buffer);
  if (got.is_closed()) talk_.close();
  if (events_.printed) pass_on_output({buffer.data(), got.size}, got.is_closed());
  if (got.size == 0 || greeted_ || events_.printed) return got.size > 0;
  const auto found = greeting_.receive({buffer.data(), got.size});
  greeted_ = found.value_or(false);
  if (greeted_) events_.greeted();
  if (!found) events_.misspoke(found.error());
  if (found && !greeted_ && events_.stirred) events_.stirred();
  return found.has_value();
}

bool StarterProcess::read_errors() {
  if (!errors_.is_open()) return false;
  const auto buffer = os::scratch_buffer();
  const os::Transfer got = os::read_some(errors_.fd(), buffer);
  if (got.is_closed()) errors_.close();
  if (events_.complained) {
    sift_errors({buffer.data(), got.size}, got.is_closed());
  } else {
    error_tail_.append(buffer.data(), got.size);
  }
  if (error_tail_.size() > kErrorTailSize) error_tail_.erase(0, error_tail_.size() - kErrorTailSize);
  return got.size > 0;
}

void StarterProcess::sift_errors(std::string_view bytes, bool is_last) {
  for (const char c : is_last ? "\n" : bytes) {
    if (c == '\n') {
      const std::string line = std::exchange(unfinished_error_, {});
      const bool is_kept = !line.empty() && events_.complained(line);
      if (is_kept) error_tail_ += line + '\n';
    } else if (unfinished_error_.size() < kErrorTailSize) {
      unfinished_error_ += c;
    }
  }
}

void StarterProcess::pass_on_output(std::string_view bytes, bool is_last) {
  std::string& text = unfinished_output_.append(bytes);
  if (!text.empty() && !text.ends_with('\n') && (is_last || text.size() > kLongestLine)) text += '\n';
  const size_t whole = text.rfind('\n') + 1;
  if (whole > 0) events_.printed(text.substr(0, whole));
  text.erase(0, whole);
}

const std::string& StarterProcess::errors() {
  drain([this] { return read_errors(); });
  return error_tail_;
}

std::string StarterProcess::said() {
  const std::string complaints = errors() + unfinished_error_;
  std::vector<std::string> lines;
  for (const std::string_view line :
       split(complaints.empty() && !greeted_ ? greeting_.noise() : complaints, '\n')) {
    if (!trim(line).empty()) lines.push_back(printable(trim(line), 300));
  }
  if (lines.size() > kLinesShown) lines.erase(lines.begin(), lines.end() - kLinesShown);
  return join(lines, "\n");
}

}  // namespace rankrun::links
