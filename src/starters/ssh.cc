// ssh, or whatever --ssh names. Its stdin and stdout are the link, so nothing else need pass a firewall.
#include <algorithm>

#include "starters/support.h"

namespace rankrun::starters {
namespace {

Fitness assess_ssh(const Situation& situation) {
  const bool any_other = std::ranges::any_of(situation.listed, [&](const plan::Host& host) {
    return !host.user.empty() || !is_same_host(host.name, situation.host_name);
  });
  return {any_other, any_other ? "other hosts are listed" : "no other host is listed"};
}

Result<Start> prepare_ssh(const Situation& situation, const std::vector<plan::Host>& /*hosts*/) {
  std::vector<std::string> command =
      situation.ssh_command.empty() ? std::vector<std::string>{"ssh"} : situation.ssh_command;
  const std::string name(base_name(command[0]));
  // After the user's options, because ssh keeps the first value that it is given.
  if (name == "ssh") command.insert(command.end(), {"-x", "-T", "-o", "BatchMode=yes"});
  return Start{
      .method = {.name = name,
                 .command = std::move(command),
                 .advice = format("Check that '{} HOST true' works there, and asks for no password.", name)},
      .environment = situation.environment};
}

}  // namespace

const Starter kSsh{"ssh", 20, assess_ssh, nullptr, prepare_ssh};

}  // namespace rankrun::starters
