#include "sweep/results_folder.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cctype>

#include "os/files.h"
#include "sweep/folder_lock.h"

namespace rankrun::sweep {
namespace {

constexpr std::string_view kResultsName = "results.jsonl";
constexpr size_t kMaxResultLine = 8 * kMaxLineSize;

}  // namespace

Result<ResultsFolder> ResultsFolder::open(const std::string& path,
                                          const std::function<void(const StoredResult&)>& on_result) {
  ResultsFolder folder;
  folder.path_ = path;
  while (folder.path_.size() > 1 && folder.path_.ends_with('/')) folder.path_.pop_back();
  os::make_parent_directories(folder.path_of("jobs/any"));
  RANKRUN_ASSIGN(folder.file_, os::create_or_open(folder.path_of(kResultsName), O_RDWR | O_APPEND));
  RANKRUN_TRY(lock_folder(folder.file_, path));
  RANKRUN_TRY(folder.read_results(on_result));
  return folder;
}

Result<> ResultsFolder::read_results(const std::function<void(const StoredResult&)>& on_result) {
  const auto at_line = [this](size_t number, Error error) {
    if (error.advice.empty()) error.advice = "Mend or remove that line, or choose another --results.";
    return fail(located(format("{}:{}", printable(path_of(kResultsName)), number), std::move(error)));
  };
  std::string line;
  size_t number = 1;
  while (true) {
    const std::span<char> buffer = os::scratch_buffer();
    const os::Transfer got = os::read_some(file_.get(), buffer);
    if (got.error != 0) return os::system_failure("read " + in_quotes(path_of(kResultsName)), got.error);
    if (got.is_closed()) break;
    size_ += got.size;
    std::string_view rest(buffer.data(), got.size);
    for (size_t end = rest.find('\n'); end != std::string_view::npos; end = rest.find('\n'), ++number) {
      line += rest.substr(0, end);
      rest.remove_prefix(end + 1);
      if (!trim(line).empty()) {
        const Result<StoredResult> result = read_result_line(line);
        if (!result) return at_line(number, result.error());
        on_result(*result);
      }
      line.clear();
    }
    line += rest;
    if (line.size() > kMaxResultLine)
      return at_line(number, {"it is longer than " + size_text(kMaxResultLine)});
  }
  if (line.empty()) return {};
  const Result<StoredResult> last = read_result_line(line);
  if (last) {
    on_result(*last);
    return add("\n");
  }
  // Only what a write of ours can have left is dropped: the start of a line, or the zeros of a crash.
  constexpr std::string_view kStart = R"({"version":)";
  const bool is_torn =
      !Json::parse(line) && (line.starts_with(kStart) || kStart.starts_with(line) || line[0] == '\0');
  if (!is_torn && !trim(line).empty()) return at_line(number, last.error());
  size_ -= line.size();
  return ftruncate(file_.get(), static_cast<off_t>(size_)) == 0 ? Result<>() : write_failure(errno);
}

tl::unexpected<Error> ResultsFolder::write_failure(int error_number) const {
  return os::system_failure("write to " + in_quotes(path_of(kResultsName)), error_number);
}

Result<> ResultsFolder::reserve(uint64_t size) {
  constexpr uint64_t kStep = 64 << 10;
  if (size_ + size <= reserved_size_) return {};
  for (const uint64_t tried : {size + kStep, size}) {
    const int result =
        fallocate(file_.get(), FALLOC_FL_KEEP_SIZE, static_cast<off_t>(size_), static_cast<off_t>(tried));
    const bool is_full = result != 0 && (errno == ENOSPC || errno == EDQUOT || errno == EFBIG);
    if (is_full) continue;
    // A file system that cannot set room aside is still used: a result that finds none there is printed
    // instead.
    reserved_size_ = size_ + tried;
    return {};
  }
  return write_failure(errno);
}

Result<> ResultsFolder::add(std::string_view line) {
  unwritten_ += line;
  is_synced_ = false;
  if (const int error = os::write_all(file_.get(), unwritten_); error != 0) {
    // The next line must not follow half of this one.
    std::ignore = ftruncate(file_.get(), static_cast<off_t>(size_));
    reserved_size_ = 0;
    return write_failure(error);
  }
  size_ += std::exchange(unwritten_, {}).size();
  if (os::is_same_file(os::file_status(file_.get()), os::file_status(path_of(kResultsName)))) return {};
  is_removed_ = true;
  return fail(
      format("{} has been removed or replaced, and its results with it", in_quotes(path_of(kResultsName))));
}

Result<> ResultsFolder::sync() {
  if (std::exchange(is_synced_, true) || fdatasync(file_.get()) == 0) return {};
  return write_failure(errno);
}

void ResultsFolder::note_ending() { let_others_wait(file_); }

Result<> ResultsFolder::close() {
  if (!unwritten_.empty() || is_removed_) {
    RANKRUN_TRY(add(""));
  }
  if (reserved_size_ > 0) std::ignore = ftruncate(file_.get(), static_cast<off_t>(size_));
  return sync();
}

std::string output_stem(std::string_view name, const ListedJob& job, uint32_t attempt) {
  constexpr size_t kLongestName = 64;
  std::string plain(name.substr(0, kLongestName));
  std::ranges::replace_if(
      plain, [](char c) { return std::isalnum(static_cast<unsigned char>(c)) == 0 && c != '-' && c != '.'; },
      '_');
  if (plain.empty() || plain[0] == '.' || plain[0] == '-') plain.insert(0, "_");
  return format("jobs/{}.{}.{}", plain, job.id, attempt);
}

}  // namespace rankrun::sweep
