#include "ranks/pmi_sockets.h"

#include <sys/socket.h>

#include <array>

namespace rankrun::ranks {
namespace {

// Small, because a few bytes of requests can ask for many kilobytes of answers.
constexpr size_t kReadSize = 2048;
constexpr size_t kMaxReadsAfterExit = 512;  // more than a socket holds

}  // namespace

PmiSockets::Socket::Socket(PmiSockets& owner, Rank its_rank, os::Fd fd)
    : rank(its_rank),
      stream(owner.loop_, std::move(fd), [&owner, this] { owner.read(*this); }, [this] { pace(*this); }) {}

void PmiSockets::add(Rank rank, os::Fd fd) { sockets_.try_emplace(rank, *this, rank, std::move(fd)); }

// Returns whether there was anything to read.
bool PmiSockets::read(Socket& socket) {
  if (!socket.stream.is_open() || socket.is_muted) return false;
  std::array<char, kReadSize> buffer;
  const os::Transfer got = socket.stream.read(buffer);
  if (got.is_closed()) socket.stream.close();
  if (got.size == 0) return false;
  // The socket stays open: closing it could kill the rank, and hide the real cause behind a SIGPIPE.
  socket.is_muted = !receive_(socket.rank, {buffer.data(), got.size});
  if (socket.is_muted) socket.stream.want_read(false);
  return true;
}

void PmiSockets::send(Rank rank, std::string_view bytes) {
  const auto socket = sockets_.find(rank);
  if (socket == sockets_.end()) return;
  socket->second.stream.write(bytes);
  pace(socket->second);
}

// A rank that does not read its answers is not read from.
void PmiSockets::pace(Socket& socket) {
  socket.stream.want_read(!socket.stream.has_unsent() && !socket.is_muted);
}

void PmiSockets::read_what_waits(Rank rank) {
  const auto socket = sockets_.find(rank);
  if (socket == sockets_.end()) return;
  for (size_t reads = 0; reads < kMaxReadsAfterExit && read(socket->second);) ++reads;
}

bool PmiSockets::is_connected(Rank rank) const {
  const auto socket = sockets_.find(rank);
  return socket != sockets_.end() && socket->second.stream.is_open();
}

void PmiSockets::finish(Rank rank) {
  read_what_waits(rank);
  sockets_.erase(rank);
}

}  // namespace rankrun::ranks
