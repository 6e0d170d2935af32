#include "job/pool_scheduler.h"

#include <algorithm>

#include "job/pool_messages.h"

namespace rankrun::job {

// ---- The queue ----

void PoolScheduler::enqueue(const ClientJob& owner, plan::SlotClaim claim) {
  // Fewer would drain the pool for each wide job: at 2, a mix of jobs keeps it 93% busy.
  constexpr int64_t kTurnsOfPatience = 8;
  WaitingJob job{owner, std::move(claim), ports_.now()};
  const IdSet all = IdSet::between(0, static_cast<HostId>(slots().size()));
  for (const plan::SlotRequest& request : job.claim.requests)
    job.hosts.add(request.hosts.empty() ? all : request.hosts.common(all));
  for (const HostId host : job.hosts.ids()) job.patience += kTurnsOfPatience * slots()[host];
  if (needs_hardware(job.claim)) ports_.find_hardware();
  waiting_.push_back(std::move(job));
  admit_waiting();
}

bool PoolScheduler::needs_hardware(const plan::SlotClaim& claim) const {
  return claim.needs_hardware() && !knows_hardware_ && ports_.find_hardware;
}

void PoolScheduler::hardware_found(const std::map<HostId, plan::SlotHardware>& hosts) {
  for (const auto& [host, hardware] : hosts) {
    if (slots().at(host) != 0) book_.describe(host, hardware);
  }
  knows_hardware_ = true;
  admit_waiting();
}

void PoolScheduler::admit_waiting() {
  SlotBook::Reserved reserved;
  bool is_full = book_.free_count() == 0;
  for (auto job = waiting_.begin(); job != waiting_.end();) {
    // A long queue costs next to nothing while no job of it can start.
    if (needs_hardware(job->claim) || (is_full && job->is_checked)) {
      ++job;
    } else if (try_admitting(job, reserved)) {
      job = waiting_.erase(job);
      is_full = book_.free_count() == 0;
      // It may have used up the patience of one that it has passed.
      for (auto passed = waiting_.begin(); passed != job && !is_full; ++passed)
        reserve_if_overdue(*passed, reserved);
    } else {
      reserve_if_overdue(*job, reserved);
      ++job;
    }
  }
}

void PoolScheduler::reserve_if_overdue(const WaitingJob& job, SlotBook::Reserved& reserved) const {
  if (job.patience > 0 || !job.is_checked || job.hosts.common(reserved.slots) == job.hosts) return;
  // One that lacks GPUs must not keep CPUs idle meanwhile.
  const bool lacks_gpus = job.claim.gpus_per_rank > 0 && !book_.has_gpus_for(job.claim);
  (lacks_gpus ? reserved.gpus : reserved.slots).add(job.hosts);
}

bool PoolScheduler::try_admitting(std::list<WaitingJob>::iterator job, const SlotBook::Reserved& reserved) {
  plan::SlotClaim& claim = job->claim;
  // A spawn cannot wait: its parent holds slots that the queue may be waiting for.
  const auto take = [&] { return claim.may_wait ? book_.take(claim, reserved) : book_.take(claim); };
  std::optional<SlotBook::Shares> shares = take();
  if (!shares && !job->is_checked && !book_.could_fit(claim)) {
    claim.shares_gpus = claim.may_share_gpus;
    if (!claim.shares_gpus || !book_.could_fit(claim)) {
      refuse(job->owner, explain_misfit(claim, book_));
      return true;
    }
    shares = take();
  }
  job->is_checked = true;
  if (shares) {
    admit(job, *shares);
  } else if (!claim.may_wait) {
    refuse(job->owner, {format("the pool has too few {} free ({})",
                               claim.gpus_per_rank > 0 ? "GPUs or slots" : "slots", book_.free_count())});
  }
  return shares || !claim.may_wait;
}

void PoolScheduler::admit(std::list<WaitingJob>::iterator job, const SlotBook::Shares& shares) {
  wire::PoolView::Job summary{job->claim.job, job->claim.command, rank_count(job->claim)};
  for (const plan::SlotShare& share : shares) {
    summary.hosts.add(share.host);
    summary.gpus += share.gpus.size();
    for (auto passed = waiting_.begin(); passed != job; ++passed) {
      if (passed->hosts.contains(share.host)) passed->patience -= static_cast<int64_t>(share.slots.size());
    }
  }
  last_key_ = last_key_ + 1 == kPoolsOwnJob ? wire::kTree + 1 : last_key_ + 1;
  keys_[job->owner] = last_key_;
  admitted_[last_key_] = {job->owner, shares, std::move(summary), ports_.now()};
  ports_.to_client(job->owner.first, {job->owner.second, wire::ClaimAnswer{.shares = shares}});
}

void PoolScheduler::refuse(const ClientJob& owner, Error reason) {
  ports_.to_client(owner.first, {owner.second, wire::ClaimAnswer{std::move(reason)}});
}

void PoolScheduler::explain_wait(const ClientJob& owner) {
  const auto job = std::ranges::find(waiting_, owner, &WaitingJob::owner);
  if (job == waiting_.end()) return;
  const auto ahead = static_cast<size_t>(std::distance(waiting_.begin(), job));
  const Error reason = needs_hardware(job->claim)
                           ? Error{"waiting for the pool's hosts to list their cores and GPUs"}
                           : explain_waiting(job->claim, book_, view(), ahead);
  ports_.to_client(owner.first, {owner.second, wire::WaitReason{reason}});
}

wire::PoolView PoolScheduler::view() const {
  wire::PoolView view;
  for (HostId host = 0; host < slots().size(); ++host)
    view.hosts.push_back(
        {slots()[host], book_.free_slots(host), book_.gpu_count(host), book_.free_gpu_count(host)});
  for (const auto& [key, job] : admitted_) {
    if (!job.shares.empty()) view.running.emplace_back(job.summary).elapsed = ports_.now() - job.since;
  }
  for (const WaitingJob& job : waiting_) {
    const uint32_t ranks = rank_count(job.claim);
    view.waiting.push_back({job.claim.job,
                            job.claim.command,
                            ranks,
                            uint64_t{ranks} * job.claim.gpus_per_rank,
                            {},
                            ports_.now() - job.since});
  }
  return view;
}

// ---- Clients ----

void PoolScheduler::from_client(ClientId client, wire::Envelope envelope) {
  const ClientJob owner(client, envelope.job);
  clients_.insert(client);
  if (auto* claim = std::get_if<plan::SlotClaim>(&envelope.message)) return enqueue(owner, std::move(*claim));
  if (std::holds_alternative<wire::WaitReason>(envelope.message)) return explain_wait(owner);
  const auto key = keys_.find(owner);
  if (std::holds_alternative<wire::Release>(envelope.message)) {
    if (key != keys_.end()) return abandon(key->second);
    if (waiting_.remove_if([&](const WaitingJob& job) { return job.owner == owner; }) > 0) admit_waiting();
  }
  if (key == keys_.end()) return;
  if (std::holds_alternative<wire::Start>(envelope.message)) {
    AdmittedJob& job = admitted_.at(key->second);
    for (const plan::SlotShare& share : job.shares) {
      if (book_.slots()[share.host] != 0) job.alive.add(share.host);
    }
  }
  ports_.to_tree({key->second, std::move(envelope.message)});
}

void PoolScheduler::client_gone(ClientId client) {
  clients_.erase(client);
  waiting_.remove_if([&](const WaitingJob& job) { return job.owner.first == client; });
  std::vector<wire::JobKey> its_jobs;
  for (auto key = keys_.lower_bound({client, 0}); key != keys_.end() && key->first.first == client; ++key)
    its_jobs.push_back(key->second);
  for (const wire::JobKey key : its_jobs) abandon(key);
  admit_waiting();
}

// ---- Jobs that have been admitted ----

void PoolScheduler::free_slots(AdmittedJob& job, const IdSet& hosts) {
  const auto freed = std::ranges::stable_partition(
      job.shares, [&](const plan::SlotShare& share) { return !hosts.contains(share.host); });
  if (freed.empty()) return;
  book_.give_back({freed.begin(), freed.end()});
  job.shares.erase(freed.begin(), freed.end());
  admit_waiting();
}

void PoolScheduler::abandon(wire::JobKey key) {
  AdmittedJob& job = admitted_.at(key);
  job.is_abandoned = true;
  keys_.erase(job.owner);
  if (!job.alive.empty()) ports_.to_tree({key, wire::End{true}});
  release_if_ended(key);
}

void PoolScheduler::release_if_ended(wire::JobKey key) {
  AdmittedJob& job = admitted_.at(key);
  if (!job.is_abandoned || !job.alive.empty()) return;
  ports_.to_tree({key, wire::Release{}});
  free_slots(job, job.summary.hosts);
  admitted_.erase(key);
}

void PoolScheduler::from_tree(wire::Envelope envelope) {
  if (const auto* lost = std::get_if<wire::HostLost>(&envelope.message)) lose(*lost);
  if (envelope.job == wire::kTree && std::holds_alternative<wire::Terminated>(envelope.message))
    tell_clients(envelope.message);
  const auto found = admitted_.find(envelope.job);
  if (found == admitted_.end()) return;
  AdmittedJob& job = found->second;
  const auto* ended = std::get_if<wire::Ended>(&envelope.message);
  const IdSet vacated = ended != nullptr ? ended->hosts : IdSet();
  job.alive.remove(vacated);
  if (!job.is_abandoned) ports_.to_client(job.owner.first, {job.owner.second, std::move(envelope.message)});
  // The job may yet wait long for its reader.
  if (!vacated.empty()) free_slots(job, vacated);
  release_if_ended(envelope.job);
}

void PoolScheduler::tell_clients(const wire::Message& news) {
  for (const ClientId client : clients_) ports_.to_client(client, {wire::kTree, news});
}

void PoolScheduler::lose(const wire::HostLost& lost) {
  const IdSet gone = lost.all();
  for (const HostId host : gone.ids()) book_.remove_host(host);
  std::vector<wire::JobKey> keys;
  for (auto& [key, job] : admitted_) {
    job.alive.remove(gone);
    keys.push_back(key);
  }
  // Even one that has no slots now may be between two attempts.
  wire::HostLost news = lost;
  news.takes_behind = true;
  tell_clients(news);
  for (WaitingJob& job : waiting_) job.is_checked = false;
  for (const wire::JobKey key : keys) release_if_ended(key);
  admit_waiting();
}

}  // namespace rankrun::job
