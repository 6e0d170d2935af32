#include "links/agent_source.h"

#include "links/collective_source.h"
#include "links/join_source.h"
#include "links/per_host_source.h"

namespace rankrun::links {
namespace {

// For TreeSetup::take_link.
class LinkedSource final : public AgentSource {
 public:
  LinkedSource(os::Loop& loop, os::Signals& signals, TreeSetup setup, Events events)
      : AgentSource(loop, signals, std::move(setup), std::move(events)) {}

  void request(const IdSet& hosts) override {
    events_.arrived(hosts.first(), setup_.take_link(hosts.first()));
  }
  void forget(HostId /*host*/) override {}
  void stop_receiving() override {}
  CommandReport report_on(HostId /*host*/) override { return {}; }
  Error explain_delay(HostId /*host*/) override { return {"its agent does not answer"}; }

 private:
  void on_dialled(HostId /*host*/, std::unique_ptr<Link> /*link*/) override {}  // it opens no port
};

}  // namespace

std::unique_ptr<AgentSource> AgentSource::make(os::Loop& loop, os::Signals& signals, TreeSetup setup,
                                               Events events) {
  if (setup.join_desk)
    return std::make_unique<JoinSource>(loop, signals, std::move(setup), std::move(events));
  if (setup.take_link)
    return std::make_unique<LinkedSource>(loop, signals, std::move(setup), std::move(events));
  if (setup.settings.method.is_collective())
    return std::make_unique<CollectiveSource>(loop, signals, std::move(setup), std::move(events));
  return std::make_unique<PerHostSource>(loop, signals, std::move(setup), std::move(events));
}

AgentSource::AgentSource(os::Loop& loop, os::Signals& signals, TreeSetup setup, Events events)
    : loop_(loop), signals_(signals), setup_(std::move(setup)), events_(std::move(events)) {
  for (const plan::AgentTarget& each : setup_.below) {
    targets_[each.id] = &each;
    ids_[each.name] = each.id;
  }
}

Result<> AgentSource::open_listener() {
  if (listener_) return {};
  const auto on_arrival = [this](const std::string& name, std::unique_ptr<Link> link) {
    if (const auto known = ids_.find(name); known != ids_.end()) {
      on_dialled(known->second, std::move(link));
    } else {
      discard(loop_, std::move(link));
    }
  };
  RANKRUN_ASSIGN(listener_,
                 AgentListener::open(loop_, setup_.settings, setup_.key, setup_.below.size(), on_arrival));
  log("listening on " + join(listener_->addresses(), ", "));
  return {};
}

std::vector<std::string> AgentSource::listener_addresses() const {
  return listener_ ? listener_->addresses() : std::vector<std::string>();
}

std::string AgentSource::shared_ticket() const {
  return wire::ticket_line({setup_.key, "", listener_addresses()});
}

void AgentSource::log(const std::string& text) const {
  if (setup_.log) setup_.log(text);
}

}  // namespace rankrun::links
