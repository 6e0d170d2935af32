// A job's temporary folder on one host. The keeper removes it, but a scheduler can kill the keeper together
// with the agent. So a folder is locked while it is in use, and making one removes those that are not.
#pragma once

#include <string>

#include "os/fd.h"

namespace rankrun::ranks {

class JobDirectory {
 public:
  // Only chooses the name, which cannot be guessed, so that no other user can take it first.
  JobDirectory(std::string parent, std::string job_id);
  JobDirectory(const JobDirectory&) = delete;
  JobDirectory& operator=(const JobDirectory&) = delete;
  ~JobDirectory();

  const std::string& path() const { return path_; }
  // Makes it, the first time.
  Result<> make();

 private:
  std::string parent_;
  std::string job_id_;
  std::string path_;
  bool is_made_ = false;
  os::Fd lock_;
};

}  // namespace rankrun::ranks
