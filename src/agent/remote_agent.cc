#include "agent/remote_agent.h"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <csignal>

#include "agent/agent.h"
#include "agent/orphaned_jobs.h"
#include "agent/signal_sorter.h"
#include "base/signal_names.h"
#include "job/credit.h"
#include "job/grace.h"
#include "links/agent_command.h"
#include "links/agent_copy.h"
#include "links/agent_listener.h"
#include "links/carrier.h"
#include "links/dialer.h"
#include "links/direct_link.h"
#include "os/files.h"
#include "os/host.h"
#include "os/limits.h"
#include "os/network.h"

namespace rankrun::agent {
namespace {

// The starter passes stderr on to the user, where it can.
[[noreturn]] void give_up(const Error& error) {
  os::write_all(STDERR_FILENO, render(error));
  os::exit_now(kStatusOwnFailure);
}

// Slurm sends a warning and stops the job two seconds later.
constexpr Duration kTimeToBeStopped = std::chrono::seconds(5);

// Longer than the parent goes on dialling.
constexpr Duration kTimeToBeCalled = std::chrono::seconds(30);

void check_for_cut(links::WelcomeTimeout& watch) {
  if (watch.is_cut_off()) give_up({"the agent has had no word from the host that started it"});
}

// A byte at a time, because what follows the line belongs to the link. A scheduler may take long to deliver
// it, and ends the agent itself if it cannot.
std::string read_input_line(bool comes_through_scheduler) {
  std::string line;
  char c = 0;
  links::WelcomeTimeout watch;
  while (line.size() <= wire::kMaxTicket) {
    if (pollfd input{STDIN_FILENO, POLLIN, 0};
        poll(&input, 1, links::WelcomeTimeout::kInterval.count()) == 0) {
      if (!comes_through_scheduler) check_for_cut(watch);
      continue;
    }
    const os::Transfer got = os::read_some(STDIN_FILENO, {&c, 1});
    if (c == '\n' && line.empty() && !got.is_closed()) continue;  // see lacks_input()
    if (got.is_closed() || c == '\n') break;
    line.append(got.size, c);
  }
  return line;
}

// The parent sends a blank line ahead, so either that or the end of the input is on its way. If neither
// comes, a login script has read the line, and so there is input.
bool lacks_input() {
  constexpr int kPatienceInMilliseconds = 2000;
  pollfd input{STDIN_FILENO, POLLIN, 0};
  char blank = 0;
  return poll(&input, 1, kPatienceInMilliseconds) > 0 && os::read_some(STDIN_FILENO, {&blank, 1}).is_closed();
}

Result<wire::Ticket> obtain_ticket(const std::vector<std::string>& arguments) {
  if (arguments.size() >= 3 && arguments[0] == links::kTicketFlag) {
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
  RANKRUN_ASSIGN(wire::Ticket ticket, wire::parse_ticket(read_input_line(!arguments.empty())));
  if (arguments.size() == 2 && arguments[0] == links::kNameFromFlag) {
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
        grace_timer_(loop,
                     [this] {
                       orphans_->flush();
                       agent_->parent_gone();
                     }),
        welcome_timer_(loop,
                       [this] {
                         check_for_cut(welcome_timeout_);
                         welcome_timer_.start(links::WelcomeTimeout::kInterval);
                       }),
        suspension_timer_(loop, [this] { report_suspension(false); }),
        call_timer_(
            loop, [] { give_up({"the agent has no stdin, and the host that started it has not called"}); }) {
    signals.on_signal([this](os::CaughtSignal caught) { on_signal(caught); });
  }

  Result<> connect(bool input_stays_open) {
    RANKRUN_ASSIGN(os::Fd input, take_standard(STDIN_FILENO));
    if (ticket_.addresses.empty()) {
      RANKRUN_ASSIGN(os::Fd output, take_standard(STDOUT_FILENO));
      welcome_timer_.start(links::WelcomeTimeout::kInterval);
      // The parent's proof is the first activity, and nothing can be sent before it.
      const auto on_proof = [this] { introduce(std::move(unproven_)); };
      unproven_ = std::make_unique<links::Link>(
          loop_, std::move(input), std::move(output), wire::Side::kChild, ticket_.key,
          links::Link::Events{[](const wire::Envelope&) {},
                              [](const std::string& reason) { give_up({reason}); }, on_proof});
      return {};
    }
    if (input_stays_open) {
      starter_watch_ =
          std::make_unique<os::Watch>(loop_, std::move(input), [] { give_up({"the launch was given up"}); });
    }
    dial(ticket_.addresses);
    return {};
  }

  // In place of connect(), where no ticket can arrive. The agent prints a key of its own on stdout.
  Result<> await_call() {
    constexpr size_t kMostAddresses = 16;  // so that the line fits in what the parent keeps
    const auto on_call = [this](const std::string& name, std::unique_ptr<links::Link> link) {
      ticket_.host = name;
      introduce(std::move(link));
    };
    RANKRUN_ASSIGN(listener_, links::AgentListener::open(loop_, {}, ticket_.key, 1, on_call));
    std::vector<std::string> addresses = listener_->addresses();
    addresses.resize(std::min(addresses.size(), kMostAddresses));
    os::write_all(STDOUT_FILENO, wire::ticket_line({ticket_.key, "", addresses}) + wire::greeting());

    call_timer_.start(kTimeToBeCalled);
    return {};
  }

  // In place of connect(), where the link is there already.
  void adopt(std::unique_ptr<links::Link> link, wire::Welcome welcome,
             std::function<void(std::optional<Error>)> on_end) {
    on_end_ = std::move(on_end);
    links::Link* const chosen = link.get();
    candidates_[chosen] = std::move(link);
    settle(chosen, std::move(welcome));
  }

 private:
  void dial(const std::vector<std::string>& addresses) {
    loop_.dispose(std::move(dialer_));
    dialer_ = std::make_unique<links::Dialer>(
        loop_, addresses, ticket_.key, [this](Result<std::unique_ptr<links::Link>> link) {
          if (link) {
            introduce(std::move(*link));
          } else if (candidates_.empty()) {
            give_up(link.error());
          }  // otherwise the front end, which still holds a link, takes this agent in the end
        });
  }

  void introduce(std::unique_ptr<links::Link> link) {
    links::Link* const candidate = link.get();
    candidates_[candidate] = std::move(link);
    os::watch_peer_host(candidate->fd(), true);
    const auto on_message = [this, candidate](wire::Envelope envelope) {
      if (auto* welcome = std::get_if<wire::Welcome>(&envelope.message))
        settle(candidate, std::move(*welcome));
      if (const auto* redirect = std::get_if<wire::Redirect>(&envelope.message)) dial(redirect->addresses);
    };
    const auto on_closed = [this, candidate](const std::string&) {
      links::discard(loop_, std::move(candidates_.extract(candidate).mapped()));
      if (candidates_.empty()) give_up({"the launch was given up"});
    };
    candidate->redirect({on_message, on_closed});
    candidate->send({wire::kTree, wire::Hello{ticket_.host}});
  }

  void settle(links::Link* chosen, wire::Welcome welcome) {
    parent_ = std::move(candidates_.at(chosen));
    for (auto& [address, link] : std::exchange(candidates_, {})) links::discard(loop_, std::move(link));
    loop_.dispose(std::move(dialer_));
    loop_.dispose(std::move(listener_));
    call_timer_.stop();
    starter_watch_.reset();
    welcome_timer_.stop();
    os::watch_peer_host(parent_->fd(), false);  // heartbeats take over
    parent_is_front_end_ = welcome.from_front_end;
    in_scheduler_ = welcome.settings.method.streams != plan::StarterStreams::kBothWays;
    if (in_scheduler_) orphans_.emplace(welcome);
    sorter_ = std::make_unique<SignalSorter>(
        loop_, welcome.settings.method, parent_is_front_end_,
        SignalSorter::Events{[this](int number) { agent_->signal_jobs(number); },
                             [this](int number) { end_by_signal(number); },
                             [this](wire::Envelope envelope) { from_parent(std::move(envelope)); }});
    const bool is_on_ssh = !os::Endpoint::local_end_of(parent_->fd());
    if (is_on_ssh && welcome.settings.allows_direct_links)
      direct_dialer_.emplace(loop_, *parent_, environment_);
    parent_->redirect({[this](wire::Envelope envelope) { on_parent_message(std::move(envelope)); },
                       [this](const std::string&) { on_parent_closed(); },
                       [this] {
                         agent_->heard_from_parent();
                         if (direct_dialer_) direct_dialer_->review();
                       }});

    host_ = welcome.self.id;
    plan::HostFacts host{welcome.self.id,        welcome.self.name, true,
                         environment_,           welcome.self.user, os::usable_cpus(),
                         welcome.self.slot_cpus, os::host_name(),   welcome.self.scheduled_cpus};
    agent_ = std::make_unique<Agent>(
        loop_, signals_,
        links::TreeSetup{std::move(welcome.settings), ticket_.key, std::move(welcome.below), false,
                         environment_},
        std::move(host),
        Agent::Parent{[this](const wire::Envelope& envelope) { to_parent(envelope); },
                      [this] { on_silence(); }, [this] { on_end_ ? on_end_(ending_) : os::exit_now(0); },
                      [this](Duration patience) { return is_parent_reachable(patience); },
                      parent_is_front_end_});
    agent_->start();
  }

  void on_parent_message(wire::Envelope envelope) {
    const auto* offer = std::get_if<wire::DirectOffer>(&envelope.message);
    if (offer != nullptr && direct_dialer_) {
      direct_dialer_->accept(*offer);
    } else {
      sorter_->from_parent(std::move(envelope));
    }
  }

  void from_parent(wire::Envelope envelope) {
    if (const auto* signal = std::get_if<wire::Signal>(&envelope.message))
      suspended_ = signal->number == SIGSTOP;
    if (const auto* shutdown = std::get_if<wire::Shutdown>(&envelope.message))
      ending_ = Error{"", "", shutdown->verdict.status};
    // A platform that sends TERM to one host is taking it away, so the next attempt must do without it.
    if (on_end_ && ending_ && std::holds_alternative<wire::Prepare>(envelope.message))
      return agent_->parent_gone();
    if (orphans_) orphans_->note(envelope);
    agent_->from_parent(std::move(envelope));
  }

  void to_parent(const wire::Envelope& envelope) {
    if (orphans_) orphans_->note(envelope);
    if (!is_orphaned_) return parent_->send(envelope);
    if (const auto* output = std::get_if<wire::Output>(&envelope.message)) {
      orphans_->write(envelope.job, *output);
      act_as_parent({envelope.job, wire::Credit{static_cast<uint64_t>(job::cost_of(*output))}});
    }
    if (orphans_->unfinished().empty()) grace_timer_.start(Duration(0));
  }

  void act_as_parent(wire::Envelope envelope) {
    loop_.defer([this, envelope = std::move(envelope)] { agent_->from_parent(envelope); });
  }

  void on_parent_closed() {
    sorter_->release_orders();
    if (!orphans_ || orphans_->unfinished().empty() || !sorter_->is_in_grace()) return agent_->parent_gone();
    is_orphaned_ = true;
    for (const wire::JobKey key : orphans_->unfinished()) {
      act_as_parent({key, wire::Credit{job::kOutputWindow}});
      act_as_parent({key, wire::End{.kill = false, .spares_strays = true}});
    }
    job::Grace grace(orphans_->grace());
    if (termination_) grace.note_termination(termination_->by_scheduler, os::now());
    if (const auto time = grace.for_ending_at(os::now())) grace_timer_.start(*time);
  }

  bool is_parent_reachable(Duration patience = Duration::max()) const {
    return is_orphaned_ || links::is_carrier_sound(parent_->fd(), environment_, patience)
                               .value_or(parent_is_front_end_ && suspended_);
  }

  void on_silence() {
    if (is_orphaned_ || (parent_is_front_end_ && is_parent_reachable())) return;
    parent_->close();
    agent_->parent_gone();
  }

  void report_suspension(bool has_begun) {
    if (is_being_suspended_ == has_begun) return;
    is_being_suspended_ = has_begun;
    suspension_timer_.stop();
    if (has_begun) suspension_timer_.start(kTimeToBeStopped);
    to_parent({wire::kTree, wire::Suspension{has_begun}});
    agent_->report_for_jobs(wire::Suspension{has_begun});
  }

  void on_signal(const os::CaughtSignal& caught) {
    const int number = caught.number;
    if (!agent_) {
      if (os::is_ending_signal(number)) end_by_signal(number);
      return;
    }
    if (number == SIGTERM || number == SIGHUP) {
      termination_ = {is_from_scheduler(caught, in_scheduler_), host_};
      // A sweep must also hear of it if the ranks had theirs first, and their jobs are over.
      if (termination_->by_scheduler) to_parent({wire::kTree, *termination_});
      agent_->report_for_jobs(*termination_);
    }
    if (in_scheduler_ && (number == SIGTSTP || number == SIGCONT)) report_suspension(number == SIGTSTP);
    sorter_->caught(number);
  }

  void end_by_signal(int number) {
    const Error error{"the agent was sent " + signal_text(number), "", kStatusSignalBase + number};
    if (!agent_) give_up(error);
    if (!ending_) ending_ = located("this host leaves the job", error);
    // With a job, the front end ends it everywhere, in good order.
    if (!agent_->fail_jobs(error)) agent_->parent_gone();
  }

  os::Loop& loop_;
  os::Signals& signals_;
  wire::Ticket ticket_;
  Environment environment_;
  os::Timer grace_timer_;
  links::WelcomeTimeout welcome_timeout_;
  os::Timer welcome_timer_;
  os::Timer suspension_timer_;
  os::Timer call_timer_;
  std::unique_ptr<links::AgentListener> listener_;
  std::unique_ptr<SignalSorter> sorter_;
  std::unique_ptr<os::Watch> starter_watch_;
  std::unique_ptr<links::Link> unproven_;
  std::unique_ptr<links::Dialer> dialer_;
  std::map<links::Link*, std::unique_ptr<links::Link>> candidates_;
  std::unique_ptr<links::Link> parent_;
  std::optional<links::DirectDialer> direct_dialer_;
  std::unique_ptr<Agent> agent_;
  std::optional<OrphanedJobs> orphans_;
  std::optional<wire::Terminated> termination_;
  std::function<void(std::optional<Error>)> on_end_;  // only for a host that has joined
  std::optional<Error> ending_;
  HostId host_ = 0;
  bool in_scheduler_ = false;
  bool is_orphaned_ = false;
  bool is_being_suspended_ = false;  // by the scheduler
  bool parent_is_front_end_ = false;
  bool suspended_ = false;
};

Result<> serve(std::vector<std::string> arguments) {
  if (std::erase(arguments, links::kCopiedFlag) > 0) links::settle_as_copy();
  const bool may_listen = arguments.size() == 1 && arguments[0] == links::kMayListenFlag;
  if (may_listen) arguments.clear();
  const bool listens = may_listen && lacks_input();
  RANKRUN_ASSIGN(wire::Ticket ticket,
                 listens ? wire::Ticket{os::random_bytes(wire::kKeySize)} : obtain_ticket(arguments));
  RANKRUN_ASSIGN(os::Loop* const loop, os::Loop::create());
  RANKRUN_ASSIGN(const auto signals, os::Signals::claim(*loop));
  os::use_all_open_files();
  RemoteAgent agent(*loop, *signals, std::move(ticket));
  RANKRUN_TRY(listens ? agent.await_call() : agent.connect(arguments.empty()));
  loop->run();
  return {};
}

}  // namespace

void run_remote_agent(const std::vector<std::string>& arguments) {
  if (const auto served = serve(arguments); !served) give_up(served.error());
  os::exit_now(0);
}

void serve_as_joined_agent(os::Loop& loop, os::Signals& signals, std::unique_ptr<links::Link> link,
                           wire::Welcome welcome, std::function<void(std::optional<Error>)> on_end) {
  static RemoteAgent agent(loop, signals, {});
  agent.adopt(std::move(link), std::move(welcome), std::move(on_end));
}

}  // namespace rankrun::agent
