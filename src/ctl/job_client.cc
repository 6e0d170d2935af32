#include "ctl/job_client.h"

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <tuple>

#include "inspect/control_port.h"
#include "os/clock.h"
#include "os/foreground.h"
#include "os/host.h"
#include "os/local_socket.h"
#include "os/processes.h"
#include "wire/channel.h"

namespace rankrun::ctl {
namespace {

// Empty unless the socket is held by the user whom its name gives. Anyone can take any name, so the name
// alone proves nothing.
os::Fd connect_if_genuine(const JobAddress& job) {
  auto socket = os::connect_locally(job.socket);
  return socket && os::peer_user(socket->get()) == job.owner ? std::move(*socket) : os::Fd();
}

std::vector<JobAddress> jobs_called(std::string_view start_of_name) {
  std::vector<JobAddress> jobs;
  for (const std::string& name : os::local_listeners(start_of_name)) {
    const auto parts = split(std::string_view(name).substr(inspect::kControlPrefix.size()), '.');
    if (const auto owner = parse_integer<uid_t>(parts[0]); owner && parts.size() >= 2)
      jobs.push_back({*owner, printable(parts[1]), name});
  }
  std::erase_if(jobs, [](const JobAddress& job) { return !connect_if_genuine(job); });
  // A job has two sockets on a host that its front end shares with an agent.
  const auto identity = [](const JobAddress& job) { return std::tie(job.id, job.owner); };
  std::ranges::sort(jobs, {}, identity);
  jobs.erase(std::ranges::unique(jobs, {}, identity).begin(), jobs.end());
  return jobs;
}

std::vector<JobAddress> all_jobs() { return jobs_called(inspect::kControlPrefix); }

// If the socket was an agent's, the front end may still have one on this host.
os::Fd connect_to(const JobAddress& job) {
  if (os::Fd socket = connect_if_genuine(job)) return socket;
  const auto moved = jobs_called(format("{}{}.{}.", inspect::kControlPrefix, job.owner, job.id));
  return moved.empty() ? os::Fd() : connect_if_genuine(moved.front());
}

bool is_reachable(const JobAddress& job) { return geteuid() == 0 || job.owner == geteuid(); }

Duration patience_for(wire::Query::Kind kind) {
  using enum wire::Query::Kind;
  return std::chrono::seconds(kind == kStacks ? 45 : kind == kSummary ? 3 : 10);
}

// The process that serves the job on this host, if it is stopped.
std::optional<pid_t> stopped_server(const os::Fd& socket) {
  const auto pid = os::peer_process(socket.get());
  const auto status = pid ? os::process_status(*pid) : std::nullopt;
  return status && status->state == 'T' ? pid : std::nullopt;
}

void send_query(const os::Fd& socket, const wire::Query& query) {
  os::write_all(socket.get(), inspect::control_bytes(query));
  shutdown(socket.get(), SHUT_WR);
}

Result<wire::Answer> await_answer(const os::Fd& socket, Duration patience) {
  std::string bytes;
  for (os::Transfer got{.would_block = true}; !got.is_closed() && bytes.size() <= wire::kMaxFrame;) {
    pollfd watched{socket.get(), POLLIN, 0};
    if (poll(&watched, 1, static_cast<int>(patience.count())) == 0) {
      return fail("it does not answer", "Its rankrun may be suspended; continue it with fg or kill -CONT.");
    }
    std::array<char, size_t{64} << 10> buffer;  // its own, since two threads may be asking
    got = os::read_some(socket.get(), buffer);
    bytes.append(buffer.data(), got.size);
  }
  RANKRUN_ASSIGN(wire::Message message, inspect::parse_control_bytes(bytes));
  auto* answer = std::get_if<wire::Answer>(&message);
  if (answer == nullptr) return fail("its answer cannot be read");
  if (answer->error) return fail(*answer->error);
  return std::move(*answer);
}

Result<wire::Answer> ask_and_wait(const JobAddress& job, const wire::Query& query) {
  const os::Fd socket = connect_to(job);
  if (!socket) return fail("it has ended");
  if (const auto pid = stopped_server(socket))
    return fail("it is suspended, and does not answer",
                format("Continue it with fg or kill -CONT {}.", *pid));
  send_query(socket, query);
  return await_answer(socket, patience_for(query.kind));
}

std::vector<JobAddress> own_jobs_named(const std::string& name, std::vector<JobAddress> jobs) {
  std::erase_if(jobs, [](const JobAddress& job) { return job.owner != geteuid() || job.is_pool(); });
  const auto summaries = summaries_of(jobs);
  std::vector<JobAddress> named;
  for (size_t i = 0; i < jobs.size(); ++i) {
    if (summaries[i] && summaries[i]->name == name) named.push_back(jobs[i]);
  }
  return named;
}

// A name comes before the start of an id, since ids are random and one may begin with any name.
std::vector<JobAddress> jobs_meant_by(const std::string& word, std::vector<JobAddress> jobs) {
  const bool is_whole_id = std::ranges::count(jobs, word, &JobAddress::id) > 0;
  if (!is_whole_id) {
    if (auto named = own_jobs_named(word, jobs); !named.empty()) return named;
  }
  std::erase_if(
      jobs, [&](const JobAddress& job) { return is_whole_id ? job.id != word : !job.id.starts_with(word); });
  return jobs;
}

}  // namespace

std::vector<JobAddress> reachable_jobs() {
  std::vector<JobAddress> jobs = all_jobs();
  std::erase_if(jobs, std::not_fn(is_reachable));
  return jobs;
}

bool JobAddress::is_pool() const { return id.starts_with(inspect::kPoolIdPrefix); }

Result<JobAddress> find_job(const std::optional<std::string>& id, bool or_pool) {
  if (id == "") return fail("the job id is empty", "rankctl ps lists the jobs.");
  std::vector<JobAddress> jobs = all_jobs();
  // Even root must name another user's job: a bare rankctl kill is never meant for that.
  if (!id) std::erase_if(jobs, [](const JobAddress& job) { return job.owner != geteuid(); });
  if (!id) {
    const auto is_first_job = [](const JobAddress& job) { return job.id.find('-') == std::string::npos; };
    const bool means_pool = or_pool && std::ranges::count_if(jobs, &JobAddress::is_pool) == 1 &&
                            std::ranges::count_if(jobs, is_first_job) != 1;
    std::erase_if(jobs, [&](const JobAddress& job) { return job.is_pool() != means_pool; });
  }
  // Where several match, the caller's own job wins, then one that was not spawned.
  const auto keep_if_any = [&](auto is_better) {
    if (std::ranges::any_of(jobs, is_better)) std::erase_if(jobs, std::not_fn(is_better));
  };
  if (id) jobs = jobs_meant_by(*id, std::move(jobs));
  keep_if_any([](const JobAddress& job) { return job.owner == geteuid(); });
  keep_if_any(
      [](const JobAddress& job) { return job.id.find('-') == std::string::npos; });  // not a spawned one
  if (jobs.empty()) {
    return fail(
        format("there is no job {} on {}", id ? in_quotes(*id) : "of yours", os::host_name()),
        "Run rankctl where rankrun was started, or where the job has ranks; rankctl ps lists the jobs.");
  }
  if (jobs.size() > 1) {
    std::vector<std::string> ids;
    ids.reserve(jobs.size());
    for (const JobAddress& job : jobs) ids.push_back(job.id);
    return fail(format("there are {} jobs here: {}", jobs.size(), printable(join(ids, ", "))),
                "Name one; rankctl ps describes them.");
  }
  if (!is_reachable(jobs[0]))
    return fail(format("job {} belongs to another user", jobs[0].id),
                "Only its owner and root can reach it.");
  return jobs[0];
}

std::vector<Result<wire::JobView>> summaries_of(const std::vector<JobAddress>& jobs) {
  constexpr size_t kMaxAskedAtOnce = 200;
  std::vector<Result<wire::JobView>> summaries;
  while (summaries.size() < jobs.size()) {
    std::vector<os::Fd> sockets;
    for (size_t i = summaries.size(); i < jobs.size() && sockets.size() < kMaxAskedAtOnce; ++i) {
      sockets.push_back(connect_to(jobs[i]));
      if (sockets.back()) send_query(sockets.back(), {});
    }
    const Instant deadline = os::now() + patience_for(wire::Query::Kind::kSummary);
    for (const os::Fd& socket : sockets) {
      if (const auto pid = stopped_server(socket)) {
        summaries.emplace_back(
            wire::JobView{.id = jobs[summaries.size()].id, .pid = *pid, .state = "suspended"});
      } else {
        summaries.push_back(
            socket ? await_answer(socket, std::max(deadline - os::now(), Duration(0))).map(&wire::Answer::job)
                   : fail("it has ended"));
      }
    }
  }
  return summaries;
}

bool is_present(const JobAddress& job) { return static_cast<bool>(connect_to(job)); }

Result<wire::JobView> ask(const JobAddress& job, const wire::Query& query) {
  Result<wire::Answer> answer = ask_and_wait(job, query);
  // A restart closes the socket of the last attempt, with any query that was waiting there.
  if (!answer && answer.error().message == inspect::kNoAnswer && is_present(job))
    answer = ask_and_wait(job, query);
  return std::move(answer).map(&wire::Answer::job).map_error([&](const Error& error) {
    return located("job " + job.id, error);
  });
}

Result<wire::Answer> ask_pool_status(const JobAddress& pool) {
  return ask_and_wait(pool, {.kind = wire::Query::Kind::kStatus}).map_error([&](const Error& error) {
    return located(pool.id, error);
  });
}

Result<std::string> take_debug_step(const JobAddress& job, wire::DebugStep step) {
  return ask_and_wait(job, {.kind = wire::Query::Kind::kDebug, .debug = std::move(step)})
      .map(&wire::Answer::bytes);
}

}  // namespace rankrun::ctl
