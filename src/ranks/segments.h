// MPI libraries that are killed leave their segments in /dev/shm. A segment counts as a job's only if one of
// its processes has been seen to map it, or if its name was made from the job's id. So does one that appears
// while the job is being ended and that nobody holds afterwards: a rank in MPI_Init can make it between the
// last look and its death, and a library holds its segments for as long as it lives.
#pragma once

#include <sys/types.h>

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

namespace rankrun::ranks {

class Segments {
 public:
  // As text, for another process or a file, and back.
  std::string record() const;
  static Segments from_record(std::string_view record);

  // Returns whether it found any more. `processes` is called only if /dev/shm has a candidate.
  bool look_for(const std::function<std::vector<pid_t>()>& processes);
  // The same, just before the processes are signalled to end.
  void look_before_end(const std::function<std::vector<pid_t>()>& processes);
  void add(const Segments& others) { inodes_.insert(others.inodes_.begin(), others.inodes_.end()); }

  // Those that no process holds. The caller must have SIGIO blocked.
  void remove(std::string_view job_id) const;

 private:
  std::map<std::string, ino_t> inodes_;                  // by name
  std::optional<std::set<std::string>> older_than_end_;  // all names in /dev/shm when the end began
};

}  // namespace rankrun::ranks
