// Where the ranks' output and rankrun's own messages go: stdout, stderr, and the files of --output and
// --error.
#pragma once

#include <array>
#include <deque>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "cli/request.h"
#include "frontend/background_writer.h"
#include "job/host_names.h"
#include "views/line_grouper.h"

namespace rankrun::frontend {

// How ranks' streams should be set up, given where they lead.
void describe_outputs(const cli::Request& request, plan::Streams& streams);
plan::RescueFiles rescue_files(const cli::Request& request);

class Outputs {
 public:
  using Failure = std::function<void(const Error&)>;

  // `on_progress` follows a false answer from has_room() or is_written(), when asking again may do.
  Outputs(os::Loop& loop, const cli::Request& request, const job::HostNames& names, os::Task on_progress,
          Failure on_failure);

  // Makes its files, and empties them only if all can be opened.
  // A spawned job's ranks are numbered on from the job before it, in labels, in
  // file names and for add(); this gives the first number.
  Result<Rank> add_job(const Shared<plan::JobSpec>& spec);

  void add(wire::Output output);
  // rankrun's own text, on stdout and on stderr.
  void print(std::string text) { standard_[0]->merger.interject(std::move(text)); }
  void say(const Error& note);
  // Why the job ends. It is said again only if ranks have written since.
  void say_cause(const Error& cause);
  // On a terminal, a line that rewrites itself; elsewhere, one line for each wait.
  void show_waiting(const std::string& text);

  bool has_room();
  // No more output comes: unfinished lines are written as they are.
  void finish();
  bool is_written();
  uint64_t progress() const { return main_writer_.progress() + error_writer_.progress(); }
  // Some file systems report a failed write only at the close.
  void close_files();
  bool has_file(const std::string& path) const;

 private:
  struct Sink {
    Sink(Destination its_destination, BackgroundWriter& writer, views::LineMerger::Options options);

    Destination destination;
    Destination for_messages;  // the same place, but a failure there loses nothing of the job's
    bool takes_message = false;
    views::LineMerger merger;
    std::optional<views::LineGrouper>
        grouper;  // with --fold it takes the ranks' lines, in the merger's place
    os::Fd file;
  };
  struct NewFile {
    Sink* sink;
    bool was_created;
  };
  using FileId = std::pair<uint64_t, uint64_t>;

  Result<std::string> expand(const std::string& pattern, views::Source source) const;
  std::string time_prefix() const;
  Sink& add_sink(Destination destination, BackgroundWriter& writer);
  Result<Sink*> sink_for_file(const std::string& path);
  Result<> open_files(wire::Stream stream, Rank first);
  Result<> empty_new_files();
  void forget_new_files();
  void write_message(std::string text);
  void on_write_error(const Destination& destination, int error_number);
  void tick();

  const cli::Request& request_;
  std::map<Rank, Shared<plan::JobSpec>> jobs_;  // by first number
  Rank source_count_ = 0;
  const job::HostNames& names_;
  Failure on_failure_;
  BackgroundWriter main_writer_;
  BackgroundWriter error_writer_;  // apart, so that messages pass a stdout that is blocked
  std::deque<Sink> sinks_;
  std::array<Sink*, 2> standard_{};              // by stream
  std::array<std::vector<Sink*>, 2> by_rank_{};  // by stream; empty without a pattern
  std::map<FileId, Sink*> known_files_;
  std::vector<NewFile> new_files_;  // while a job is being added
  size_t may_keep_open_ = 0;
  std::optional<Error> told_cause_;
  std::set<Sink*> unsettled_;
  os::Timer ticker_;
  bool is_waiting_shown_ = false;
};

}  // namespace rankrun::frontend
