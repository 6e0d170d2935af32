// Carries bytes between each rank's PMI socket and the PMI engine, which owns no socket.
//
// What a rank sends goes to the `Receive` callback, and the engine's replies come back by send().
#pragma once

#include <functional>
#include <map>
#include <string>

#include "base/id_set.h"
#include "os/loop.h"
#include "os/stream.h"

namespace rankrun::ranks {

class PmiSockets {
 public:
  // Returns false to hear no more from that rank.
  using Receive = std::function<bool(Rank, std::string_view)>;

  PmiSockets(os::Loop& loop, Receive receive) : loop_(loop), receive_(std::move(receive)) {}

  void add(Rank rank, os::Fd fd);
  void send(Rank rank, std::string_view bytes);
  // The rank has exited. What it sent last, such as an abort, is read first.
  void finish(Rank rank);
  // Without waiting for the loop. It also finds out if the other end has closed.
  void read_what_waits(Rank rank);
  bool is_connected(Rank rank) const;
  // Safe inside `Receive`.
  void hang_up(Rank rank) { sockets_.at(rank).stream.close(); }

 private:
  struct Socket {
    Socket(PmiSockets& owner, Rank its_rank, os::Fd fd);

    Rank rank;
    os::Stream stream;
    bool is_muted = false;
  };

  bool read(Socket& socket);
  static void pace(Socket& socket);

  os::Loop& loop_;
  Receive receive_;
  std::map<Rank, Socket> sockets_;
};

}  // namespace rankrun::ranks
