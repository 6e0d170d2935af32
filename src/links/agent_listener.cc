#include "links/agent_listener.h"

#include <set>

#include "os/network.h"

namespace rankrun::links {
namespace {

constexpr size_t kMaxAddresses = 32;
constexpr size_t kSpareStrangers = 128;

Result<std::vector<os::Endpoint>> offered_addresses(const std::string& interface) {
  const auto all = os::interface_addresses();
  std::vector<os::Endpoint> chosen;
  std::set<std::string> interfaces;
  for (const os::InterfaceAddress& address : all) {
    interfaces.insert(address.interface);
    if (interface.empty() ? !address.is_loopback : address.interface == interface)
      chosen.push_back(address.endpoint);
  }
  if (chosen.empty() && !interface.empty()) {
    return fail(format("no interface called {} is up and has an address (--iface)", in_quotes(interface)),
                format("The interfaces here are {}.", printable(join(interfaces, ", "))));
  }
  if (chosen.empty()) chosen.push_back(*os::Endpoint::from_address("127.0.0.1"));
  chosen.resize(std::min(chosen.size(), interface.empty() ? kMaxAddresses : 1));
  return chosen;
}

}  // namespace

Result<std::unique_ptr<AgentListener>> AgentListener::open(os::Loop& loop, const plan::TreeSettings& settings,
                                                           std::string key, size_t expected,
                                                           Arrival on_arrival) {
  RANKRUN_ASSIGN(const auto offered, offered_addresses(settings.interface));
  const os::Endpoint any =
      *os::Endpoint::from_address(offered.back().family() == AF_INET6 ? "::" : "0.0.0.0");
  RANKRUN_ASSIGN(os::Fd listener, os::listen_on(settings.interface.empty() ? any : offered.front(),
                                                settings.ports.low, settings.ports.high));
  const uint16_t port = os::Endpoint::local_end_of(listener.get())->port();
  std::vector<std::string> addresses;
  addresses.reserve(offered.size());
  for (const os::Endpoint& endpoint : offered) addresses.push_back(endpoint.with_port(port).text());
  return std::make_unique<AgentListener>(loop, std::move(listener), std::move(addresses), std::move(key),
                                         expected, std::move(on_arrival));
}

AgentListener::AgentListener(os::Loop& loop, os::Fd listener, std::vector<std::string> addresses,
                             std::string key, size_t expected, Arrival on_arrival)
    : loop_(loop),
      addresses_(std::move(addresses)),
      key_(std::move(key)),
      max_strangers_(expected * addresses_.size() + kSpareStrangers),
      on_arrival_(std::move(on_arrival)),
      listener_(loop, std::move(listener), [this] { admit(); }) {}

std::unique_ptr<Link> AgentListener::take(uint64_t number) {
  return std::move(strangers_.extract(number).mapped());
}

void AgentListener::admit() {
  auto socket = os::accept_from(listener_.fd());
  // The oldest gives way: a real agent proves itself within one round trip.
  if (!strangers_.empty() && (!socket || strangers_.size() >= max_strangers_))
    discard(loop_, take(strangers_.begin()->first));
  if (!socket || !*socket) return;
  os::send_without_delay(socket->get());
  const uint64_t number = ++last_number_;
  const auto on_message = [this, number](const wire::Envelope& envelope) {
    if (const auto* hello = std::get_if<wire::Hello>(&envelope.message)) {
      on_arrival_(hello->name, take(number));
    } else {
      discard(loop_, take(number));
    }
  };
  strangers_[number] = std::make_unique<Link>(loop_, std::move(*socket), os::Fd(), wire::Side::kParent, key_,
                                              Link::Events{on_message, [this, number](const std::string&) {
                                                             ++dropped_count_;
                                                             discard(loop_, take(number));
                                                           }});
}

}  // namespace rankrun::links
