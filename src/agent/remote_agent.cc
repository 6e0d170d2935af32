#include "agent/remote_agent.h"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <csignal>

#include "agent/agent.h"
#include "agent/agent_command.h"
#include "agent/dialer.h"
#include "agent/signal_sorter.h"
#include "base/signal_names.h"
#include "os/files.h"
#include "os/host.h"
#include "os/limits.h"
#include "os/tcp_table.h"

namespace rankrun::agent {
namespace {

// The starter passes stderr on to the user, where it can.
[[noreturn]] void give_up(const Error& error) {
  os::write_all(STDERR_FILENO, render(error));
  os::exit_now(kStatusOwnFailure);
}

// A byte at a time, because what follows the line belongs to the link.
std::string read_input_line() {
  std::string line;
  char c = 0;
  while (line.size() <= wire::kMaxTicket) {
    const os::Transfer got = os::read_some(STDIN_FILENO, {&c, 1});
    if (got.would_block) {
      os::wait_until_ready(STDIN_FILENO, POLLIN);
    } else if (got.is_closed() || c == '\n') {
      break;
    } else {
      line += c;
    }
  }
  return line;
}

Result<wire::Ticket> obtain_ticket(const std::vector<std::string>& arguments) {
  if (arguments.size() >= 3 && arguments[0] == kTicketFlag) {
    // Anyone can see these paths, and where a folder is not shared anyone may be able to put a file there.
    auto line = os::read_private_file(arguments[2], wire::kMaxTicket);
    for (size_t i = 3; i < arguments.size() && !line; ++i)
      line = os::read_private_file(arguments[i], wire::kMaxTicket);
    if (!line) return fail(line.error().message, "Start from a directory that all hosts share.");
    RANKRUN_ASSIGN(wire::Ticket ticket, wire::parse_ticket(*line));
    ticket.host = arguments[1];
    return ticket;
  }
  if (arguments.empty()) os::write_all(STDOUT_FILENO, wire::greeting());
  RANKRUN_ASSIGN(wire::Ticket ticket, wire::parse_ticket(read_input_line()));
  if (arguments.size() == 2 && arguments[0] == kNameFromFlag) {
    ticket.host = os::own_environment().get(arguments[1]).value_or(os::host_name());
  }
  return ticket;
}

// Moves a standard descriptor out of the way, so that no child inherits it and no library prints on it.
Result<os::Fd> take_standard(int fd) {
  RANKRUN_ASSIGN(os::Fd taken, os::duplicate(fd));
  RANKRUN_ASSIGN(const os::Fd nothing, os::open_file("/dev/null", O_RDWR));
  dup2(nothing.get(), fd);
  return taken;
}

class RemoteAgent {
 public:
  RemoteAgent(os::Loop& loop, os::Signals& signals, wire::Ticket ticket)
      : loop_(loop),
        signals_(signals),
        ticket_(std::move(ticket)),
        environment_(os::own_environment()),
        grace_timer_(loop, [this] { agent_->parent_gone(); }) {
    signals.on_signal([this](os::CaughtSignal caught) { on_signal(caught.number); });
  }

  Result<> connect(bool input_stays_open) {
    RANKRUN_ASSIGN(os::Fd input, take_standard(STDIN_FILENO));
    if (ticket_.addresses.empty()) {
      RANKRUN_ASSIGN(os::Fd output, take_standard(STDOUT_FILENO));
      // The parent's proof is the first activity, and nothing can be sent before it.
      const auto on_proof = [this] { introduce(std::move(unproven_)); };
      unproven_ = std::make_unique<Link>(
          loop_, std::move(input), std::move(output), wire::Side::kChild, ticket_.key,
          Link::Events{[](const wire::Envelope&) {}, [](const std::string& reason) { give_up({reason}); },
                       on_proof});
      return {};
    }
    if (input_stays_open) {
      starter_watch_ =
          std::make_unique<os::Watch>(loop_, std::move(input), [] { give_up({"the launch was given up"}); });
    }
    dial(ticket_.addresses);
    return {};
  }

 private:
  void dial(const std::vector<std::string>& addresses) {
    loop_.dispose(std::move(dialer_));
    dialer_ =
        std::make_unique<Dialer>(loop_, addresses, ticket_.key, [this](Result<std::unique_ptr<Link>> link) {
          if (link) {
            introduce(std::move(*link));
          } else if (candidates_.empty()) {
            give_up(link.error());
          }  // otherwise the front end, which still holds a link, takes this agent in the end
        });
  }

  void introduce(std::unique_ptr<Link> link) {
    Link* const candidate = link.get();
    candidates_[candidate] = std::move(link);
    const auto on_message = [this, candidate](wire::Envelope envelope) {
      if (auto* welcome = std::get_if<wire::Welcome>(&envelope.message))
        settle(candidate, std::move(*welcome));
      if (const auto* redirect = std::get_if<wire::Redirect>(&envelope.message)) dial(redirect->addresses);
    };
    const auto on_closed = [this, candidate](const std::string&) {
      discard(loop_, std::move(candidates_.extract(candidate).mapped()));
      if (candidates_.empty()) give_up({"the launch was given up"});
    };
    candidate->redirect({on_message, on_closed});
    candidate->send({wire::kTree, wire::Hello{ticket_.host}});
  }

