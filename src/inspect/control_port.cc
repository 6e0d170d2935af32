#include "inspect/control_port.h"

#include <unistd.h>

#include "base/text.h"
#include "os/host.h"
#include "os/local_socket.h"
#include "os/network.h"
#include "wire/codec.h"
#include "wire/protocol_version.h"

namespace rankrun::inspect {
namespace {

constexpr size_t kMaxQuery = size_t{1} << 20;
constexpr size_t kMaxClients = 64;

}  // namespace

std::string control_bytes(wire::Message message) {
  return format("{}\n", wire::protocol_version()) + wire::encode({wire::kTree, std::move(message)});
}

Result<wire::Message> parse_control_bytes(std::string_view bytes) {
  const std::string_view theirs = bytes.substr(0, bytes.find('\n'));
  if (theirs.size() == bytes.size()) return fail(std::string(kNoAnswer));
  if (theirs != wire::protocol_version())
    return fail(
        format("it runs version {}, and this is version {}", printable(theirs, 40), wire::protocol_version()),
        "Use the rankctl that was installed with it.");
  RANKRUN_ASSIGN(wire::Envelope envelope, wire::decode(bytes.substr(theirs.size() + 1)));
  return std::move(envelope.message);
}

std::unique_ptr<ControlPort> ControlPort::open(os::Loop& loop, std::string_view job, Handler handler) {
  auto listener =
      os::listen_locally(format("{}{}.{}.{}", kControlPrefix, geteuid(), job, to_hex(os::random_bytes(8))));
  return listener ? std::make_unique<ControlPort>(loop, std::move(*listener), std::move(handler)) : nullptr;
}

ControlPort::ControlPort(os::Loop& loop, os::Fd listener, Handler handler)
    : loop_(loop), handler_(std::move(handler)), listener_(loop, std::move(listener), [this] { admit(); }) {}

void ControlPort::admit() {
  auto socket = os::accept_from(listener_.fd());
  if (!socket) listener_.close();  // out of descriptors: the job matters more than looking at it
  if (!socket || !*socket) return;
  const auto user = os::peer_user(socket->get());
  if (user != geteuid() && user != 0U) return;
  if (clients_.size() >= kMaxClients) drop(clients_.begin()->first);
  const uint64_t request_id = ++last_request_id_;
  clients_[request_id].stream = std::make_unique<os::Stream>(
      loop_, std::move(*socket), [this, request_id] { read(request_id); },
      [this, request_id] { drop(request_id); });
}

void ControlPort::read(uint64_t request_id) {
  Client& client = clients_.at(request_id);
  const auto buffer = os::scratch_buffer();
  const os::Transfer got = client.stream->read(buffer);
  client.query.append(buffer.data(), got.size);
  if (!got.is_closed() && client.query.size() <= kMaxQuery) return;
  client.stream->want_read(false);
  auto message = parse_control_bytes(client.query);
  if (auto* query = message ? std::get_if<wire::Query>(&*message) : nullptr) {
    query->request_id = request_id;
    handler_(std::move(*query));
  } else {
    answer({.request_id = request_id, .error = Error{"the query cannot be read"}});
  }
}

void ControlPort::answer(const wire::Answer& answer) {
  const auto client = clients_.find(answer.request_id);
  if (client == clients_.end()) return;
  os::Stream& stream = *client->second.stream;
  stream.write(control_bytes(answer));
  if (!stream.has_unsent()) drop(answer.request_id);
}

void ControlPort::drop(uint64_t request_id) {
  auto client = clients_.extract(request_id);
  client.mapped().stream->close();
  loop_.dispose(std::move(client.mapped().stream));
}

}  // namespace rankrun::inspect
