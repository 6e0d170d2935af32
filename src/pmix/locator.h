// Works out where bound ranks are in their host, in the forms that PMIx clients read: which sockets, caches
// and cores a rank has, and how far it is from each network card and GPU. libpmix does the computing, from
// the topology that it was started with.
//
// Library calls find_functions() as it loads libpmix. Once that has started, locate() can be called for each
// job.
#pragma once

#include <pmix.h>
#include <pmix_server.h>

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "base/id_set.h"
#include "os/loop.h"
#include "os/shared_library.h"
#include "pmix/info_list.h"

namespace rankrun::pmix {

struct Location {
  IdSet cpus;            // empty: the rank is not bound, and nothing else is known
  std::string locality;  // such as "SK0:L30:L21:L11:CR1:HT1:NM0"; empty if libpmix cannot tell
  std::vector<DeviceDistance> devices;
};

class Locator {
 public:
  using OnLocated = std::function<void(std::vector<Location>)>;

  explicit Locator(os::Loop& loop) : loop_(loop) {}

  // A libpmix that lacks them is still used. Its ranks learn only their CPUs.
  void find_functions(os::SharedLibrary library);
  // `done` gets a Location for each set of `cpus`, in order. It is called before this returns, unless
  // distances are awaited from libpmix's thread, and then from the loop.
  void locate(const std::vector<IdSet>& cpus, OnLocated done);

 private:
  struct Search;

  void locate_one(const std::shared_ptr<Search>& search, size_t index);
  void ask_for_distances(const std::shared_ptr<Search>& search, size_t index, pmix_cpuset_t& cpuset);

  os::Loop& loop_;
  bool has_functions_ = false;
  decltype(PMIx_Parse_cpuset_string)* parse_cpuset_ = nullptr;
  void (*destruct_cpuset_)(pmix_cpuset_t*) = nullptr;
  decltype(PMIx_server_generate_locality_string)* generate_locality_ = nullptr;
  decltype(PMIx_Compute_distances_nb)* compute_distances_ = nullptr;
};

}  // namespace rankrun::pmix
