// A host's way into a job: it dials the first host until that is there, and claims its index. The name is
// looked up anew each time, since it may be published late, or lead to a host that has been replaced.
#pragma once

#include <functional>
#include <memory>

#include "links/dialer.h"
#include "plan/join_settings.h"
#include "wire/join.h"

namespace rankrun::links {

// It must last until the process ends: a thread may be waiting for the name server.
class JoinCaller {
 public:
  struct Events {
    std::function<void(std::unique_ptr<Link>, wire::Welcome)> welcomed;
    std::function<void(const Error&)> ended;    // without a welcome
    std::function<void(const Error&)> refused;  // the same, where host 0 has said so; the status may be 0
    std::function<void(const Error&)> say;
  };

  // A claim to an index that is taken is repeated for `patience_with_rival`.
  JoinCaller(os::Loop& loop, plan::JoinSettings join, std::string key, Duration timeout,
             Duration patience_with_rival, Events events);

  // No event follows.
  void stop();

 private:
  void look_up();
  void dial(const std::vector<std::string>& addresses);
  void claim(std::unique_ptr<Link> link);
  void on_message(wire::Envelope envelope);
  void try_again(std::string problem);
  std::string target() const;

  os::Loop& loop_;
  plan::JoinSettings join_;
  std::string key_;
  Duration timeout_;
  Duration patience_with_rival_;
  Events events_;
  std::unique_ptr<Dialer> dialer_;
  std::unique_ptr<Link> link_;
  std::string problem_ = "the name server has not answered";
  Duration pause_{50};
  bool is_stopped_ = false;
  std::optional<Instant> first_refused_at_;
  os::Timer next_try_;
  os::Timer slow_dial_;
  os::Timer notice_;
  os::Timer deadline_;
};

}  // namespace rankrun::links
