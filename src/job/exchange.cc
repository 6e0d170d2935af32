#include "job/exchange.h"

#include <algorithm>

#include "plan/launch_id.h"

namespace rankrun::job {
namespace {

size_t size_of(const plan::NamedValue& value) {
  constexpr size_t kEntryOverhead = 256;
  return value.name.size() + value.value.size() + kEntryOverhead;
}

}  // namespace

bool Exchange::receive(wire::JobKey key, const wire::Message& message) {
  using enum plan::Call::Kind;
  if (const auto* reply = std::get_if<wire::ModexReply>(&message);
      reply != nullptr && reply->to == kExchangeHost) {
    const auto waiting = fetches_.extract(reply->request_id);
    if (waiting) {
      answer(waiting.mapped().caller, reply->status == 0 ? plan::Return{.data = reply->data}
                                                         : plan::Return{.failure = "the rank has no data"});
    }
    return true;
  }
  const auto* call = std::get_if<plan::Call>(&message);
  if (call == nullptr || call->kind == kSpawn) return false;
  const Caller caller{key, call->from, call->request_id};
  if (call->kind == kPublish) publish(caller, *call);
  if (call->kind == kLookup) {
    const bool is_answered = look_up(caller, *call);
    if (!is_answered) lookups_.emplace_back(caller, *call);
  }
  if (call->kind == kGiveUp) give_up(caller);
  if (call->kind == kUnpublish) unpublish(caller, *call);
  if (call->kind == kCollective) join_collective(caller, *call);
  if (call->kind == kFetch) fetch(caller, *call);
  if (call->kind == kDescribe) describe(caller, *call);
  return true;
}

void Exchange::answer(const Caller& caller, plan::Return result) {
  result.to = caller.host;
  result.request_id = caller.request_id;
  send_(caller.key, std::move(result));
}

void Exchange::publish(const Caller& caller, const plan::Call& call) {
  size_t size = 0;
  for (const plan::NamedValue& value : call.values) size += size_of(value);
  if (published_bytes_ + size > kMaxPublishedBytes) {
    refuse(caller, format("published names exceed the limit of {} MiB", kMaxPublishedBytes >> 20));
  } else if (std::ranges::any_of(
                 call.values, [&](const plan::NamedValue& value) { return names_.contains(value.name); })) {
    refuse(caller, "the name is already published");
  } else {
    for (const plan::NamedValue& value : call.values) {
      if (names_.contains(value.name)) continue;  // it is twice in this call
      names_[value.name] = {value, caller.key, call.read_once};
      published_bytes_ += size_of(value);
    }
    answer(caller, {});
    lookups_.remove_if([&](const auto& waiting) { return look_up(waiting.first, waiting.second); });
  }
}

// Returns whether it has been answered.
bool Exchange::look_up(const Caller& caller, const plan::Call& call) {
  plan::Return result;
  for (const plan::NamedValue& wanted : call.values) {
    if (const auto found = names_.find(wanted.name); found != names_.end())
      result.values.push_back(found->second.value);
  }
  if (call.waits && result.values.size() < call.values.size()) return false;
  for (const plan::NamedValue& value : result.values) {
    const auto found = names_.find(value.name);
    if (found == names_.end() || !found->second.read_once) continue;
    published_bytes_ -= size_of(value);
    names_.erase(found);
  }
  if (result.values.empty()) result.failure = "the name is not published";
  answer(caller, std::move(result));
  return true;
}

void Exchange::give_up(const Caller& caller) {
  const auto time_out = [&](std::string reason) {
    answer(caller, {.failure = std::move(reason), .has_timed_out = true});
  };
  const size_t lookups = lookups_.remove_if([&](const auto& waiting) { return waiting.first == caller; });
  if (lookups > 0) time_out("the name was not published in time");
  const size_t fetches =
      std::erase_if(fetches_, [&](const auto& entry) { return entry.second.caller == caller; });
  if (fetches > 0) time_out("the rank did not commit its data in time");
  const bool has_left = leave_collective(caller);
  if (has_left) time_out("the other members did not come in time");
}

// Returns whether the caller was in one. The others then wait for its next call.
bool Exchange::leave_collective(const Caller& caller) {
  for (auto entry = collectives_.begin(); entry != collectives_.end(); ++entry) {
    Collective& collective = entry->second;
    const size_t removed =
        std::erase_if(collective.callers, [&](const auto& each) { return each.first == caller; });
    if (removed == 0) continue;
    collective.awaited[launch_of(caller.key)].add(caller.host);
    if (collective.callers.empty()) collectives_.erase(entry);
    return true;
  }
  return false;
}

size_t Exchange::forget(const std::function<bool(const Published&)>& is_unwanted) {
  return std::erase_if(names_, [&](const auto& entry) {
    if (!is_unwanted(entry.second)) return false;
    published_bytes_ -= size_of(entry.second.value);
    return true;
  });
}

void Exchange::unpublish(const Caller& caller, const plan::Call& call) {
  const size_t count = forget([&](const Published& entry) {
    if (entry.key != caller.key) return false;
    if (call.values.empty()) return entry.value.publisher.ranks.contains(call.rank);
    return std::ranges::find(call.values, entry.value.name, &plan::NamedValue::name) != call.values.end();
  });
  answer(caller, count > 0 || call.values.empty()
                     ? plan::Return{}
                     : plan::Return{.failure = "this job has not published the name"});
}

Result<IdSet> Exchange::hosts_of(const plan::Member& member) const {
  const auto job = jobs_.find(member.job);
  if (job == jobs_.end())
    return fail(format("job {} has ended, or is not in the same launch or pool", printable(member.job)));
  const plan::Layout& layout = job->second.spec->layout;
  IdSet ranks = member.ranks.empty() ? IdSet::between(0, layout.size()) : member.ranks;
  if (ranks.ranges().back().end > layout.size()) return fail(format("job {} has no such rank", member.job));
  ranks.remove(job->second.dead);
  return layout.hosts_of(ranks);
}

Result<Exchange::ServersByLaunch> Exchange::servers_of(const std::vector<plan::Member>& members) const {
  ServersByLaunch servers;
  for (const plan::Member& member : members) {
    RANKRUN_ASSIGN(const IdSet hosts, hosts_of(member));
    servers[plan::launch_of(member.job)].add(hosts);
  }
  return servers;
}

std::string Exchange::launch_of(wire::JobKey key) const {
  const auto job = std::ranges::find_if(jobs_, [&](const auto& entry) { return entry.second.key == key; });
  return job == jobs_.end() ? "" : plan::launch_of(job->first);
}

void Exchange::join_collective(const Caller& caller, const plan::Call& call) {
  const auto servers = servers_of(call.members);
  if (!servers) {
    refuse(caller, servers.error().message);
    return;
  }
  const auto entry = collectives_.try_emplace({call.label, call.members}, Collective{*servers}).first;
  Collective& collective = entry->second;
  collective.awaited[launch_of(caller.key)].remove(caller.host);
  collective.callers.emplace_back(caller, call.data);
  complete_if_all_came(entry->first);
}

void Exchange::complete_if_all_came(const CollectiveId& id) {
  const auto is_empty = [](const auto& launch) { return launch.second.empty(); };
  if (!std::ranges::all_of(collectives_.at(id).awaited, is_empty)) return;
  const auto entry = collectives_.extract(id);
  const std::vector<plan::Member>& members = entry.key().second;
  plan::Return result{.collective = ++last_number_};
  for (const auto& [each, data] : entry.mapped().callers) result.data += data;
  if (members.size() > 1) {
    for (const plan::Member& member : members) result.jobs.push_back(description_of(member.job));
  }
  for (const auto& [each, data] : entry.mapped().callers) answer(each, result);
}

void Exchange::note_deaths(const wire::RanksDied& deaths) {
  const auto job = jobs_.find(deaths.job);
  if (job == jobs_.end()) return;
  job->second.dead.add(deaths.ranks);
  std::vector<CollectiveId> open;
  for (auto& [id, collective] : collectives_) {
    ServersByLaunch living = servers_of(id.second).value_or(ServersByLaunch());
    for (auto& [launch, hosts] : collective.awaited) hosts = hosts.common(living[launch]);
    open.push_back(id);
  }
  for (const CollectiveId& id : open) complete_if_all_came(id);
  std::erase_if(fetches_, [&](const auto& entry) {
    const bool is_in_vain =
        entry.second.target == job->second.key && deaths.ranks.contains(entry.second.rank);
    if (is_in_vain) refuse(entry.second.caller, "the rank has died");
    return is_in_vain;
  });
}

plan::JobSpec Exchange::description_of(const std::string& job) const {
  plan::JobSpec spec = *jobs_.at(job).spec;
  spec.inherited = {};
  return spec;
}

void Exchange::describe(const Caller& caller, const plan::Call& call) {
  const auto hosts = call.members.size() == 1 ? hosts_of(call.members[0]) : fail("no one job is named");
  if (!hosts) {
    refuse(caller, hosts.error().message);
    return;
  }
  answer(caller, {.jobs = {description_of(call.members[0].job)}});
}

void Exchange::fetch(const Caller& caller, const plan::Call& call) {
  const auto hosts = call.members.size() == 1 && call.members[0].ranks.size() == 1
                         ? hosts_of(call.members[0])
                         : fail("no one rank is named");
  if (!hosts || hosts->empty()) {
    refuse(caller, hosts ? "the rank has died" : hosts.error().message);
    return;
  }
  const wire::JobKey target = jobs_.at(call.members[0].job).key;
  fetches_[++last_number_] = {caller, target, call.members[0].ranks.first()};
  send_(target,
        wire::ModexRequest{hosts->first(), kExchangeHost, last_number_, call.members[0].ranks.first()});
}

void Exchange::remove_job(wire::JobKey key) {
  std::erase_if(jobs_, [&](const auto& entry) { return entry.second.key == key; });
  forget([&](const Published& entry) { return entry.key == key; });
  lookups_.remove_if([&](const auto& waiting) { return waiting.first.key == key; });
  std::erase_if(collectives_, [&](const auto& entry) {
    const auto servers = servers_of(entry.first.second);
    if (servers) return false;
    for (const auto& [caller, data] : entry.second.callers) refuse(caller, servers.error().message);
    return true;
  });
  std::erase_if(fetches_, [&](const auto& entry) {
    if (entry.second.target == key) refuse(entry.second.caller, "the rank's job has ended");
    return entry.second.target == key;
  });
}

}  // namespace rankrun::job
