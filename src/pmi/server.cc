// What both PMI versions share.
#include "pmi/server.h"

#include "base/text.h"

namespace rankrun::pmi {

namespace {

constexpr std::string_view kTopologyKey = "PMI_hwloc_xmlfile";
constexpr std::string_view kDeadRanksKey = "PMI_dead_processes";

bool is_get(const Request& request) {
  return request.command() == "get" || request.command() == "kvs-get" ||
         request.command() == "info-getjobattr";
}

}  // namespace

Server::Server(const plan::JobSpec& spec, HostId host, Listener& listener)
    : spec_(spec),
      listener_(listener),
      node_(spec.layout.node_of(host)),
      local_ranks_(spec.layout.ranks_on(host)),
      awaited_in_fence_(local_ranks_) {
  for (const Rank rank : local_ranks_.ids()) clients_[rank].rank = rank;
  for (const plan::VariableEdit& key : spec.preset_keys) store_.put_here(key.name, key.value.value_or(""));
  // Without the key, libraries exchange host names instead; with a value too long, they overflow.
  if (const std::string mapping = spec.layout.process_mapping(); mapping.size() < kAdvertisedValueSize) {
    store_.put_here("PMI_process_mapping", mapping);
  }
  if (spec.tolerance == plan::Tolerance::kHydra) store_.put_here(kDeadRanksKey, "");
  store_.put_here("universeSize", std::to_string(spec.pmi_universe()));
}

Result<> Server::receive(Rank rank, std::string_view bytes) {
  Client& client = clients_.at(rank);
  if (client.unparsed.empty() && !client.speaks_pmi2 && answer_plain_get(rank, bytes)) return {};
  if (!client.unparsed.empty()) bytes = client.unparsed.append(bytes);
  while (!bytes.empty()) {
    const std::string_view before = bytes;
    RANKRUN_ASSIGN(const auto request,
                   client.speaks_pmi2 ? take_pmi2_request(bytes) : take_pmi1_request(bytes));
    if (!request) break;
    if (!knows_topology_ && is_get(*request) && request->find("key") == kTopologyKey) {
      client.awaited_topology = *request;
      listener_.find_topology();
      continue;
    }
    const std::string_view message = before.substr(0, before.size() - bytes.size());
    if (!client.speaks_pmi2) {
      RANKRUN_TRY(serve_pmi1(client, *request));
    } else if (request->command() == "spawn") {
      RANKRUN_TRY(serve_pmi2_spawn(client, *request, message));
    } else {
      RANKRUN_TRY(serve_pmi2(client, *request));
    }
  }
  client.unparsed = std::string(bytes);
  return {};
}

void Server::restart(Rank rank) {
  Client& client = clients_.at(rank);
  client.speaks_pmi2 = false;
  client.unparsed.clear();
}

size_t Server::cost_of(std::string_view key, std::string_view value) {
  constexpr size_t kEntryOverhead = 64;
  return key.size() + value.size() + kEntryOverhead;
}

Result<> Server::charge(Client& client, size_t cost) {
  client.bytes_stored += cost;
  if (client.bytes_stored <= kMaxPutPerRank) return {};
  return fail(format("its PMI keys and values exceed the limit of {} MiB for a rank", kMaxPutPerRank >> 20));
}

void Server::refund(Client& client, size_t cost) {
  client.bytes_stored -= std::min(cost, client.bytes_stored);
}

Result<> Server::charge_for_put(Client& client, const Store& store, std::string_view key,
                                std::string_view value) {
  if (const auto replaced = store.get(key)) refund(client, cost_of(key, *replaced));
  return charge(client, cost_of(key, value));
}

Result<> Server::put(Client& client, const Request& request) {
  RANKRUN_ASSIGN(const auto key, request.require("key"));
  RANKRUN_ASSIGN(const auto value, request.require("value"));
  RANKRUN_TRY(charge_for_put(client, store_, key, value));
  store_.put(key, value);
  return {};
}

std::optional<std::string_view> Server::get(const Client& client, std::string_view key) {
  if (key == "PMI_process_mapping") listener_.asked_for_layout(client.rank);
  has_recent_mpich_ |= key == "PMI_mpi_memory_alloc_kinds";
  return store_.get(key);
}

Result<> Server::enter_fence(Client& client, std::string reply) {
  if (client.fence_reply) return fail("it entered a PMI barrier while it was waiting in one");
  client.fence_reply = std::move(reply);
  listener_.entered_fence(client.rank);
  awaited_in_fence_.remove(client.rank);
  fill_fence_if_all_came();
  return {};
}

void Server::fill_fence_if_all_came() {
  if (!awaited_in_fence_.empty()) return;
  has_filled_a_fence_ = true;
  listener_.fence_filled(store_.take_news());
}

void Server::note_deaths(const IdSet& ranks) {
  dead_.add(ranks);
  // MPICH reads ranges too, which keep a long list within the size of a value.
  const std::string listed = dead_.listed();
  store_.put_here(kDeadRanksKey, listed.size() < kAdvertisedValueSize ? listed : dead_.text());
  if (awaited_in_fence_.overlaps(ranks)) {
    awaited_in_fence_.remove(ranks);
    fill_fence_if_all_came();
  }
  for (auto& [barrier, open] : group_barriers_) {
    if (!open.missing.overlaps(ranks)) continue;
    open.missing.remove(ranks);
    if (open.missing.empty()) listener_.group_barrier_filled(barrier, store_.news());
  }
}

void Server::complete_fence(std::string_view data) {
  store_.merge(data);
  awaited_in_fence_ = local_ranks_;
  awaited_in_fence_.remove(dead_);
  for (auto& [rank, client] : clients_) {
    const auto reply = std::exchange(client.fence_reply, std::nullopt);
    if (reply) listener_.reply(rank, *reply);
  }
}

void Server::topology_found(const std::string& path) {
  knows_topology_ = true;
  // PMI-1 has no way to write a space that all clients read.
  if (words(path).size() == 1 && path.size() < kAdvertisedValueSize) store_.put_here(kTopologyKey, path);
  for (auto& [rank, client] : clients_) {
    const std::optional<Request> request = std::exchange(client.awaited_topology, std::nullopt);
    // A get that has its key cannot fail.
    if (request)
      std::ignore = client.speaks_pmi2 ? serve_pmi2(client, *request) : serve_pmi1(client, *request);
  }
}

Result<> Server::abort(const Client& client, const Request& request) {
  std::optional<int> code;
  if (const auto text = request.find("exitcode")) {
    code = parse_integer<int>(*text);
    if (!code)
      return fail(format("a PMI message is malformed: abort has the exit code {}", in_quotes(*text)));
  }
  std::string_view message;
  for (const std::string_view name : {"message", "msg", "error_msg"})
    message = request.find(name).value_or(message);
  listener_.aborted(client.rank, code, message);
  return {};
}

}  // namespace rankrun::pmi
