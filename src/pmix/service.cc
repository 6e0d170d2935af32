#include "pmix/service.h"

#include "os/network.h"
#include "os/tcp_table.h"
#include "plan/launch_id.h"
#include "pmix/loading.h"
#include "pmix/names.h"

namespace rankrun::pmix {
namespace {

// A server that works answers a Flush within a second.
constexpr Duration kTimeToFlush = std::chrono::seconds(2);

}  // namespace

Service::Service(os::Loop& loop, Servers& servers, const plan::JobSpec& spec, const plan::HostFacts& host,
                 ServerSettings settings, std::vector<IdSet> rank_cpus, Listener& listener)
    : spec_(spec),
      host_(host),
      settings_(std::move(settings)),
      rank_cpus_(std::move(rank_cpus)),
      listener_(listener),
      server_(servers.of_launch(plan::launch_of(spec.id))),
      flush_timer_(loop, [this] { stop_waiting(); }) {
  // Where loopback is down, as in some containers, programs that do not need PMIx still run.
  auto socket = settings_.open_port >= 0 ? os::duplicate(settings_.open_port) : open_port();
  if (!socket) return;
  port_number_ = os::Endpoint::local_end_of(socket->get())->port();
  port_.emplace(loop, std::move(*socket), [this] { admit(); });
  server_->attach(spec.id, *this);
}

Service::~Service() { server_->detach(spec_.id); }

void Service::add_variables(Environment& environment, Rank rank) const {
  add_client_variables(environment, spec_.id, host_, port_number_, rank);
}

Result<os::Fd> open_port() { return os::listen_on(*os::Endpoint::from_address("127.0.0.1")); }

void add_client_variables(Environment& environment, const std::string& job_id, const plan::HostFacts& host,
                          uint16_t port, Rank rank) {
  const std::string uri = format("{}.{};tcp4://127.0.0.1:{}", kServerName, host.id, port);
  for (const char* version : {"41", "4", "3", "2", "21"})
    environment.set(format("PMIX_SERVER_URI{}", version), uri);
  environment.set("PMIX_NAMESPACE", namespace_of(job_id));
  environment.set("PMIX_RANK", std::to_string(rank));
  environment.set("PMIX_HOSTNAME", host.name);
  environment.set("PMIX_GDS_MODULE", "hash");
  environment.set("PMIX_SECURITY_MODE", "native");
}

// The first connection is accepted here, so that another user cannot make the agent start a process.
void Service::admit() {
  auto client = os::accept_from(port_->fd());
  if (!client) {
    server_failed(client.error());
    return;
  }
  if (!*client || !os::is_from_own_user(client->get())) return;
  first_client_ = std::move(*client);
  if (no_paths_) {
    server_failed(*no_paths_);
  } else {
    start_server();
  }
}

void Service::start_server() {
  pass_on_choice_of_library(spec_.inherited.environment, settings_.environment);
  server_->start(settings_);
}

void Service::introduce() {
  port_->want_read(false);
  listener_.pmix_paths([this](const Result<plan::JobPaths>& paths) {
    if (paths) {
      hand_over(*paths);
    } else {
      withdraw(paths.error());
    }
  });
}

// A job is introduced whenever its launch has a server. So that it has no files, maybe because it has already
// ended, is a failure only if one of its own ranks connects.
void Service::withdraw(const Error& reason) {
  no_paths_ = reason;
  server_->detach(spec_.id);
  if (first_client_) {
    server_failed(reason);
  } else {
    port_->want_read(true);
  }
}

void Service::hand_over(const plan::JobPaths& paths) {
  std::vector<os::Fd> sockets;
  sockets.push_back(port_->release());
  if (first_client_) sockets.push_back(std::move(first_client_));
  is_handed_over_ = true;
  server_->add_job({Shared(spec_), host_.id, host_.name, plan::is_oversubscribed(spec_, host_),
                    paths.directory, paths.topology_file, rank_cpus_},
                   std::move(sockets));
}

void Service::receive(Message message) {
  if (const auto* event = std::get_if<ClientEvent>(&message)) {
    listener_.pmix_observed(*event);
  } else if (const auto* joined = std::get_if<RankJoined>(&message)) {
    finalized_.remove(joined->rank);
    listener_.pmix_joined(joined->rank);
  } else if (const auto* finalized = std::get_if<RankFinalized>(&message)) {
    finalized_.add(finalized->rank);
    listener_.pmix_finalized(finalized->rank);
  } else if (const auto* aborted = std::get_if<RankAborted>(&message)) {
    listener_.pmix_aborted(aborted->rank, aborted->code, aborted->message);
  } else if (auto* logged = std::get_if<wire::LibraryMessage>(&message)) {
    listener_.pmix_log(std::move(*logged));
  } else if (auto* fence = std::get_if<FenceData>(&message)) {
    listener_.pmix_fence(fence->ranks, std::move(fence->data));
  } else if (const auto* fetch = std::get_if<Fetch>(&message)) {
    listener_.pmix_fetch(fetch->rank, fetch->request_id);
  } else if (auto* answer = std::get_if<Fetched>(&message)) {
    const auto read = reads_.extract(answer->request_id);
    if (read) read.mapped()(answer->status, std::move(answer->data));
  } else if (auto* call = std::get_if<plan::Call>(&message)) {
    pass_on(std::move(*call));
  } else if (std::holds_alternative<Flush>(message)) {
    stop_waiting();
  }
}

// The listener gives the call a number of its own, so the server's is put back.
void Service::pass_on(plan::Call call) {
  const uint64_t request_id = call.request_id;
  listener_.pmix_call(std::move(call), [this, request_id](plan::Return result) {
    result.request_id = request_id;
    send(std::move(result));
  });
}

void Service::server_failed(const Error& error) {
  port_->want_read(false);  // the ranks are left waiting, so that none fails first and hides the reason
  listener_.pmix_failed(error);
  stop_waiting();
}

void Service::read_committed(Rank rank, OnData done) {
  if (!port_) {
    listener_.pmix_failed({"the program needs PMIx, and no port can be opened on 127.0.0.1",
                           "Bring up the loopback interface."});
    return;
  }
  if (!is_handed_over_ && !port_->is_open()) return;  // the rank has gone without committing anything
  start_server();
  const uint64_t request_id = ++last_request_id_;
  reads_[request_id] = std::move(done);
  send(Fetch{request_id, rank});
}

void Service::before_exit(Rank rank) {
  server_->catch_up();
  if (!finalized_.contains(rank)) server_->check_alive();
}

void Service::after_last_messages(os::Task task) {
  if (port_ && !is_handed_over_) {
    // No rank has been served, and now none will be. Other jobs must not wait for this one's files.
    port_->close();
    server_->detach(spec_.id);
  }
  if (!is_handed_over_ || !server_->is_serving()) {
    task();
    return;
  }
  after_flush_ = std::move(task);
  flush_timer_.start(kTimeToFlush);
  send(Flush{});
}

void Service::stop_waiting() {
  flush_timer_.stop();
  const os::Task task = std::exchange(after_flush_, nullptr);
  if (task) task();
}

}  // namespace rankrun::pmix
