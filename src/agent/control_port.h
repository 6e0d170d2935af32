// Where rankctl reaches a job, on the launch host and on every other. Only the job's owner and root are
// heard.
//
// A connection carries one query and one answer, each as the version, a newline and an envelope, ended by
// the end of the stream.
#pragma once

#include <sys/types.h>

#include <functional>
#include <map>
#include <memory>
#include <string>

#include "os/loop.h"
#include "wire/messages.h"

namespace rankrun::agent {

inline constexpr std::string_view kControlPrefix = "rankrun.job.";

// "rankrun.job.UID.JOB".
std::string control_name(uid_t owner, std::string_view job);
std::string control_bytes(wire::Message message);
Result<wire::Message> parse_control_bytes(std::string_view bytes);

class ControlPort {
 public:
  // The query's ticket is set, for answer().
  using Handler = std::function<void(wire::Query)>;

  // Null if the name is taken: the front end and an agent may share a host.
  static std::unique_ptr<ControlPort> open(os::Loop& loop, std::string_view job, Handler handler);
  ControlPort(os::Loop& loop, os::Fd listener, Handler handler);

  void answer(const wire::Answer& answer);

 private:
  struct Client {
    std::unique_ptr<os::Watch> watch;
    std::string bytes;  // the query, and then what is left of the answer
  };

  void admit();
  void read(uint64_t ticket);
  void write(uint64_t ticket);
  void drop(uint64_t ticket);

  os::Loop& loop_;
  Handler handler_;
  os::Watch listener_;
  std::map<uint64_t, Client> clients_;
  uint64_t last_ticket_ = 0;
};

}  // namespace rankrun::agent
