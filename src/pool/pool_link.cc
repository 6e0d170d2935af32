#include "pool/pool_link.h"

#include <unistd.h>

#include <algorithm>

#include "base/format.h"
#include "base/host_list.h"
#include "frontend/launch_plan.h"
#include "os/foreground.h"
#include "os/local_socket.h"
#include "os/processes.h"
#include "wire/protocol_version.h"

namespace rankrun::pool {
namespace {

bool is_peer_stopped(int socket) {
  const std::optional<pid_t> pid = os::peer_process(socket);
  const auto status = pid ? os::process_status(*pid) : std::nullopt;
  return status && status->state == 'T';
}

}  // namespace

std::string pool_link_key() {
  std::string key(wire::protocol_version());
  key.resize(wire::kKeySize);
  return key;
}

Error explain_queue_timeout(Duration limit) {
  return {format("the job got no room in the pool within {} (--queue-timeout)", seconds_text(limit)), "",
          kStatusTimeout};
}

Result<std::shared_ptr<PoolLink>> PoolLink::connect(os::Loop& loop, std::string_view name,
                                                    std::optional<Duration> queue_timeout) {
  const std::string advice = format("To run outside it, unset {}.", frontend::kPoolVariable);
  auto socket = os::connect_locally(name);
  if (!socket)
    return fail(format("the pool that {} names has ended, or is on another host", frontend::kPoolVariable),
                advice);
  if (os::peer_user(socket->get()) != geteuid())
    return fail(format("the pool that {} names belongs to another user", frontend::kPoolVariable), advice);
  auto link = std::make_shared<PoolLink>(loop, std::move(*socket));

  // In steps, so that time spent suspended together with the pool counts as one of them.
  constexpr Duration kStep = std::chrono::seconds(1);
  constexpr Duration kPatienceWithStoppedPool = std::chrono::seconds(60);
  Duration waited{};
  Duration stopped_for{};
  const auto is_overdue = [&] { return queue_timeout && waited >= std::max(*queue_timeout, kStep); };
  os::Timer deadline(loop, [&] {
    waited += kStep;
    stopped_for = is_peer_stopped(link->link_.fd()) ? stopped_for + kStep : Duration();
    if (is_overdue() || stopped_for >= kPatienceWithStoppedPool) return loop.stop();
    if (waited == kLongWait) {
      os::write_all(STDERR_FILENO,
                    render({stopped_for > Duration()
                                ? "waiting for the pool, which is suspended"
                                : "waiting for the pool, which has as many jobs as its open files allow"}));
    }
    deadline.start(kStep);
  });
  deadline.start(kStep);
  loop.run();
  if (link->has_offer_) return link;
  if (is_overdue()) return fail(explain_queue_timeout(*queue_timeout));
  return fail("the pool does not answer: it is suspended, or runs another version of rankrun", advice);
}

PoolLink::PoolLink(os::Loop& loop, os::Fd socket)
    : loop_(loop),
      link_(loop, std::move(socket), os::Fd(), wire::Side::kChild, pool_link_key(),
            {[this](wire::Envelope envelope) { receive(std::move(envelope)); },
             [this](const std::string&) { on_closed(); }, [this] { greet(); }}) {}

// Nothing can be sent until the pool has proved the key, which is the link's first activity.
void PoolLink::greet() {
  if (!std::exchange(has_greeted_, true)) link_.send({wire::kTree, wire::Hello{}});
}

Result<plan::Inventory> PoolLink::inventory() const {
  if (has_ended_) return fail("the pool has ended");
  plan::Inventory pool{
      .starter = offer_.starter, .scheduler = offer_.scheduler, .node_variables = offer_.node_variables};
  for (HostId host = 0; host < names_.size(); ++host) {
    const uint32_t slots = offer_.slots[host];
    if (slots != 0)
      pool.hosts.push_back({{.name = names_[host], .slots = slots, .slots_given = true}, slots});
  }
  if (pool.hosts.empty()) return fail("the pool has lost all its hosts");
  return pool;
}

bool PoolLink::was_terminated_since(const IdSet& hosts, Instant moment) const {
  return std::ranges::any_of(
      terminated_at_, [&](const auto& each) { return hosts.contains(each.first) && each.second >= moment; });
}

void PoolLink::send(Member& member, wire::Envelope envelope) {
  const auto attached = members_.find(&member);
  if (attached == members_.end()) return;
  auto& keys = attached->second;
  const wire::JobKey own_key = envelope.job;
  if (!keys.contains(own_key)) {
    if (!std::holds_alternative<plan::SlotClaim>(envelope.message)) return;
    keys[own_key] = ++last_key_;
    owners_[last_key_] = {&member, own_key};
  }
  envelope.job = keys.at(own_key);
  if (std::holds_alternative<wire::Release>(envelope.message)) {
    owners_.erase(envelope.job);
    keys.erase(own_key);
  }
  link_.send(envelope);
}

void PoolLink::detach(Member& member) {
  const auto attached = members_.extract(&member);
  if (!attached) return;
  for (const auto& [own_key, key] : attached.mapped()) {
    owners_.erase(key);
    link_.send({key, wire::Release{}});
  }
}

void PoolLink::tell_all(const std::function<void(Member&)>& tell) {
  for (const auto& [member, keys] : std::map(members_)) {
    if (members_.contains(member)) tell(*member);
  }
}

void PoolLink::receive(wire::Envelope envelope) {
  if (auto* offer = std::get_if<wire::PoolOffer>(&envelope.message)) {
    names_ = job::HostNames(expand_host_list(offer->host_names).value_or(std::vector<std::string>()));
    for (const auto& [alias, main] : offer->aliases) names_.join(alias, main);
    offer_ = std::move(*offer);
    has_offer_ = true;
    loop_.stop();
  } else if (const auto* lost = std::get_if<wire::HostLost>(&envelope.message)) {
    for (const HostId host : lost->all().ids()) offer_.slots.at(host) = 0;
    tell_all([&](Member& member) { member.receive(envelope); });
  } else if (const auto* terminated = std::get_if<wire::Terminated>(&envelope.message);
             terminated != nullptr && envelope.job == wire::kTree) {
    terminated_at_[terminated->host] = os::now();
  } else if (const auto owner = owners_.find(envelope.job); owner != owners_.end()) {
    owner->second.first->receive({owner->second.second, std::move(envelope.message)});
  }
}

void PoolLink::on_closed() {
  has_ended_ = true;
  if (!has_offer_) loop_.stop();
  tell_all([](Member& member) { member.on_pool_ended(); });
}

}  // namespace rankrun::pool
