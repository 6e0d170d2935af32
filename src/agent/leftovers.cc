#include "agent/leftovers.h"

#include <fcntl.h>
#include <unistd.h>

#include <array>

#include "base/text.h"
#include "os/fd.h"
#include "os/files.h"

namespace rankrun::agent {
namespace {

constexpr auto kSegmentNames = std::to_array<std::string_view>({
    "vader_segment.*",
    "sm_segment.*",
    "open_mpi.*",
    "osc_sm.*",
    "osc_rdma.*",  // Open MPI
    "mpich_shm_*",
    "mpich_shar_tmp*",
    "mpich_vci_*",
    "mvp_*",
    "mv2_*",
    "ib_shmem*",
    "ib_pool*",  // MPICH, MVAPICH
    "Intel_MPI_*",
    "ucx_shm_posix_*",
    "psm_shm.*",
    "psm2_shm.*",
    "psm3_shm.*",
    "fi_shm_*",
});

bool has_segment_name(std::string_view name) {
  // libfabric's are called PID:UID:INDEX.
  return matches_any(kSegmentNames, name) ||
         (name.find_first_not_of("0123456789:") == std::string_view::npos &&
          matches(format("*:{}:*", getuid()), name));
}

}  // namespace

void remove_abandoned_segments(time_t since) {
  for (const std::string& name : os::list_directory("/dev/shm")) {
    if (!has_segment_name(name)) continue;
    const std::string path = "/dev/shm/" + name;
    const auto file = os::open_file(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK);
    const auto status = file ? os::file_status(file->get()) : std::nullopt;
    if (!status || status->st_uid != geteuid() || status->st_ctime < since) continue;
    // The kernel grants a write lease only on a file that nobody else holds.
    if (fcntl(file->get(), F_SETLEASE, F_WRLCK) == 0) unlink(path.c_str());
  }
}

}  // namespace rankrun::agent
