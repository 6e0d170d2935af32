// A cancelled job's script dies at once, and a scheduler may then kill the front end while ranks are still
// writing their checkpoints. The agents just below it see those jobs to their end, and write their output.
#pragma once

#include <map>

#include "views/line_merger.h"
#include "wire/messages.h"

namespace rankrun::agent {

class OrphanedJobs {
 public:
  explicit OrphanedJobs(const wire::Welcome& welcome);

  // Every message to and from the parent, from the start.
  void note(const wire::Envelope& envelope);
  // Those that have started, and whose output has not all come.
  std::vector<wire::JobKey> unfinished() const;
  // The longest of theirs.
  plan::GraceTime grace() const;

  void write(wire::JobKey key, const wire::Output& output);
  void flush();

 private:
  struct Job {
    Shared<plan::JobSpec> spec;
    IdSet undrained;
  };

  std::string expand(const std::string& pattern, const plan::JobSpec& spec, views::Source source) const;

  IdSet hosts_;
  std::map<HostId, std::string> names_;
  std::map<wire::JobKey, Job> jobs_;
  std::map<std::pair<wire::JobKey, std::string>, views::LineMerger> files_;
};

}  // namespace rankrun::agent
