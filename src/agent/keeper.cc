#include "agent/keeper.h"

#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "agent/hooks.h"
#include "agent/leftovers.h"
#include "os/packet.h"
#include "os/processes.h"

namespace rankrun::agent {

Result<std::unique_ptr<Keeper>> Keeper::start(os::Loop& loop, os::Signals& signals, const KeeperPlan& plan,
                                              Listener& listener) {
  RANKRUN_ASSIGN(auto ends, os::make_socket_pair(SOCK_SEQPACKET));
  os::adopt_orphans();  // in case the keeper is killed
  const pid_t pid = fork();
  if (pid < 0) return os::system_failure("start a process");
  if (pid == 0) run_keeper(plan, ends.second.get());
  return std::make_unique<Keeper>(loop, signals, plan, listener, std::move(ends.first), pid);
}

Keeper::Keeper(os::Loop& loop, os::Signals& signals, const KeeperPlan& plan, Listener& listener,
               os::Fd socket, pid_t pid)
    : signals_(signals),
      commands_(plan.commands),
      streams_(plan.streams),
      listener_(listener),
      socket_(loop, std::move(socket), [this] { read_event(); }),
      keep_strays_(plan.keep_strays) {
  signals.watch_child(pid, [this](int wait_status) { on_exit(wait_status); });
}

void Keeper::order(KeeperOrder order) {
  if (socket_.is_open()) os::send_packet(socket_.fd(), packet_bytes(order));
}

// Returns whether there was one.
bool Keeper::read_event() {
  os::Packet packet;
  const os::Transfer got = os::receive_packet(socket_.fd(), packet);
  if (got.is_closed()) socket_.close();
  if (got.size == 0) return false;

  const auto event = packet_value<KeeperEvent>(packet.bytes);
  if (packet.lost_fds) {
    listener_.keeper_failed(event.rank, os::system_failure("connect to it", EMFILE).value());
  } else if (event.kind == KeeperEvent::Kind::kStarted) {
    RankStreams streams{std::move(packet.fds.at(0)), std::move(packet.fds.at(1))};
    if (!streams_.merged) streams.errors = std::move(packet.fds.at(2));
    if (is_fed_input(streams_, event.rank)) streams.input = std::move(packet.fds.back());
    listener_.rank_started(event.rank, event.pid, std::move(streams));
  } else if (event.kind == KeeperEvent::Kind::kNotStarted) {
    const auto texts = split(std::string_view(packet.bytes).substr(sizeof event), '\0');
    listener_.keeper_failed(
        event.rank, {std::string(texts[0]), std::string(texts.size() > 1 ? texts[1] : ""), event.status});
  } else if (event.kind == KeeperEvent::Kind::kExited) {
    listener_.rank_exited(event);
  } else {
    finished_ = true;
  }
  return true;
}

void Keeper::on_exit(int wait_status) {
  while (socket_.is_open() && read_event()) {
  }
  if (!finished_) {
    listener_.keeper_failed(std::nullopt,
                            {"rank-keeper, the ranks' parent process, " + os::wait_status_text(wait_status)});
    clean_up_in_its_place();
  }
  listener_.keeper_finished();
}

// Its ranks died with it, and what they had started has fallen to this process.
void Keeper::clean_up_in_its_place() {
  // Children in our own session were here before rankrun was, as after "exec rankrun > >(tee log)".
  const auto is_orphan = [&](pid_t pid) { return !signals_.is_watched(pid) && getsid(pid) != getsid(0); };
  for (bool found = !keep_strays_; std::exchange(found, false);) {
    for (const pid_t pid : os::children_of(getpid())) {
      if (!is_orphan(pid) || kill(pid, SIGKILL) != 0) continue;
      waitpid(pid, nullptr, 0);
      found = true;
    }
  }
  Hooks(commands_, [](Duration) { return usleep(1000) == 0; }).run_epilogs();
  remove_abandoned_segments(started_at_);
}

}  // namespace rankrun::agent
