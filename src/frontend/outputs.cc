#include "frontend/outputs.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>

#include "os/clock.h"
#include "os/files.h"
#include "os/terminal.h"
#include "plan/output_pattern.h"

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

bool standard_streams_are_one() {
  return os::is_same_file(os::file_status(STDOUT_FILENO), os::file_status(STDERR_FILENO));
}

}  // namespace

void describe_outputs(const cli::Request& request, plan::Streams& streams) {
  const bool on_terminal = request.output_pattern.empty() && os::is_terminal(STDOUT_FILENO);
  streams.output_terminal = on_terminal || request.line_buffered;
  streams.error_terminal = on_terminal && request.error_pattern.empty() && os::is_terminal(STDERR_FILENO);
  const auto tells_streams_apart = [](const std::string& pattern) {
    return plan::expand_pattern(pattern, {}) != plan::expand_pattern(pattern, {.is_error_stream = true});
  };
  const bool same_place = request.output_pattern == request.error_pattern &&
                          !tells_streams_apart(request.output_pattern) &&
                          (!request.output_pattern.empty() || standard_streams_are_one());
  streams.merged = request.errors_to_output || (same_place && !tells_streams_apart(request.label));
  const os::TerminalSize size = on_terminal ? os::terminal_size(STDOUT_FILENO) : os::TerminalSize{};
  streams.terminal_rows = size.rows;
  streams.terminal_columns = size.columns;
}

plan::RescueFiles rescue_files(const cli::Request& request) {
  return {rescue_pattern(request.output_pattern, STDOUT_FILENO),
          rescue_pattern(request.error_pattern, STDERR_FILENO), request.label};
}

Outputs::Sink::Sink(Destination its_destination, BackgroundWriter& writer, views::LineMerger::Options options)
    : destination(std::move(its_destination)),
      for_messages(destination),
      merger(std::move(options), [this, &writer](std::string bytes) {
        writer.write(takes_message ? for_messages : destination, std::move(bytes));
      }) {}

Outputs::Outputs(os::Loop& loop, const cli::Request& request, const job::HostNames& names,
                 os::Task on_progress, Failure on_failure)
    : request_(request),
      names_(names),
      on_failure_(std::move(on_failure)),
      main_writer_(loop, on_progress, std::bind_front(&Outputs::on_write_error, this)),
      error_writer_(loop, std::move(on_progress), std::bind_front(&Outputs::on_write_error, this)),
      ticker_(loop, [this] { tick(); }) {
  standard_[0] = &add_sink({"standard output", STDOUT_FILENO}, main_writer_);
  standard_[1] =
      standard_streams_are_one() ? standard_[0] : &add_sink({"standard error", STDERR_FILENO}, error_writer_);
}

Result<std::string> Outputs::expand(const std::string& pattern, views::Source source) const {
  const auto& [first, spec] = *std::prev(jobs_.upper_bound(source.rank));
  const HostId host = spec->layout.host_of(source.rank - first);
  return plan::expand_pattern(pattern, {source.rank, spec->layout.hosts().position(host), names_[host],
                                        spec->id, source.stream == wire::Stream::kError});
}

Outputs::Sink& Outputs::add_sink(Destination destination, BackgroundWriter& writer) {
  views::LineMerger::Options options;
  if (destination.fd >= 0 && os::is_terminal(destination.fd)) options.patience = kTerminalPatience;
  if (!request_.label.empty() || request_.diagnosis.timestamp) {
    options.label = [this](views::Source source) {
      return time_prefix() + expand(request_.label, source).value_or("");
    };
  }
  Sink& sink = sinks_.emplace_back(std::move(destination), writer, std::move(options));
  if (request_.diagnosis.fold) {
    sink.grouper.emplace([this, &sink](const IdSet& ranks, std::string_view line) {
      sink.merger.interject(format("{}{}: {}", time_prefix(), ranks.text(), line));
    });
  }
  return sink;
}

std::string Outputs::time_prefix() const { return request_.diagnosis.timestamp ? os::timestamp() + " " : ""; }

