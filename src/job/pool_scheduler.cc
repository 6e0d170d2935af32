#include "job/pool_scheduler.h"

#include <algorithm>
#include <numeric>
#include <set>
#include <utility>

namespace rankrun::job {
namespace {

Error never_fits(const plan::SlotClaim& claim, const std::vector<uint32_t>& slots) {
  const size_t total = std::accumulate(slots.begin(), slots.end(), size_t{0});
  size_t needed = 0;
  size_t most_on_one = 0;
  for (const plan::SlotRequest& request : claim.requests) {
    const size_t requested = size_t{request.ranks} * claim.slots_per_rank;
    needed += requested;
    if (request.is_whole) most_on_one = std::max(most_on_one, requested);
  }
  const std::string need = needed > total ? counted(needed, "slot")
                           : most_on_one > 0
                               ? format("up to {} on one host", counted(most_on_one, "slot"))
                               : format("{} on the hosts that it names", counted(needed, "slot"));
  const auto hosts = static_cast<size_t>(std::ranges::count_if(slots, [](uint32_t n) { return n > 0; }));
  return {format("the job can never fit: it needs {}, and the pool has {} on {}", need,
                 counted(total, "slot"), counted(hosts, "host")),
          claim.may_oversubscribe ? "The pool has lost hosts that it needs."
                                  : "Ask for fewer ranks, or add --oversubscribe."};
}

}  // namespace

// Returns whether the claim has been answered, either way.
bool PoolScheduler::try_admitting(const ClientJob& owner, const plan::SlotClaim& claim) {
  wire::ClaimAnswer answer;
  const auto shares = book_.take(claim);
  if (shares) {
    answer.shares = *shares;
    ++last_key_;
    if (last_key_ == wire::kTree) ++last_key_;
    keys_[owner] = last_key_;
    admitted_[last_key_] = {owner, *shares};
  } else if (!book_.could_fit(claim)) {
    answer.refusal = never_fits(claim, book_.slots());
  } else if (!claim.may_wait) {
    answer.refusal = Error{format("the pool has too few slots free ({})", book_.free_count())};
  } else {
    return false;
  }
  ports_.to_client(owner.first, {owner.second, std::move(answer)});
  return true;
}

void PoolScheduler::admit_waiting() {
  while (!waiting_.empty()) {
    const auto& [owner, claim] = waiting_.front();
    const bool is_answered = try_admitting(owner, claim);
    if (!is_answered) return;
    waiting_.pop_front();
  }
}

void PoolScheduler::from_client(ClientId client, wire::Envelope envelope) {
  const ClientJob owner(client, envelope.job);
  if (const auto* claim = std::get_if<plan::SlotClaim>(&envelope.message)) {
    clients_.insert(client);
    // A spawn cannot wait: its parent holds slots that the queue may be waiting for.
    const bool queues = claim->may_wait && !waiting_.empty() && book_.could_fit(*claim);
    const bool is_answered = !queues && try_admitting(owner, *claim);
    if (!is_answered) waiting_.emplace_back(owner, *claim);
    return;
  }
  const auto key = keys_.find(owner);
  if (key == keys_.end()) return;
  if (std::holds_alternative<wire::Release>(envelope.message)) {
    abandon(key->second);
    return;
  }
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
  std::erase_if(waiting_, [&](const auto& entry) { return entry.first.first == client; });
  std::vector<wire::JobKey> its_jobs;
  for (auto key = keys_.lower_bound({client, 0}); key != keys_.end() && key->first.first == client; ++key)
    its_jobs.push_back(key->second);
  for (const wire::JobKey key : its_jobs) abandon(key);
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
  const AdmittedJob& job = admitted_.at(key);
  if (!job.is_abandoned || !job.alive.empty()) return;
  ports_.to_tree({key, wire::Release{}});
  book_.give_back(job.shares);
  admitted_.erase(key);
  admit_waiting();
}

void PoolScheduler::from_tree(wire::Envelope envelope) {
  if (const auto* lost = std::get_if<wire::HostLost>(&envelope.message)) lose(*lost);
  const auto found = admitted_.find(envelope.job);
  if (found == admitted_.end()) return;
  AdmittedJob& job = found->second;
  if (const auto* ended = std::get_if<wire::Ended>(&envelope.message)) job.alive.remove(ended->hosts);
  if (!job.is_abandoned) ports_.to_client(job.owner.first, {job.owner.second, std::move(envelope.message)});
  release_if_ended(envelope.job);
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
  for (const ClientId client : clients_) ports_.to_client(client, {wire::kTree, news});
  for (const wire::JobKey key : keys) release_if_ended(key);
  // Those that can no longer fit are refused at once, wherever they are in the queue.
  for (auto& [owner, claim] : std::exchange(waiting_, {})) {
    if (book_.could_fit(claim)) {
      waiting_.emplace_back(owner, std::move(claim));
    } else {
      try_admitting(owner, claim);
    }
  }
  admit_waiting();
}

}  // namespace rankrun::job
