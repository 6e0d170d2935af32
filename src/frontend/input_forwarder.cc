#include "frontend/input_forwarder.h"

#include <poll.h>
#include <unistd.h>

#include <vector>

#include "os/terminal.h"
#include "os/thread.h"

namespace rankrun::frontend {
namespace {

constexpr size_t kPieceSize = size_t{256} << 10;

os::Transfer read_standard_input(std::span<char> buffer) {
  constexpr useconds_t kBackgroundPause = 100'000;
  while (true) {
    const os::Transfer got = os::read_some(STDIN_FILENO, buffer);
    if (got.would_block) {
      os::wait_until_ready(STDIN_FILENO, POLLIN);
    } else if (got.error == EIO && os::is_terminal(STDIN_FILENO)) {
      usleep(kBackgroundPause);  // a background job may not read its terminal, and must not be stopped for
                                 // trying
    } else {
      return got;
    }
  }
}

}  // namespace

Result<> InputForwarder::start(const IdSet& hosts) {
  hosts_ = hosts;
  const int error = os::start_thread([this] { read_pieces(); });
  return error == 0 ? Result<>() : os::system_failure("start a thread", error);
}

void InputForwarder::read_pieces() {
  std::vector<char> buffer(kPieceSize);
  for (bool more = true; more;) {
    may_read_.acquire();
    const os::Transfer got = read_standard_input(buffer);
    more = got.size > 0;
    loop_.post([this, error = got.error, piece = Shared(std::string(buffer.data(), got.size))] {
      // nohup leaves a descriptor that cannot be read, and a terminal that has hung up gives EIO.
      if (error != 0 && error != EBADF && error != EIO)
        on_failure_(os::system_failure("read standard input", error).value());
      awaited_ = hosts_;
      is_wanted_ = false;
      send_({piece});
    });
  }
}

void InputForwarder::receive(const wire::InputTaken& taken) {
  awaited_.remove(taken.host);
  is_wanted_ |= taken.wants_more;
  if (awaited_.empty() && std::exchange(is_wanted_, false)) may_read_.release();
}

}  // namespace rankrun::frontend
