#include "pmix/served_job.h"

#include <unistd.h>

#include "os/files.h"
#include "os/host.h"
#include "plan/launch_id.h"
#include "pmix/job_info.h"
#include "pmix/names.h"

namespace rankrun::pmix {

ServedJob::ServedJob(os::Loop& loop, Library& library, AddJob order, TellAgent tell_agent)
    : loop_(loop),
      library_(library),
      order_(std::move(order)),
      tell_agent_(std::move(tell_agent)),
      name_space_(namespace_of(order_.spec->id)),
      log_filter_(tell_agent_) {}

ServedJob::~ServedJob() {
  // libpmix keeps whatever is not answered, and another job's ranks here may be in the same call.
  is_ending_ = true;
  for (auto& [ranks, queue] : fences_) queue.abandon();
  for (const auto& [request_id, open] : fetches_) open.done(PMIX_ERR_NOT_FOUND, {});
  for (const auto& [request_id, done] : calls_) done({.failure = "the job has ended"});
  proxy_.reset();
  library_.remove_job(name_space_);
}

void ServedJob::serve(std::vector<os::Fd> sockets) {
  sockets_ = std::move(sockets);
  order_.rank_cpus.resize(order_.spec->layout.ranks_on(order_.host).size());
  library_.locator().locate(order_.rank_cpus, [self = std::weak_ptr(self_)](std::vector<Location> locations) {
    if (const auto job = self.lock()) (*job)->located(std::move(locations));
  });
}

void ServedJob::located(std::vector<Location> locations) {
  if (const auto opened = open_port(std::move(locations)); !opened) {
    cannot_serve(opened.error());
    return;
  }
  const std::vector<Message> messages = std::exchange(early_messages_, {});
  for (const Message& message : messages) receive(message);
}

Result<> ServedJob::open_port(std::vector<Location> locations) {
  const plan::JobSpec& spec = *order_.spec;
  const IdSet ranks = spec.layout.ranks_on(order_.host);
  // A library that finds its directory missing makes it, or says so itself.
  for (const Rank rank : ranks.ids())
    std::ignore = os::make_private_directory(rank_directory(order_.directory, rank));
  const LocalPart local{.host = order_.host,
                        .system_name = os::host_name(),
                        .memory = static_cast<uint64_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE)),
                        .is_oversubscribed = order_.is_oversubscribed,
                        .directory = order_.directory,
                        .topology_xml = library_.topology_xml(),
                        .locations = std::move(locations),
                        .neighbours = library_.local_procs()};
  RANKRUN_ASSIGN(JobInfo info, describe_job(spec, &local));
  RANKRUN_TRY(library_.add_job(spec, ranks, std::move(info), *this));

  proxy_.emplace(loop_, std::move(sockets_.front()), library_.port(),
                 FenceDetector(name_space_, spec.layout.size(), tell_agent_),
                 [this](const Error& error) { cannot_serve(error); });
  if (sockets_.size() > 1) proxy_->add_client(std::move(sockets_.back()));
  return {};
}

void ServedJob::receive(const Message& message) {
  if (!proxy_) {
    early_messages_.push_back(message);
  } else if (const auto* everyones = std::get_if<FenceData>(&message)) {
    complete_fence(*everyones);
  } else if (const auto* answer = std::get_if<Fetched>(&message)) {
    complete_fetch(*answer);
  } else if (const auto* result = std::get_if<plan::Return>(&message)) {
    complete_call(*result);
  } else if (const auto* request = std::get_if<Fetch>(&message)) {
    library_.read_committed(name_space_, request->rank,
                            [this, id = request->request_id](int status, std::string data) {
                              tell_agent_(Fetched{id, status, std::move(data)});
                            });
  } else if (const auto* deaths = std::get_if<wire::RanksDied>(&message)) {
    note_deaths(*deaths);
  } else if (std::holds_alternative<Flush>(message)) {
    proxy_->after_last_messages([this] { tell_agent_(Flush{}); });
  }
}

