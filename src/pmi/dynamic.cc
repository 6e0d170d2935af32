// The PMI commands that reach beyond the job, or to a part of it: spawn, names and group barriers.
#include "base/text.h"
#include "pmi/server.h"

namespace rankrun::pmi {
namespace {

constexpr size_t kMaxSpawnBlocks = 1024;

constexpr std::string_view kPmi2ProgramField = "subcmd=";

// What each version calls the fields of a spawn. Those that are numbered are given without the number.
struct SpawnFields {
  std::string_view program, count, argument;
  size_t first_argument;
  std::string_view info_key, info_value, preset_key, preset_value;
};
constexpr SpawnFields kPmi1Spawn{"execname",  "nprocs",    "arg",         1,
                                 "info_key_", "info_val_", "preput_key_", "preput_val_"};
constexpr SpawnFields kPmi2Spawn{"subcmd", "maxprocs", "argv", 0, "infokey", "infoval", "ppkey", "ppval"};

std::vector<plan::NamedValue> numbered_pairs(const Request& request, std::string_view key,
                                             std::string_view value) {
  std::vector<plan::NamedValue> pairs;
  while (const auto name = request.find(format("{}{}", key, pairs.size()))) {
    const std::string_view text = request.find(format("{}{}", value, pairs.size())).value_or("");
    pairs.push_back({std::string(*name), std::string(text)});
  }
  return pairs;
}

Result<> add_program(plan::Call& spawn, const Request& request, const SpawnFields& fields) {
  if (spawn.programs.size() == kMaxSpawnBlocks)
    return fail(format("a PMI spawn names more than the limit of {} programs", kMaxSpawnBlocks));
  plan::SpawnedProgram& spawned = spawn.programs.emplace_back();
  plan::Program& program = spawned.program;
  RANKRUN_ASSIGN(program.arguments.emplace_back(), request.require(fields.program));
  size_t number = fields.first_argument;
  while (const auto argument = request.find(format("{}{}", fields.argument, number++)))
    program.arguments.emplace_back(*argument);
  RANKRUN_ASSIGN(const auto count, request.require(fields.count));
  program.rank_count = parse_integer<uint32_t>(count).value_or(0);
  for (const plan::NamedValue& info : numbered_pairs(request, fields.info_key, fields.info_value)) {
    if (info.name == "wdir") program.directory = info.value;
    if (info.name == "host" || info.name == "hosts") spawned.hosts = info.value;
    if (info.name == "path") spawned.path = info.value;
    if (info.name == "hostfile") spawned.host_file = info.value;
    if (info.name == "add-host") spawned.added_hosts = info.value;
    if (info.name == "add-hostfile") spawned.added_host_file = info.value;
  }
  return {};
}

// The programs of a PMI-2 spawn repeat the same fields, so each is made a message of its own.
std::vector<std::string> pmi2_programs(std::string_view message) {
  std::vector<std::string> bodies;
  for (size_t start = 0, end = 0; start < message.size(); start = end) {
    end = message.find(';', start);
    while (end < message.size() && message.substr(end, 2) == ";;") end = message.find(';', end + 2);
    end = std::min(end, message.size()) + 1;
    const std::string_view field = message.substr(start, end - start);
    if (field.starts_with(kPmi2ProgramField)) bodies.emplace_back("cmd=spawn;");
    if (!bodies.empty()) bodies.back() += field;
  }
  for (std::string& body : bodies) body = format("{:<6}{}", body.size(), body);
  return bodies;
}

std::string pmi2_outcome(const Request& request, const plan::Return& result, Fields on_success) {
  return result.failure ? pmi2_response(request, {{"rc", "-1"}, {"errmsg", printable(*result.failure)}})
                        : pmi2_response(request, on_success);
}

std::string outcome_fields(const plan::Return& result) {
  return result.failure ? "rc=-1 msg=" + join(words(*result.failure), "_") : "rc=0 msg=success";
}

}  // namespace

// Each program comes as a block of its own, and only the last is answered.
Result<> Server::serve_spawn(Client& client, const Request& request) {
  plan::Call& spawn = client.spawn;
  RANKRUN_TRY(add_program(spawn, request, kPmi1Spawn));
  // Some clients repeat these in every block, and some give them only in the first.
  if (spawn.values.empty())
    spawn.values = numbered_pairs(request, kPmi1Spawn.preset_key, kPmi1Spawn.preset_value);
  if (request.find("spawnssofar") != request.find("totspawns")) return {};
  spawn.kind = plan::Call::Kind::kSpawn;
  spawn.rank = client.rank;
  listener_.call(std::exchange(spawn, {}), [this, rank = client.rank](const plan::Return& result) {
    listener_.reply(rank, format("cmd=spawn_result {}\n", outcome_fields(result)));
  });
  return {};
}

Result<> Server::serve_pmi2_spawn(Client& client, const Request& request, std::string_view message) {
  plan::Call spawn{.kind = plan::Call::Kind::kSpawn,
                   .rank = client.rank,
                   .values = numbered_pairs(request, kPmi2Spawn.preset_key, kPmi2Spawn.preset_value)};
  for (std::string_view part : pmi2_programs(message)) {
    RANKRUN_ASSIGN(const auto fields, take_pmi2_request(part));
    RANKRUN_TRY(add_program(spawn, fields.value_or(request), kPmi2Spawn));
  }
  listener_.call(std::move(spawn), [this, request, rank = client.rank](const plan::Return& result) {
    listener_.reply(rank, pmi2_outcome(request, result, {{"rc", "0"}, {"jobid", "rankrun-" + result.job}}));
  });
  return {};
}

Result<> Server::call_about_name(Client& client, std::string_view verb, std::string_view name,
                                 std::string_view port, plan::OnReturn done) {
  using enum plan::Call::Kind;
  // A published name is kept at the root, which has a limit of its own.
  const size_t cost = cost_of(name, port);
  RANKRUN_TRY(charge(client, cost));
  auto on_return = [&client, cost, done = std::move(done)](const plan::Return& result) {
    refund(client, cost);
    done(result);
  };
  listener_.call({.kind = verb == "publish"  ? kPublish
                          : verb == "lookup" ? kLookup
                                             : kUnpublish,
                  .rank = client.rank,
                  .values = {{std::string(name), std::string(port), 0, {spec_.id, IdSet::of(client.rank)}}}},
                 std::move(on_return));
  return {};
}

Result<> Server::serve_name(Client& client, const Request& request) {
  const std::string verb(request.command().substr(0, request.command().find('_')));
  RANKRUN_ASSIGN(const auto service, request.require("service"));
  const auto done = [this, verb, rank = client.rank](plan::Return result) {
    if (!result.values.empty() && result.values[0].value.find('\n') != std::string::npos)
      result = {.failure = "its value has a newline, which PMI-1 cannot send"};
    const std::string found = result.values.empty() ? "" : format("port={} ", result.values[0].value);
    listener_.reply(rank, format("cmd={}_result {}{}\n", verb, found, outcome_fields(result)));
  };
  return call_about_name(client, verb, service, request.find("port").value_or(""), done);
}

Result<> Server::serve_pmi2_name(Client& client, const Request& request) {
  const std::string_view verb = request.command().substr(request.command().find('-') + 1);
  RANKRUN_ASSIGN(const auto name, request.require("name"));
  const auto done = [this, request, rank = client.rank](const plan::Return& result) {
    if (result.values.empty()) {
      listener_.reply(rank, pmi2_outcome(request, result, {{"rc", "0"}}));
      return;
    }
    // MPICH's client reads the one field, and Slurm's the other.
    const std::string& port = result.values[0].value;
    listener_.reply(rank, pmi2_response(request, {{"rc", "0"}, {"port", port}, {"value", port}}));
  };
  return call_about_name(client, verb, name, request.find("port").value_or(""), done);
}

Error explain_partial_session(Rank absent) {
  return {
      format("its session's communicator cannot be made, because rank {} has made none, and this build of "
             "MPICH needs every rank for the first",
             absent),
      "Let every rank make a communicator, if only of mpi://SELF, or build MPICH with group barriers "
      "(CPPFLAGS=-DHAVE_PMI_BARRIER_GROUP=1)."};
}

bool Server::is_mpich_waiting_with_nothing_put() const {
  return has_recent_mpich_ && !has_offered_groups_ && awaited_in_fence_ != local_ranks_ &&
         !has_filled_a_fence_ && !store_.has_news();
}

// If all of a host's ranks are left out, their last barrier meets the others' first, and their address is
// missing after it.
Result<> Server::check_not_left_out(std::string_view key) const {
  constexpr std::string_view kFirstAddress = "-allgather-1-";
  if (!has_recent_mpich_ || !key.starts_with(kFirstAddress) || store_.get(key)) return {};
  const auto absent = parse_integer<Rank>(key.substr(kFirstAddress.size()));
  return absent ? fail(explain_partial_session(*absent)) : Result<>();
}

// PMI 1.2: "group=WORLD:TAG", "group=NODE:TAG" or "group=0,2,5:TAG".
Result<> Server::serve_barrier(Client& client, const Request& request) {
  const std::string_view group = request.find("group").value_or("WORLD");
  const std::string_view who = group.substr(0, group.find(':'));
  const std::string tag(group.substr(std::min(who.size() + 1, group.size())));
  const std::string reply =
      tag.empty() ? "cmd=barrier_out rc=0\n" : format("cmd=barrier_out rc=0 tag={}\n", tag);
  if (who == "WORLD" && (tag.empty() || tag == "0")) return enter_fence(client, reply);

  const IdSet everyone = IdSet::between(0, spec_.layout.size());
  const auto ranks = who == "WORLD" ? everyone : who == "NODE" ? local_ranks_ : IdSet::from_text(who);
  if (!ranks || !ranks->contains(client.rank) || ranks->common(everyone) != *ranks) {
    return fail(format("a PMI message is malformed: its barrier has the group {}", in_quotes(group)));
  }
  return enter_group_barrier(client, {"tag " + tag, *ranks}, reply);
}

size_t Server::cost_of(const GroupBarrier& barrier) {
  return cost_of(barrier.label, {}) + barrier.ranks.ranges().size() * sizeof(IdSet::Range);
}

Result<> Server::enter_group_barrier(Client& client, const GroupBarrier& barrier, std::string reply) {
  RANKRUN_TRY(charge(client, cost_of(barrier)));
  const auto [entry, is_new] = group_barriers_.try_emplace(barrier);
  OpenGroupBarrier& open = entry->second;
  if (is_new) {
    open = {++last_barrier_number_, barrier.ranks.common(local_ranks_), std::move(reply)};
    open.missing.remove(dead_);
  }
  if (!open.missing.contains(client.rank)) return fail("it entered a PMI barrier while it was waiting in it");
  open.missing.remove(client.rank);
  listener_.entered_group_barrier(client.rank, open.number, barrier.ranks);
  // The news stay news, for the hosts outside the group.
  if (open.missing.empty()) listener_.group_barrier_filled(barrier, store_.news());
  return {};
}

void Server::complete_group_barrier(const GroupBarrier& barrier, std::string_view data) {
  if (barrier.label == kRingLabel) {
    complete_ring(data);
    return;
  }
  const auto open = group_barriers_.extract(barrier);
  if (!open) return;
  store_.merge(data);
  for (const Rank rank : barrier.ranks.common(local_ranks_).ids()) {
    refund(clients_.at(rank), cost_of(barrier));
    listener_.left_group_barrier(rank, open.mapped().number);
    listener_.reply(rank, open.mapped().reply);
  }
}

}  // namespace rankrun::pmi
