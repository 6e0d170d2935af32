#include "job/pool_messages.h"

#include <algorithm>

#include "base/format.h"

namespace rankrun::job {
namespace {

struct PoolTotals {
  size_t hosts = 0;
  size_t slots = 0;
  size_t free_slots = 0;
  size_t gpus = 0;
  size_t free_gpus = 0;
  uint32_t slots_per_rank = UINT32_MAX;  // where a rank takes fewest
};

PoolTotals totals_of(const plan::SlotClaim& claim, const SlotBook& book, const IdSet& hosts) {
  PoolTotals totals;
  for (const HostId host : hosts.ids()) {
    if (book.slots().at(host) == 0) continue;
    totals.free_slots += book.free_slots(host);
    ++totals.hosts;
    totals.slots += book.slots()[host];
    totals.gpus += book.gpu_count(host);
    totals.free_gpus += book.free_gpu_count(host);
    totals.slots_per_rank = std::min(totals.slots_per_rank, book.slots_per_rank(claim, host));
  }
  if (totals.hosts == 0) totals.slots_per_rank = claim.cpus_per_rank;
  return totals;
}

IdSet all_hosts(const SlotBook& book) { return IdSet::between(0, static_cast<HostId>(book.slots().size())); }

// Where it needs them, for a claim that the pool's `total` would do for. A rank needs `each`.
std::string need_text(const plan::SlotClaim& claim, size_t each, std::string_view noun, size_t total) {
  size_t most_on_one = 0;
  for (const plan::SlotRequest& request : claim.requests) {
    if (request.is_whole) most_on_one = std::max(most_on_one, request.ranks * each);
  }
  const size_t needed = rank_count(claim) * each;
  if (needed > total) return counted(needed, noun);
  if (most_on_one > 0) return format("up to {} on one host", counted(most_on_one, noun));
  return each > 1 ? format("{}, {} of them on one host for each rank", counted(needed, noun), each)
                  : format("{} on the hosts that it names", counted(needed, noun));
}

}  // namespace

uint32_t rank_count(const plan::SlotClaim& claim) {
  uint32_t count = 0;
  for (const plan::SlotRequest& request : claim.requests) count += request.ranks;
  return count;
}

Error explain_misfit(const plan::SlotClaim& claim, const SlotBook& book) {
  const PoolTotals totals = totals_of(claim, book, all_hosts(book));
  plan::SlotClaim without_gpus = claim;
  without_gpus.gpus_per_rank = 0;
  const bool lacks_gpus = book.could_fit(without_gpus);
  const std::string_view noun = lacks_gpus ? "GPU" : "slot";
  size_t total = lacks_gpus ? totals.gpus : totals.slots;
  const bool has_own_list = lacks_gpus && !claim.listed_gpus.empty();
  if (has_own_list) total = claim.listed_gpus.size() * totals.hosts;
  const std::string text = format(
      "the job can never fit: it needs {}, and {} has {} on {}",
      need_text(claim, lacks_gpus ? claim.gpus_per_rank : totals.slots_per_rank, noun, total),
      has_own_list ? "its device list" : "the pool", counted(total, noun), counted(totals.hosts, "host"));
  if (lacks_gpus && total == 0)
    return {text, "rankrun --dry-run --gpus-per-rank 1, outside the pool, shows what a host has."};
  if (lacks_gpus && claim.may_share_gpus) return {text, "Ask for fewer GPUs for each rank."};
  return {text, claim.may_oversubscribe ? "The pool has lost hosts that it needs."
                                        : "Ask for fewer ranks, or add --oversubscribe."};
}

Error explain_waiting(const plan::SlotClaim& claim, const SlotBook& book, const wire::PoolView& pool,
                      size_t ahead) {
  constexpr size_t kMaxJobsNamed = 3;
  IdSet usable;
  for (const plan::SlotRequest& request : claim.requests) usable.add(request.hosts);
  const PoolTotals totals = totals_of(claim, book, usable.common(all_hosts(book)));
  const bool is_confined = totals.hosts < totals_of(claim, book, all_hosts(book)).hosts;
  const size_t ranks = rank_count(claim);
  std::string wanted = counted(ranks * totals.slots_per_rank, "slot");
  std::string free = format("{} of {}", totals.free_slots, counted(totals.slots, "slot"));
  if (claim.gpus_per_rank > 0) {
    wanted += " and " + counted(ranks * claim.gpus_per_rank, "GPU");
    free += format(" and {} of {}", totals.free_gpus, counted(totals.gpus, "GPU"));
  }
  Error reason{format("waiting for {} in the pool, which has {} free{}", wanted, free,
                      is_confined ? " on the hosts that this job may use" : "")};
  if (ahead > 0) reason.message += format(", and {} ahead of this one", counted(ahead, "job"));
  std::vector<std::string> holders;
  for (const wire::PoolView::Job& job : pool.running) {
    if (holders.size() < kMaxJobsNamed)
      holders.push_back(format("{} ({})", job.id, printable(job.command, 40)));
  }
  if (holders.empty()) return reason;
  const size_t others = pool.running.size() - holders.size();
  reason.advice = format(
      "Running: {}{}.\nJobs that wait for each other, as in a pipeline, must fit in the pool together.",
      join(holders, ", "), others > 0 ? format(" and {} more", others) : "");
  return reason;
}

}  // namespace rankrun::job
