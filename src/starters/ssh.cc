// ssh, or whatever --ssh names. Its stdin and stdout are the link, so nothing else need pass a firewall.
#include <algorithm>

#include "os/files.h"
#include "starters/ssh_proxy.h"
#include "starters/support.h"

namespace rankrun::starters {
namespace {

Fitness assess_ssh(const LaunchContext& context) {
  const bool any_other = std::ranges::any_of(context.listed, [&](const plan::Host& host) {
    return !host.user.empty() || !is_same_host(host.name, context.host_name);
  });
  return {any_other, any_other ? "other hosts are listed" : "no other host is listed"};
}

bool is_script(const LaunchContext& context, const std::string& program) {
  const auto path = program.find('/') != std::string::npos
                        ? program
                        : os::search_path(program, context.environment.get("PATH"));
  return path && os::read_part(*path, 0, 2) == "#!";
}

// A host with a port of its own is named by a URI, which ssh has read since OpenSSH 7.7.
Result<std::map<std::string, std::string>> handles_with_ports(const LaunchContext& context,
                                                              std::string_view command) {
  std::map<std::string, std::string> handles;
  for (const plan::Host& host : context.listed) {
    if (host.port == 0) continue;
    if (command != "ssh")
      return fail(
          format("{} is listed with a port, which only ssh can be given, and not {}", host.name, command));
    const bool is_ipv6 = host.name.find(':') != std::string::npos;
    handles[host.name] = format("ssh://{}{}:{}", host.user.empty() ? "" : host.user + "@",
                                is_ipv6 ? "[" + host.name + "]" : host.name, host.port);
  }
  return handles;
}

Result<Start> prepare_ssh(const StartRequest& request) {
  const LaunchContext& context = request.context;
  std::vector<std::string> command =
      context.ssh_command.empty() ? std::vector<std::string>{"ssh"} : context.ssh_command;
  const std::string name(base_name(command[0]));
  if (name == "ssh") {
    std::erase(command, "-q");  // what ssh says is shown only if it fails, and is needed then
    std::erase(command, "-n");  // the link needs ssh's stdin, which is never the caller's
    // ssh keeps the first value that it is given, so the user's options can change only those at the end.
    command.insert(command.begin() + 1, kFixedSshOptions.begin(), kFixedSshOptions.end());
    command.insert(command.end(), {"-x", "-T", "-o", "BatchMode=yes"});
  }
  // A script may have other uses for $SHELL.
  const bool runs_proxies = name == "ssh" && !is_script(context, command[0]);
  RANKRUN_ASSIGN(auto handles, handles_with_ports(context, name));
  return Start{
      .method = {.name = name,
                 .command = std::move(command),
                 .advice = format("Check that '{} HOST true' works there, and asks for no password.", name),
                 .runs_proxies = runs_proxies,
                 .may_lack_input = !runs_proxies,
                 // Kubeflow's mpi-operator starts its launcher's pod together with the workers'.
                 .awaits_names = context.environment.has("K_MPI_JOB_ROLE")},
      .environment = context.environment,
      .handles = std::move(handles)};
}

}  // namespace

const Starter kSsh{"ssh", 20, assess_ssh, nullptr, prepare_ssh};

}  // namespace rankrun::starters
