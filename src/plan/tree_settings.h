// How agents are started and linked. It travels down the tree, so that every agent starts its children the
// way the front end would.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/id_set.h"
#include "base/text.h"

namespace rankrun::plan {

struct PortRange {
  uint16_t low = 0;  // 0: any port
  uint16_t high = 0;

  bool operator==(const PortRange&) const = default;
  void serialize(auto& archive) { archive(low, high); }
};

// What a starter's command can carry to the agent that it starts.
enum class StarterStreams : uint8_t {
  kBothWays,   // the agent's stdin and stdout, so they can be the link itself
  kInputOnly,  // its stdin: the ticket goes there, and the agent dials back; only for a collective start
  kNothing,    // only arguments: they name a file that holds the ticket, and the agent dials back
};

// A starter's command, such as ssh, and what it can do.
struct StartMethod {
  std::string name;                  // "ssh"
  std::vector<std::string> command;  // the host and the agent's words are appended
  StarterStreams streams = StarterStreams::kBothWays;
  bool shell_parses = true;  // a login shell reads the agent's words, so they are escaped
  // Set where one run starts every agent and names no host: the variable that tells each agent its host.
  std::string name_variable;
  std::vector<std::string> after_host;
  // A collective command is run once for each of these, with its words. A host's handle is its run's index.
  std::vector<std::vector<std::string>> runs;
  std::vector<std::string>
      ticket_directories;     // for StarterStreams::kNothing; one must be shared by all hosts
  std::string advice;         // for when it fails
  bool runs_proxies = false;  // see starters/ssh_proxy.h
  // Set where the command may reach another host than the one that it is given: what to do if it has.
  std::string misplacement_advice;
  bool may_lack_input = false;  // a site's own command for kBothWays, which may pass only stdout after all
  bool awaits_names = false;    // the hosts' names may enter DNS only after the launch has begun

  bool is_collective() const { return !name_variable.empty(); }
  void serialize(auto& archive) {
    archive(name, command, streams, shell_parses, name_variable, after_host, runs, ticket_directories, advice,
            runs_proxies, misplacement_advice, may_lack_input, awaits_names);
  }
};

struct TreeSettings {
  StartMethod method;
  std::string agent_path;
  bool may_copy_agent = true;  // to a host that lacks this build; not if the user has named the path
  uint32_t fanout = 16;
  Duration start_timeout = std::chrono::seconds(60);
  Duration lost_timeout = std::chrono::seconds(120);

  std::string interface;
  PortRange ports;
  bool allows_direct_links = true;  // see links/direct_link.h

  bool links_by_tcp() const {
    return method.streams != StarterStreams::kBothWays || !interface.empty() || ports.low != 0;
  }

  void serialize(auto& archive) {
    archive(method, agent_path, may_copy_agent, fanout, start_timeout, lost_timeout, interface, ports,
            allows_direct_links);
  }
};

// A host that is to get an agent.
struct AgentTarget {
  HostId id = 0;
  std::string name;
  std::string user;
  std::string handle;                      // what the starter's command calls it
  std::vector<IdSet> slot_cpus;            // that the scheduler gave each slot, if it did
  std::optional<uint32_t> scheduled_cpus;  // how many it gave the job there, if it says

  void serialize(auto& archive) { archive(id, name, user, handle, slot_cpus, scheduled_cpus); }
};

}  // namespace rankrun::plan
