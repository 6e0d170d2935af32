#include "links/per_host_source.h"

#include <algorithm>

#include "base/shell_words.h"
#include "links/agent_command.h"
#include "os/files.h"
#include "os/host.h"
#include "os/spawn.h"
#include "os/tcp_table.h"
#include "starters/ssh_proxy.h"

namespace rankrun::links {
namespace {

bool may_work_later(const plan::StartMethod& method, std::string_view errors) {
  return job::was_turned_away(errors) || (method.awaits_names && job::has_unknown_name(errors));
}

Error turned_away(const plan::StartMethod& method, std::string_view refusal) {
  if (job::has_unknown_name(refusal)) {
    return {format("{} found no address for that name, at each of its attempts", method.name),
            "Check that the worker's pod is running. If it is only slow to start, raise --start-timeout."};
  }
  return {format("{} was turned away before the login, at each of its attempts", method.name),
          "An sshd, there or on a jump host, sheds connections beyond its MaxStartups, or refuses this "
          "host.\nStart fewer jobs at once, lower --fanout, or share agents with rankctl pool."};
}

}  // namespace

PerHostSource::PerHostSource(os::Loop& loop, os::Signals& signals, TreeSetup setup, Events events)
    : AgentSource(loop, signals, std::move(setup), std::move(events)),
      next_turn_(loop, [this] { begin_queued(); }) {
  if (setup_.settings.method.runs_proxies && !setup_.below.empty())
    starters::stand_in_for_shell(setup_.starter_environment);
}

void PerHostSource::with_login(HostId host, const Step& step) {
  if (const auto found = logins_.find(host); found != logins_.end()) step(host, found->second);
}

void PerHostSource::after(Duration delay, HostId host, Login& login, Step step) {
  loop_.dispose(std::move(login.timer));
  login.timer =
      std::make_unique<os::Timer>(loop_, [this, host, step = std::move(step)] { with_login(host, step); });
  login.timer->start(delay);
}

// ---- Taking turns ----

void PerHostSource::request(const IdSet& hosts) {
  const HostId host = hosts.first();
  Login& login = logins_[host];
  if (under_way_ < kMaxLogins && queue_.empty()) {
    begin(host, login);
  } else {
    queue_.push_back(host);
  }
}

void PerHostSource::begin(HostId host, Login& login) {
  login.phase = Login::Phase::kUnderWay;
  ++under_way_;
  attempt(host, login);
}

void PerHostSource::begin_queued() {
  while (under_way_ < kMaxLogins && !queue_.empty()) {
    const HostId next = queue_.front();
    queue_.pop_front();
    with_login(next, [this](HostId host, Login& login) {
      if (setup_.on_late_login) setup_.on_late_login();
      begin(host, login);
    });
  }
}

// The next login begins from the loop, so that a node that forgets all its children starts none meanwhile.
void PerHostSource::end_turn() {
  --under_way_;
  if (!queue_.empty()) next_turn_.start(Duration(0));
}

void PerHostSource::forget(HostId host) {
  auto entry = logins_.extract(host);
  if (!entry) return;
  Login& login = entry.mapped();
  if (login.phase == Login::Phase::kUnderWay) end_turn();
  discard(loop_, std::move(login.link));
  loop_.dispose(std::make_unique<Login>(std::move(login)));
}

// ---- Running the command ----

void PerHostSource::attempt(HostId host, Login& login) {
  const Result<> started = run_command(host, login);
  if (!started) events_.failed(host, started.error());
}

Result<> PerHostSource::run_command(HostId host, Login& login) {
  if (setup_.settings.links_by_tcp()) {
    RANKRUN_TRY(open_listener());
  }
  if (!carries_streams() && ticket_files_.empty()) {
    RANKRUN_TRY(write_ticket_files());
  }
  if (login.copy) login.copy.emplace(image_);
  RANKRUN_ASSIGN(const auto command, login.copy
                                         ? copying_command(setup_.settings, target(host))
                                         : agent_command(setup_.settings, target(host), ticket_files_));
  log("running " + command_text(command));
  StarterProcess::Events events{
      .greeted = [this, host] { with_login(host, std::bind_front(&PerHostSource::on_greeted, this)); },
      .misspoke =
          [this, host](const Error& error) {
            with_login(host, [this, &error](HostId id, Login& own) {
              if (!try_again_with_copy(id, own)) events_.failed(id, error);
            });
          },
      .exited = [this, host] { with_login(host, std::bind_front(&PerHostSource::on_command_ended, this)); }};
  events.stirred = [this, host] {
    with_login(host, [](HostId, Login& own) {
      if (own.copy && own.command) own.copy->proceed(*own.command);
    });
  };
  RANKRUN_ASSIGN(login.command,
                 StarterProcess::start(loop_, signals_, setup_.settings.method.streams, command,
                                       setup_.starter_environment, std::move(events)));
  // By this the agent learns whether the command passes stdin on.
  const auto may_listen = [](const std::string& word) { return word.ends_with(kMayListenFlag); };
  if (std::ranges::any_of(command, may_listen)) login.command->write("\n");
  return {};
}

// One in each directory that may be shared. It is enough if one can be written.
Result<> PerHostSource::write_ticket_files() {
  Result<> written = fail("there is no directory for the agents' ticket");
  for (const std::string& directory : setup_.settings.method.ticket_directories) {
    const std::string path = os::resolve_path(directory, ".rankrun-ticket-" + to_hex(os::random_bytes(8)));
    written = os::write_private_file(path, shared_ticket());
    if (written) ticket_files_.push_back(path);
  }
  return ticket_files_.empty() ? written : Result<>();
}

void PerHostSource::stop_receiving() {
  close_listener();
  for (const std::string& path : ticket_files_) os::remove_tree(path);
  ticket_files_.clear();
}

// ---- Arriving ----

void PerHostSource::on_greeted(HostId host, Login& login) {
  if (!carries_streams()) return;
  if (const auto offer = login.command->offered_ticket()) {
    dial_agent(host, login, *offer);
    return;
  }
  login.command->write(wire::ticket_line({setup_.key, target(host).name, listener_addresses()}));
  if (setup_.settings.links_by_tcp()) return;
  login.link = std::make_unique<Link>(loop_, login.command->take_socket(), os::Fd(), wire::Side::kParent,
                                      setup_.key, until_hello(host));
}

// The agent's port takes a caller that says hello, and learns its own name from that.
void PerHostSource::dial_agent(HostId host, Login& login, const wire::Ticket& offer) {
  log(format("{} passes no stdin to {}; dialling {}", command_name(), target(host).name,
             join(offer.addresses, ", ")));
  const auto on_answer = [this, host, addresses = offer.addresses](Result<std::unique_ptr<Link>> link) {
    const auto waiting = logins_.find(host);
    if (waiting == logins_.end()) {
      if (link) discard(loop_, std::move(*link));
    } else if (link) {
      std::unique_ptr<Link>& own = waiting->second.link;
      own = std::move(*link);
      own->redirect(until_hello(host));
      own->send({wire::kTree, wire::Hello{target(host).name}});
    } else {
      events_.failed(host,
                     {format("{} passes no stdin, and its agent cannot be reached at {}", command_name(),
                             join(addresses, ", ")),
                      "Let the command pass stdin, as 'kubectl exec -i' does, or allow TCP to that host."});
    }
  };
  login.dialer = std::make_unique<Dialer>(loop_, offer.addresses, offer.key, on_answer);
}

// forget() closes the link, so these two always find their login.
Link::Events PerHostSource::until_hello(HostId host) {
  const auto on_hello = [this, host](const wire::Envelope&) {
    Login& greeted = logins_.at(host);
    hand_over(host, greeted, std::move(greeted.link));
  };
  const auto on_closed = [this, host](const std::string& reason) {
    on_link_ended(host, logins_.at(host), reason);
  };
  return {on_hello, on_closed};
}

void PerHostSource::on_dialled(HostId host, std::unique_ptr<Link> link) {
  const auto login = logins_.find(host);
  if (login != logins_.end() && login->second.phase == Login::Phase::kUnderWay) {
    hand_over(host, login->second, std::move(link));
  } else {
    discard(loop_, std::move(link));
  }
}

void PerHostSource::hand_over(HostId host, Login& login, std::unique_ptr<Link> link) {
  login.phase = Login::Phase::kArrived;
  end_turn();
  events_.arrived(host, std::move(link));
}

// ---- Failing ----

void PerHostSource::on_link_ended(HostId host, Login& login, const std::string& reason) {
  login.link_ended = reason;
  if (login.wait_status()) {
    on_command_ended(host, login);
    return;
  }
  after(kTimeForLastWords, host, login,
        [this](HostId id, Login& ended) { events_.failed(id, {*ended.link_ended}); });
}

void PerHostSource::on_command_ended(HostId host, Login& login) {
  if (login.phase == Login::Phase::kArrived) {
    events_.command_ended(host);
    return;
  }
  if (!login.wait_status()) return;  // it has been replaced
  const int wait_status = *login.wait_status();
  // Some schedulers' commands return 0 as soon as they have passed the request on.
  if (!carries_streams() && wait_status == 0) return;
  // An agent does nothing without its ticket, which answers its greeting. So no host can get two.
  if (carries_streams() && !login.command->has_greeted() &&
      may_work_later(setup_.settings.method, login.command->errors())) {
    try_again_later(host, login);
    return;
  }
  const bool lacks_agent = !login.command->has_greeted() &&
                           job::shows_lack_of_agent(os::exit_status_of(wait_status), login.command->errors(),
                                                    setup_.settings.agent_path);
  if (lacks_agent && try_again_with_copy(host, login)) return;
  const auto of_copy =
      login.copy && !login.command->has_greeted() ? login.copy->explain_end(*login.command) : std::nullopt;
  events_.failed(host, of_copy.value_or(early_exit_error(setup_.settings, wait_status)));
}

bool PerHostSource::try_again_with_copy(HostId host, Login& login) {
  if (!setup_.settings.may_copy_agent || !carries_streams() || login.copy) return false;
  if (!image_) image_ = AgentImage::open(setup_.settings, setup_.is_root).value_or(nullptr);
  if (!image_) return false;
  log(format("{} lacks this build of rankrun, and gets a copy", target(host).name));
  login.copy.emplace(image_);
  login.refusal.reset();
  loop_.dispose(std::move(login.command));
  after(Duration(0), host, login, std::bind_front(&PerHostSource::attempt, this));
  return true;
}

// The login keeps its turn during the pause, since further ones would only add to the sshd's load.
void PerHostSource::try_again_later(HostId host, Login& login) {
  const plan::TreeSettings& settings = setup_.settings;
  login.refusal = login.command->said();
  const auto pause = login.back_off.next_pause(settings.start_timeout, os::random_bytes(1)[0]);
  if (!pause) {
    events_.failed(host, turned_away(settings.method, *login.refusal));
    return;
  }
  log(format("{} to {} was turned away; attempt {} follows in {}", settings.method.name, target(host).name,
             login.back_off.failures() + 1, seconds_text(*pause)));
  loop_.dispose(std::move(login.command));
  after(*pause, host, login, std::bind_front(&PerHostSource::attempt, this));
}

AgentSource::CommandReport PerHostSource::report_on(HostId host) {
  Login& login = logins_.at(host);
  if (login.phase == Login::Phase::kQueued) return {};
  const auto command = agent_command(setup_.settings, target(host), ticket_files_);
  CommandReport report{.text = command ? command_text(*command) : "", .wait_status = login.wait_status()};
  if (login.command) {
    report.said = login.command->said();
    report.may_say_more = !report.wait_status;
  }
  // The script's remarks are in the error already.
  if (login.copy && login.command && login.command->errors().empty()) report.said.clear();
  if (login.is_being_turned_away() && !report.wait_status) report.said = *login.refusal;
  return report;
}

bool PerHostSource::has_reached(HostId host) const {
  const Login& login = logins_.at(host);
  if (login.copy && !(login.command && login.command->has_greeted())) return true;
  // A scheduler's command connects to the scheduler, and an agent that has greeted may yet fail to dial back.
  return setup_.settings.method.runs_proxies && login.command && !login.wait_status() &&
         !login.command->has_greeted() && os::has_tcp_connection(login.command->pid());
}

bool PerHostSource::is_connected(HostId host) const {
  const Login& login = logins_.at(host);
  // Any other command may be connected to something that stands between, such as a scheduler.
  return setup_.settings.method.name == "ssh" && login.command && !login.wait_status() &&
         os::has_sound_tcp_connection(login.command->pid());
}

Error PerHostSource::explain_delay(HostId host) {
  const plan::StartMethod& method = setup_.settings.method;
  const Login& login = logins_.at(host);
  if (login.phase == Login::Phase::kQueued)
    return {format("{} was not run, because {} other logins did not finish", method.name, kMaxLogins)};
  if (login.is_being_turned_away()) return turned_away(method, *login.refusal);
  if (login.wait_status()) return {method.name + " reported success, but no agent answered", method.advice};
  if (login.command && login.command->has_greeted())
    return {method.name + " started the agent, but it did not connect back", method.advice};
  if (login.copy && login.copy->has_reached_shell()) return AgentCopy::explain_delay();
  return {method.name + " started no agent", method.advice};
}

}  // namespace rankrun::links
