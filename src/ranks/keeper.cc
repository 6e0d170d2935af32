#include "ranks/keeper.h"

#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <limits>

#include "os/helper_process.h"
#include "os/processes.h"
#include "os/spawn.h"
#include "ranks/keeper_process.h"

namespace rankrun::ranks {
namespace {

// A scheduler that suspends the job stops the agent too, within this time.
constexpr Duration kTimeToStayStopped = std::chrono::seconds(1);
constexpr Duration kOrphanRound{2};
constexpr Duration kTimeToKillOrphans = std::chrono::seconds(2);
constexpr size_t kMaxStraysNamed = 16;
// Then the ranks that have started get their turn.
constexpr size_t kMaxEventsAtOnce = 2;

Error explain_death(int wait_status) {
  // That is how any rankrun process ends when an allocation fails.
  const bool lacked_memory = WIFEXITED(wait_status) && WEXITSTATUS(wait_status) == kStatusOwnFailure;
  return {"rank-keeper, the ranks' parent process, " +
          (lacked_memory ? "ran out of memory" : os::wait_status_text(wait_status))};
}

}  // namespace

Keeper::Keeper(os::Loop& loop, os::Signals& signals, const plan::JobSpec& spec, const plan::HostFacts& host,
               Listener& listener)
    : loop_(loop),
      signals_(signals),
      spec_(spec),
      host_(host),
      listener_(listener),
      unended_ranks_(spec.layout.ranks_on(host.id).size()),
      watchdog_(loop, [this] { give_up(); }),
      stop_timer_(loop, [this] { wake_if_stopped(); }),
      orphan_timer_(loop, [this] { kill_orphans(); }) {}

Keeper::~Keeper() {
  if (pid_ == 0) return;
  signals_.forget_child(pid_);
  kill(pid_, SIGKILL);
}

Result<> Keeper::fork_process(const std::function<void(int socket)>& body) {
  // The name is one that "pkill rankrun" spares, since this is the one process that can clean up afterwards.
  RANKRUN_ASSIGN(os::HelperProcess process, os::fork_helper("rank-keeper", body));
  pid_ = process.pid;
  channel_.emplace(process.socket.get());
  const auto on_writable = [this] {
    channel_->flush();
    socket_->want_write(channel_->has_unsent());
  };
  socket_ = std::make_unique<os::Watch>(
      loop_, std::move(process.socket), [this] { read_events(kMaxEventsAtOnce); }, on_writable);
  signals_.watch_child(pid_, [this](int wait_status) { on_exit(wait_status); });
  signals_.watch_for_stop(pid_, [this] { stop_timer_.start(kTimeToStayStopped); });
  return {};
}

Result<> Keeper::prepare() {
  os::adopt_orphans();  // in case the keeper is killed
  return fork_process([this](int socket) { run_keeper(spec_, host_, socket); });
}

void Keeper::order(const wire::KeeperOrder& order) {
  if (const auto* start = std::get_if<wire::StartRanks>(&order)) {
    stage_ = Stage::kRunning;
    agreement_ = start->agreement;
    if (death_) return replace_killed_keeper();
  }
  if (stage_ > Stage::kRunning || !socket_->is_open()) return;
  channel_->send(wire::encode_order(order));
  socket_->want_write(channel_->has_unsent());
  if (const auto* end = std::get_if<wire::End>(&order); end != nullptr && end->kill)
    watchdog_.expect_end(pid_, !end->spares_strays);
}

// ---- What the keeper says ----

void Keeper::read_events(size_t at_most) {
  for (size_t count = 0; count < at_most && socket_->is_open(); ++count) {
    auto packet = channel_->receive();
    if (channel_->is_closed()) socket_->close();
    if (!packet) return;
    auto event = wire::decode_event(packet->bytes);
    if (event) std::visit([&](auto& body) { this->on(body, *packet); }, *event);
  }
}

void Keeper::on(wire::KeeperPrepared& news, os::Packet& /*packet*/) {
  stage_ = Stage::kReady;
  prepared_ = std::move(news);
  listener_.keeper_prepared(prepared_);
}

void Keeper::on(const wire::RankStarting& starting, os::Packet& packet) {
  if (packet.lost_fds)
    return listener_.keeper_failed(starting.rank, os::system_failure("connect to it", EMFILE).value());
  auto next = packet.fds.begin();
  RankStreams streams;
  streams.pmi = std::move(*next++);
  streams.output = std::move(*next++);
  if (!spec_.streams.merged) streams.errors = std::move(*next++);
  if (next != packet.fds.end()) streams.input = std::move(*next);
  starting_.emplace(starting.rank, std::move(streams));
}

void Keeper::hand_over_streams(pid_t pid) {
  if (!starting_) return;
  auto [rank, streams] = std::move(*starting_);
  starting_.reset();
  listener_.rank_started(rank, pid, std::move(streams));
}

void Keeper::on(const wire::RankStarted& started, os::Packet& /*packet*/) {
  running_[started.pid] = started.rank;
  hand_over_streams(started.pid);
}

void Keeper::on(const wire::RankNotStarted& failure, os::Packet& /*packet*/) {
  starting_.reset();
  listener_.keeper_failed(failure.rank, failure.error);
}

void Keeper::on(const wire::RankExited& exit, os::Packet& /*packet*/) {
  running_.erase(exit.pid);
  --unended_ranks_;
  if (unended_ranks_ == 0) watchdog_.expect_end(pid_, false);
  listener_.rank_exited(exit);
}

void Keeper::on(const wire::PipeRescued& rescued, os::Packet& packet) {
  if (!packet.fds.empty()) listener_.pipe_rescued(rescued.rank, std::move(packet.fds.front()));
}

void Keeper::on(const wire::FilesMade& files, os::Packet& /*packet*/) { listener_.files_made(files); }

void Keeper::on(wire::Lingering& strays, os::Packet& /*packet*/) {
  watchdog_.note_sign_of_life();
  strays.names.resize(std::min(strays.names.size(), kMaxStraysNamed));
  const bool is_news = strays.names != strays_.names || strays.are_filters != strays_.are_filters;
  if (strays.names.empty() || !is_news) return;
  strays_ = strays;
  listener_.strays_linger(strays);
}

void Keeper::on(const wire::Casualty& casualty, os::Packet& /*packet*/) { casualties_.push_back(casualty); }

void Keeper::on(const wire::KeeperFinished& /*finished*/, os::Packet& /*packet*/) {
  has_said_finished_ = true;
}

// ---- A keeper that ends, is killed, is stopped or is stuck ----

void Keeper::on_exit(int wait_status) {
  read_events(std::numeric_limits<size_t>::max());
  pid_ = 0;
  socket_->close();
  watchdog_.stop();
  stop_timer_.stop();
  if (has_said_finished_ || stage_ == Stage::kCleaningUp) return finish();

  death_ = explain_death(wait_status);
  if (stage_ == Stage::kPreparing) listener_.keeper_prepared({.prepared = {.problem = death_}});
  if (stage_ == Stage::kRunning) replace_killed_keeper();
}

// Its ranks died with it, and what they had started has fallen to this process.
void Keeper::replace_killed_keeper() {
  stage_ = Stage::kCleaningUp;
  hand_over_streams(0);
  listener_.keeper_failed(std::nullopt, *death_);
  orphans_given_up_at_ = os::now() + kTimeToKillOrphans;
  kill_orphans();
}

// In rounds, because the children of each orphan fall to this process in their turn.
void Keeper::kill_orphans() {
  bool killed_any = false;
  for (const pid_t pid : spec_.keep_strays ? std::vector<pid_t>() : os::children_of(getpid())) {
    // Children in our own session were here before rankrun was, as after "exec rankrun > >(tee log)".
    const bool is_orphan = !signals_.is_watched(pid) && getsid(pid) != getsid(0);
    if (is_orphan) killed_any |= kill(pid, SIGKILL) == 0;
  }
  if (killed_any && os::now() < orphans_given_up_at_) return orphan_timer_.start(kOrphanRound);

  const auto forked =
      fork_process([this](int socket) { run_second_keeper(spec_, host_, prepared_, agreement_, socket); });
  if (!forked) return finish();
  watchdog_.expect_end(pid_, false);
}

// While it is stopped, nobody would learn of a rank's end.
void Keeper::wake_if_stopped() {
  if (os::process_status(pid_).value_or(os::ProcessStatus{}).state != 'T') return;
  kill(pid_, SIGCONT);
  listener_.keeper_warned(
      {"rank-keeper, the ranks' parent process, was stopped by a signal, and has been continued"});
}

// The keeper may be what is stuck, with ranks that could be ended. It is left to clean up if it ever can.
void Keeper::give_up() {
  const auto note_stuck = [this](std::string name, std::optional<Rank> rank) {
    casualties_.push_back({wire::Casualty::Kind::kStuck, std::move(name), rank});
  };
  const std::vector<pid_t> below = os::descendants_of(pid_);
  const char state = os::process_status(pid_).value_or(os::ProcessStatus{}).state;
  if (below.empty() || (state != 'S' && state != 'R')) note_stuck("rank-keeper", std::nullopt);
  for (const pid_t pid : below) {
    const auto rank = running_.contains(pid) ? std::optional(running_.at(pid)) : std::nullopt;
    if (const auto status = os::process_status(pid)) note_stuck(status->name, rank);
    if (rank || !spec_.keep_strays) kill(pid, SIGKILL);
  }
  kill(pid_, SIGCONT);
  signals_.forget_child(pid_);
  pid_ = 0;
  socket_->close();
  stop_timer_.stop();
  finish();
}

void Keeper::finish() {
  stage_ = Stage::kOver;
  listener_.keeper_finished(std::move(casualties_));
}

}  // namespace rankrun::ranks
