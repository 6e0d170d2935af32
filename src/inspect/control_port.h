// Where rankctl reaches a job, on the launch host and on every other. Only the job's owner and root are
// heard.
//
// A connection carries one query and one answer, each as the version, a newline and an envelope, ended by
// the end of the stream.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>

#include "os/loop.h"
#include "os/stream.h"
#include "wire/messages.h"

namespace rankrun::inspect {

// A socket's name goes on with UID.JOB.RANDOM. Every user can see a job's id, so without the last part
// another could take the name first on the job's other hosts.
inline constexpr std::string_view kControlPrefix = "rankrun.job.";
// A pool has a port too, with an id that begins like this.
inline constexpr std::string_view kPoolIdPrefix = "pool-";
inline constexpr std::string_view kNoAnswer = "it ended without an answer";

std::string control_bytes(wire::Message message);
Result<wire::Message> parse_control_bytes(std::string_view bytes);

class ControlPort {
 public:
  // The query's ticket is set, for answer().
  using Handler = std::function<void(wire::Query)>;

  // Null if no socket can be made: the job runs all the same.
  static std::unique_ptr<ControlPort> open(os::Loop& loop, std::string_view job, Handler handler);
  ControlPort(os::Loop& loop, os::Fd listener, Handler handler);

  void answer(const wire::Answer& answer);

 private:
  struct Client {
    std::unique_ptr<os::Stream> stream;
    std::string query;  // as much as has come
  };

  void admit();
  void read(uint64_t request_id);

  void drop(uint64_t request_id);

  os::Loop& loop_;
  Handler handler_;
  os::Watch listener_;
  std::map<uint64_t, Client> clients_;
  uint64_t last_request_id_ = 0;
};

}  // namespace rankrun::inspect
