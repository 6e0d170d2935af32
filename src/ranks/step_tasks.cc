#include "ranks/step_tasks.h"

#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "job/exit_rule.h"
#include "os/host.h"
#include "os/local_socket.h"
#include "os/network.h"
#include "os/processes.h"
#include "ranks/rank_processes.h"

namespace rankrun::ranks {
namespace {

constexpr Duration kTimeBetweenSearches{100};
// Where a site hides Slurm's processes, a task that a TaskProlog has ended looks like one that it delays.
constexpr Duration kTimeForHiddenTasks = std::chrono::seconds(60);

}  // namespace

StepTasks::StepTasks(os::Loop& loop, os::Fd listener, const IdSet& ranks, std::vector<pid_t> candidates,
                     Events events)
    : loop_(loop),
      events_(std::move(events)),
      listener_socket_(loop, std::move(listener), [this] { admit(); }),
      candidates_(candidates.begin(), candidates.end()),
      knows_candidates_(!candidates.empty()),
      search_timer_(loop, [this] { look_for_missing(); }),
      review_timer_(loop, [this] { review(); }) {
  for (const Rank rank : ranks.ids()) tasks_[rank];
  search_timer_.start(kTimeBetweenSearches);
}

bool StepTasks::are_all_known() const {
  return std::ranges::all_of(tasks_, [](const auto& entry) { return entry.second.is_known; });
}

bool StepTasks::are_all_finished() const {
  return std::ranges::all_of(tasks_, [](const auto& entry) { return entry.second.is_finished; });
}

bool StepTasks::is_awaiting_verdict() const {
  return !verdict_ &&
         std::ranges::any_of(tasks_, [](const auto& entry) { return entry.second.needs_verdict; });
}

std::map<Rank, int> StepTasks::wait_statuses() const {
  std::map<Rank, int> statuses;
  for (const auto& [rank, task] : tasks_) {
    if (task.exit && task.program_pid != 0) statuses[rank] = task.exit->wait_status;
  }
  return statuses;
}

// ---- What the tasks say ----

void StepTasks::admit() {
  auto socket = os::accept_from(listener_socket_.fd());
  if (!socket || !*socket || os::peer_user(socket->get()) != geteuid()) return;
  Connection& connection = connections_.emplace_back();
  connection.channel.emplace(socket->get());
  const auto on_writable = [&connection] {
    connection.channel->flush();
    connection.socket->want_write(connection.channel->has_unsent());
  };
  connection.socket = std::make_unique<os::Watch>(
      loop_, std::move(*socket), [this, &connection] { read(connection); }, on_writable);
}

void StepTasks::read(Connection& connection) {
  std::optional<os::Packet> packet = connection.channel->receive();
  if (connection.channel->is_closed()) {
    connection.socket->close();
    if (connection.rank) on_gone(*connection.rank, SIGKILL);  // it has been killed, and its program with it
  }
  const auto event = wire::decode_task_event(packet ? packet->bytes : "");
  if (!event) return;
  std::visit(
      [&]<class T>(const T& body) {
        if constexpr (std::is_same_v<T, wire::TaskHello>) {
          this->on(connection, body);
        } else if (connection.rank) {
          this->on(tasks_.at(*connection.rank), body, *packet);
        }
      },
      *event);
  review_timer_.start(Duration(0));
}

void StepTasks::on(Connection& connection, const wire::TaskHello& hello) {
  const auto found = tasks_.find(hello.rank);
  if (found == tasks_.end() || found->second.is_known) return connection.socket->close();
  Task& task = found->second;
  connection.rank = hello.rank;
  task.connection = &connection;
  task.is_known = true;
  task.own_pid = hello.pid;
  task.cpus = hello.cpus;
  candidates_.erase(hello.pid);
  start(hello.rank);
}

void StepTasks::on(Task& task, const wire::RankStarted& started, os::Packet& packet) {
  task.program_pid = started.pid;
  if (!packet.fds.empty()) {
    task.pmi = std::make_unique<os::Watch>(loop_, std::move(packet.fds.front()), [this, &task] {
      char first = 0;
      const bool has_asked = setup_->has_pmi_ports || recv(task.pmi->fd(), &first, 1, MSG_PEEK) > 0;
      task.pmi->want_read(false);
      if (has_asked) events_.wants_wire_up();
    });
  }
  if (has_started_) pass_on_start(started.rank);
}

void StepTasks::on(Task& /*task*/, const wire::Terminated& /*terminated*/, os::Packet& /*packet*/) {
  events_.terminated();
}

void StepTasks::on(Task& task, const wire::RankStacks& stack, os::Packet& /*packet*/) {
  if (const auto done = std::exchange(task.on_stack, nullptr)) done(stack);
}

void StepTasks::on(Task& task, const wire::RankExited& exit, os::Packet& /*packet*/) {
  task.exit = exit;
  if (has_started_) pass_on_exit(exit.rank);
}

void StepTasks::on(Task& /*task*/, const wire::Casualty& casualty, os::Packet& /*packet*/) {
  casualties_.push_back(casualty);
}

void StepTasks::on(Task& task, const wire::KeeperFinished& /*finished*/, os::Packet& /*packet*/) {
  task.is_finished = true;
}

void StepTasks::on_gone(Rank rank, int wait_status) {
  Task& task = tasks_.at(rank);
  os::Packet none;
  task.connection = nullptr;
  task.is_known = true;
  task.is_finished = true;
  on(task, wire::RankStacks{.problem = "it has exited"}, none);
  if (!task.exit) on(task, wire::RankExited{rank, task.program_pid, wait_status}, none);
  review_timer_.start(Duration(0));
}

// A task never gets as far as rankrun if its TaskProlog or a plugin fails. srun says so.
void StepTasks::look_for_missing() {
  if (are_all_known()) return;
  std::erase_if(candidates_, [](pid_t pid) {
    const auto status = os::process_status(pid);
    return !status || status->state == 'Z';
  });
  const bool may_come =
      knows_candidates_ ? !candidates_.empty() : os::now() - began_at_ < kTimeForHiddenTasks;
  if (may_come) return search_timer_.start(kTimeBetweenSearches);
  for (const auto& [rank, task] : tasks_) {
    if (!task.is_known) on_gone(rank, W_EXITCODE(1, 0));
  }
}

// ---- Orders ----

void StepTasks::send(Task& task, const wire::TaskOrder& order) {
  if (task.connection == nullptr) return;
  task.connection->channel->send(wire::encode_task_order(order));
  task.connection->socket->want_write(task.connection->channel->has_unsent());
}

void StepTasks::set_up(Setup setup) {
  setup_ = std::move(setup);
  directory_.emplace(setup_->prepared.directory, setup_->for_task(tasks_.begin()->first).spec->id);
  if (setup_->pmix_port) {
    pmix_port_.emplace(loop_, std::move(setup_->pmix_port), [this] {
      pmix_port_->want_read(false);
      events_.wants_wire_up();
    });
  }
  for (const auto& [rank, task] : tasks_) start(rank);
}

void StepTasks::start(Rank rank) {
  Task& task = tasks_.at(rank);
  if (end_) {
    task.needs_verdict = task.was_ended = true;
    send(task, *end_);
  } else if (setup_) {
    send(task, setup_->for_task(rank));
  }
}

void StepTasks::end(const wire::End& order) {
  end_ = order;
  const auto mpi_processes = [this] {
    std::vector<pid_t> found;
    for (const auto& [rank, task] : tasks_) {
      if (task.connection != nullptr)
        std::ranges::copy(mpi_processes_below(task.own_pid), std::back_inserter(found));
    }
    return found;
  };
  if (directory_) directory_->segments().look_before_end(mpi_processes);
  for (auto& [rank, task] : tasks_) {
    if (task.connection == nullptr) continue;
    task.needs_verdict = true;
    task.was_ended |= !task.exit;
    send(task, order);
  }
}

void StepTasks::settle(const wire::Verdict& verdict) {
  if (!verdict_) verdict_ = verdict;
  review_timer_.start(Duration(0));
}

void StepTasks::signal(Rank rank, int number) {
  const Task& task = tasks_.at(rank);
  if (task.program_pid == 0 || task.exit) return;
  // These cannot be caught, so a wrapper script could not pass them on.
  const bool is_for_all = number == SIGKILL || number == SIGSTOP || number == SIGCONT;
  for (const pid_t pid : is_for_all ? os::descendants_of(task.own_pid) : std::vector{task.program_pid})
    kill(pid, number);
}

void StepTasks::freeze(pid_t program_pid) {
  for (const auto& [rank, task] : tasks_) {
    if (task.program_pid == program_pid) signal(rank, SIGSTOP);
  }
}

void StepTasks::take_stack(Rank rank, bool with_side_stacks, std::function<void(wire::RankStacks)> done) {
  Task& task = tasks_.at(rank);
  if (task.connection == nullptr) return done({.problem = "it has exited"});
  task.on_stack = std::move(done);
  send(task, wire::TakeStack{with_side_stacks});
}

void StepTasks::rank_joined(Rank rank) { send(tasks_.at(rank), wire::BringOutLines{}); }

// ---- In a keeper's place ----

void StepTasks::prepare(Keeper::Listener& listener) {
  listener_ = &listener;
  const IdSet unbound = os::usable_cpus();
  std::vector<IdSet>& rank_cpus = setup_->prepared.rank_cpus;
  rank_cpus.clear();
  for (const auto& [rank, task] : tasks_) rank_cpus.push_back(task.cpus == unbound ? IdSet() : task.cpus);
  listener.keeper_prepared(setup_->prepared);
}

void StepTasks::detach() {
  listener_ = nullptr;
  for (auto& [rank, task] : tasks_) {
    task.on_stack = nullptr;
    task.is_being_judged = false;
  }
}

void StepTasks::order(const wire::KeeperOrder& order) {
  std::visit([this](const auto& body) { this->obey(body); }, order);
}

void StepTasks::obey(const wire::StartRanks& /*order*/) {
  has_started_ = true;
  pmix_port_.reset();
  for (const auto& [rank, task] : tasks_) {
    if (task.program_pid != 0) pass_on_start(rank);
  }
  for (const auto& [rank, task] : tasks_) {
    if (task.exit) pass_on_exit(rank);
  }
  review_timer_.start(Duration(0));
}

void StepTasks::obey(const wire::Signal& order) {
  for (const auto& [rank, task] : tasks_) signal(rank, order.number);
}

// This agent has no other job to hold up, and time limits and signals are Slurm's.
void StepTasks::obey(const wire::MakeFiles& order) {
  const auto paths = directory_->make_with_topology(order.topology);
  loop_.defer(
      [this, files = paths ? wire::FilesMade{.paths = *paths} : wire::FilesMade{.problem = paths.error()}] {
        if (listener_ != nullptr) listener_->files_made(files);
      });
}

void StepTasks::obey(const wire::SegmentsSeen& seen) {
  directory_->record(Segments::from_record(seen.record));
}

void StepTasks::pass_on_start(Rank rank) {
  Task& task = tasks_.at(rank);
  Keeper::RankStreams streams;
  if (task.pmi) streams.pmi = task.pmi->release();
  if (listener_ != nullptr) listener_->rank_started(rank, task.program_pid, std::move(streams));
}

void StepTasks::pass_on_exit(Rank rank) {
  if (listener_ == nullptr) return;
  Task& task = tasks_.at(rank);
  task.is_being_judged = true;
  listener_->rank_exited(*task.exit);
}

void StepTasks::exit_judged(Rank rank, bool is_job_ending) {
  Task& task = tasks_.at(rank);
  task.is_being_judged = false;
  task.needs_verdict |= is_job_ending && task.connection != nullptr;
  review_timer_.start(Duration(0));
}

// ---- Letting tasks go ----

void StepTasks::review() {
  auto connected =
      std::ranges::count_if(tasks_, [](const auto& entry) { return entry.second.connection != nullptr; });
  for (auto& [rank, task] : tasks_) {
    const bool is_settled = task.is_finished && !task.is_being_judged && (!task.needs_verdict || verdict_);
    if (task.connection == nullptr || !is_settled || connected == 1) continue;
    release(rank);
    --connected;
  }
  if (has_started_ && listener_ != nullptr && !has_said_finished_ && are_all_finished()) {
    has_said_finished_ = true;
    listener_->keeper_finished(std::move(casualties_));
  }
  events_.changed();
}

void StepTasks::release(Rank rank) {
  Task& task = tasks_.at(rank);
  wire::TaskRelease order{.errors = std::exchange(unsaid_, {})};
  if (task.needs_verdict && verdict_) order.status = job::status_of_task(*verdict_, rank, task.was_ended);
  os::set_blocking(task.connection->socket->fd());  // the task is waiting to read it
  send(task, order);
  task.connection->socket->close();
  task.connection = nullptr;
}

void StepTasks::leave() {
  if (directory_) {
    directory_->remove();
    directory_->remove_segments();
  }
  // A spawned job may have failed after the tasks had all ended well.
  const bool has_failed_late = verdict_ && verdict_->status != 0 && !verdict_->culprit;
  for (auto& [rank, task] : tasks_) {
    if (task.connection == nullptr) continue;
    task.needs_verdict |= has_failed_late && task.exit && task.exit->wait_status == 0;
    release(rank);
  }
}

}  // namespace rankrun::ranks
