// The port that a job's PMIx clients dial, inside the server process. Each connection is relayed to libpmix's
// own port, and a FenceDetector reads what passes. It runs by itself from the loop, once it is made.
//
// libpmix believes the user id that a client states. So the owner of every connection is checked with the
// kernel, both here and, by replacing accept(), at libpmix's own port.
#pragma once

#include <functional>
#include <list>
#include <memory>

#include "os/loop.h"
#include "os/network.h"
#include "pmix/fence_detector.h"

namespace rankrun::pmix {

class ClientProxy {
 public:
  using Fail = std::function<void(const Error&)>;

  ClientProxy(os::Loop& loop, os::Fd listener, const os::Endpoint& library_port, FenceDetector detector,
              Fail on_failure);
  ~ClientProxy();

  // A connection that the agent has accepted and checked.
  void add_client(os::Fd client);
  // For when the clients have gone: runs `task` once libpmix has dealt with the messages that they left.
  void after_last_messages(os::Task task);
  // Tells libpmix now of the clients that have gone, so that its fences stop waiting for them.
  void hang_up_on_the_gone();

 private:
  class Relay;
  // A client whose first message is still coming.
  struct Caller {
    Caller(ClientProxy& proxy, os::Fd socket);

    os::Watch watch;
    std::string greeting;
  };

  void check(const Result<>& outcome);
  Result<> admit();
  Result<> hear(Caller& caller);
  void look_for_last_messages();
  void stop_waiting();

  os::Loop& loop_;
  os::Endpoint library_port_;
  FenceDetector detector_;  // each connection gets a copy
  Fail on_failure_;
  os::Watch listener_;
  std::list<Caller> callers_;
  std::list<Relay> relays_;
  os::Task waiting_;
  os::Timer patience_;
};

}  // namespace rankrun::pmix