void ServedJob::fence(const IdSet& named, std::string data, std::optional<Duration> timeout,
                      Completion done) {
  const IdSet everyone = IdSet::between(0, order_.spec->layout.size());
  const IdSet ranks = named.empty() ? everyone : named;
  if (ranks.common(everyone) != ranks) {
    done(PMIX_ERR_BAD_PARAM, {});
    return;
  }
  const auto send = [this, ranks](std::string part) { tell_agent_(FenceData{ranks, std::move(part)}); };
  FenceQueue& queue = fences_.try_emplace(ranks, send).first->second;
  const uint64_t id = ++last_request_id_;
  if (timeout) {
    // libpmix times a fence only until its members on this host have all arrived.
    fence_deadlines_[id] =
        std::make_unique<os::Timer>(loop_, [this, ranks, id] { fences_.at(ranks).give_up(id); });
    fence_deadlines_[id]->start(*timeout);
  }
  queue.enter(id, std::move(data), timeout.has_value(),
              [this, id, done = std::move(done)](std::optional<std::string> all) {
                auto deadline = fence_deadlines_.extract(id);
                if (deadline) {
                  deadline.mapped()->stop();
                  loop_.dispose(std::move(deadline.mapped()));
                }
                const int failure = is_ending_ ? PMIX_ERR_UNREACH : PMIX_ERR_TIMEOUT;
                const int status = all ? PMIX_SUCCESS : failure;
                done(status, std::move(all).value_or(""));
              });
}

void ServedJob::complete_fence(const FenceData& everyones) {
  const auto queue = fences_.find(everyones.ranks);
  if (queue == fences_.end()) return;
  queue->second.receive(everyones.data);
  if (queue->second.is_idle()) fences_.erase(queue);
}

void ServedJob::fetch(Rank rank, std::optional<Duration> timeout, Completion done) {
  if (rank >= order_.spec->layout.size() || dead_.contains(rank)) {
    done(PMIX_ERR_NOT_FOUND, {});
    return;
  }
  const uint64_t request_id = ++last_request_id_;
  OpenFetch& open = fetches_[request_id];
  open.rank = rank;
  open.done = std::move(done);
  if (timeout) {
    // libpmix times only the gets that it answers by itself.
    open.deadline = std::make_unique<os::Timer>(
        loop_, [this, request_id] { complete_fetch({request_id, PMIX_ERR_TIMEOUT}); });
    open.deadline->start(*timeout);
  }
  tell_agent_(Fetch{request_id, rank});
}

void ServedJob::complete_fetch(const Fetched& answer) {
  auto open = fetches_.extract(answer.request_id);
  if (!open) return;
  loop_.dispose(std::move(open.mapped().deadline));
  open.mapped().done(answer.status, answer.data);
}

void ServedJob::note_deaths(const wire::RanksDied& deaths) {
  library_.announce_deaths(namespace_of(deaths.job), deaths.ranks, deaths.status);
  if (deaths.job != order_.spec->id) return;
  dead_.add(deaths.ranks);
  std::vector<uint64_t> in_vain;
  for (const auto& [request_id, open] : fetches_) {
    if (dead_.contains(open.rank)) in_vain.push_back(request_id);
  }
  for (const uint64_t request_id : in_vain) complete_fetch({request_id, PMIX_ERR_NOT_FOUND});
  proxy_->hang_up_on_the_gone();
}

void ServedJob::call(plan::Call asked, plan::OnReturn done) {
  asked.request_id = ++last_request_id_;
  calls_[asked.request_id] = std::move(done);
  tell_agent_(std::move(asked));
}

void ServedJob::complete_call(const plan::Return& result) {
  const auto open = calls_.extract(result.request_id);
  if (!open) return;
  for (const plan::JobSpec& peer : result.jobs) {
    if (const auto registered = register_peer(peer); !registered) cannot_serve(registered.error());
  }
  open.mapped()(result);
}

// A job of another launch has a server of its own, even on this host. To this libpmix it is remote.
Result<> ServedJob::register_peer(const plan::JobSpec& peer) {
  const std::string name_space = namespace_of(peer.id);
  const bool is_served_here = plan::launch_of(peer.id) == plan::launch_of(order_.spec->id) &&
                              peer.layout.hosts().contains(order_.host);
  if (!is_served_here && !library_.knows(name_space)) {
    RANKRUN_ASSIGN(JobInfo info, describe_job(peer, nullptr));
    RANKRUN_TRY(library_.add_peer(peer, std::move(info)));
  }
  library_.hold_peer(name_space, *this);
  return {};
}

void ServedJob::lacks_groups() {
  cannot_serve({format("the program uses PMIx groups, as MPI Sessions do, and this host has only {}",
                       trim(split(library_.version(), '(')[0])),
                "Install OpenPMIx 4.2.4 or later, or name such a library in RANKRUN_PMIX_LIBRARY."});
}

}  // namespace rankrun::pmix
