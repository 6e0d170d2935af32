#include "ranks/job_files.h"

#include <csignal>

#include "base/format.h"
#include "os/topology.h"

namespace rankrun::ranks {
namespace {

// A large host with many devices takes a few seconds.
constexpr Duration kTimeForFiles = std::chrono::seconds(10);

// It is the same for every job of a pool. Empty if hwloc cannot describe the host.
std::optional<std::string>& known_topology() {
  static std::optional<std::string> xml;
  return xml;
}

}  // namespace

JobFiles::JobFiles(os::Loop& loop, Callbacks callbacks)
    : loop_(loop), callbacks_(std::move(callbacks)), patience_(loop, [this] { on_long_wait(); }) {}

void JobFiles::request(plan::OnPaths done) {
  if (paths_) return done(*paths_);
  waiting_.push_back(std::move(done));
  if (waiting_.size() > 1) return;
  if (known_topology()) {
    ask_keeper(*known_topology());
  } else {
    find_topology();
  }
}

void JobFiles::find_topology() {
  auto child = os::fork_helper("rank-topology", [](int socket) {
    os::PacketChannel(socket).send(os::discover_topology().value_or(""));
  });
  // Without the file each rank finds the topology for itself, which is only slower.
  if (!child) return ask_keeper("");
  finder_ = child->pid;
  finder_channel_.emplace(child->socket.get());
  finder_socket_ = std::make_unique<os::Watch>(loop_, std::move(child->socket), [this] { read_topology(); });
  patience_.start(kTimeForFiles);
}

void JobFiles::read_topology() {
  const auto packet = finder_channel_->receive();
  if (!packet && !finder_channel_->is_closed()) return;
  if (packet) known_topology() = packet->bytes;
  finder_ = 0;  // it ends by itself
  finder_socket_->close();
  ask_keeper(packet ? packet->bytes : "");
}

void JobFiles::stop_finder() {
  if (finder_ == 0) return;
  kill(finder_, SIGKILL);
  finder_ = 0;
  finder_socket_->close();
}

void JobFiles::ask_keeper(const std::string& topology) {
  patience_.start(kTimeForFiles);
  callbacks_.order(wire::MakeFiles{topology});
}

void JobFiles::on_long_wait() {
  if (finder_ == 0) {
    callbacks_.warn(
        {format("the job's temporary directory has not been made after {}, and MPI_Init waits for it",
                seconds_text(kTimeForFiles)),
         "The file system of TMPDIR may be hanging."});
    return;
  }
  stop_finder();
  callbacks_.warn({format("hwloc has not described the host after {}, so each rank must ask it again",
                          seconds_text(kTimeForFiles)),
                   "If HWLOC_XMLFILE is set, check that file."});
  ask_keeper("");
}

void JobFiles::made(const wire::FilesMade& files) {
  if (files.problem) {
    settle(fail(*files.problem));
  } else {
    settle(files.paths);
  }
}

void JobFiles::close() {
  stop_finder();
  patience_.stop();
  // Whoever asked has gone with the job's other processes, and a failure now would hide how they ended.
  waiting_.clear();
  if (!paths_) paths_ = fail("the job has ended on this host");
}

void JobFiles::settle(const Result<plan::JobPaths>& paths) {
  patience_.stop();
  paths_ = paths;
  const std::vector<plan::OnPaths> waiting = std::exchange(waiting_, {});
  for (const plan::OnPaths& done : waiting) done(paths);
}

void JobFiles::look_for_segments(const std::function<std::vector<pid_t>()>& processes) {
  if (segments_.look_for(processes)) callbacks_.order(wire::SegmentsSeen{segments_.record()});
}

}  // namespace rankrun::ranks
