#include "pmix/client_proxy.h"

#include <unistd.h>

#include <algorithm>
#include <string>
#include <utility>

#include "os/stream.h"
#include "os/tcp_table.h"
#include "pmix/hang_up.h"

// The program exports this, so libpmix calls it in place of the C library's. rankrun itself uses accept4.
// A stranger is handed over already shut down: libpmix drops it, whereas an error can end its listener.
// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
extern "C" [[gnu::visibility("default")]] int accept(int listener, sockaddr* address, socklen_t* size) {
  const int accepted = accept4(listener, address, size, SOCK_CLOEXEC);
  if (accepted < 0) return accepted;
  if (rankrun::os::is_from_own_user(accepted)) {
    rankrun::os::send_without_delay(accepted);
    return accepted;
  }
  close(accepted);
  auto dead_end = rankrun::os::make_socket_pair(SOCK_STREAM);
  return dead_end ? dead_end->first.release() : -1;
}

namespace rankrun::pmix {

constexpr Duration kLinger = std::chrono::seconds(1);

// One client's connection, and the one to libpmix that stands for it. Neither side is read while the other
// has not taken what it last sent.
class ClientProxy::Relay {
 public:
  Relay(ClientProxy& proxy, os::Fd client, os::Fd server, std::string_view greeting)
      : proxy_(proxy),
        detector_(proxy.detector_),
        client_(
            proxy.loop_, std::move(client), [this] { from_client(); }, [this] { server_.want_read(true); }),
        server_(
            proxy.loop_, std::move(server), [this] { from_server(); }, [this] { client_.want_read(true); }),
        linger_(proxy.loop_, [this] { hang_up(Duration(0)); }) {
    detector_.from_client(greeting);
    pass_on(greeting, client_, server_);
  }

  // libpmix must have dealt with a fence that the job's last messages completed, before its members go.
  ~Relay() { hang_up(detector_.is_in_fence() ? kLinger : Duration(0)); }

  bool is_closed() const { return !server_.is_open(); }
  void hang_up_if_gone() {
    if (!client_.is_open()) hang_up(Duration(0));
  }
  bool may_hold_messages() const { return client_.is_open() || (detector_.is_logging() && !is_closed()); }

 private:
  // None at the end of the data.
  static std::optional<std::string> read(const os::Stream& from) {
    const auto buffer = os::scratch_buffer();
    const os::Transfer got = from.read(buffer);
    if (got.is_closed()) return std::nullopt;
    // Clients send a message in two writes, and wait 40 ms between them unless the first is acknowledged.
    os::acknowledge_at_once(from.fd());
    return std::string(buffer.data(), got.size);
  }

  static void pass_on(std::string_view bytes, os::Stream& from, os::Stream& to) {
    to.write(bytes);
    from.want_read(!to.has_unsent());
  }

  void from_client() {
    auto bytes = read(client_);
    if (!bytes) {
      close_client();
      return;
    }
    detector_.from_client(*bytes);
    pass_on(*bytes, client_, server_);
  }

  void from_server() {
    auto bytes = read(server_);
    // libpmix tells rankrun of a request before it answers. The agent must hear of it before the client has
    // the answer, and so can exit.
    proxy_.loop_.run_posted();
    if (!bytes) {
      close_client();
      server_.want_read(false);
      return;
    }
    detector_.from_server(*bytes);
    if (client_.is_open()) {
      pass_on(*bytes, server_, client_);
    } else {
      proxy_.look_for_last_messages();
    }
  }

  // Told that a client has gone, libpmix fails its peers' fences, and they could exit before the rank that
  // really failed has been reaped. So it is told late.
  void close_client() {
    client_.close();
    server_.want_read(detector_.is_logging());
    linger_.start(kLinger);
    proxy_.look_for_last_messages();
  }

  void hang_up(Duration delay) { hang_up_in_turn(proxy_.loop_, server_.release(), delay); }

  ClientProxy& proxy_;
  FenceDetector detector_;
  os::Stream client_;
  os::Stream server_;
  os::Timer linger_;
};

ClientProxy::Caller::Caller(ClientProxy& proxy, os::Fd socket)
    : watch(proxy.loop_, std::move(socket), [&proxy, this] { proxy.check(proxy.hear(*this)); }) {}

ClientProxy::ClientProxy(os::Loop& loop, os::Fd listener, const os::Endpoint& library_port,
                         FenceDetector detector, Fail on_failure)
    : loop_(loop),
      library_port_(library_port),
      detector_(std::move(detector)),
      on_failure_(std::move(on_failure)),
      listener_(loop, std::move(listener), [this] { check(admit()); }),
      patience_(loop, [this] { stop_waiting(); }) {}

ClientProxy::~ClientProxy() = default;

void ClientProxy::after_last_messages(os::Task task) {
  waiting_ = std::move(task);
  patience_.start(kLinger);  // A stray that is spared may keep its connection.
  look_for_last_messages();
}

void ClientProxy::hang_up_on_the_gone() {
  for (Relay& relay : relays_) relay.hang_up_if_gone();
}

void ClientProxy::look_for_last_messages() {
  if (waiting_ && std::ranges::none_of(relays_, &Relay::may_hold_messages)) stop_waiting();
}

void ClientProxy::stop_waiting() {
  patience_.stop();
  const os::Task task = std::exchange(waiting_, nullptr);
  task();
}

void ClientProxy::check(const Result<>& outcome) {
  if (outcome) return;
  listener_.want_read(false);
  on_failure_(outcome.error());
}

Result<> ClientProxy::admit() {
  RANKRUN_ASSIGN(os::Fd client, os::accept_from(listener_.fd()));
  if (client && os::is_from_own_user(client.get())) add_client(std::move(client));
  return {};
}

void ClientProxy::add_client(os::Fd client) {
  os::send_without_delay(client.get());
  callers_.remove_if([](const Caller& caller) { return !caller.watch.is_open(); });
  callers_.emplace_back(*this, std::move(client));
}

// libpmix serves nobody while it waits for the rest of a greeting, so it gets only whole ones.
Result<> ClientProxy::hear(Caller& caller) {
  const auto buffer = os::scratch_buffer();
  const os::Transfer got = os::read_some(caller.watch.fd(), buffer);
  if (got.is_closed()) {
    caller.watch.close();
    return {};
  }
  os::acknowledge_at_once(caller.watch.fd());
  caller.greeting.append(buffer.data(), got.size);
  if (!is_whole_greeting(caller.greeting)) return {};
  caller.watch.want_read(false);  // after a failure it stays open, so that the rank does not fail first

  RANKRUN_ASSIGN(os::Fd server, os::start_connecting(library_port_));
  relays_.remove_if([](const Relay& relay) { return relay.is_closed(); });
  relays_.emplace_back(*this, caller.watch.release(), std::move(server), caller.greeting);
  return {};
}

}  // namespace rankrun::pmix
