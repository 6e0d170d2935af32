// Where the ranks' output and rankrun's own messages go: stdout, stderr, and the files of --output and
// --error. Nothing here blocks. Files are opened and closed by the FileWorker, and all writing is done by
// BackgroundWriters.
//
// The Launch calls add_job() before a job's ranks start, and add() for each piece that they write, which is
// joined into whole lines and labelled. At the end it calls finish(), waits until is_written(), and calls
// close_files().
#pragma once

#include <array>
#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "cli/request.h"
#include "frontend/background_writer.h"
#include "frontend/file_opener.h"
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
  Outputs(os::Loop& loop, FileWorker& worker, const cli::Request& request, const job::HostNames& names,
          const os::Task& on_progress, Failure on_failure);

  // Makes the job's files, and empties them only if all can be opened. `done` is called later.
  // A spawned job's ranks are numbered on from the job before it, in labels, in file names and for add().
  // `done` gets the first number.
  void add_job(const plan::JobSpec& spec, std::function<void(Result<Rank>)> done);

  // The next job's ranks are numbered from 0 again. The files stay open, and are added to.
  void end_attempt();
  void add(wire::Output output);
  // Prepares for the source's own host to write the rest of its file. `done` is called later, with none if
  // that must not be. Whatever is added for the source afterwards is still written.
  void hand_over(views::Source source, std::function<void(std::optional<wire::SharedFile>)> done);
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
  // Grows whenever something has been written.
  uint64_t progress() const;
  // The write to a file that is under way.
  std::optional<job::FileCall> file_call() const;
  // Some file systems report a failed write only at the close. `done` is called later, after any failure.
  void close_files(os::Task done);
  // The files that rankrun has opened by name for output.
  std::set<FileId> opened_files() const;

 private:
  // One file or stream, with the unfinished lines of the ranks that write to it.
  struct Sink {
    Sink(Destination its_destination, BackgroundWriter& writer, views::LineMerger::Options options);

    void add(views::Source source, std::string bytes);
    void tick();
    bool needs_ticks() const { return grouper ? grouper->needs_ticks() : merger.needs_ticks(); }
    void finish();

    Destination destination;
    Destination for_messages;  // the same place, but a failure there loses nothing of the job's
    bool takes_message = false;
    views::LineMerger merger;
    // With --fold it takes the ranks' lines, in the merger's place.
    std::optional<views::LineGrouper> grouper;
    bool shows_bar = false;  // the last line that it wrote is to be overwritten
    os::Fd file;
    bool is_opened_by_name = false;
    size_t source_count = 0;  // of the streams that a pattern leads here
  };
  // What labels need to know of a job. It is kept to the end, since a line can be finished after its job.
  struct LabelledJob {
    std::string id;
    plan::Layout layout;
  };
  // The files of the ranks from `first` on.
  struct JobFiles {
    Rank first = 0;
    bool is_merged = false;  // the ranks have one descriptor for both streams
    std::vector<std::string> paths;
    std::array<std::vector<size_t>, 2> path_of_rank;  // by stream: places in `paths`; empty without a pattern
  };

  Result<std::string> expand(const std::string& pattern, views::Source source) const;
  void add_to(Sink* sink, wire::Output output);
  std::string time_prefix() const;
  Sink& add_sink(Destination destination, bool is_terminal, BackgroundWriter& writer);
  Result<JobFiles> number_ranks(const plan::JobSpec& spec);
  Result<> name_files(wire::Stream stream, JobFiles& files) const;
  void adopt_files(const JobFiles& files, std::vector<OpenedFile>& opened);
  void write_message(std::string text);
  void on_write_error(const Destination& destination, int error_number);
  void tick();

  os::Loop& loop_;
  FileWorker& worker_;
  const cli::Request& request_;
  const job::HostNames& names_;
  Failure on_failure_;
  std::map<Rank, LabelledJob> jobs_;  // by first number
  Rank source_count_ = 0;
  // Three, so that messages pass a stdout that is blocked, and both pass a file that has stalled.
  BackgroundWriter main_writer_;
  BackgroundWriter error_writer_;
  BackgroundWriter file_writer_;
  std::deque<Sink> sinks_;
  std::array<Sink*, 2> standard_{};              // by stream
  std::array<std::vector<Sink*>, 2> by_rank_{};  // by stream; empty without a pattern
  std::map<FileId, Sink*> by_file_;
  std::shared_ptr<FileOpener> opener_;  // used only by the worker
  std::optional<Error> told_cause_;
  std::set<Sink*> unsettled_;
  os::Timer ticker_;
  bool is_waiting_shown_ = false;
};

}  // namespace rankrun::frontend
