// Keeps the end of each rank's stderr, to explain a failure with (docs/troubleshooting.md).
//
// The front end has one for each job, and gives it all the job's output. When a rank has failed, explain()
// adds to the cause what that rank said last. In a PyTorch job it may blame another rank, since one that
// raises an exception can be slower to exit than the peers that lose their connections to it.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <unordered_map>

#include "job/exit_rule.h"
#include "wire/messages.h"

namespace rankrun::views {

class LastWords {
 public:
  explicit LastWords(const plan::JobSpec& spec);

  void add(const wire::Output& output);
  void add(const wire::RankError& error) { error_files_[error.rank] = error; }

  // `cause` is a rank's failure, and `spec` has the job's final layout.
  void explain(job::Cause& cause, const plan::JobSpec& spec, const job::HostNames& names) const;

 private:
  struct Tail {
    std::string text;
    bool is_cut = false;     // so its first line may be a part of one
    uint64_t last_line = 0;  // how many lines the whole job had written by its end
  };

  // The exception that a rank ended with.
  struct Raised {
    std::string text;
    bool is_lost_connection = false;
    std::optional<int64_t> written_at_ms;  // if it is from an error file
    uint64_t line = 0;

    bool comes_before(const Raised& other) const;
  };

  void note_prompt(Rank rank, std::string_view bytes);
  std::vector<std::string_view> lines_of(Rank rank) const;
  std::optional<Raised> raised_by(Rank rank) const;
  void blame_first_exception(job::Cause& cause, const plan::JobSpec& spec, const job::HostNames& names) const;
  bool has_read_end_of_input(Rank rank) const;

  bool is_merged_;
  size_t tail_size_;
  std::unordered_map<Rank, Tail> tails_;
  uint64_t line_count_ = 0;
  std::map<Rank, wire::RankError> error_files_;
  IdSet at_prompt_;    // the last that they wrote looks like one
  IdSet in_debugger_;  // Python's
};

}  // namespace rankrun::views
