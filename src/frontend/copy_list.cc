#include "frontend/copy_list.h"

#include <unistd.h>

#include <algorithm>

#include "base/format.h"
#include "os/elf.h"
#include "os/files.h"
#include "plan/rank_environment.h"

namespace rankrun::frontend {
namespace {

using CopyKind = wire::CopyItem::Kind;

tl::unexpected<Error> cannot_copy(const std::string& path, std::string_view reason, std::string advice = {}) {
  return fail(format("cannot copy {}: {}", in_quotes(path), reason), std::move(advice));
}

Result<struct stat> status_of_source(const std::string& path) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0) return cannot_copy(path, os::error_text(errno));
  if (!S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode))
    return cannot_copy(path, "it is neither a file nor a folder");
  if (const int error = os::access_error(path, S_ISDIR(status.st_mode) ? R_OK | X_OK : R_OK); error != 0)
    return cannot_copy(path, os::error_text(error));
  return status;
}

Environment environment_here(const plan::JobSpec& spec, const plan::Program& program) {
  Environment environment = spec.inherited.environment;
  plan::apply_edits(environment, program.edits);
  return environment;
}

struct ProgramSource {
  std::string path;
  std::string directory;  // from which it was found
};

// As a rank would find it here. Its working directory may exist only on other hosts, and the caller's then
// serves.
Result<ProgramSource> find_program_source(const plan::JobSpec& spec, const plan::Program& program) {
  const std::string& name = program.arguments.front();
  const Environment environment = environment_here(spec, program);
  for (const std::string& directory : {program.directory, spec.copies.directory}) {
    std::optional<std::string> found = name;
    if (name.find('/') == std::string::npos)
      found = os::search_path(name, environment.get("PATH"), directory);
    const std::string path = os::resolve_path(directory, found.value_or(name));
    const auto status = os::file_status(path);
    if (!status) continue;
    if (!S_ISREG(status->st_mode) || os::access_error(path, X_OK) != 0)
      return fail(format("the program {} is not executable", in_quotes(name)),
                  "Check that it is a file, and its mode (chmod +x).", kStatusNotExecutable);
    return ProgramSource{path, directory};
  }
  return fail(
      format("the program {} was not found on this host, from which it is to be copied", in_quotes(name)), "",
      kStatusNotFound);
}

// Whether a link that is `depth` folders down never leads out of the folder that is copied.
bool stays_inside(std::string_view target, size_t depth) {
  if (target.starts_with('/')) return false;
  bool has_descended = false;
  for (const std::string_view part : split(target, '/')) {
    if (part == ".." && (has_descended || depth-- == 0)) return false;
    has_descended |= part != ".." && part != "." && !part.empty();
  }
  return true;
}

class CopyLister {
 public:
  Result<> add_named(const std::string& directory, const std::string& path) {
    RANKRUN_TRY(add_tree(plan::name_in_folder(path), os::resolve_path(directory, path), 0, 0));
    list_.named_count = static_cast<uint32_t>(list_.items.size());
    return {};
  }

  Result<> add_program(const plan::JobSpec& spec, const plan::Program& program, const ProgramSource& source) {
    if (!program_items_.contains(source.path)) {
      RANKRUN_ASSIGN(const struct stat status, status_of_source(source.path));
      std::string name = plan::name_in_folder(program.arguments.front());
      if (const auto other = numbers_.find(name);
          other != numbers_.end() && !is_from(other->second, source.path))
        name = format("program-{}/{}", list_.programs.size(), base_name(name));
      RANKRUN_ASSIGN(const uint32_t number, add(describe(CopyKind::kFile, name, source.path, status)));
      program_items_[source.path] = number;
      add_libraries(number, source, environment_here(spec, program));
    }
    list_.programs.emplace_back(program_items_.at(source.path));
    return {};
  }

  void leave_out_program() { list_.programs.emplace_back(); }
  wire::CopyList take() { return std::move(list_); }

 private:
  static wire::CopyItem describe(CopyKind kind, std::string name, std::string source,
                                 const struct stat& status) {
    const bool has_bytes = kind != CopyKind::kFolder && kind != CopyKind::kLink;
    return {kind,
            std::move(name),
            std::move(source),
            has_bytes ? static_cast<uint64_t>(status.st_size) : 0,
            status.st_mode & ACCESSPERMS,
            os::modified_ns(status)};
  }

  bool is_from(uint32_t number, const std::string& source) const {
    const wire::CopyItem& item = list_.items[number];
    return item.kind == CopyKind::kFile &&
           os::is_same_file(os::file_status(item.source), os::file_status(source));
  }

