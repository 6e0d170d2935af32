#include "pmix/server_process.h"

#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "os/limits.h"
#include "os/packet.h"
#include "os/pipes.h"
#include "os/processes.h"
#include "os/spawn.h"
#include "pmix/server_main.h"

namespace rankrun::pmix {
namespace {

constexpr Duration kTimeToDie = std::chrono::seconds(1);
constexpr Duration kRetryPause{1};
// Silence is counted in ticks, so time during which the agent was stopped too does not count.
constexpr int kTicksUntilStalled = 8;

Error server_error(std::string_view what_happened) {
  return {format("{}, the process that runs libpmix, {}", kServerProcessName, what_happened),
          "If libpmix is at fault, name another in RANKRUN_PMIX_LIBRARY."};
}

}  // namespace

Servers::Servers(os::Loop& loop, os::Signals& signals, Duration patience, os::Task on_gone)
    : loop_(loop),
      signals_(signals),
      patience_(patience),
      on_gone_(std::move(on_gone)),
      give_up_timer_(loop, [this] {
        dying_.clear();
        on_gone_();
      }) {}

std::shared_ptr<ServerProcess> Servers::of_launch(const std::string& launch_id) {
  std::erase_if(by_launch_, [](const auto& entry) { return entry.second.expired(); });
  if (const auto known = by_launch_.find(launch_id); known != by_launch_.end()) return known->second.lock();
  auto server = std::make_shared<ServerProcess>(*this);
  by_launch_[launch_id] = server;
  return server;
}

void Servers::kill_process(pid_t pid) {
  kill(pid, SIGKILL);
  dying_.insert(pid);
  give_up_timer_.start(kTimeToDie);
  signals_.watch_child(pid, [this, pid](int /*wait_status*/) {
    dying_.erase(pid);
    if (dying_.empty()) give_up_timer_.stop();
    on_gone_();
  });
}

ServerProcess::ServerProcess(Servers& servers)
    : servers_(servers),
      retry_timer_(servers.loop_, [this] { flush(); }),
      ticker_(servers.loop_, [this] { tick(); }) {}

ServerProcess::~ServerProcess() {
  if (pid_ != 0) servers_.kill_process(pid_);
}

void ServerProcess::attach(const std::string& job_id, Job& job) {
  jobs_[job_id] = &job;
  if (failure_) {
    job.server_failed(*failure_);
  } else if (stream_) {
    ask_to_introduce(job_id, job);
  }
}

void ServerProcess::detach(const std::string& job_id) {
  jobs_.erase(job_id);
  std::erase_if(outbox_,
                [&](const Outgoing& each) { return each.is_placeholder && each.envelope.job == job_id; });
  if (!jobs_.empty()) send({job_id, RemoveJob{}});
}

void ServerProcess::start(const ServerSettings& settings) {
  if (stream_ || failure_) return;
  if (const auto started = spawn(settings); !started) {
    fail_jobs({format("the program needs PMIx, and {} cannot be started: {}", kServerProcessName,
                      started.error().message),
               started.error().advice});
    return;
  }
  for (const auto& [id, job] : jobs_) ask_to_introduce(id, *job);
  tick();
}

Result<> ServerProcess::spawn(const ServerSettings& settings) {
  RANKRUN_ASSIGN(auto messages, os::make_socket_pair(SOCK_STREAM));
  RANKRUN_ASSIGN(auto handover, os::make_socket_pair(SOCK_SEQPACKET));
  os::Command command;
  command.path = "/proc/self/exe";  // this very program, even if another has been installed in its place
  command.arguments = {"rankrun", std::string(kServerFlag), std::to_string(handover.second.get())};
  command.environment = settings.environment;
  for (const plan::SoftLimit& limit : settings.limits) {
    const uint64_t hard = os::current_limit(limit.resource).hard;
    command.limits.push_back({limit.resource, std::min(limit.value, hard), hard});
  }
  command.standard = {messages.second.get(), STDERR_FILENO, STDERR_FILENO};
  command.extra_fd = handover.second.get();
  command.own_session = true;
  command.blocks_signals = true;
  RANKRUN_ASSIGN(pid_, os::spawn(command));

  servers_.signals_.watch_child(pid_, [this](int wait_status) {
    pid_ = 0;
    died(wait_status);
  });
  handover_ = std::move(handover.first);
  os::set_nonblocking(handover_.get());
  stream_.emplace(servers_.loop_, std::move(messages.first), [this] { read(); });
  return {};
}

void ServerProcess::ask_to_introduce(const std::string& job_id, Job& job) {
  outbox_.push_back({.envelope = {job_id}, .is_placeholder = true});
  job.introduce();
}

void ServerProcess::add_job(AddJob order, std::vector<os::Fd> sockets) {
  const auto place = std::ranges::find_if(outbox_, [&](const Outgoing& each) {
    return each.is_placeholder && each.envelope.job == order.spec->id;
  });
  place->envelope.message = std::move(order);
  place->sockets = std::move(sockets);
  place->is_placeholder = false;
  flush();
}

void ServerProcess::send(Envelope envelope) {
  if (!is_serving()) return;
  outbox_.push_back({std::move(envelope)});
  flush();
}

void ServerProcess::flush() {
  while (is_serving() && !outbox_.empty() && !outbox_.front().is_placeholder) {
    const Outgoing& next = outbox_.front();
    std::vector<int> numbers;
    numbers.reserve(next.sockets.size());
    for (const os::Fd& socket : next.sockets) numbers.push_back(socket.get());
    // The kernel limits how many descriptors one user has in flight. If the process has died, that is
    // reported by itself.
    const int error = numbers.empty() ? 0 : os::send_packet(handover_.get(), "sockets", numbers);
    if (error != 0) {
      retry_timer_.start(kRetryPause);
      return;
    }
    stream_->write(frame_of(next.envelope));
    outbox_.pop_front();
  }
}

// Returns how many bytes there were.
size_t ServerProcess::read() {
  const auto buffer = os::scratch_buffer();
  const os::Transfer got = stream_->read(buffer);
  if (got.is_closed()) stream_->close();
  frames_.receive({buffer.data(), got.size});
  if (const auto delivered = deliver(); !delivered) {
    stream_->close();
    fail_jobs(server_error("has gone wrong: " + delivered.error().message));
  }
  return got.size;
}

Result<> ServerProcess::deliver() {
  while (true) {
    RANKRUN_ASSIGN(auto envelope, frames_.next());
    if (!envelope) return {};
    if (std::holds_alternative<Ping>(envelope->message)) {
      silent_ticks_ = 0;
    } else if (const auto* failed = std::get_if<Failed>(&envelope->message)) {
      fail_jobs(failed->error);
    } else if (const auto job = jobs_.find(envelope->job); job != jobs_.end()) {
      job->second->receive(std::move(envelope->message));
    }
  }
}

void ServerProcess::catch_up() {
  if (!stream_ || !stream_->is_open()) return;
  // No further than what is there now, because other ranks may keep the process writing.
  size_t left = os::unread_bytes(stream_->fd());
  while (left > 0 && stream_->is_open()) {
    const size_t got = read();
    if (got == 0) return;
    left -= std::min(left, got);
  }
}

void ServerProcess::check_alive() {
  if (!is_serving()) return;
  const auto status = os::process_status(pid_);
  if (status && status->is_exiting) died(status->wait_status);
}

void ServerProcess::tick() {
  ticker_.start(std::max(servers_.patience_ / kTicksUntilStalled, Duration(1)));
  // While a job's files are being made, it is not the process that keeps the ranks waiting.
  if (std::ranges::any_of(outbox_, &Outgoing::is_placeholder)) return;
  if (silent_ticks_ == kTicksUntilStalled) {
    fail_jobs(
        server_error(format("has not answered for {} (--lost-timeout)", seconds_text(servers_.patience_))));
    return;
  }
  if (silent_ticks_ == 0) send({"", Ping{}});
  ++silent_ticks_;
}

void ServerProcess::died(int wait_status) {
  catch_up();  // it may have given a better reason, or passed on an abort
  fail_jobs(server_error(os::wait_status_text(wait_status)));
}

void ServerProcess::fail_jobs(const Error& error) {
  if (failure_) return;
  failure_ = error;
  ticker_.stop();
  for (const auto& [id, job] : jobs_) job->server_failed(error);
}

}  // namespace rankrun::pmix
