#include "pmix/locator.h"

#include <cstdlib>
#include <span>

namespace rankrun::pmix {
namespace {

std::vector<DeviceDistance> copy_of(std::span<const pmix_device_distance_t> found) {
  std::vector<DeviceDistance> devices;
  for (const pmix_device_distance_t& device : found) {
    if (device.uuid != nullptr && device.osname != nullptr)
      devices.push_back({device.uuid, device.osname, device.type, device.mindist, device.maxdist});
  }
  return devices;
}

}  // namespace

// One call of locate(). Only the loop's thread touches it.
struct Locator::Search {
  std::vector<Location> locations;
  OnLocated done;
  size_t open_steps = 1;  // locate() itself, and each request for distances

  void finish_step() {
    --open_steps;
    if (open_steps == 0) done(std::move(locations));
  }
};

void Locator::find_functions(os::SharedLibrary library) {
  library.find("PMIx_Parse_cpuset_string", parse_cpuset_);
  library.find("PMIx_server_generate_locality_string", generate_locality_);
  library.find("PMIx_Compute_distances_nb", compute_distances_);
  has_functions_ = library.check().has_value();
  library.find("PMIx_Cpuset_destruct", destruct_cpuset_);  // without it, a few bytes for each rank are lost
}

void Locator::locate(const std::vector<IdSet>& cpus, OnLocated done) {
  const auto search = std::make_shared<Search>();
  search->done = std::move(done);
  for (const IdSet& own : cpus) search->locations.push_back({own});
  for (size_t index = 0; index < cpus.size(); ++index) {
    if (has_functions_ && !cpus[index].empty()) locate_one(search, index);
  }
  search->finish_step();
}

void Locator::locate_one(const std::shared_ptr<Search>& search, size_t index) {
  Location& location = search->locations[index];
  std::string text = "hwloc:" + location.cpus.text();  // not const: libpmix writes into it as it parses
  pmix_cpuset_t cpuset{};
  if (parse_cpuset_(text.data(), &cpuset) != PMIX_SUCCESS) return;
  char* locality = nullptr;
  const pmix_status_t status = generate_locality_(&cpuset, &locality);
  if (status == PMIX_SUCCESS && locality != nullptr) location.locality = locality;
  std::free(locality);
  ask_for_distances(search, index, cpuset);
  if (destruct_cpuset_ != nullptr) destruct_cpuset_(&cpuset);
}

// libpmix computes during the call, and refuses at once if it finds no device. Only the answer comes from its
// thread, for which this one must not wait.
void Locator::ask_for_distances(const std::shared_ptr<Search>& search, size_t index, pmix_cpuset_t& cpuset) {
  struct Pending {
    os::Loop& loop;
    std::shared_ptr<Search> search;
    size_t index;
  };
  const auto on_answer = [](pmix_status_t status, pmix_device_distance_t* found, size_t count, void* context,
                            pmix_release_cbfunc_t release, void* held) {
    const std::unique_ptr<Pending> answered(static_cast<Pending*>(context));
    std::vector<DeviceDistance> devices = copy_of({found, status == PMIX_SUCCESS ? count : 0});
    if (release != nullptr) release(held);
    answered->loop.post(
        [open = std::move(answered->search), place = answered->index, devices = std::move(devices)] {
          open->locations[place].devices = devices;
          open->finish_step();
        });
  };
  InfoList kinds;
  kinds.add(PMIX_DEVICE_TYPE, PMIX_DEVTYPE).data.devtype =
      PMIX_DEVTYPE_OPENFABRICS | PMIX_DEVTYPE_NETWORK | PMIX_DEVTYPE_GPU;
  auto* pending = new Pending{loop_, search, index};
  const pmix_status_t status =
      compute_distances_(nullptr, &cpuset, kinds.data(), kinds.size(), on_answer, pending);
  if (status == PMIX_SUCCESS) {
    ++search->open_steps;
  } else {
    delete pending;
  }
}

}  // namespace rankrun::pmix