  Result<uint32_t> add(wire::CopyItem item) {
    if (const auto known = numbers_.find(item.name); known != numbers_.end()) {
      const wire::CopyItem& other = list_.items[known->second];
      const bool agrees =
          other.kind == item.kind && (item.kind == CopyKind::kFolder || other.source == item.source ||
                                      is_from(known->second, item.source));
      if (agrees) return known->second;
      return cannot_copy(item.source,
                         format("{} has the same name, {}, in the job's folder", in_quotes(other.source),
                                in_quotes(item.name)),
                         "Copy the folder that holds one of them instead.");
    }
    if (list_.items.size() >= kMaxCopiedItems)
      return fail(format("a job can bring along at most {} files and folders", kMaxCopiedItems),
                  "Copy an archive of them instead.");
    const auto number = static_cast<uint32_t>(list_.items.size());
    numbers_[item.name] = number;
    list_.items.push_back(std::move(item));
    return number;
  }

  // `depth` counts all the folders above it, and `inside` those since the last link that was followed.
  Result<> add_tree(const std::string& name, const std::string& source, size_t depth, size_t inside) {
    RANKRUN_ASSIGN(const struct stat status, status_of_source(source));
    const bool is_folder = S_ISDIR(status.st_mode);
    if (!name.empty()) {
      RANKRUN_TRY(add(describe(is_folder ? CopyKind::kFolder : CopyKind::kFile, name, source, status)));
    }
    if (!is_folder) return {};
    if (depth >= kMaxCopiedDepth)
      return cannot_copy(source, format("it is more than {} folders deep", kMaxCopiedDepth),
                         "A link in it may lead to a folder above.");
    for (const std::string& entry : os::list_directory(source)) {
      RANKRUN_TRY(add_entry(name.empty() ? entry : format("{}/{}", name, entry),
                            os::resolve_path(source, entry), depth, inside));
    }
    return {};
  }

  // A link that leads out of the copy would dangle on another host, so what it leads to is copied.
  Result<> add_entry(const std::string& name, const std::string& source, size_t depth, size_t inside) {
    const auto status = os::file_status(source);
    const std::optional<std::string> target = os::link_target(source);
    const bool dangles = !status && os::access_error(source, F_OK) != ELOOP;
    if (target && (dangles || stays_inside(*target, inside))) {
      RANKRUN_TRY(add({CopyKind::kLink, name, *target}));
      return {};
    }
    // Sockets, pipes and devices hold nothing.
    if (status && !S_ISREG(status->st_mode) && !S_ISDIR(status->st_mode)) return {};
    return add_tree(name, source, depth + 1, target ? 0 : inside + 1);
  }

  // One that is not found here may yet be on the hosts, which check that.
  void add_libraries(uint32_t program, const ProgramSource& source, const Environment& environment) {
    const std::string real = os::real_path(source.path).value_or(source.path);
    const std::string origin = real.substr(0, real.size() - base_name(real).size());
    for (const auto& [name, found] : os::resolve_libraries(source.path, environment, source.directory)) {
      if (found.empty() || plan::is_part_of_libc(name) || name.find('/') != std::string::npos) continue;
      const std::string path = os::resolve_path(source.directory, found);
      const auto status = status_of_source(path);
      if (!status) continue;
      list_.items.push_back(describe(path.starts_with(origin) ? CopyKind::kOwnLibrary : CopyKind::kLibrary,
                                     format("{}/{}", program, name), path, *status));
    }
  }

  wire::CopyList list_;
  std::map<std::string, uint32_t> numbers_;        // of items, by name
  std::map<std::string, uint32_t> program_items_;  // by source
};

}  // namespace

Result<> check_copy_sources(const plan::JobSpec& spec) {
  for (const std::string& path : spec.copies.files) {
    RANKRUN_TRY(status_of_source(os::resolve_path(spec.copies.directory, path)));
  }
  if (!spec.copies.has_programs) return {};
  for (const plan::Program& program : spec.programs) {
    RANKRUN_TRY(find_program_source(spec, program));
  }
  return {};
}

Result<wire::CopyList> list_copies(const plan::JobSpec& spec, const CopiedPrograms& earlier) {
  CopyLister lister;
  for (const std::string& path : spec.copies.files) {
    RANKRUN_TRY(lister.add_named(spec.copies.directory, path));
  }
  const bool is_spawned = !spec.parent_id.empty();
  for (const plan::Program& program : spec.programs) {
    if (!spec.copies.has_programs) {
      lister.leave_out_program();
      continue;
    }
    Result<ProgramSource> source = find_program_source(spec, program);
    const auto known = earlier.find(base_name(program.arguments.front()));
    if (!source && is_spawned && known != earlier.end())
      source = ProgramSource{known->second, spec.copies.directory};
    if (source) {
      RANKRUN_TRY(lister.add_program(spec, program, *source));
    } else if (is_spawned) {
      lister.leave_out_program();  // its parent may have made it, on the hosts
    } else {
      return fail(source.error());
    }
  }
  return lister.take();
}

Result<> check_unchanged(int fd, const wire::CopyItem& item) {
  const auto status = os::file_status(fd);
  if (status && static_cast<uint64_t>(status->st_size) == item.size &&
      os::modified_ns(*status) == item.modified_ns)
    return {};
  return cannot_copy(item.source, "it has changed while it was being copied",
                     "Start the job once it is complete.");
}

}  // namespace rankrun::frontend
