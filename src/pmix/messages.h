// What an agent and its PMIx server process say to each other. Both are the same program, so nothing here
// needs a version.
#pragma once

#include <optional>
#include <string>
#include <variant>

#include "pmix/client_event.h"
#include "wire/messages.h"

namespace rankrun::pmix {

// ---- To the server ----

// The job's listening socket, and any connection that the agent has accepted from it, are sent first.
struct AddJob {
  Shared<plan::JobSpec> spec;
  HostId host = 0;
  std::string host_name;
  bool is_oversubscribed = false;
  std::string directory;
  std::string topology_file;     // may be empty
  std::vector<IdSet> rank_cpus;  // by local rank; empty, or left off the end, for one that is not bound

  void serialize(auto& archive) {
    archive(spec, host, host_name, is_oversubscribed, directory, topology_file, rank_cpus);
  }
};

struct RemoveJob {
  void serialize(auto& /*archive*/) {}
};

// ---- To the server, which sends them back ----

// Once libpmix's own thread has shown that it runs.
struct Ping {
  void serialize(auto& /*archive*/) {}
};

// Once it has passed on the messages that the job's ranks left behind as they exited.
struct Flush {
  void serialize(auto& /*archive*/) {}
};

// ---- To the agent ----

struct RankJoined {
  Rank rank = 0;
  void serialize(auto& archive) { archive(rank); }
};

struct RankFinalized {
  Rank rank = 0;
  void serialize(auto& archive) { archive(rank); }
};

struct RankAborted {
  Rank rank = 0;
  int code = 0;
  std::string message;
  void serialize(auto& archive) { archive(rank, code, message); }
};

// The launch cannot be served.
struct Failed {
  Error error;
  void serialize(auto& archive) { archive(error); }
};

// ---- Both ways ----

// To the agent with the data of this host's members, and back with everyone's.
struct FenceData {
  IdSet ranks;
  std::string data;
  void serialize(auto& archive) { archive(ranks, data); }
};

// Asks for what a rank has committed: the server asks about another host's, and the agent about one here.
struct Fetch {
  uint64_t request_id = 0;
  Rank rank = 0;
  void serialize(auto& archive) { archive(request_id, rank); }
};

struct Fetched {
  uint64_t request_id = 0;
  int status = 0;  // PMIx's
  std::string data;
  void serialize(auto& archive) { archive(request_id, status, data); }
};

// A ClientEvent, a wire::LibraryMessage and a plan::Call go to the agent. A plan::Return answers the call.
using Message = std::variant<Ping, AddJob, RemoveJob, Flush, RankJoined, RankFinalized, RankAborted, Failed,
                             FenceData, Fetch, Fetched, ClientEvent, wire::LibraryMessage, plan::Call,
                             plan::Return, wire::RanksDied>;

struct Envelope {
  std::string job;  // its id; empty for Ping and Failed
  Message message;
  void serialize(auto& archive) { archive(job, message); }
};

}  // namespace rankrun::pmix
