#include "starters/ssh_proxy.h"

#include <unistd.h>

#include "base/text.h"
#include "os/files.h"
#include "os/host.h"
#include "os/signals.h"
#include "os/spawn.h"

namespace rankrun::starters {
namespace {

constexpr std::string_view kRealShell = "RANKRUN_SSH_SHELL";

}  // namespace

void stand_in_for_shell(Environment& environment) {
  const auto self = os::own_executable();
  if (!self || os::access_error(*self, X_OK) != 0) return;
  const std::string shell(environment.get("SHELL").value_or(""));
  if (!environment.has(kRealShell)) environment.set(kRealShell, shell.empty() ? "/bin/sh" : shell);
  environment.set("SHELL", *self);
}

std::optional<std::string> with_fixed_ssh_options(std::string_view shell_command) {
  const auto parts = words(shell_command);
  if (parts.size() < 3 || parts[0] != "exec" || base_name(parts[1]) != "ssh") return std::nullopt;
  const auto rest = static_cast<size_t>(parts[2].data() - shell_command.data());
  return format("{}{} {}", shell_command.substr(0, rest), join(kFixedSshOptions, " "),
                shell_command.substr(rest));
}

void act_as_shell_if_asked(int argc, char** argv) {
  if (argc != 3 || std::string_view(argv[1]) != "-c") return;
  Environment environment = os::own_environment();
  const std::string shell(environment.get(kRealShell).value_or(""));
  if (shell.empty()) return;
  const auto command = with_fixed_ssh_options(argv[2]);
  if (!command) {  // whereas another ssh may have a proxy of its own
    environment.set("SHELL", shell);
    environment.unset(kRealShell);
  }
  const std::vector<std::string> arguments{shell, "-c", command.value_or(argv[2])};
  execvpe(shell.c_str(), os::null_terminated(arguments).data(),
          os::null_terminated(environment.entries()).data());
  os::write_all(STDERR_FILENO, render(os::system_failure("run " + in_quotes(shell)).value()));
  os::exit_now(kStatusNotFound);
}

}  // namespace rankrun::starters
