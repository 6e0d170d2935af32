// The AgentSource that runs a command for each host: ssh, blaunch, qrsh, pbsdsh or flux exec.
//
// A login lasts from the start of the command until its agent says hello. At most kMaxLogins are under way,
// and other hosts wait in a queue. Over ssh, the agent greets on stdout and is answered with its ticket; then
// the same streams become the link, or the agent dials back. An agent that finds it has no stdin, as under
// kubectl exec, offers a port and a key instead, and is dialled. Other commands carry no streams, so their
// agents read the ticket from a file, and dial back. A login that a busy sshd sheds is tried again.
// One that finds no rankrun of this build is followed by a second, which brings a copy.
#pragma once

#include <deque>
#include <map>

#include "job/starter_talk.h"
#include "links/agent_copy.h"
#include "links/agent_source.h"
#include "links/dialer.h"

namespace rankrun::links {

class PerHostSource final : public AgentSource {
 public:
  // A pool asks for all its hosts at once, and so does a front end whose agents cannot start each other.
  static constexpr size_t kMaxLogins = 128;

  PerHostSource(os::Loop& loop, os::Signals& signals, TreeSetup setup, Events events);

  void request(const IdSet& hosts) override;
  void forget(HostId host) override;
  void stop_receiving() override;
  CommandReport report_on(HostId host) override;
  Error explain_delay(HostId host) override;
  bool has_reached(HostId host) const override;
  bool is_connected(HostId host) const override;

 private:
  struct Login {
    enum class Phase : uint8_t { kQueued, kUnderWay, kArrived };
    Phase phase = Phase::kQueued;
    std::unique_ptr<StarterProcess> command;  // null in the queue, and between attempts
    std::unique_ptr<Link> link;               // over the command's streams, until the agent says hello
    std::optional<std::string> link_ended;    // why that closed before it did
    std::unique_ptr<Dialer> dialer;           // to an agent that has no stdin
    std::unique_ptr<os::Timer> timer;         // for the next attempt, or for the command's last words
    job::BackOff back_off;
    std::optional<AgentCopy> copy;       // once the host is known to need one
    std::optional<std::string> refusal;  // what ssh said when it was last turned away

    std::optional<int> wait_status() const { return command ? command->wait_status() : std::nullopt; }
    bool is_being_turned_away() const { return refusal && !(command && command->has_greeted()); }
  };
  using Step = std::function<void(HostId, Login&)>;

  bool carries_streams() const { return setup_.settings.method.streams == plan::StarterStreams::kBothWays; }
  // Takes a step unless the host has been forgotten, whose command and timer may still report once.
  void with_login(HostId host, const Step& step);
  void after(Duration delay, HostId host, Login& login, Step step);

  void begin(HostId host, Login& login);
  void begin_queued();
  void end_turn();
  void attempt(HostId host, Login& login);
  Result<> run_command(HostId host, Login& login);
  Result<> write_ticket_files();

  void on_greeted(HostId host, Login& login);
  void dial_agent(HostId host, Login& login, const wire::Ticket& offer);
  Link::Events until_hello(HostId host);
  void on_dialled(HostId host, std::unique_ptr<Link> link) override;
  void hand_over(HostId host, Login& login, std::unique_ptr<Link> link);
  void on_link_ended(HostId host, Login& login, const std::string& reason);
  void on_command_ended(HostId host, Login& login);
  void try_again_later(HostId host, Login& login);
  // Returns whether it does, which is at most once for a host.
  bool try_again_with_copy(HostId host, Login& login);

  std::map<HostId, Login> logins_;
  std::deque<HostId> queue_;  // may name hosts that have been forgotten
  size_t under_way_ = 0;
  os::Timer next_turn_;
  std::vector<std::string> ticket_files_;
  std::shared_ptr<const AgentImage> image_;  // from the first copy on
};

}  // namespace rankrun::links
