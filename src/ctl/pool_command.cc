// rankctl pool: reads the options and the hosts, and hands over to the pool.
#include <fcntl.h>
#include <unistd.h>

#include <algorithm>

#include "cli/command_line.h"
#include "ctl/words.h"
#include "frontend/launch_plan.h"
#include "os/fd.h"
#include "os/host.h"
#include "policy/policy.h"
#include "pool/pool_server.h"

namespace rankrun::ctl {
namespace {

// The links are the pool's, so its jobs' policies come too late for this. One that cannot be read is for them
// to report.
bool policy_allows_direct_links(const Environment& caller) {
  const auto forbids = [](const policy::OptionSetting& option) {
    return option.name == "--no-direct-links" && !option.is_off;
  };
  const Result<policy::Policy> loaded = policy::load_policy(caller, {});
  return loaded && std::ranges::none_of(loaded->options, forbids);
}

Result<cli::Request> pool_request(const Words& given, const Environment& caller) {
  cli::Request request;
  request.tree.fanout = kMaxHosts;  // flat, so that a lost host takes no other with it
  request.tree.allows_direct_links = policy_allows_direct_links(caller);
  for (const auto& [name, value] : given.options()) {
    const bool is_switch = name == "-v" || name == "--no-direct-links";
    RANKRUN_TRY(cli::apply_option(request, caller, name,
                                  is_switch ? std::nullopt : std::optional<std::string_view>(value)));
  }
  if (request.tree.agent_path.empty()) {
    RANKRUN_ASSIGN(const std::string self, os::own_executable());
    request.tree.agent_path = self.substr(0, self.size() - base_name(self).size()) + "rankrun";
  }
  return request;
}

Result<int> serve_pool(const Words& given, pool::Owner owner) {
  os::fill_standard_descriptors();
  const Environment caller = os::own_environment();
  RANKRUN_ASSIGN(cli::Request request, pool_request(given, caller));
  request.is_for_pool = true;
  RANKRUN_ASSIGN(const frontend::TreePlan plan, frontend::make_tree_plan(request, caller));
  for (const std::string& warning : plan.hosts.starter->warnings())
    os::write_all(STDERR_FILENO, render({warning}));
  RANKRUN_ASSIGN(os::Loop* const loop, os::Loop::create());
  RANKRUN_ASSIGN(const auto signals, os::Signals::claim(*loop));
  pool::serve(*loop, *signals, request, caller, plan, std::move(owner));
}

}  // namespace

Result<int> run_pool(const Arguments& arguments) {
  RANKRUN_ASSIGN(const Words given, Words::parse(arguments, kPoolOptions, true));
  if (given.operands().empty())
    return fail("rankctl pool needs a command", "Try: rankctl pool --hosts n1:8,n2:8 -- make -j check");
  return serve_pool(given, {given.operands()});
}

Result<int> run_pool_of_sweep(const Arguments& arguments) {
  const int socket = parse_integer<int>(arguments.front()).value_or(-1);
  if (socket <= STDERR_FILENO || fcntl(socket, F_SETFD, FD_CLOEXEC) != 0)
    return fail("only rankctl sweep starts a pool like this");
  RANKRUN_ASSIGN(const Words given, Words::parse({arguments.begin() + 1, arguments.end()}, kPoolOptions));
  return serve_pool(given, {{"rankctl", "sweep"}, os::Fd(socket)});
}

}  // namespace rankrun::ctl