// Two names for one file share a sink, and so do /dev/stdout and the like.
Result<Outputs::Sink*> Outputs::sink_for_file(const std::string& path) {
  if (const auto status = os::file_status(path)) {
    if (const auto found = known_files_.find({status->st_dev, status->st_ino}); found != known_files_.end())
      return found->second;
  }
  // The caller has opened it, and has chosen whether to empty it.
  if (const auto fd = os::descriptor_named(path)) {
    if (!os::is_inherited(*fd)) return fail(format("{} is not open", in_quotes(path)));
    const auto status = os::file_status(*fd);
    return known_files_[{status->st_dev, status->st_ino}] = &add_sink({path, *fd}, main_writer_);
  }
  const bool existed = os::file_status(path).has_value();
  if (!existed) os::make_parent_directories(path);
  // Without O_NONBLOCK, a FIFO that nobody reads would hang the launch.
  RANKRUN_ASSIGN(os::Fd file, os::create_or_open(path, O_WRONLY | O_APPEND | O_NONBLOCK));
  const auto status = os::file_status(file.get());
  const bool is_regular = S_ISREG(status->st_mode);
  if (is_regular && may_keep_open_ == 0) file.close();
  if (file && may_keep_open_ > 0) --may_keep_open_;
  Sink& sink = add_sink({path, file.get()}, main_writer_);
  sink.file = std::move(file);
  if (is_regular) new_files_.push_back({&sink, !existed});
  return known_files_[{status->st_dev, status->st_ino}] = &sink;
}

Result<> Outputs::empty_new_files() {
  for (const auto& [sink, was_created] : new_files_) {
    if (was_created || request_.append_to_files) continue;
    const std::string& path = sink->destination.name;
    if ((sink->file ? ftruncate(sink->file.get(), 0) : truncate(path.c_str(), 0)) != 0)
      return os::system_failure("empty " + in_quotes(path));
  }
  return {};
}

void Outputs::forget_new_files() {
  std::set<const Sink*> forgotten;
  for (const auto& [sink, was_created] : new_files_) {
    forgotten.insert(sink);
    if (was_created) unlink(sink->destination.name.c_str());
  }
  std::erase_if(known_files_, [&](const auto& entry) { return forgotten.contains(entry.second); });
}

bool Outputs::has_file(const std::string& path) const {
  const auto status = os::file_status(path);
  const auto found = status ? known_files_.find({status->st_dev, status->st_ino}) : known_files_.end();
  return found != known_files_.end() && !os::is_inherited(found->second->destination.fd);
}

Result<> Outputs::open_files(wire::Stream stream, Rank first) {
  const std::string& pattern =
      stream == wire::Stream::kOutput ? request_.output_pattern : request_.error_pattern;
  if (pattern.empty()) return {};
  for (Sink* sink : standard_) {
    if (const auto status = os::file_status(sink->destination.fd))
      known_files_[{status->st_dev, status->st_ino}] = sink;
  }
  std::vector<Sink*>& sinks = by_rank_.at(static_cast<size_t>(stream));
  sinks.resize(source_count_);
  std::string last_path;
  Sink* sink = nullptr;
  for (Rank rank = first; rank < source_count_; ++rank) {
    RANKRUN_ASSIGN(const std::string path, expand(pattern, {rank, stream}));
    if (std::exchange(last_path, path) != path) {
      RANKRUN_ASSIGN(sink, sink_for_file(path));
    }
    sinks[rank] = sink;
  }
  return {};
}

Result<Rank> Outputs::add_job(const Shared<plan::JobSpec>& spec) {
  const Rank first = std::exchange(source_count_, source_count_ + spec->layout.size());
  jobs_.emplace(first, spec);
  if (const auto& only = request_.diagnosis.only; only && first == 0 && only->first() >= source_count_) {
    return fail(
        format("--only names rank {}, and the job has {}", only->first(), counted(source_count_, "rank")));
  }
  for (Sink* sink : standard_)
    sink->merger.set_sole_source(source_count_ == 1 &&
                                 (spec->streams.merged || standard_[0] != standard_[1]));
  if (request_.output_pattern.empty() && request_.error_pattern.empty()) return first;
  may_keep_open_ = descriptors_for_files(*spec);
  const Result<> opened = open_files(wire::Stream::kOutput, first)
                              .and_then([&] { return open_files(wire::Stream::kError, first); })
                              .and_then([&] { return empty_new_files(); });
  if (!opened) forget_new_files();
  new_files_.clear();
  return opened.map([first] { return first; });
}

