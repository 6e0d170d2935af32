#include "pmix/served_job.h"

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
  for (const auto& [ranks, queue] : fences_) {
    for (const WaitingFence& waiting : queue) waiting.done(PMIX_ERR_UNREACH, {});
  }
  for (const auto& [request_id, open] : fetches_) open.done(PMIX_ERR_NOT_FOUND, {});
  for (const auto& [request_id, done] : calls_) done({.failure = "the job has ended"});
  proxy_.reset();
  library_.remove_job(name_space_);
}

Result<> ServedJob::serve(std::vector<os::Fd>& sockets) {
  const plan::JobSpec& spec = *order_.spec;
  RANKRUN_ASSIGN(InfoList info,
                 describe_job(spec, order_.directory, order_.is_oversubscribed, library_.topology_xml()));
  RANKRUN_TRY(library_.add_job(name_space_, spec.layout.ranks_on(order_.host), std::move(info), *this));

  proxy_.emplace(loop_, std::move(sockets.front()), library_.port(),
                 FenceDetector(name_space_, spec.layout.size(), tell_agent_),
                 [this](const Error& error) { cannot_serve(error); });
  if (sockets.size() > 1) proxy_->add_client(std::move(sockets.back()));
  return {};
}

void ServedJob::receive(const Message& message) {
  if (const auto* everyones = std::get_if<FenceData>(&message)) {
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
  } else if (std::holds_alternative<Flush>(message)) {
    proxy_->after_last_messages([this] { tell_agent_(Flush{}); });
  }
}

void ServedJob::fence(const IdSet& named, std::string data, Completion done) {
  const IdSet everyone = IdSet::between(0, order_.spec->layout.size());
  const IdSet ranks = named.empty() ? everyone : named;
  if (ranks.common(everyone) != ranks) {
    done(PMIX_ERR_BAD_PARAM, {});
    return;
  }
  // The tree tells fences apart by their ranks, so those with the same ranks go one at a time.
  auto& queue = fences_[ranks];
  queue.push_back({std::move(data), std::move(done)});
  if (queue.size() == 1) tell_agent_(FenceData{ranks, std::move(queue.front().data)});
}

void ServedJob::complete_fence(const FenceData& everyones) {
  const auto waiting = fences_.find(everyones.ranks);
  if (waiting == fences_.end()) return;
  auto& queue = waiting->second;
  queue.front().done(PMIX_SUCCESS, everyones.data);
  queue.pop_front();
  if (queue.empty()) {
    fences_.erase(waiting);
  } else {
    tell_agent_(FenceData{everyones.ranks, std::move(queue.front().data)});
  }
}

void ServedJob::fetch(Rank rank, std::optional<Duration> timeout, Completion done) {
  if (rank >= order_.spec->layout.size()) {
    done(PMIX_ERR_NOT_FOUND, {});
    return;
  }
  const uint64_t request_id = ++last_request_id_;
  OpenFetch& open = fetches_[request_id];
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
    RANKRUN_ASSIGN(InfoList info, describe_job(peer, order_.directory, false, library_.topology_xml()));
    RANKRUN_TRY(library_.add_peer(name_space, std::move(info)));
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
