#include "pmix/client_proxy.h"

#include <unistd.h>

#include <algorithm>
#include <string>
#include <utility>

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

class ClientProxy::Relay {
 public:
  Relay(ClientProxy& proxy, os::Fd client, os::Fd server, std::string greeting)
      : proxy_(proxy),
        detector_(proxy.detector_),
        client_(proxy.loop_, std::move(client), *this, server_),
        server_(proxy.loop_, std::move(server), *this, client_),
        linger_(proxy.loop_, [this] { hang_up(Duration(0)); }) {
    detector_.from_client(greeting);
    server_.unsent = std::move(greeting);
    flush(client_, server_);
  }

  // libpmix must have dealt with a fence that the job's last messages completed, before its members go.
  ~Relay() { hang_up(detector_.is_in_fence() ? kLinger : Duration(0)); }

  bool is_closed() const { return !server_.watch.is_open(); }
  bool may_hold_messages() const {
    return client_.watch.is_open() || (detector_.is_logging() && !is_closed());
  }

 private:
  struct Leg {
    Leg(os::Loop& loop, os::Fd fd, Relay& relay, Leg& other)
        : watch(
              loop, std::move(fd), [&] { relay.pass_on(*this, other); }, [&] { relay.flush(other, *this); }) {
    }

    os::Watch watch;
    std::string unsent;
  };

  void pass_on(Leg& from, Leg& to) {
    const auto buffer = os::scratch_buffer();
    const os::Transfer got = os::read_some(from.watch.fd(), buffer);
    if (got.is_closed()) {
      close();
      if (&from == &server_) server_.watch.want_read(false);
      return;
    }
    // Clients send a message in two writes, and wait 40 ms between them unless the first is acknowledged.
    os::acknowledge_at_once(from.watch.fd());
    if (&from == &client_) {
      detector_.from_client({buffer.data(), got.size});
    } else {
      detector_.from_server({buffer.data(), got.size});
    }
    if (!client_.watch.is_open()) return proxy_.look_for_last_messages();
    to.unsent.append(buffer.data(), got.size);
    flush(from, to);
  }

  void flush(Leg& from, Leg& to) {
    const os::Transfer sent = os::write_some(to.watch.fd(), to.unsent);
    // What the other side last wrote is still to be read, so the close is left to its end of data.
    to.unsent.erase(0, sent.error != 0 ? to.unsent.size() : sent.size);
    to.watch.want_write(!to.unsent.empty());
    from.watch.want_read(to.unsent.empty());
  }

  void close() {
    // Told that a client has gone, libpmix fails its peers' fences, and they could exit before the rank
    // that really failed has been reaped. So it is told late.
    client_.watch.close();
    server_.watch.want_read(detector_.is_logging());
    server_.watch.want_write(false);
    linger_.start(kLinger);
    proxy_.look_for_last_messages();
  }

  void hang_up(Duration delay) { hang_up_in_turn(proxy_.loop_, server_.watch.release(), delay); }

  ClientProxy& proxy_;
  FenceDetector detector_;
  Leg client_;
  Leg server_;
  os::Timer linger_;
};

ClientProxy::Caller::Caller(ClientProxy& proxy, os::Fd socket)
    : watch(proxy.loop_, std::move(socket), [&proxy, this] { proxy.check(proxy.hear(*this)); }) {}

ClientProxy::ClientProxy(os::Loop& loop, os::Fd listener, FenceDetector detector, Open open, Fail on_failure)
    : loop_(loop),
      detector_(std::move(detector)),
      open_(std::move(open)),
      on_failure_(std::move(on_failure)),
      listener_(loop, std::move(listener), [this] { check(admit()); }),
      patience_(loop, [this] { stop_waiting(); }) {}

ClientProxy::~ClientProxy() = default;

void ClientProxy::after_last_messages(os::Task task) {
  waiting_ = std::move(task);
  patience_.start(kLinger);  // A stray that is spared may keep its connection.
  look_for_last_messages();
}

void ClientProxy::look_for_last_messages() {
  if (waiting_ && std::ranges::none_of(relays_, &Relay::may_hold_messages)) stop_waiting();
}

void ClientProxy::stop_waiting() {
  patience_.stop();
  std::exchange(waiting_, nullptr)();
}

void ClientProxy::check(const Result<>& outcome) {
  if (outcome) return;
  listener_.want_read(false);
  on_failure_(outcome.error());
}

Result<> ClientProxy::admit() {
  RANKRUN_ASSIGN(os::Fd client, os::accept_from(listener_.fd()));
  if (!client || !os::is_from_own_user(client.get())) return {};
  os::send_without_delay(client.get());
  callers_.remove_if([](const Caller& caller) { return !caller.watch.is_open(); });
  callers_.emplace_back(*this, std::move(client));
  return {};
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
  if (!is_whole_greeting(caller.greeting.append(buffer.data(), got.size))) return {};
  caller.watch.want_read(false);  // after a failure it stays open, so that the rank does not fail first
  RANKRUN_ASSIGN(const os::Endpoint server_port, open_());
  RANKRUN_ASSIGN(os::Fd server, os::start_connecting(server_port));
  relays_.remove_if([](const Relay& relay) { return relay.is_closed(); });
  relays_.emplace_back(*this, caller.watch.release(), std::move(server), std::move(caller.greeting));
  return {};
}

}  // namespace rankrun::pmix