void Outputs::add(wire::Output output) {
  const auto stream = static_cast<size_t>(output.stream);
  Sink* sink = by_rank_.at(stream).empty() ? standard_.at(stream) : by_rank_.at(stream).at(output.rank);
  if (sink == standard_[1] || sink == standard_[0]) {
    if (request_.diagnosis.only && !request_.diagnosis.only->contains(output.rank)) return;
    if (is_waiting_shown_ && os::is_terminal(STDERR_FILENO)) show_waiting("");
    told_cause_.reset();
  }
  if (sink->grouper) {
    sink->grouper->add({output.rank, output.stream}, output.bytes);
  } else {
    sink->merger.add({output.rank, output.stream}, std::move(output.bytes));
  }
  unsettled_.insert(sink);
  if (!ticker_.is_running()) ticker_.start(views::kMergerTick);
}

void Outputs::tick() {
  if (has_room()) {
    for (Sink* sink : unsettled_) sink->grouper ? sink->grouper->tick() : sink->merger.tick();
  }
  std::erase_if(unsettled_, [](const Sink* sink) {
    return !(sink->grouper ? sink->grouper->needs_ticks() : sink->merger.needs_ticks());
  });
  if (!unsettled_.empty()) ticker_.start(views::kMergerTick);
}

void Outputs::say(const Error& note) {
  if (note.message.empty()) return;
  if (os::is_terminal(STDERR_FILENO)) show_waiting("");
  write_message(render(note));
}

void Outputs::say_cause(const Error& cause) {
  if (std::exchange(told_cause_, cause) != cause) say(cause);
}

void Outputs::write_message(std::string text) {
  standard_[1]->takes_message = true;
  standard_[1]->merger.interject(std::move(text));
  standard_[1]->takes_message = false;
}

void Outputs::show_waiting(const std::string& text) {
  const bool was_shown = std::exchange(is_waiting_shown_, !text.empty());
  if (text.empty() && !was_shown) return;
  if (os::is_terminal(STDERR_FILENO)) {
    const size_t columns = os::terminal_size(STDERR_FILENO).columns;
    const std::string line = text.empty() ? "" : "rankrun: " + text;
    write_message(std::string(kEraseLine) + line.substr(0, columns - 1));  // 0 columns: unknown
  } else if (!was_shown) {
    write_message(render({text}));
  }
}

bool Outputs::has_room() {
  return std::ranges::all_of(std::array{&main_writer_, &error_writer_}, [](BackgroundWriter* writer) {
    return writer->backlog() <= kMaxBacklog || writer->is_down_to(kMaxBacklog / 2);
  });
}

void Outputs::finish() {
  for (Sink& sink : sinks_) sink.grouper ? sink.grouper->finish() : sink.merger.finish();
}

bool Outputs::is_written() { return main_writer_.is_down_to(0) && error_writer_.is_down_to(0); }

void Outputs::close_files() {
  for (Sink& sink : sinks_) {
    if (sink.file && close(sink.file.release()) != 0) on_write_error(sink.destination, errno);
  }
}

void Outputs::on_write_error(const Destination& destination, int error_number) {
  // A plain command, too, runs on when its terminal has been closed.
  const auto status = os::file_status(destination.fd);
  if (&destination == &standard_[1]->for_messages ||
      (error_number == EIO && status && S_ISCHR(status->st_mode)))
    return;
  if (error_number == EPIPE) {
    on_failure_({"", "", kStatusBrokenPipe});
  } else {
    on_failure_({format("cannot write to {}: {}", printable(destination.name), os::error_text(error_number)),
                 "Output has been lost."});
  }
}

}  // namespace rankrun::frontend
