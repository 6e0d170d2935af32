// The PMI-2 commands.
#include "base/text.h"
#include "pmi/server.h"

namespace rankrun::pmi {

void Server::reply_pmi2_value(const Client& client, const Request& request,
                              std::optional<std::string_view> value) {
  listener_.reply(client.rank,
                  value ? pmi2_response(request, {{"rc", "0"}, {"found", "TRUE"}, {"value", *value}})
                        : pmi2_response(request, {{"rc", "0"}, {"found", "FALSE"}}));
}

Result<> Server::serve_pmi2_attribute(Client& client, const Request& request) {
  RANKRUN_ASSIGN(const auto key, request.require("key"));
  if (request.command() == "info-getnodeattr") {
    const auto value = node_attributes_.get(key);
    if (!value && lowercase(request.find("wait").value_or("")) == "true") {
      client.awaited_attribute = request;
      listener_.awaits_attribute(client.rank, true);
    } else {
      reply_pmi2_value(client, request, value);
    }
    return {};
  }
  RANKRUN_ASSIGN(const auto value, request.require("value"));
  RANKRUN_TRY(charge_for_put(client, node_attributes_, key, value));
  node_attributes_.put_here(key, value);
  listener_.reply(client.rank, pmi2_response(request, {{"rc", "0"}}));
  for (auto& [rank, waiter] : clients_) {
    if (!waiter.awaited_attribute || waiter.awaited_attribute->find("key") != key) continue;
    listener_.awaits_attribute(rank, false);
    reply_pmi2_value(waiter, *std::exchange(waiter.awaited_attribute, std::nullopt), value);
  }
  return {};
}

Result<> Server::serve_pmi2(Client& client, const Request& request) {
  const std::string_view command = request.command();
  const auto reply = [&](Fields fields) { listener_.reply(client.rank, pmi2_response(request, fields)); };
  if (command == "kvs-get" || command == "info-getjobattr") {
    RANKRUN_ASSIGN(const auto key, request.require("key"));
    reply_pmi2_value(client, request, get(client, key));
  } else if (command == "kvs-put") {
    RANKRUN_TRY(put(client, request));
    reply({{"rc", "0"}});
  } else if (command == "kvs-fence") {
    return enter_fence(client, pmi2_response(request, {{"rc", "0"}}));
  } else if (command == "info-getnodeattr" || command == "info-putnodeattr") {
    return serve_pmi2_attribute(client, request);
  } else if (command == "abort") {
    return abort(client, request);
  } else if (command == "fullinit") {
    reply({{"rc", "0"},
           {"pmi-version", "2"},
           {"pmi-subversion", "0"},
           {"rank", std::to_string(client.rank)},
           {"size", std::to_string(spec_.layout.size())},
           {"appnum", std::to_string(spec_.program_of(client.rank))},
           // Clients take the field itself for the sign that they were spawned.
           {spec_.parent_id.empty() ? "jobid" : "spawner-jobid",
            "rankrun-" + (spec_.parent_id.empty() ? spec_.id : spec_.parent_id)},
           {"debugged", "FALSE"},
           {"pmiverbose", "FALSE"}});
  } else if (command == "job-getid") {
    reply({{"rc", "0"}, {"jobid", "rankrun-" + spec_.id}});
  } else if (command == "finalize") {
    client.speaks_pmi2 = false;  // a wrapper script's next program starts afresh on the same descriptor
    listener_.finalized(client.rank);
    reply({{"rc", "0"}});
  } else if (command == "name-publish" || command == "name-lookup" || command == "name-unpublish") {
    return serve_pmi2_name(client, request);
  } else if (command == "ring") {
    return enter_ring(client, request);
  } else if (command.starts_with("job-")) {
    reply({{"rc", "-1"}, {"errmsg", "rankrun does not serve this over PMI-2"}});
  } else {
    return fail(format("it sent the unknown PMI-2 command {}", in_quotes(command)));
  }
  return {};
}

}  // namespace rankrun::pmi
