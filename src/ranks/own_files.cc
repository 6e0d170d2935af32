#include "ranks/own_files.h"

#include <sys/resource.h>

#include "os/limits.h"

namespace rankrun::ranks {
namespace {

constexpr Duration kLookInterval = std::chrono::seconds(1);
// Then a file that has not opened is left to the front end.
constexpr int kLooksUntilGivenUp = 3;

// A copier only makes a job faster, so it must not use up what the ranks and their wire-up may still need.
// And under a limit on the size of files, the front end would have written more than this host can.
bool can_afford_copier(size_t rank_count) {
  const uint64_t descriptors = 64 + 4 * rank_count;
  const auto is_unlimited = [](int resource) { return os::current_limit(resource).soft == RLIM_INFINITY; };
  return os::spare_descriptors(descriptors) >= descriptors && is_unlimited(RLIMIT_AS) &&
         is_unlimited(RLIMIT_FSIZE);
}

}  // namespace

OwnFiles::OwnFiles(os::Loop& loop, job::HostJob& job, Events events)
    : loop_(loop), job_(job), events_(std::move(events)), look_timer_(loop, [this] { look(); }) {}

OwnFiles::Way OwnFiles::way(Key key) const {
  const auto file = files_.find(key);
  return file == files_.end() ? Way::kFrontEnd : file->second.way;
}

void OwnFiles::ask(Key key) {
  if (!may_ask_ || files_.contains(key)) return;
  files_[key];
  job_.report(wire::FileWish{job_.host(), key.first, key.second});
}

void OwnFiles::take(const wire::FileGrant& grant) {
  const Key key{grant.rank, grant.stream};
  if (way(key) != Way::kUndecided) return;
  if (!grant.file || !can_afford_copier(job_.rank_count())) return decide(key, Way::kFrontEnd);
  FileCopier::Events events{
      .opened = [this, key](bool is_same) { decide(key, is_same ? Way::kOwnFile : Way::kFrontEnd); },
      .failed =
          [this, path = grant.file->path](int error_number) {
            job_.report(wire::FileFailure{job_.host(), path, os::error_text(error_number)});
          },
      .finished =
          [this, key] {
            note_stall(files_.at(key), false);
            --open_count_;
            events_.closed();
          }};
  files_.at(key).copier = std::make_unique<FileCopier>(loop_, *grant.file, std::move(events));
  if (!look_timer_.is_running()) look_timer_.start(kLookInterval);
}

void OwnFiles::decide(Key key, Way way) {
  File& file = files_.at(key);
  file.way = way;
  file.looks_without_progress = 0;
  if (way == Way::kOwnFile) {
    ++open_count_;
  } else {
    file.copier = nullptr;
  }
  events_.decided(key);
  for (wire::LibraryMessage& message : std::exchange(file.early_messages, {}))
    add_message(key, std::move(message));
}

void OwnFiles::stop_asking() {
  may_ask_ = false;
  for (const auto& [key, file] : files_) {
    if (file.way == Way::kUndecided) decide(key, Way::kFrontEnd);
  }
}

void OwnFiles::add_message(Key key, wire::LibraryMessage message) {
  if (way(key) == Way::kUndecided) return files_.at(key).early_messages.push_back(std::move(message));
  // Without its text, the front end only counts the rank.
  if (way(key) == Way::kOwnFile && !is_finishing_)
    files_.at(key).copier->add_text(std::exchange(message.text, {}));
  job_.report(std::move(message));
}

void OwnFiles::finish() {
  if (is_finishing_) return;
  is_finishing_ = true;
  for (const auto& [key, file] : files_) {
    if (file.copier) file.copier->finish();
  }
}

void OwnFiles::look() {
  look_timer_.start(kLookInterval);
  for (auto& [key, file] : files_) {
    if (!file.copier) continue;
    const uint64_t progress = file.copier->progress();
    const bool has_moved = progress != file.seen_progress;
    file.seen_progress = progress;
    file.looks_without_progress = has_moved ? 0 : file.looks_without_progress + 1;
    if (has_moved) job_.note_output(key.first);
    if (file.way == Way::kOwnFile) {
      note_stall(file, !has_moved && progress % 2 == 1);
    } else if (file.looks_without_progress == kLooksUntilGivenUp) {
      decide(key, Way::kFrontEnd);
    }
  }
}

void OwnFiles::note_stall(File& file, bool is_stalled) {
  if (file.is_stalled == is_stalled) return;
  file.is_stalled = is_stalled;
  job_.report(wire::FileStall{job_.host(), file.copier->path(), is_stalled});
}

}  // namespace rankrun::ranks
