// Keeps ssh from becoming the master of a shared connection, which would end with the job and take other jobs
// and the user's logins with it. A master that exists is still used.
//
// For a ProxyJump or a ProxyCommand, ssh runs `$SHELL -c "exec ssh ..."` and passes on none of its options.
// So its SHELL is this program, which adds the options and hands the command to the real shell.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>

#include "base/environment.h"

namespace rankrun::starters {

// LogLevel is ssh's default: below it, ssh does not say that it was turned away.
inline constexpr std::array<std::string_view, 4> kFixedSshOptions{"-o", "ControlMaster=no", "-o",
                                                                  "LogLevel=INFO"};

// Makes this program the shell of an ssh that runs with `environment`.
void stand_in_for_shell(Environment& environment);
// The command with kFixedSshOptions, if it is a proxy that runs ssh.
std::optional<std::string> with_fixed_ssh_options(std::string_view shell_command);
// Returns unless ssh has run this process as its shell.
void act_as_shell_if_asked(int argc, char** argv);

}  // namespace rankrun::starters
