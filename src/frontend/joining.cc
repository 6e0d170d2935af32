#include "frontend/joining.h"

#include <unistd.h>

#include "agent/remote_agent.h"
#include "base/format.h"
#include "job/exit_rule.h"
#include "links/join_caller.h"
#include "os/cgroup.h"
#include "os/files.h"
#include "os/hardware.h"
#include "os/host.h"
#include "os/limits.h"
#include "os/own_variables.h"
#include "os/resolver.h"
#include "os/spawn.h"
#include "plan/gpus.h"
#include "plan/restart_rules.h"
#include "starters/platforms.h"

namespace rankrun::frontend {
namespace {

constexpr const char* kKeyVariable = "RANKRUN_KEY";
constexpr const char* kKeyFileVariable = "RANKRUN_KEY_FILE";

void tell_user(const Error& note) { os::write_all(STDERR_FILENO, render(note)); }

Result<std::string> read_join_key(const Environment& caller) {
  constexpr size_t kMaxKeyFile = size_t{64} << 10;
  const std::string advice =
      "Make one with 'head -c 32 /dev/urandom | base64', and give it to every host: in a file that "
      "RANKRUN_KEY_FILE names, or in RANKRUN_KEY.";
  const std::string path(caller.get(kKeyFileVariable).value_or(""));
  const std::string value(caller.get(kKeyVariable).value_or(""));
  if (path.empty() && value.empty())
    return fail("joining needs a key, since a host that joins runs whatever it is told", advice);
  // Its permissions are not checked: Kubernetes mounts a secret as root's, and readable by all in the
  // container.
  Result<std::string> key = (path.empty() ? Result<std::string>(value) : os::read_file(path, kMaxKeyFile))
                                .and_then(wire::key_from_secret);
  if (!key)
    return fail(format("{}: {}", path.empty() ? kKeyVariable : kKeyFileVariable, key.error().message),
                advice);
  return key;
}

Result<plan::JoinSettings> read_join_settings(const cli::Request& request, const Environment& caller) {
  constexpr size_t kMaxConfig = size_t{1} << 20;
  const auto has_own_hosts = [](const cli::ProgramRequest& program) { return !program.hosts.empty(); };
  if (!request.hosts.empty() || std::ranges::any_of(request.programs, has_own_hosts))
    return fail("a job that hosts join takes no list of hosts",
                "Leave out --hosts and --hostfile, or --join.");
  return starters::complete_join(
      request.join, caller,
      {[] { return os::canonical_name(os::host_name()); },
       [] { return os::read_file("/opt/ml/input/config/resourceconfig.json", kMaxConfig).value_or(""); }});
}

// Kubeflow Trainer's count for each host, as torchrun reads it.
std::optional<size_t> slots_from_platform(const Environment& caller) {
  const std::string_view text = trim(caller.get("PET_NPROC_PER_NODE").value_or(""));
  if (text != "auto" && text != "gpu" && text != "cpu") return parse_integer<uint32_t>(text);
  const size_t gpus =
      text == "cpu" ? 0
                    : plan::usable_gpus(os::find_hardware({.with_gpus = true}).value_or(Hardware()), caller)
                          .devices.size();
  return gpus > 0 ? gpus : os::within_cpu_quota(os::usable_cpus().size());
}

// `environment` still has the key.
[[noreturn]] void join_as_agent(os::Loop& loop, os::Signals& signals, const cli::Request& request,
                                const std::string& key, const Environment& environment,
                                const std::vector<std::string>& command_line) {
  const auto leave = [](const Error& ending) {
    if (!ending.message.empty()) {
      tell_user(ending);
    } else if (ending.status != 0) {
      tell_user(
          {format("the job has ended with status {}; host 0 has its output and the cause", ending.status)});
    }
    os::exit_now(ending.status);
  };
  const bool may_restart = request.restarts.restarts > 0;
  const auto on_end = [&](const std::optional<Error>& ending) {
    if (ending) leave(*ending);
    const Error lost{format("the link to host 0 at {} has been lost, and the ranks on {} are ended",
                            printable(request.join.first_host), os::host_name())};
    if (!may_restart) leave(lost);
    tell_user({lost.message, "This host joins again."});
    leave(os::become(os::own_executable().value_or(""), command_line, environment));
  };
  const auto on_welcome = [&](std::unique_ptr<links::Link> link, wire::Welcome welcome) {
    agent::serve_as_joined_agent(loop, signals, std::move(link), std::move(welcome), on_end);
  };
  signals.on_signal([&](os::CaughtSignal caught) {
    if (os::is_ending_signal(caught.number)) leave(job::explain_interruption(caught.number));
  });
  // A host that replaces another may come before that one is known to be lost.
  constexpr Duration kMargin = std::chrono::seconds(3);
  const Duration time_to_be_lost =
      request.is_lost_timeout_chosen ? request.tree.lost_timeout : plan::kUsualStrictTimeout;
  const links::JoinCaller caller(loop, request.join, key, request.tree.start_timeout,
                                 may_restart ? time_to_be_lost + kMargin : Duration(),
                                 {on_welcome, leave, leave, tell_user});
  loop.run();
  os::exit_now(kStatusOwnFailure);
}

std::string missing_text(const links::JoinDesk& desk) {
  const IdSet& missing = desk.roll().missing();
  return format("the {} {}", missing.size() == 1 ? "host with index" : "hosts with indexes",
                printable(missing.text()));
}

Result<> await_hosts(os::Loop& loop, os::Signals& signals, links::JoinDesk& desk, const cli::Request& request,
                     const std::string& key) {
  const Duration timeout = request.tree.start_timeout;
  constexpr Duration kQuietTime = std::chrono::seconds(5);
  if (desk.roll().missing().empty()) return {};
  Result<> outcome;
  os::Timer notice(loop, [&] { tell_user({format("waiting for {} to join", missing_text(desk))}); });
  os::Timer deadline(loop, [&] {
    std::string advice =
        format("Each must run the same command, and be able to reach {}.", printable(desk.address()));
    if (desk.stranger_count() > 0)
      advice += format("\n{} came that did not prove the key.", counted(desk.stranger_count(), "connection"));
    outcome =
        fail(format("{} did not join within {} (--start-timeout)", missing_text(desk), seconds_text(timeout)),
             advice);
    loop.stop();
  });
  signals.on_signal([&](os::CaughtSignal caught) {
    if (!os::is_ending_signal(caught.number)) return;
    Error cause = job::explain_interruption(caught.number);
    cause.advice = format("It was still waiting for {}.", missing_text(desk));
    outcome = fail(cause);
    loop.stop();
  });
  desk.events = {[&](uint32_t /*index*/) {
                   if (desk.roll().missing().empty()) loop.stop();
                 },
                 tell_user};
  // If the others' address for host 0 leads elsewhere, and one is there, this host's index is wrong.
  static std::optional<links::JoinCaller> rival_check;
  const auto on_refusal = [&](const Error& refusal) {
    if (refusal.status == 0) return rival_check->stop();
    outcome = fail(refusal);
    loop.stop();
  };
  const auto ignore = [](const Error&) {};
  rival_check.emplace(loop, request.join, key, timeout, Duration(),
                      links::JoinCaller::Events{{}, ignore, on_refusal, ignore});
  notice.start(kQuietTime);
  deadline.start(timeout);
  loop.run();
  rival_check->stop();
  desk.events = {};
  signals.on_signal({});
  return outcome;
}

}  // namespace

Result<std::shared_ptr<links::JoinDesk>> join_hosts(os::Loop& loop, os::Signals& signals,
                                                    cli::Request& request, Environment& caller,
                                                    const std::vector<std::string>& command_line) {
  RANKRUN_ASSIGN(request.join, read_join_settings(request, caller));
  RANKRUN_ASSIGN(const std::string key, read_join_key(caller));
  const Environment with_key = os::own_environment();
  for (const char* name : {kKeyVariable, kKeyFileVariable}) {
    caller.unset(name);
    os::erase_own_variable(name);
  }
  os::use_all_open_files();
  if (request.join.index != 0U) join_as_agent(loop, signals, request, key, with_key, command_line);

  RANKRUN_ASSIGN(auto desk, links::JoinDesk::open(loop, request.join, request.tree, key));
  if (const Result<> complete = await_hosts(loop, signals, *desk, request, key); !complete) {
    desk->close(complete.error());
    return fail(complete.error());
  }
  const std::optional<size_t> slots = request.ranks_per_host ? std::nullopt : slots_from_platform(caller);
  for (const std::string& name : desk->roll().names())
    request.hosts.push_back({slots ? format("{}:{}", name, *slots) : name});
  return desk;
}

}  // namespace rankrun::frontend
