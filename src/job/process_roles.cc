// Reading a pipe does not make a filter: in "cat deck | app" it is the rank's program that does, and a
// failure must end it. So under a rank that still runs, a filter must be a well-known one, or be fed by a
// program.
#include "job/process_roles.h"

#include <algorithm>
#include <array>
#include <set>

#include "base/text.h"

namespace rankrun::job {
namespace {

constexpr auto kKnownFilters = std::to_array<std::string_view>(
    {"awk",  "gawk",   "mawk", "bzip2",  "cat",  "cut", "dd",  "grep", "gzip",
     "head", "logger", "lz4",  "pbzip2", "pigz", "pv",  "sed", "sort", "split",
     "tail", "tee",    "tr",   "ts",     "uniq", "wc",  "xz",  "zstd"});
// What these write is some program's input rather than its output.
constexpr auto kFeeders =
    std::to_array<std::string_view>({"bash", "dash", "sh", "zsh", "ksh", "csh", "tcsh", "echo", "envsubst",
                                     "find", "ls", "printf", "seq", "sleep", "tar", "yes"});

class RoleFinder {
 public:
  RoleFinder(const std::vector<ProcessFacts>& processes, const Roles& settled) : processes_(processes) {
    std::set<ProcessFacts::Pipe> read_by_ranks;
    for (const ProcessFacts& process : processes) {
      if (process.is_rank) read_by_ranks.insert(process.inputs.begin(), process.inputs.end());
    }
    std::set<int> settled_line;
    for (const ProcessFacts& process : processes) {
      children_[process.parent].push_back(&process);
      const bool is_work = process.is_rank || process.has_mpi;
      Role role = roles_.contains(process.parent) ? roles_[process.parent] : Role::kLeftover;
      if (is_work) role = Role::kWork;
      if (settled.contains(process.pid)) role = settled.at(process.pid);
      roles_[process.pid] = role;
      if (settled.contains(process.pid) || settled_line.contains(process.parent))
        settled_line.insert(process.pid);
      if (is_work || settled_line.contains(process.pid)) fixed_.insert(process.pid);
      for (const auto& pipe : process.inputs) {
        if (read_by_ranks.contains(pipe) || process.name == "sleep") continue;
        readers_[pipe].push_back(&process);
        has_input_.insert(process.pid);
      }
    }
  }

  Roles find() {
    for (const ProcessFacts& process : processes_) {
      const bool is_known_filter = matches_any(kKnownFilters, process.name);
      if (has_input_.contains(process.pid) && roles_[process.pid] == Role::kLeftover)
        make_filter(process, true);
      if (has_input_.contains(process.pid) && is_known_filter) make_filter(process, false);
      if (process.is_rank || (!is_known_filter && !matches_any(kFeeders, process.name)))
        follow_output(process);
    }
    return std::move(roles_);
  }

 private:
  void make_filter(const ProcessFacts& process, bool carries_output) {
    if (fixed_.contains(process.pid)) return;
    roles_[process.pid] = Role::kFilter;
    if (carries_output) {
      fixed_.insert(process.pid);
      follow_output(process);
    }
    for (const ProcessFacts* child : children_[process.pid]) make_filter(*child, carries_output);
  }

  void follow_output(const ProcessFacts& writer) {
    for (const auto& pipe : writer.writes) {
      for (const ProcessFacts* reader : readers_[pipe]) {
        // One that answers its writer is a worker, and nobody will be left to hear it.
        if (std::ranges::find_first_of(reader->writes, writer.reads) == reader->writes.end())
          make_filter(*reader, true);
      }
    }
  }

  const std::vector<ProcessFacts>& processes_;
  Roles roles_;
  std::set<int> fixed_;

  std::set<int> has_input_;
  std::map<int, std::vector<const ProcessFacts*>> children_;
  std::map<ProcessFacts::Pipe, std::vector<const ProcessFacts*>> readers_;
};

}  // namespace

Roles assign_roles(const std::vector<ProcessFacts>& processes, const Roles& settled) {
  return RoleFinder(processes, settled).find();
}

}  // namespace rankrun::job
