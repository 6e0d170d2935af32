#include "frontend/outputs.h"

#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>

#include "os/clock.h"
#include "os/files.h"
#include "os/host.h"
#include "os/limits.h"
#include "os/terminal.h"
#include "plan/output_pattern.h"
#include "ranks/shared_file.h"

namespace rankrun::frontend {
namespace {

constexpr size_t kMaxBacklog = size_t{1} << 20;

constexpr Duration kTerminalPatience{500};
constexpr std::string_view kEraseLine = "\r\x1b[K";

// The other files are opened for each write. This host's ranks may be any of the job's.
size_t descriptors_for_files(const plan::JobSpec& spec) {
  constexpr size_t kMaxPerRank = 7;
  constexpr size_t kOwn = 64;
  size_t most_ranks = 0;
  for (const IdSet& ranks : spec.layout.ranks_by_node()) most_ranks = std::max(most_ranks, ranks.size());
  const size_t reserved = kOwn + most_ranks * kMaxPerRank;
  const uint64_t spare = os::spare_descriptors(reserved + size_t{4} * spec.layout.size());
  return (spare - std::min(spare, reserved)) / 2;  // half is left for spawned jobs
}

std::string rescue_pattern(const std::string& pattern, int fd) {
  if (pattern.starts_with('/'))
    return pattern.starts_with("/dev/") || pattern.starts_with("/proc/") ? "" : pattern;
  if (!pattern.empty())
    return os::current_directory()
        .map([&](const std::string& here) { return plan::literal_pattern(here) + "/" + pattern; })
        .value_or("");
  const auto status = os::file_status(fd);
  return status && S_ISREG(status->st_mode)
             ? plan::literal_pattern(os::real_path(format("/proc/self/fd/{}", fd)).value_or(""))
             : "";
}

// Whether they differ only as "log", "./log" and "$PWD/log" do. No file is looked at, since that could hang
// unnamed.
bool are_same_pattern(const std::string& one, const std::string& other) {
  if (one.empty() || other.empty()) return one == other;
  const auto parts_from = [](const std::string& here, const std::string& pattern) {
    std::vector<std::string> parts;
    const std::string path = os::resolve_path(plan::literal_pattern(here), pattern);
    for (const std::string_view part : split(path, '/')) {
      if (!part.empty() && part != ".") parts.emplace_back(part);
    }
    return parts;
  };
  const std::array spellings{os::current_directory(),
                             os::current_directory(os::own_environment().get("PWD"))};
  return std::ranges::any_of(spellings, [&](const Result<std::string>& here) {
    return parts_from(here.value_or("."), one) == parts_from(here.value_or("."), other);
  });
}

// Whether a rank's own host could write its file: nothing is to be done with the bytes but that.
bool gives_own_file(const cli::Request& request, const std::string& pattern) {
  const cli::DiagnosisRequest& diagnosis = request.diagnosis;
  // Any other file may have one writer now, and gain those of a spawned job later.
  const bool names_rank = plan::expand_pattern(pattern, {}) != plan::expand_pattern(pattern, {.rank = 1});
  // A host that is lost might go on writing behind the next attempt.
  return names_rank && request.restarts.restarts == 0 && request.label.empty() &&
         !request.prints_filed_output && !diagnosis.timestamp && !diagnosis.fold &&
         !diagnosis.silence_limit && os::current_limit(RLIMIT_FSIZE).soft == RLIM_INFINITY;
}

// It blocks. `directory` is $PWD, if that is set.
std::optional<wire::SharedFile> describe_for_host(const Destination& file,
                                                  const std::optional<std::string>& directory) {
  const auto status = file.fd >= 0 ? os::file_status(file.fd) : os::file_status(file.name);
  const auto here = os::current_directory(directory);
  if (!status || !here) return std::nullopt;
  return ranks::describe_shared_file(os::resolve_path(*here, file.name), *status);
}

struct StandardStream {
  explicit StandardStream(int fd)
      : status(os::file_status(fd)), is_terminal(status && S_ISCHR(status->st_mode) && os::is_terminal(fd)) {}

