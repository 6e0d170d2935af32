// A job's temporary directory on one host, and the record in it of the job's segments in /dev/shm.
//
// The keeper makes it when an MPI library or PyTorch first needs it, and removes it at the end. But a
// scheduler can kill the keeper together with the agent. So a directory is locked while it is in use, and
// making one removes those beside it that are not.
#pragma once

#include <functional>
#include <string>

#include "os/fd.h"
#include "plan/job_paths.h"
#include "ranks/segments.h"

namespace rankrun::ranks {

class JobDirectory {
 public:
  // Called as each entry is removed. A large folder on a slow disk takes longer than the agent would wait in
  // silence.
  using Progress = std::function<void()>;

  // The name cannot be guessed, so no other user can take it first.
  static std::string new_path_under(const std::string& parent);
  // Removes the directory of a keeper that was killed, with its job's segments.
  static void remove_abandoned(const std::string& path, std::string_view job_id,
                               const Progress& on_progress = {});

  // Makes nothing yet.
  JobDirectory(std::string path, std::string job_id) : path_(std::move(path)), job_id_(std::move(job_id)) {}

  const std::string& path() const { return path_; }
  // Unless it is there already.
  Result<> make();
  // An empty `topology` gives no file.
  Result<plan::JobPaths> make_with_topology(const std::string& topology);

  Segments& segments() { return segments_; }
  // Adds to segments(), and writes them all down for whoever has to clean up in this process's place.
  void record(const Segments& seen);

  // It is not made again afterwards.
  void remove(const Progress& on_progress = {});
  // Only once the job's processes have gone.
  void remove_segments() const { segments_.remove(job_id_); }

 private:
  std::string path_;
  std::string job_id_;
  Segments segments_;
  bool is_made_ = false;
  bool is_removed_ = false;
  os::Fd lock_;
};

}  // namespace rankrun::ranks
