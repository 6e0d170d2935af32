#include "ranks/program_check.h"

#include <elf.h>
#include <unistd.h>

#include <algorithm>

#include "os/elf.h"
#include "os/fd.h"
#include "os/files.h"

namespace rankrun::ranks {
namespace {

constexpr size_t kHeadSize = 256;  // all that the kernel reads of a "#!" line

Result<> check_executable(const std::string& path, const std::string& description,
                          std::string_view remedy = "") {
  const int error = os::access_error(path, X_OK);
  if (error == ENOENT || error == ENOTDIR) {
    return fail(description + " was not found",
                format("It must exist at the same path on every host{}.", remedy), kStatusNotFound);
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
                "Start from a directory that every host has, name one with --wdir, or do without by --copy.");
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
  RANKRUN_TRY(check_executable(path, "the program " + in_quotes(name), ", or be sent with --copy"));

  const std::string head = os::read_part(path, 0, kHeadSize);
  if (head.starts_with("#!")) {
    RANKRUN_TRY(check_script(command, head, directory));
  } else if (const auto loader = os::elf_loader(path)) {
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

Result<> LibraryCheck::check(const os::Command& command) {
  std::vector<std::string> question{command.path, command.directory};
  for (const std::string& entry : command.environment.entries()) {
    if (entry.starts_with("LD_") || entry.starts_with("GLIBC_TUNABLES=")) question.push_back(entry);
  }
  if (passed_.contains(question)) return {};
  // This process could not run without it.
  const auto is_libc = [](const std::string& name) { return name == "libc.so.6"; };
  if (std::ranges::all_of(
          os::elf_needed(os::resolve_path(command.directory.empty() ? "." : command.directory, command.path)),
          is_libc))
    return {};

  std::vector<std::string> missing;
  for (const auto& [name, path] :
       os::resolve_libraries(command.path, command.environment, command.directory)) {
    if (path.empty()) missing.push_back(name);
  }
  if (missing.empty()) {
    passed_.insert(std::move(question));
    return {};
  }
  return fail(
      format("the program {} needs the shared {} {}, which cannot be found", in_quotes(command.arguments[0]),
             missing.size() == 1 ? "library" : "libraries", printable(join(missing, ", "))),
      "Install it there, or add its directory to LD_LIBRARY_PATH.", kStatusNotFound);
}

}  // namespace rankrun::ranks
