// Which ranks go to which host. place() takes hosts with their slots and what the command line asks for, and
// gives a Layout. A launch calls it through place_job() in inventory.h.
#pragma once

#include <optional>
#include <vector>

#include "base/error.h"
#include "plan/hosts.h"
#include "plan/layout.h"

namespace rankrun::plan {

// How ranks are dealt to hosts, and which hosts are taken.
struct Mapping {
  enum class Kind : uint8_t {
    kBlock,   // fills each host's slots; ranks beyond all slots are spread in proportion to them
    kCyclic,  // deals `run` at a time to each host that has slots left, and then to all
    kEven,    // as many on each host as kCyclic, but consecutive ones
    kRounds,  // goes through `turns`, or else the hosts' slots, again and again
  };
  Kind kind = Kind::kBlock;
  uint32_t run = 1;
  std::vector<HostTurn> turns;

  // These choose among the hosts. A name may also be "+n3", for the fourth host.
  uint32_t skipped = 0;
  std::vector<std::string> excluded;
  std::vector<std::string> required;
  std::optional<uint32_t> host_count;  // the required ones, and then the first others
  bool is_host_count_exact = false;    // otherwise there may be fewer
};

struct RankRequest {
  std::optional<uint32_t> total;     // -n
  std::optional<uint32_t> per_host;  // --ppn
  std::vector<std::string> order;    // a host for each rank; used if it is long enough and slots are filled
  Mapping mapping;
  std::string own_name;  // what "localhost" and this host's addresses have become
};

struct Placement {
  std::vector<Host> hosts;  // only those that run ranks
  Layout layout;
};

Result<Placement> place(std::vector<Host> hosts, const RankRequest& request);

// The positions of the hosts that the request does not rule out, whether or not it has ranks for them.
IdSet permitted_hosts(const std::vector<Host>& hosts, const RankRequest& request);

}  // namespace rankrun::plan
