// The PMI-1 commands.
#include "base/text.h"
#include "pmi/server.h"

namespace rankrun::pmi {
namespace {

constexpr std::string_view kValueReply = "cmd=get_result rc=0 msg=success value=";

// MPICH asks for PMI 1.1, and uses group barriers only if the answer is 1.2. Flux's client asks the same, and
// refuses that answer. So MPICH's own switch for group barriers decides.
bool enables_mpich_groups(const plan::JobSpec& spec, Rank rank) {
  constexpr std::string_view kSwitch = "MPIR_CVAR_PMI_DISABLE_GROUP";
  bool enabled = spec.inherited.environment.get(kSwitch) == "0";
  for (const plan::VariableEdit& edit : spec.programs.at(spec.program_of(rank)).edits) {
    if (edit.name == kSwitch) enabled = edit.value == "0";
  }
  return enabled;
}

}  // namespace

// Every rank may ask for every other's address, one request at a time, so this is nearly all of a large
// wire-up. It answers as serve_pmi1() would, without allocating. Returns false for whatever else `bytes` may
// be.
bool Server::answer_plain_get(Rank rank, std::string_view bytes) {
  constexpr std::string_view kStart = "cmd=get kvsname=";
  constexpr std::string_view kKey = " key=";
  if (!bytes.starts_with(kStart) || bytes.find('\n') != bytes.size() - 1) return false;
  const std::string_view rest = bytes.substr(std::min(bytes.find(' ', kStart.size()), bytes.size()));
  if (!rest.starts_with(kKey)) return false;
  const std::string_view key = rest.substr(kKey.size(), rest.size() - kKey.size() - 1);
  if (key.starts_with("PMI_") || key.find(' ') != std::string_view::npos) return false;  // those have effects
  const auto value = store_.get(key);
  if (!value || value->find('\n') != std::string_view::npos) return false;
  listener_.reply(rank, get_reply_.assign(kValueReply).append(*value).append(1, '\n'));
  return true;
}

Result<> Server::serve_pmi1_init(Client& client, const Request& request) {
  RANKRUN_ASSIGN(const auto wanted, request.require("pmi_version"));
  if (wanted != "1" && wanted != "2") {
    return fail(format("it asked for PMI version {}, and only 1 and 2 exist", in_quotes(wanted)));
  }
  client.speaks_pmi2 = wanted == "2";
  listener_.joined(client.rank);
  const bool has_groups = request.find("pmi_subversion") == "2" || enables_mpich_groups(spec_, client.rank);
  has_offered_groups_ |= has_groups;
  const std::string_view minor = client.speaks_pmi2 ? "0" : has_groups ? "2" : "1";
  listener_.reply(client.rank,
                  format("cmd=response_to_init pmi_version={} pmi_subversion={} rc=0\n", wanted, minor));
  return {};
}

Result<> Server::serve_pmi1(Client& client, const Request& request) {
  const std::string_view command = request.command();
  std::string reply;
  if (command == "get") {
    RANKRUN_ASSIGN(const auto key, request.require("key"));
    RANKRUN_TRY(check_not_left_out(key));
    auto value = get(client, key);
    if (value && value->find('\n') != std::string_view::npos)
      value.reset();  // put over PMI-2; it cannot be sent
    reply = value ? format("{}{}\n", kValueReply, *value) : "cmd=get_result rc=-1 msg=key_not_found\n";
  } else if (command == "put") {
    RANKRUN_TRY(put(client, request));
    reply = "cmd=put_result rc=0 msg=success\n";
  } else if (command == "barrier_in") {
    return serve_barrier(client, request);
  } else if (command == "init") {
    return serve_pmi1_init(client, request);
  } else if (command == "initack") {  // from a client of PMI_PORT, which does not read PMI_RANK and PMI_SIZE
    reply = format("cmd=initack\ncmd=set size={}\ncmd=set rank={}\ncmd=set debug=0\n", spec_.layout.size(),
                   client.rank);
  } else if (command == "abort") {
    return abort(client, request);
  } else if (command == "get_maxes") {
    reply = format("cmd=maxes kvsname_max=256 keylen_max=64 vallen_max={} rc=0\n", kAdvertisedValueSize);
  } else if (command == "get_appnum") {
    reply = format("cmd=appnum appnum={} rc=0\n", spec_.program_of(client.rank));
  } else if (command == "get_my_kvsname") {
    reply = format("cmd=my_kvsname kvsname=rankrun-{} rc=0\n", spec_.id);
  } else if (command == "get_universe_size") {
    reply = format("cmd=universe_size size={} rc=0\n", spec_.pmi_universe());
  } else if (command == "finalize") {
    listener_.finalized(client.rank);
    reply = "cmd=finalize_ack rc=0\n";
  } else if (command == "spawn") {
    return serve_spawn(client, request);
  } else if (command == "publish_name" || command == "unpublish_name" || command == "lookup_name") {
    return serve_name(client, request);
  } else {
    return fail(format("it sent the unknown PMI-1 command {}", in_quotes(command)));
  }
  listener_.reply(client.rank, reply);
  return {};
}

}  // namespace rankrun::pmi
