#include "agent/program_check.h"

#include <elf.h>
#include <unistd.h>

#include <set>

#include "os/fd.h"
#include "os/files.h"

namespace rankrun::agent {
namespace {

constexpr size_t kHeadSize = 256;  // all that the kernel reads of a "#!" line

template <class T>
std::optional<T> structure_at(std::string_view bytes, size_t offset) {
  if (offset + sizeof(T) > bytes.size()) return std::nullopt;
  T value{};
  bytes.copy(reinterpret_cast<char*>(&value), sizeof value, offset);
  return value;
}

// The dynamic loader that a 64-bit ELF program names.
std::optional<std::string> elf_loader(const std::string& path, std::string_view head) {
  constexpr size_t kMostHeaders = 256;
  constexpr size_t kLongestPath = 4096;
  const auto header = head.starts_with(ELFMAG) ? structure_at<Elf64_Ehdr>(head, 0) : std::nullopt;
  if (!header || header->e_ident[EI_CLASS] != ELFCLASS64) return std::nullopt;
  const std::string table = os::read_part(
      path, header->e_phoff, std::min<size_t>(header->e_phnum, kMostHeaders) * sizeof(Elf64_Phdr));
  for (size_t offset = 0; const auto segment = structure_at<Elf64_Phdr>(table, offset);
       offset += sizeof *segment) {
    if (segment->p_type != PT_INTERP) continue;
    const std::string name =
        os::read_part(path, segment->p_offset, std::min<size_t>(segment->p_filesz, kLongestPath));
    return name.substr(0, name.find('\0'));
  }
  return std::nullopt;
}

Result<> check_executable(const std::string& path, const std::string& description) {
  const int error = os::access_error(path, X_OK);
  if (error == ENOENT || error == ENOTDIR) {
    return fail(description + " was not found", "It must exist at the same path on every host.",
                kStatusNotFound);
  }
  if (const auto status = os::file_status(path); status && !S_ISREG(status->st_mode)) {
    return fail(description + " is not executable: it is not a file", "", kStatusNotExecutable);
  }
  if (error == 0) return {};
  return fail(format("{} is not executable: {}", description, os::error_text(error)),
              "Check its mode (chmod +x), and that its file system is not mounted noexec.",
              kStatusNotExecutable);
}

Result<> check_script(const os::Command& command, std::string_view head, const std::string& directory) {
  const std::string_view line = head.substr(2, head.find('\n') - 2);
  const auto parts = words(line);
  if (parts.empty()) return {};
  const auto described = [&](std::string_view interpreter) {
    return format("the interpreter {} of {}", in_quotes(interpreter), in_quotes(command.arguments[0]));
  };
  const bool through_env = base_name(parts[0]) == "env" && parts.size() == 2 && !parts[1].starts_with('-') &&
                           parts[1].find_first_of("/=") == std::string_view::npos;
  if (line.ends_with('\r') && (parts.size() == 1 || through_env)) {
    return fail(described(std::string(parts.back()) + '\r') + " was not found",
                "The script has Windows line endings (CRLF): convert it with dos2unix.", kStatusNotFound);
  }
  RANKRUN_TRY(check_executable(os::resolve_path(directory, parts[0]), described(parts[0])));
  if (through_env && !os::search_path(parts[1], command.environment.get("PATH"), directory)) {
    return fail(described(parts[1]) + " was not found in PATH", "", kStatusNotFound);
  }
  return {};
}

// Empty if it is the current directory, which is usable even where the path to it is not.
Result<std::string> usable_directory(const std::string& directory) {
  if (os::current_directory(directory).value_or("") == directory) return "";
  if (const int error = os::access_error(directory + "/.", X_OK); error != 0) {
    return fail(format("cannot enter the directory {}: {}", in_quotes(directory), os::error_text(error)),
                "Start from a directory that every host has, or name one with --wdir.");
  }
  return directory;
}

}  // namespace

Result<os::Command> find_program(const plan::Program& program, Environment environment) {
  os::Command command{.arguments = program.arguments, .environment = std::move(environment)};
  RANKRUN_ASSIGN(command.directory, usable_directory(program.directory));
  const std::string directory = command.directory.empty() ? "." : command.directory;

  const std::string& name = program.arguments.front();
  command.path = name;
  if (name.find('/') == std::string::npos) {
    // The directory is tried last, as mpirun and srun do.
    auto found = os::search_path(name, command.environment.get("PATH"), directory);
    if (!found) found = os::search_path(name, ".", directory);
    if (!found)
      return fail(format("the program {} was not found in PATH", in_quotes(name)), "", kStatusNotFound);
    command.path = std::move(*found);
  }
  const std::string path = os::resolve_path(directory, command.path);
  RANKRUN_TRY(check_executable(path, "the program " + in_quotes(name)));

  const std::string head = os::read_part(path, 0, kHeadSize);
  if (head.starts_with("#!")) {
    RANKRUN_TRY(check_script(command, head, directory));
  } else if (const auto loader = elf_loader(path, head)) {
    RANKRUN_TRY(check_executable(os::resolve_path(directory, *loader),
                                 format("the interpreter {} of {}", in_quotes(*loader), in_quotes(name))));
  } else if (head.starts_with("\xEF\xBB\xBF#!")) {
    return fail(format("the script {} has a byte-order mark before its #! line", in_quotes(name)),
                "Save it as UTF-8 without a BOM.", kStatusNotExecutable);
  } else if (!head.starts_with(ELFMAG) && head.find('\0') == std::string::npos &&
             os::access_error(path, R_OK) == 0) {
    // Text without a "#!" line is a script for sh, as it is to any shell.
    command.arguments[0] = command.path.starts_with('-') ? "./" + command.path : command.path;
    command.path = "/bin/sh";
    command.arguments.insert(command.arguments.begin(), command.path);
  }
  return command;
}

Result<> check_libraries(const os::Command& command) {
  constexpr Duration kPatience = std::chrono::seconds(5);
  constexpr size_t kLongestListing = size_t{1} << 20;
  const auto path =
      os::real_path(os::resolve_path(command.directory.empty() ? "." : command.directory, command.path));
  const auto loader = path ? elf_loader(*path, os::read_part(*path, 0, kHeadSize)) : std::nullopt;
  // Only glibc's loader is known to list the libraries without running the program.
  if (!loader || !(base_name(*loader).starts_with("ld-linux") || base_name(*loader).starts_with("ld64.so")))
    return {};

  os::Command lister{*loader, {*loader, *path}, command.environment, command.directory};
  lister.environment.set("LD_TRACE_LOADED_OBJECTS", "1");
  const auto listing = os::run_and_capture(std::move(lister), kPatience, kLongestListing);
  if (!listing) return {};  // no verdict: the ranks will tell
  std::set<std::string_view> missing;
  for (const std::string_view line : split(listing->output, '\n')) {
    if (line.ends_with("=> not found")) missing.insert(words(line).front());
  }
  if (missing.empty()) return {};
  return fail(
      format("the program {} needs the shared {} {}, which cannot be found", in_quotes(command.arguments[0]),
             missing.size() == 1 ? "library" : "libraries", printable(join(missing, ", "))),
      "Install it there, or add its directory to LD_LIBRARY_PATH.", kStatusNotFound);
}

}  // namespace rankrun::agent