  void settle(Link* chosen, wire::Welcome welcome) {
    parent_ = std::move(candidates_.at(chosen));
    for (auto& [address, link] : std::exchange(candidates_, {})) discard(loop_, std::move(link));
    loop_.dispose(std::move(dialer_));
    starter_watch_.reset();
    parent_is_front_end_ = welcome.from_front_end;
    own_host_ = welcome.self.id;
    grace_ = welcome.settings.grace;
    sorter_ = std::make_unique<SignalSorter>(
        loop_, welcome.settings.method, parent_is_front_end_,
        SignalSorter::Events{[this](int number) { agent_->signal_jobs(number); },
                             [this](int number) { end_by_signal(number); },
                             [this](wire::Envelope envelope) { from_parent(std::move(envelope)); }});
    parent_->redirect({[this](wire::Envelope envelope) { sorter_->from_parent(std::move(envelope)); },
                       [this](const std::string&) { on_parent_closed(); },
                       [this] { agent_->heard_from_parent(); }});

    plan::HostFacts host{welcome.self.id,        welcome.self.name, true,
                         environment_,           welcome.self.user, os::usable_cpus(),
                         welcome.self.slot_cpus, os::host_name()};
    agent_ = std::make_unique<Agent>(
        loop_, signals_,
        TreeSetup{std::move(welcome.settings), ticket_.key, std::move(welcome.below), false, environment_},
        std::move(host),
        Agent::Parent{[this](const wire::Envelope& envelope) { to_parent(envelope); },
                      [this] { on_silence(); }, [] { os::exit_now(0); }});
    agent_->start();
  }

  void from_parent(wire::Envelope envelope) {
    if (const auto* signal = std::get_if<wire::Signal>(&envelope.message))
      suspended_ = signal->number == SIGSTOP;
    if (std::holds_alternative<wire::Start>(envelope.message)) has_ranks_ = true;
    agent_->from_parent(std::move(envelope));
  }

  void to_parent(const wire::Envelope& envelope) {
    if (const auto* ended = std::get_if<wire::Ended>(&envelope.message);
        ended != nullptr && ended->host == own_host_) {
      has_ranks_ = false;
      if (grace_timer_.is_running()) grace_timer_.start(Duration(0));
    }
    parent_->send(envelope);
  }

  // When a job is cancelled, its script dies at once, and the scheduler may then kill the front end.
  void on_parent_closed() {
    sorter_->release_orders();
    if (has_ranks_ && sorter_->is_in_grace()) {
      grace_timer_.start(grace_);
    } else {
      agent_->parent_gone();
    }
  }

  // The connection that carries the link: our own, or sshd's.
  std::optional<os::TcpSocket> carrier() const {
    auto local = os::Endpoint::local_end_of(parent_->fd());
    auto remote = os::Endpoint::remote_end_of(parent_->fd());
    if (const auto ssh = words(environment_.get("SSH_CONNECTION").value_or("")); !local && ssh.size() == 4) {
      remote = os::Endpoint::from_address(ssh[0], parse_integer<uint16_t>(ssh[1]).value_or(0));
      local = os::Endpoint::from_address(ssh[2], parse_integer<uint16_t>(ssh[3]).value_or(0));
    }
    return local && remote ? os::find_tcp_socket(*local, *remote) : std::nullopt;
  }

  // A front end that is stopped says nothing, but its kernel still acknowledges our heartbeats.
  void on_silence() {
    const auto connection = carrier();
    const bool only_stopped =
        connection ? connection->is_established && !connection->is_retransmitting : suspended_;
    if (parent_is_front_end_ && only_stopped) return;
    parent_->close();
    agent_->parent_gone();
  }

  void on_signal(int number) {
    if (sorter_) {
      sorter_->caught(number);
    } else if (os::is_ending_signal(number)) {
      end_by_signal(number);
    }
  }

  void end_by_signal(int number) {
    const Error error{"the agent was sent " + signal_text(number), "", kStatusSignalBase + number};
    if (!agent_) give_up(error);
    // With a job, the front end ends it everywhere, in good order.
    if (!agent_->fail_jobs(error)) agent_->parent_gone();
  }

  os::Loop& loop_;
  os::Signals& signals_;
  wire::Ticket ticket_;
  Environment environment_;
  os::Timer grace_timer_;
  std::unique_ptr<SignalSorter> sorter_;
  std::unique_ptr<os::Watch> starter_watch_;
  std::unique_ptr<Link> unproven_;
  std::unique_ptr<Dialer> dialer_;
  std::map<Link*, std::unique_ptr<Link>> candidates_;
  std::unique_ptr<Link> parent_;
  std::unique_ptr<Agent> agent_;
  HostId own_host_ = 0;
  Duration grace_{};
  bool has_ranks_ = false;
  bool parent_is_front_end_ = false;
  bool suspended_ = false;
};

Result<> serve(const std::vector<std::string>& arguments) {
  RANKRUN_ASSIGN(wire::Ticket ticket, obtain_ticket(arguments));
  RANKRUN_ASSIGN(os::Loop* const loop, os::Loop::create());
  RANKRUN_ASSIGN(const auto signals, os::Signals::claim(*loop));
  os::use_all_open_files();
  RemoteAgent agent(*loop, *signals, std::move(ticket));
  RANKRUN_TRY(agent.connect(arguments.empty()));
  loop->run();
  return {};
}

}  // namespace

void run_remote_agent(const std::vector<std::string>& arguments) {
  if (const auto served = serve(arguments); !served) give_up(served.error());
  os::exit_now(0);
}

}  // namespace rankrun::agent
