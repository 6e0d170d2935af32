#include "ranks/copy_folder.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "base/format.h"
#include "os/elf.h"
#include "os/files.h"
#include "policy/host_policy.h"
#include "ranks/preloaded_files.h"

namespace rankrun::ranks {
namespace {

bool lacks_directory(const std::string& directory) {
  return os::access_error(directory + "/.", X_OK) != 0 &&
         os::current_directory(directory).value_or("") != directory;
}

}  // namespace

Result<std::string> CopyFolder::choose_parent() {
  const auto no_variables = [](const plan::RankPlace&) { return std::vector<plan::VariableEdit>(); };
  RANKRUN_ASSIGN(const auto policy, policy::HostPolicy::evaluate(spec_, host_, no_variables));
  for (const Rank rank : spec_.layout.ranks_on(host_.id).ids()) {
    const uint32_t program = spec_.program_of(rank);
    if (!environments_.contains(program)) environments_[program] = policy.environment_of(rank, {});
  }
  const auto is_executable = [](const wire::CopyItem& item) {
    return item.kind == wire::CopyItem::Kind::kFile && (item.mode & S_IXUSR) != 0;
  };
  const bool holds_programs = std::ranges::any_of(list_.items, is_executable);
  const std::string chosen(environments_.begin()->second.get("TMPDIR").value_or(""));
  std::vector<std::string> noexec;
  for (const std::string& candidate : {chosen, std::string("/tmp"), std::string("/var/tmp")}) {
    // LD_LIBRARY_PATH cannot name a folder with one of these characters.
    const bool can_be_named =
        candidate.starts_with('/') && candidate.find_first_of(":;") == std::string::npos;
    if (!can_be_named || !os::is_writable_directory(candidate)) continue;
    if (!holds_programs || !os::forbids_programs(candidate)) return parent_ = candidate;
    if (std::ranges::count(noexec, candidate) == 0) noexec.push_back(candidate);
  }
  if (noexec.empty())
    return fail("the job's files cannot be copied: neither TMPDIR, /tmp nor /var/tmp can be written",
                std::string(kChooseAnotherFolder));
  if (!spec_.copies.has_programs) return parent_ = noexec.front();
  return fail(format("a copy of the program could not run: {} {} mounted noexec",
                     printable(join(noexec, " and ")), noexec.size() == 1 ? "is" : "are"),
              std::string(kChooseAnotherFolder));
}

Result<> CopyFolder::open(const std::string& directory) {
  directory_ = directory;
  if (list_.programs.size() != spec_.programs.size())
    return fail("the list of the job's files does not suit its programs");
  for (const wire::CopyItem& item : list_.items) {
    if (!plan::is_name_in_folder(item.name))
      return fail(in_quotes(item.name) + " is no name for a file of the job");
  }
  return os::make_private_directory(directory + "/files");
}

std::string CopyFolder::path_of(const wire::CopyItem& item) const {
  return format("{}/{}/{}", directory_, item.is_library() ? "lib" : "files", item.name);
}

// ---- What is wanted ----

Result<IdSet> CopyFolder::next_wish() {
  if (held_.empty()) {
    wanted_ = IdSet::between(0, list_.named_count);
    for (const auto& [program, environment] : environments_) {
      if (const auto item = list_.programs[program]) wanted_.add(*item);
    }
  } else {
    for (const auto& [program, environment] : environments_) wish_for_libraries(program);
  }
  uint64_t size = 0;
  for (const uint32_t number : wanted_.ids()) size += list_.items.at(number).size;
  if (wanted_.empty() || os::has_room(directory_, size)) return wanted_;
  constexpr uint64_t kMebibyte = uint64_t{1} << 20;
  return fail(format("the disk of {} is too full for the job's files, which need {} MiB", in_quotes(parent_),
                     (size + kMebibyte - 1) / kMebibyte),
              format("Make room there. {}", kChooseAnotherFolder));
}

// The loader is asked about the copy. It knows what a library needs only once it has that library.
void CopyFolder::wish_for_libraries(uint32_t program) {
  const std::optional<uint32_t> own_item = list_.programs[program];
  if (!own_item) return;
  const std::string prefix = format("{}/", *own_item);
  const auto is_offered = [&](const wire::CopyItem& item) {
    return item.is_library() && item.name.starts_with(prefix);
  };
  if (std::ranges::none_of(list_.items, is_offered)) return;

  const plan::HostCopies copies = describe();
  const plan::CopiedProgram& copy = copies.programs[program];
  const std::string directory = copy.runs_in_folder ? copy.directory : spec_.programs[program].directory;
  Environment environment = environments_.at(program);
  copies.add_variables(environment, program);
  std::set<std::string> too_old;
  const auto found = os::resolve_libraries(copy.path, environment, directory, &too_old);
  for (uint32_t number = 0; number < list_.items.size(); ++number) {
    const wire::CopyItem& item = list_.items[number];
    if (!is_offered(item) || held_.contains(number)) continue;
    const auto library = found.find(item.name.substr(prefix.size()));
    if (library == found.end()) continue;
    const std::string path = os::resolve_path(directory, library->second);
    const bool is_another = item.kind == wire::CopyItem::Kind::kOwnLibrary && path != item.source &&
                            !path.starts_with(directory_);
    if (library->second.empty() || is_another || too_old.contains(library->first)) wanted_.add(number);
  }
}

plan::HostCopies CopyFolder::describe() const {
  plan::HostCopies copies{directory_ + "/files", std::vector<plan::CopiedProgram>(spec_.programs.size())};
  for (const auto& [program, environment] : environments_) {
    plan::CopiedProgram& copy = copies.programs[program];
    copy.runs_in_folder = spec_.copies.runs_in_folder || lacks_directory(spec_.programs[program].directory);
    copy.directory = copies.folder;
    if (const std::string& asked = spec_.programs[program].directory;
        asked.starts_with(spec_.copies.directory + "/")) {
      const std::string name = plan::name_in_folder(asked.substr(spec_.copies.directory.size() + 1));
      if (std::ranges::count(list_.items, name, &wire::CopyItem::name) > 0) copy.directory += "/" + name;
    }
    const std::optional<uint32_t> item = list_.programs[program];
    if (!item) continue;
    copy.path = path_of(list_.items.at(*item));
    const std::string libraries = format("{}/lib/{}", directory_, *item);
    if (os::file_status(libraries)) copy.libraries = libraries;
  }
  return copies;
}

// ---- Writing ----

Error CopyFolder::explain_write(const wire::CopyItem& item, int error) const {
  const bool is_full = error == ENOSPC || error == EDQUOT;
  return {format("cannot write the copy of {} under {}: {}",
                 in_quotes(item.is_library() ? base_name(item.name) : item.name), in_quotes(parent_),
                 os::error_text(error)),
          format("{}{}", is_full ? "The disk is full: make room there. " : "", kChooseAnotherFolder)};
}

Result<> CopyFolder::begin_round(const IdSet& items) {
  for (const uint32_t number :
       items.common(IdSet::between(0, static_cast<uint32_t>(list_.items.size()))).ids())
    round_.push_back(number);
  return open_next_file();
}

// Goes on to the first item that has bytes to come. Links wait for finish(), so that nothing is written
// through one.
Result<> CopyFolder::open_next_file() {
  using enum wire::CopyItem::Kind;
  while (!round_.empty()) {
    const wire::CopyItem& item = list_.items[round_.front()];
    left_ = item.size;
    if (wanted_.contains(round_.front())) {
      const std::string path = path_of(item);
      const auto make = [&] {
        if (item.kind == kFolder) return mkdir(path.c_str(), item.mode | S_IRWXU) == 0 || errno == EEXIST;
        if (item.kind == kLink) return true;
        file_ = os::Fd(::open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, item.mode | S_IRUSR));
        return static_cast<bool>(file_);
      };
      if (!make()) {
        os::make_parent_directories(path);
        if (!make()) return fail(explain_write(item, errno));
      }
    }
    if (left_ > 0) break;
    RANKRUN_TRY(close_file());
  }
  return {};
}

