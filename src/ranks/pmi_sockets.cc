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
      watch(owner.loop_, std::move(fd), [&owner, this] { owner.read(*this); }, [this] { flush(*this); }) {}

void PmiSockets::add(Rank rank, os::Fd fd) { sockets_.try_emplace(rank, *this, rank, std::move(fd)); }

// Returns whether there was anything to read.
bool PmiSockets::read(Socket& socket) {
  if (!socket.watch.is_open() || socket.is_muted) return false;
  std::array<char, kReadSize> buffer;
  const os::Transfer got = os::read_some(socket.watch.fd(), buffer);
  if (got.is_closed()) socket.watch.close();
  if (got.size == 0) return false;
  // The socket stays open: closing it could kill the rank, and hide the real cause behind a SIGPIPE.
  socket.is_muted = !receive_(socket.rank, {buffer.data(), got.size});
  if (socket.is_muted) socket.watch.want_read(false);
  return true;
}

void PmiSockets::send(Rank rank, std::string_view bytes) {
  const auto socket = sockets_.find(rank);
  if (socket == sockets_.end() || !socket->second.watch.is_open()) return;
  socket->second.unsent += bytes;
  flush(socket->second);
}

void PmiSockets::flush(Socket& socket) {
  const os::Transfer sent = os::write_some(socket.watch.fd(), socket.unsent);
  socket.unsent.erase(0, sent.error != 0 ? socket.unsent.size() : sent.size);
  // A rank that does not read its answers is not read from.
  socket.watch.want_write(!socket.unsent.empty());
  socket.watch.want_read(socket.unsent.empty() && !socket.is_muted);
}

void PmiSockets::finish(Rank rank) {
  const auto socket = sockets_.find(rank);
  if (socket == sockets_.end()) return;
  for (size_t reads = 0; reads < kMaxReadsAfterExit && read(socket->second);) ++reads;
  sockets_.erase(socket);
}

}  // namespace rankrun::ranks
