// Gets a job the files that its MPI library asks for, without making the agent wait.
//
// At the first request(), a short-lived child finds the host's topology, and then the keeper makes the job's
// directory with the topology in it. The owner passes the keeper's answer to made(). hwloc and the file
// system can both hang, which is why neither runs in the agent.
#pragma once

#include <optional>

#include "os/helper_process.h"
#include "os/loop.h"
#include "os/packet_channel.h"
#include "ranks/segments.h"
#include "wire/keeper_messages.h"

namespace rankrun::ranks {

class JobFiles {
 public:
  struct Callbacks {
    std::function<void(const wire::KeeperOrder&)> order;
    std::function<void(const Error&)> warn;
  };

  JobFiles(os::Loop& loop, Callbacks callbacks);
  JobFiles(const JobFiles&) = delete;
  JobFiles& operator=(const JobFiles&) = delete;
  ~JobFiles() { stop_finder(); }

  // `done` is called at once if the files have been made already, and never if close() comes first.
  void request(plan::OnPaths done);
  void made(const wire::FilesMade& files);
  // The keeper has gone, and so no file will be made.
  void close();

  // Tells the keeper of any new files in /dev/shm that these processes of the job have mapped.
  void look_for_segments(const std::function<std::vector<pid_t>()>& processes);

 private:
  void find_topology();
  void read_topology();
  void stop_finder();
  void ask_keeper(const std::string& topology);
  void on_long_wait();
  void settle(const Result<plan::JobPaths>& paths);

  os::Loop& loop_;
  Callbacks callbacks_;
  std::vector<plan::OnPaths> waiting_;
  std::optional<Result<plan::JobPaths>> paths_;
  Segments segments_;

  // The child that is finding the topology.
  pid_t finder_ = 0;
  std::unique_ptr<os::Watch> finder_socket_;
  std::optional<os::PacketChannel> finder_channel_;
  os::Timer patience_;
};

}  // namespace rankrun::ranks