Result<> CopyFolder::close_file() {
  const uint32_t number = round_.front();
  round_.pop_front();
  if (!wanted_.contains(number)) return {};
  wanted_.remove(number);
  held_.add(number);
  if (!file_) return {};
  os::set_modified_ns(file_.get(), list_.items[number].modified_ns);
  // A file server may refuse the bytes only now.
  if (close(file_.release()) != 0) return fail(explain_write(list_.items[number], errno));
  return {};
}

Result<> CopyFolder::write(std::string_view bytes) {
  while (!bytes.empty()) {
    if (round_.empty()) return fail("more bytes have come than the job's files have");
    const std::string_view part = bytes.substr(0, std::min<uint64_t>(bytes.size(), left_));
    if (const int error = file_ ? os::write_all(file_.get(), part) : 0; error != 0)
      return fail(explain_write(list_.items[round_.front()], error));
    bytes.remove_prefix(part.size());
    left_ -= part.size();
    if (left_ > 0) continue;
    RANKRUN_TRY(close_file());
    RANKRUN_TRY(open_next_file());
  }
  return {};
}

Result<plan::HostCopies> CopyFolder::finish() {
  plan::HostCopies copies = describe();
  if (spec_.only_inspect) return copies;
  for (const wire::CopyItem& item : list_.items) {
    if (item.kind != wire::CopyItem::Kind::kLink) continue;
    // A file that is named by a path through the link has made a folder of it.
    if (symlink(item.source.c_str(), path_of(item).c_str()) != 0 && errno != EEXIST)
      return fail(explain_write(item, errno));
  }
  std::set<std::string> directories;
  for (const auto& [program, environment] : environments_) {
    if (spec_.copies.fills_directory && !copies.programs[program].runs_in_folder)
      directories.insert(spec_.programs[program].directory);
  }
  for (const std::string& directory : directories) {
    RANKRUN_TRY(put_in_directory(std::span(list_.items).first(list_.named_count), copies.folder, directory));
  }
  return copies;
}

}  // namespace rankrun::ranks
