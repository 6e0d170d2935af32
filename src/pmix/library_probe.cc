#include "pmix/library_probe.h"

#include <csignal>

#include "os/helper_process.h"
#include "os/packet.h"
#include "pmix/loading.h"

namespace rankrun::pmix {

LibraryProbe::LibraryProbe(os::Loop& loop)
    : loop_(loop), patience_(loop, [this] {
        stop_child();
        finish();
      }) {}

// The child sends the message and the advice, or nothing if the library loads.
void LibraryProbe::start(const Environment& caller) {
  constexpr Duration kTimeToLoad = std::chrono::seconds(2);
  if (has_started_) return;
  has_started_ = true;
  auto child = os::fork_helper("rank-pmix-probe", [&](int socket) {
    const auto loaded = load_libpmix(caller);
    if (!loaded) os::send_packet(socket, loaded.error().message + '\0' + loaded.error().advice);
  });
  if (!child) return;
  child_ = child->pid;
  socket_.emplace(loop_, std::move(child->socket), [this] { read_answer(); });
  patience_.start(kTimeToLoad);
}

void LibraryProbe::when_idle(os::Task task) {
  if (child_ == 0) {
    task();
  } else {
    waiting_.push_back(std::move(task));
  }
}

void LibraryProbe::read_answer() {
  os::Packet packet;
  if (os::receive_packet(socket_->fd(), packet).would_block) return;
  if (const auto parts = split(packet.bytes, '\0'); parts.size() == 2)
    problem_ = Error{std::string(parts[0]), std::string(parts[1])};
  finish();
}

void LibraryProbe::finish() {
  child_ = 0;
  socket_->close();
  patience_.stop();
  const std::vector<os::Task> tasks = std::exchange(waiting_, {});
  for (const os::Task& task : tasks) task();
}

void LibraryProbe::stop_child() {
  if (child_ != 0) kill(child_, SIGKILL);
}

}  // namespace rankrun::pmix