  std::optional<struct stat> status;
  bool is_terminal;
};

// Even fstat can hang with its file system. So the streams are looked at once, while the launch is planned.
StandardStream standard_stream(int fd) {
  if (fd > STDERR_FILENO) return StandardStream(fd);  // a sweep's
  static const std::array streams{StandardStream(STDOUT_FILENO), StandardStream(STDERR_FILENO)};
  return streams.at(fd - STDOUT_FILENO);
}

bool is_on_terminal(const cli::Request& request, int fd) {
  return !request.is_in_sweep && standard_stream(fd).is_terminal;
}

bool standard_streams_are_one(const cli::Request& request) {
  return !request.is_in_sweep &&
         os::is_same_file(standard_stream(STDOUT_FILENO).status, standard_stream(STDERR_FILENO).status);
}

}  // namespace

void describe_outputs(const cli::Request& request, plan::Streams& streams) {
  const bool on_terminal = is_on_terminal(request, STDOUT_FILENO) && request.output_pattern.empty();
  streams.output_terminal = on_terminal || request.line_buffered;
  streams.error_terminal =
      on_terminal && request.error_pattern.empty() && is_on_terminal(request, STDERR_FILENO);
  const auto tells_streams_apart = [](const std::string& pattern) {
    return plan::expand_pattern(pattern, {}) != plan::expand_pattern(pattern, {.is_error_stream = true});
  };
  const bool same_place = are_same_pattern(request.output_pattern, request.error_pattern) &&
                          !tells_streams_apart(request.output_pattern) &&
                          (!request.output_pattern.empty() || standard_streams_are_one(request));
  streams.merged = request.errors_to_output || (same_place && !tells_streams_apart(request.label));
  streams.output_has_own_file = gives_own_file(request, request.output_pattern);
  streams.errors_have_own_file = gives_own_file(request, request.error_pattern);
  const os::TerminalSize size = on_terminal ? os::terminal_size(STDOUT_FILENO) : os::TerminalSize{};
  streams.terminal_rows = size.rows;
  streams.terminal_columns = size.columns;
}

plan::RescueFiles rescue_files(const cli::Request& request) {
  return {rescue_pattern(request.output_pattern, request.standard_fds[0]),
          rescue_pattern(request.error_pattern, request.standard_fds[1]), request.label};
}

Outputs::Sink::Sink(Destination its_destination, BackgroundWriter& writer, views::LineMerger::Options options)
    : destination(std::move(its_destination)),
      for_messages(destination),
      merger(std::move(options), [this, &writer](std::string bytes) {
        writer.write(takes_message ? for_messages : destination, std::move(bytes));
      }) {}

void Outputs::Sink::add(views::Source source, std::string bytes) {
  if (grouper) {
    grouper->add(source, bytes);
  } else {
    merger.add(source, std::move(bytes));
  }
}

void Outputs::Sink::tick() {
  if (grouper) {
    grouper->tick();
  } else {
    merger.tick();
  }
}

void Outputs::Sink::finish() {
  if (grouper) {
    grouper->finish();
  } else {
    merger.finish();
  }
}

Outputs::Outputs(os::Loop& loop, FileWorker& worker, const cli::Request& request, const job::HostNames& names,
                 const os::Task& on_progress, Failure on_failure)
    : loop_(loop),
      worker_(worker),
      request_(request),
      names_(names),
      on_failure_(std::move(on_failure)),
      main_writer_(loop, on_progress, std::bind_front(&Outputs::on_write_error, this), request.is_in_sweep),
      error_writer_(loop, on_progress, std::bind_front(&Outputs::on_write_error, this), request.is_in_sweep),
      file_writer_(loop, on_progress, std::bind_front(&Outputs::on_write_error, this), request.is_in_sweep),
      ticker_(loop, [this] { tick(); }) {
  const auto add_standard = [this](std::string name, int fd, BackgroundWriter& writer) {
    const auto status = standard_stream(fd).status;
    Sink* sink =
        &add_sink({std::move(name), fd, status ? status->st_mode : 0}, is_on_terminal(request_, fd), writer);
    if (status) by_file_[id_of(*status)] = sink;
    return sink;
  };
  standard_[0] = add_standard("standard output", request.standard_fds[0], main_writer_);
  standard_[1] = standard_streams_are_one(request)
                     ? standard_[0]
                     : add_standard("standard error", request.standard_fds[1], error_writer_);

  std::set<FileId> already_open;
  for (const auto& [id, sink] : by_file_) already_open.insert(id);
  opener_ = std::make_shared<FileOpener>(std::move(already_open), request.append_to_files);
}

Result<std::string> Outputs::expand(const std::string& pattern, views::Source source) const {
  const auto& [first, job] = *std::prev(jobs_.upper_bound(source.rank));
  const HostId host = job.layout.host_of(source.rank - first);
  return plan::expand_pattern(pattern, {source.rank, job.layout.node_of(host), names_[host], job.id,
                                        source.stream == wire::Stream::kError, job.layout.size()});
}

Outputs::Sink& Outputs::add_sink(Destination destination, bool is_terminal, BackgroundWriter& writer) {
  views::LineMerger::Options options;
  if (is_terminal) options.patience = kTerminalPatience;
  options.labels_after_return = request_.dialect.empty();  // the other launchers do not
  if (!request_.label.empty() || request_.diagnosis.timestamp) {
    options.label = [this](views::Source source) {
      return time_prefix() + expand(request_.label, source).value_or("");
    };
  }
  Sink& sink = sinks_.emplace_back(std::move(destination), writer, std::move(options));
  if (request_.diagnosis.fold) {
    sink.grouper.emplace([this, &sink, is_terminal](const IdSet& ranks, std::string_view line) {
      const std::string_view erasure = is_terminal && sink.shows_bar ? kEraseLine : "";
      sink.shows_bar = line.ends_with('\r');
      sink.merger.interject(format("{}{}{}: {}", erasure, time_prefix(), ranks.text(), line));
    });
  }
  return sink;
}

std::string Outputs::time_prefix() const { return request_.diagnosis.timestamp ? os::timestamp() + " " : ""; }

Result<> Outputs::name_files(wire::Stream stream, JobFiles& files) const {
  const std::string& pattern =
      stream == wire::Stream::kOutput ? request_.output_pattern : request_.error_pattern;
  if (pattern.empty()) return {};
  for (Rank rank = files.first; rank < source_count_; ++rank) {
    RANKRUN_ASSIGN(std::string path, expand(pattern, {rank, stream}));
    if (files.paths.empty() || files.paths.back() != path) files.paths.push_back(std::move(path));
    files.path_of_rank.at(static_cast<size_t>(stream)).push_back(files.paths.size() - 1);
  }
  return {};
}

Result<Outputs::JobFiles> Outputs::number_ranks(const plan::JobSpec& spec) {
  JobFiles files{.first = source_count_, .is_merged = spec.streams.merged};
  source_count_ += spec.layout.size();
  jobs_.emplace(files.first, LabelledJob{spec.id, spec.layout});
  const auto& only = request_.diagnosis.only;
  if (only && files.first == 0 && spec.attempt == 0 && only->first() >= source_count_) {
    return fail(
        format("--only names rank {}, and the job has {}", only->first(), counted(source_count_, "rank")));
  }
  const bool has_one_source = source_count_ == 1 && (spec.streams.merged || standard_[0] != standard_[1]);
  for (Sink* sink : standard_) sink->merger.set_sole_source(has_one_source);
  RANKRUN_TRY(name_files(wire::Stream::kOutput, files));
  RANKRUN_TRY(name_files(wire::Stream::kError, files));
  return files;
}

void Outputs::add_job(const plan::JobSpec& spec, std::function<void(Result<Rank>)> done) {
  Result<JobFiles> named = number_ranks(spec);
  if (!named || named->paths.empty()) {
    loop_.defer([done = std::move(done), first = named.map(&JobFiles::first)] { done(first); });
    return;
  }
  worker_.run([this, opener = opener_, files = Shared(std::move(*named)), done = std::move(done),
               may_keep_open = descriptors_for_files(spec)](FileProgress& progress) -> os::Task {
    auto opened = std::make_shared<Result<std::vector<OpenedFile>>>(
        opener->open(files->paths, may_keep_open, progress));
    return [this, files, opened, done] {
      if (*opened) adopt_files(*files, **opened);
      done(*opened ? Result<Rank>(files->first) : fail(opened->error()));
    };
  });
}

// Two names for one file share a sink, and so do /dev/stdout and the like.
void Outputs::adopt_files(const JobFiles& files, std::vector<OpenedFile>& opened) {
  for (OpenedFile& file : opened) {
    if (by_file_.contains(file.id)) continue;
    Sink& sink =
        add_sink(file.destination, file.is_terminal, file.is_inherited ? main_writer_ : file_writer_);
    sink.file = std::move(file.kept);
    sink.is_opened_by_name = !file.is_inherited;
    by_file_[file.id] = &sink;
  }
  for (size_t stream = 0; stream < by_rank_.size(); ++stream) {
    const std::vector<size_t>& path_of_rank = files.path_of_rank.at(stream);
    if (path_of_rank.empty()) continue;
    std::vector<Sink*>& sinks = by_rank_.at(stream);
    sinks.resize(source_count_);
    const bool is_used = !files.is_merged || stream == static_cast<size_t>(wire::Stream::kOutput);
    for (size_t rank = 0; rank < path_of_rank.size(); ++rank) {
      Sink* sink = by_file_.at(opened[path_of_rank[rank]].id);
      sinks[files.first + rank] = sink;
      if (is_used) ++sink->source_count;
    }
  }
}

std::set<FileId> Outputs::opened_files() const {
  std::set<FileId> files;
  for (const auto& [id, sink] : by_file_) {
    if (sink->is_opened_by_name) files.insert(id);
  }
  return files;
}

void Outputs::end_attempt() {
  for (Sink& sink : sinks_) {
    sink.finish();
    sink.merger.break_line();
  }
  jobs_.clear();
  by_rank_ = {};
  source_count_ = 0;
  told_cause_.reset();
}

void Outputs::add(wire::Output output) {
  const auto stream = static_cast<size_t>(output.stream);
  Sink* sink = by_rank_.at(stream).empty() ? standard_.at(stream) : by_rank_.at(stream).at(output.rank);
  const bool is_filed = sink != standard_[0] && sink != standard_[1];
  if (is_filed && request_.prints_filed_output) add_to(standard_.at(stream), output);
  add_to(sink, std::move(output));
}

void Outputs::hand_over(views::Source source, std::function<void(std::optional<wire::SharedFile>)> done) {
  const std::vector<Sink*>& sinks = by_rank_.at(static_cast<size_t>(source.stream));
  Sink* sink = sinks.empty() ? nullptr : sinks.at(source.rank);
  if (sink == nullptr || sink->source_count != 1 || !sink->is_opened_by_name ||
      !S_ISREG(sink->destination.mode)) {
    loop_.defer([done = std::move(done)] { done(std::nullopt); });
    return;
  }
  sink->finish();
  const std::optional<std::string> directory(os::own_environment().get("PWD"));
  file_writer_.flush(sink->destination, [this, sink, directory, done = std::move(done)](bool is_written) {
    loop_.post([done, file = is_written ? describe_for_host(sink->destination, directory) : std::nullopt] {
      done(file);
    });
  });
}

void Outputs::add_to(Sink* sink, wire::Output output) {
  if (sink == standard_[1] || sink == standard_[0]) {
    if (request_.diagnosis.only && !request_.diagnosis.only->contains(output.rank)) return;
    if (is_waiting_shown_ && is_on_terminal(request_, STDERR_FILENO)) show_waiting("");
    told_cause_.reset();
  }
  sink->add({output.rank, output.stream}, std::move(output.bytes));
  unsettled_.insert(sink);
  if (!ticker_.is_running()) ticker_.start(views::kMergerTick);
}

void Outputs::tick() {
  if (has_room()) {
    for (Sink* sink : unsettled_) sink->tick();
  }
  std::erase_if(unsettled_, [](const Sink* sink) { return !sink->needs_ticks(); });
  if (!unsettled_.empty()) ticker_.start(views::kMergerTick);
}

void Outputs::say(const Error& note) {
  if (note.message.empty()) return;
  if (is_on_terminal(request_, STDERR_FILENO)) show_waiting("");
  write_message(render(note));
}

void Outputs::say_cause(const Error& cause) {
  if (told_cause_ == cause) return;
  told_cause_ = cause;
  say(cause);
}

void Outputs::write_message(std::string text) {
  standard_[1]->takes_message = true;
  standard_[1]->merger.interject(std::move(text));
  standard_[1]->takes_message = false;
}

void Outputs::show_waiting(const std::string& text) {
  const bool was_shown = is_waiting_shown_;
  is_waiting_shown_ = !text.empty();
  if (text.empty() && !was_shown) return;
  if (is_on_terminal(request_, STDERR_FILENO)) {
    const size_t columns = os::terminal_size(STDERR_FILENO).columns;
    const std::string line = text.empty() ? "" : "rankrun: " + text;
    write_message(std::string(kEraseLine) + line.substr(0, columns - 1));  // 0 columns: unknown
  } else if (!was_shown) {
    write_message(render({text}));
  }
}

bool Outputs::has_room() {
  return std::ranges::all_of(std::array{&main_writer_, &error_writer_, &file_writer_},
                             [](BackgroundWriter* writer) {
                               return writer->backlog() <= kMaxBacklog || writer->is_down_to(kMaxBacklog / 2);
                             });
}

void Outputs::finish() {
  for (Sink& sink : sinks_) sink.finish();
}

bool Outputs::is_written() {
  return main_writer_.is_down_to(0) && error_writer_.is_down_to(0) && file_writer_.is_down_to(0);
}

uint64_t Outputs::progress() const {
  return main_writer_.progress() + error_writer_.progress() + file_writer_.progress();
}

std::optional<job::FileCall> Outputs::file_call() const {
  const Destination* destination = file_writer_.current_destination();
  if (destination == nullptr) return std::nullopt;
  return job::FileCall{destination->name, file_writer_.progress()};
}

void Outputs::close_files(os::Task done) {
  std::vector<Destination> files;
  for (Sink& sink : sinks_) {
    if (sink.file) files.push_back({sink.destination.name, sink.file.release()});
  }
  if (files.empty()) {
    loop_.defer([this, done = std::move(done)] {
      loop_.run_posted();  // a write that has just failed
      done();
    });
    return;
  }
  worker_.run([this, files = std::move(files), done = std::move(done)](FileProgress& progress) -> os::Task {
    std::vector<std::pair<Destination, int>> failures;
    for (const Destination& file : files) {
      progress.turn_to(file.name);
      const int error_number = close(file.fd) == 0 ? 0 : errno;
      if (error_number != 0) failures.emplace_back(file, error_number);
    }
    return [this, failures, done] {
      for (const auto& [file, error_number] : failures) on_write_error(file, error_number);
      done();
    };
  });
}

void Outputs::on_write_error(const Destination& destination, int error_number) {
  if (&destination == &standard_[1]->for_messages) return;
  // A plain command, too, runs on when its terminal has been closed.
  if (error_number == EIO && S_ISCHR(destination.mode)) return;
  if (error_number == EPIPE) {
    on_failure_({"", "", kStatusBrokenPipe});
  } else {
    on_failure_({format("cannot write to {}: {}", printable(destination.name), os::error_text(error_number)),
                 "Output has been lost."});
  }
}

}  // namespace rankrun::frontend
