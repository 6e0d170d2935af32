// The TCP connection under an agent's link, which shows whether a silent parent is stopped or out of reach:
// the kernel of one that is only stopped still acknowledges what it is sent.
#pragma once

#include <optional>

#include "base/environment.h"
#include "base/text.h"

namespace rankrun::links {

// Whether the connection is sound: that of `socket`, or else sshd's. Nothing if there is none to be seen.
// A cut shows in retransmissions only after half a second or more. So a caller that sends all the time also
// says for how long acknowledgements may stay away.
std::optional<bool> is_carrier_sound(int socket, const Environment& environment,
                                     Duration patience = Duration::max());

// Until the welcome there are no heartbeats, and sshd takes hours to notice that its client has gone.
class WelcomeTimeout {
 public:
  static constexpr Duration kInterval = std::chrono::seconds(3);

  // To be called after each kInterval of waiting.
  bool is_cut_off();

 private:
  int doubts_ = 0;
};

}  // namespace rankrun::links
