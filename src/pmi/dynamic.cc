// The PMI-1 commands that reach beyond the job, or to a part of it: spawn, names and group barriers.
#include "base/text.h"
#include "pmi/server.h"

namespace rankrun::pmi {
namespace {

constexpr size_t kMostSpawnBlocks = 1024;

// The pairs PREFIX_key_N and PREFIX_val_N.
std::vector<plan::NamedValue> numbered_pairs(const Request& request, std::string_view prefix) {
  std::vector<plan::NamedValue> pairs;
  while (const auto name = request.find(format("{}_key_{}", prefix, pairs.size()))) {
    const std::string_view value = request.find(format("{}_val_{}", prefix, pairs.size())).value_or("");
    pairs.push_back({std::string(*name), std::string(value)});
  }
  return pairs;
}

Result<plan::SpawnedProgram> spawned_program(const Request& request) {
  plan::SpawnedProgram spawned;
  plan::Program& program = spawned.program;
  RANKRUN_ASSIGN(program.arguments.emplace_back(), request.require("execname"));
  while (const auto argument = request.find(format("arg{}", program.arguments.size())))
    program.arguments.emplace_back(*argument);
  RANKRUN_ASSIGN(const auto count, request.require("nprocs"));
  program.rank_count = parse_integer<uint32_t>(count).value_or(0);
  for (const plan::NamedValue& info : numbered_pairs(request, "info")) {
    if (info.name == "wdir") program.directory = info.value;
    if (info.name == "host" || info.name == "hosts") spawned.hosts = info.value;
    if (info.name == "path") spawned.path = info.value;
  }
  return spawned;
}

std::string outcome_fields(const plan::Return& result) {
  return result.failure ? "rc=-1 msg=" + join(words(*result.failure), "_") : "rc=0 msg=success";
}

}  // namespace

// Each program comes as a block of its own, and only the last is answered.
Result<> Server::serve_spawn(Client& client, const Request& request) {
  plan::Call& spawn = client.spawn;
  RANKRUN_ASSIGN(spawn.programs.emplace_back(), spawned_program(request));
  // Some clients repeat these in every block, and some give them only in the first.
  if (spawn.values.empty()) spawn.values = numbered_pairs(request, "preput");
  if (spawn.programs.size() > kMostSpawnBlocks)
    return fail(format("a PMI spawn names more than the limit of {} programs", kMostSpawnBlocks));
  if (request.find("spawnssofar") != request.find("totspawns")) return {};
  spawn.kind = plan::Call::Kind::kSpawn;
  spawn.rank = client.rank;
  listener_.call(std::exchange(spawn, {}), [this, rank = client.rank](const plan::Return& result) {
    listener_.reply(rank, format("cmd=spawn_result {}\n", outcome_fields(result)));
  });
  return {};
}

Result<> Server::serve_name(Client& client, const Request& request) {
  using enum plan::Call::Kind;
  const std::string verb(request.command().substr(0, request.command().find('_')));
  RANKRUN_ASSIGN(const auto service, request.require("service"));
  const std::string_view port = request.find("port").value_or("");
  RANKRUN_TRY(charge(client, service, port));
  listener_.call(
      {.kind = verb == "publish"  ? kPublish
               : verb == "lookup" ? kLookup
                                  : kUnpublish,
       .rank = client.rank,
       .values = {{std::string(service), std::string(port), 0, {spec_.id, IdSet::of(client.rank)}}}},
      [this, verb, rank = client.rank](const plan::Return& result) {
        const std::string found = result.values.empty() ? "" : format("port={} ", result.values[0].value);
        listener_.reply(rank, format("cmd={}_result {}{}\n", verb, found, outcome_fields(result)));
      });
  return {};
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
  RANKRUN_TRY(charge(client, group, {}));
  listener_.waits(client.rank, true);
  const auto barrier = group_barriers_.try_emplace({tag, *ranks}, ranks->common(local_ranks_)).first;
  barrier->second.remove(client.rank);
  if (!barrier->second.empty()) return {};
  group_barriers_.erase(barrier);
  // The news stay news, for the hosts outside the group.
  listener_.call({.kind = plan::Call::Kind::kMeet,
                  .rank = client.rank,
                  .members = {{spec_.id, *ranks}},
                  .label = "barrier " + tag,
                  .data = store_.news()},
                 [this, reply, here = ranks->common(local_ranks_)](const plan::Return& result) {
                   store_.merge(result.data);
                   for (const Rank rank : here.ids()) {
                     listener_.waits(rank, false);
                     listener_.reply(rank, reply);
                   }
                 });
  return {};
}

}  // namespace rankrun::pmi
