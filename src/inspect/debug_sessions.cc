#include "inspect/debug_sessions.h"

#include <fcntl.h>
#include <sys/socket.h>

#include <algorithm>
#include <csignal>

#include "base/format.h"
#include "inspect/mapped_files.h"
#include "os/files.h"
#include "os/host.h"
#include "os/spawn.h"
#include "ranks/rank_processes.h"

namespace rankrun::inspect {
namespace {

constexpr Duration kLongestReceive = std::chrono::seconds(1);
// For rankctl's next kReceive, and then for gdbserver to leave.
constexpr Duration kTimeToFollow = std::chrono::seconds(5);
constexpr size_t kMaxUnreceived = size_t{1} << 20;

}  // namespace

DebugSessions::~DebugSessions() {
  for (const auto& [name, session] : sessions_) {
    if (session.ending) continue;
    signals_.forget_child(session.server);
    kill(session.server, SIGKILL);
  }
}

bool DebugSessions::is_attached_to(Rank rank) const {
  return std::ranges::any_of(
      sessions_, [rank](const auto& entry) { return entry.second.rank == rank && !entry.second.ending; });
}

void DebugSessions::reply(uint64_t request_id, Result<std::string> outcome) {
  job_.report(outcome ? wire::DebugReply{request_id, std::nullopt, std::move(*outcome)}
                      : wire::DebugReply{request_id, outcome.error()});
}

Result<std::string> DebugSessions::find_server(Rank rank) const {
  const wire::RankView view = job_.view_of(rank);
  if (view.pid == 0 || view.stage == wire::RankStage::kExited)
    return fail(format("rank {} is not running", rank));
  if (is_attached_to(rank)) return fail(format("a debugger is attached to rank {} already", rank));
  auto path = os::search_path("gdbserver", spec_.inherited.environment.get("PATH"));
  if (!path) path = os::search_path("gdbserver", std::nullopt);
  if (!path)
    return fail(format("the host of rank {}, {}, has no gdbserver in the job's PATH", rank, os::host_name()),
                "Install it there: the package is gdbserver on Debian, and gdb-gdbserver on RHEL.");
  return *path;
}

void DebugSessions::serve(const wire::DebugCall& call) {
  using enum wire::DebugStep::Kind;
  const wire::DebugStep& step = call.step;
  if (step.kind == kCheck)
    return reply(call.request_id, find_server(step.rank).map([&](const std::string&) {
      return describe_mapped_files(ranks::working_process(job_.view_of(step.rank).pid));
    }));
  if (step.kind == kOpen) {
    crashes_.borrow(step.rank, [this, call] {
      const Result<> opened = open(call.step);
      if (!opened) crashes_.give_back(call.step.rank);
      reply(call.request_id, opened.map([] { return std::string(); }));
    });
    return;
  }

  const auto found = sessions_.find(step.session);
  if (found == sessions_.end()) return reply(call.request_id, fail(""));
  Session& session = found->second;
  if (step.kind == kReceive) {
    session.receiver = call.request_id;
    if (!session.is_closed) session.timer->start(kLongestReceive);
    if (!session.unreceived.empty() || session.ending) answer_receiver(session);
    return;
  }
  if (step.kind == kSend) session.stream->write(step.bytes);
  if (step.kind == kClose) {
    close(session);
    stop_following(session);
  }
  reply(call.request_id, "");
}

Result<> DebugSessions::open(const wire::DebugStep& step) {
  RANKRUN_ASSIGN(const std::string path, find_server(step.rank));
  if (sessions_.contains(step.session)) return fail("that session is open already");
  RANKRUN_ASSIGN(auto ends, os::make_socket_pair(SOCK_STREAM));
  RANKRUN_ASSIGN(os::Pipe errors, os::make_pipe());
  const pid_t target = ranks::working_process(job_.view_of(step.rank).pid);
  // If this process is killed, the end of its input makes it leave in good order.
  RANKRUN_ASSIGN(const pid_t server,
                 os::spawn({.path = path,
                            .arguments = {"gdbserver", "--once", "--attach", "-", std::to_string(target)},
                            .environment = os::own_environment(),
                            .standard = {ends.second.get(), ends.second.get(), errors.write.get()},
                            .own_session = true,
                            .outlives_us = true}));
  os::set_nonblocking(errors.read.get());
  os::set_nonblocking(errors.write.get());  // it is read only at the end, and must not fill up and block

  Session& session = sessions_[step.session];
  session = {.rank = step.rank,
             .server = server,
             .stream = std::make_unique<os::Stream>(loop_, std::move(ends.first),
                                                    [this, &session] { read(session); }),
             .errors = std::move(errors.read),
             .timer = std::make_unique<os::Timer>(loop_, [this, name = step.session] { on_time(name); })};
  session.timer->start(kTimeToFollow);
  signals_.watch_child(server, [this, &session](int wait_status) { on_exit(session, wait_status); });
  return {};
}

void DebugSessions::read(Session& session) {
  const auto buffer = os::scratch_buffer();
  const os::Transfer got = session.stream->read(buffer);
  session.unreceived.append(buffer.data(), got.size);
  if (got.is_closed() || session.unreceived.size() > kMaxUnreceived) session.stream->want_read(false);
  if (got.size > 0) answer_receiver(session);
}

void DebugSessions::answer_receiver(Session& session) {
  if (!session.receiver) return;
  const bool was_full = session.unreceived.size() > kMaxUnreceived;
  const bool is_over = session.ending && session.unreceived.empty();
  reply(*std::exchange(session.receiver, std::nullopt),
        is_over ? fail(*session.ending) : Result<std::string>(std::exchange(session.unreceived, {})));
  if (was_full) session.stream->want_read(true);
  if (!session.is_closed) session.timer->start(kTimeToFollow);
  if (is_over) stop_following(session);
}

void DebugSessions::stop_following(Session& session) {
  session.is_followed = false;
  if (on_all_told_) when_all_told(std::exchange(on_all_told_, {}));
}

void DebugSessions::when_all_told(os::Task then) {
  if (std::ranges::none_of(sessions_, [](const auto& entry) { return entry.second.is_followed; }))
    return then();
  on_all_told_ = std::move(then);
  close_all();
}

void DebugSessions::close(Session& session) {
  if (std::exchange(session.is_closed, true)) return;
  shutdown(session.stream->fd(), SHUT_WR);
  session.timer->start(kTimeToFollow);
}

void DebugSessions::close_all() {
  for (auto& [name, session] : sessions_) close(session);
}

void DebugSessions::on_time(const std::string& name) {
  Session& session = sessions_.at(name);
  if (session.ending) {
    session.stream->close();
    stop_following(session);
    loop_.dispose(std::make_unique<Session>(std::move(sessions_.extract(name).mapped())));
  } else if (session.is_closed) {
    kill(session.server, SIGKILL);
  } else if (session.receiver) {
    answer_receiver(session);
  } else {
    close(session);
    stop_following(session);
  }
}

void DebugSessions::on_exit(Session& session, int wait_status) {
  read(session);
  const auto buffer = os::scratch_buffer();
  const std::string_view said(buffer.data(), os::read_some(session.errors.get(), buffer).size);
  session.ending = Error{""};
  if (wait_status != 0 && !session.is_closed) {
    session.ending = {
        format("gdbserver {}: {}", os::wait_status_text(wait_status), printable(trim(said), 600)),
        "If it may not attach, see \"A debugger\" in rankctl.md."};
  }
  crashes_.give_back(session.rank);
  answer_receiver(session);
  session.timer->start(kTimeToFollow);
}

}  // namespace rankrun::inspect
