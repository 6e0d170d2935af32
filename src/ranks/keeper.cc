#include "ranks/keeper.h"

#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "os/files.h"
#include "os/packet.h"
#include "os/processes.h"
#include "ranks/hooks.h"
#include "ranks/segments.h"

namespace rankrun::ranks {

namespace {

// A scheduler that suspends the job stops the agent too, within this time.
constexpr Duration kTimeToStayStopped = std::chrono::seconds(1);
constexpr Duration kWatchdogInterval = std::chrono::seconds(1);
// For processes that have been killed and show no sign of dying. The first is within the front end's own
// wait.
constexpr Duration kPatienceAfterRequest = std::chrono::seconds(4);
constexpr Duration kPatience = std::chrono::seconds(10);
constexpr size_t kMaxStraysNamed = 16;

}  // namespace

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
      pid_(pid),
      job_id_(plan.job_id),
      directory_(plan.directory),
      unended_ranks_(plan.ranks.size()),
      stop_timer_(loop, [this] { wake_if_stopped(); }),
      watchdog_(loop, [this] { check_progress(); }),
      keep_strays_(plan.keep_strays) {
  signals.watch_child(pid, [this](int wait_status) { on_exit(wait_status); });
  signals.watch_for_stop(pid, [this] { stop_timer_.start(kTimeToStayStopped); });
}

void Keeper::order(KeeperOrder order) {
  if (!socket_.is_open()) return;
  os::send_packet(socket_.fd(), packet_bytes(order));
  if (order.kind != KeeperOrder::Kind::kKill) return;
  end_requested_ |= !order.spares_strays;
  expect_end();
}

// While it is stopped, nobody would learn of a rank's end.
void Keeper::wake_if_stopped() {
  if (os::process_status(pid_).value_or(os::ProcessStatus{}).state != 'T') return;
  kill(pid_, SIGCONT);
  listener_.keeper_warned(
      {"rank-keeper, the ranks' parent process, was stopped by a signal, and has been continued"});
}

void Keeper::expect_end() {
  if (!watchdog_.is_running()) watchdog_.start(kWatchdogInterval);
}

void Keeper::check_progress() {
  std::vector<wire::Casualty> stuck;
  // A process with much memory can take a minute to die, and is busy meanwhile.
  Duration cpu_time{};
  for (const pid_t pid : os::descendants_of(pid_)) {
    const auto status = os::process_status(pid);
    if (!status) continue;
    if (status->is_exiting) cpu_time += status->cpu_time;
    const auto rank = ranks_.find(pid);
    stuck.push_back({wire::Casualty::Kind::kStuck, status->name,
                     rank == ranks_.end() ? std::nullopt : std::optional(rank->second)});
  }
  if (std::exchange(dying_cpu_time_, cpu_time) != cpu_time && !end_requested_) stuck_for_ = {};
  stuck_for_ += kWatchdogInterval;
  if (stuck_for_ < (end_requested_ ? kPatienceAfterRequest : kPatience))
    return watchdog_.start(kWatchdogInterval);

  // The keeper may be what is stuck, with ranks that could be ended. It is left to clean up if it ever can.
  for (const pid_t pid : os::descendants_of(pid_)) {
    if (!keep_strays_ || ranks_.contains(pid)) kill(pid, SIGKILL);
  }
  const char state = os::process_status(pid_).value_or(os::ProcessStatus{}).state;
  if (stuck.empty() || (state != 'S' && state != 'R'))
    stuck.push_back({wire::Casualty::Kind::kStuck, "rank-keeper"});
  kill(pid_, SIGCONT);
  signals_.forget_child(pid_);
  socket_.close();
  casualties_.insert(casualties_.end(), stuck.begin(), stuck.end());
  listener_.keeper_finished(std::move(casualties_));
}

void Keeper::note_waiting(bool for_filters, std::string_view names) {
  stuck_for_ = {};
  if (names.empty()) return;
  auto listed = split(names, '\0');
  listed.resize(std::min(listed.size(), kMaxStraysNamed));
  const wire::Lingering strays{0, {listed.begin(), listed.end()}, for_filters};
  if (strays.names == strays_.names && strays.are_filters == strays_.are_filters) return;
  listener_.strays_linger(strays_ = strays);
}

// Returns whether there was one.
bool Keeper::read_event() {
  os::Packet packet;
  const os::Transfer got = os::receive_packet(socket_.fd(), packet);
  if (got.is_closed()) socket_.close();
  if (got.size == 0) return false;

  const auto event = packet_value<KeeperEvent>(packet.bytes);
  const std::string_view text = std::string_view(packet.bytes).substr(sizeof event);
  if (packet.lost_fds) {
    listener_.keeper_failed(event.rank, os::system_failure("connect to it", EMFILE).value());
  } else if (event.kind == KeeperEvent::Kind::kStarting) {
    RankStreams streams{std::move(packet.fds.at(0)), std::move(packet.fds.at(1))};
    if (!streams_.merged) streams.errors = std::move(packet.fds.at(2));
    if (packet.fds.size() > (streams_.merged ? 2 : 3)) streams.input = std::move(packet.fds.back());
    starting_.emplace(event.rank, std::move(streams));
  } else if (event.kind == KeeperEvent::Kind::kStarted) {
    ranks_[event.pid] = event.rank;
    hand_over_streams(event.pid);
  } else if (event.kind == KeeperEvent::Kind::kNotStarted) {
    starting_.reset();
    const auto texts = split(text, '\0');
    listener_.keeper_failed(
        event.rank, {std::string(texts[0]), std::string(texts.size() > 1 ? texts[1] : ""), event.status});
  } else if (event.kind == KeeperEvent::Kind::kExited) {
    ranks_.erase(event.pid);
    if (--unended_ranks_ == 0) expect_end();
    listener_.rank_exited(event);
  } else if (event.kind == KeeperEvent::Kind::kWaiting) {
    note_waiting(event.status != 0, text);
  } else if (event.kind == KeeperEvent::Kind::kCasualty) {
    casualties_.push_back({static_cast<wire::Casualty::Kind>(event.status), std::string(text),
                           event.pid != 0 ? std::optional(event.rank) : std::nullopt});
  } else {
    finished_ = true;
  }
  return true;
}

// `pid` is 0 if the keeper has not lived to tell it.
void Keeper::hand_over_streams(pid_t pid) {
  if (auto rank = std::exchange(starting_, std::nullopt))
    listener_.rank_started(rank->first, pid, std::move(rank->second));
}

void Keeper::on_exit(int wait_status) {
  while (socket_.is_open() && read_event()) {
  }
  if (!finished_) {
    hand_over_streams(0);
    listener_.keeper_failed(std::nullopt,
                            {"rank-keeper, the ranks' parent process, " + os::wait_status_text(wait_status)});
    clean_up_in_its_place();
  }
  watchdog_.stop();
  stop_timer_.stop();
  listener_.keeper_finished(std::move(casualties_));
}

// Its ranks died with it, and what they had started has fallen to this process.
void Keeper::clean_up_in_its_place() {
  // Children in our own session were here before rankrun was, as after "exec rankrun > >(tee log)".
  const auto is_orphan = [&](pid_t pid) { return !signals_.is_watched(pid) && getsid(pid) != getsid(0); };
  for (bool found = !keep_strays_; std::exchange(found, false);) {
    for (const pid_t pid : os::children_of(getpid())) {
      if (is_orphan(pid) && kill(pid, SIGKILL) == 0) found |= os::reap_killed(pid);
    }
  }
  Hooks(commands_, [](Duration) { return usleep(1000) == 0; }).run_epilogs();
  Segments::recorded_in(directory_).remove(job_id_);
}

}  // namespace rankrun::ranks
