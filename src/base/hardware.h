// A host's processors, memory and GPUs as a value. os/hardware.h fills it in, and plan/binding.h chooses each
// rank's CPUs and GPUs from it. CPUs have the numbers that the kernel gives them.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/id_set.h"

namespace rankrun {

enum class GpuVendor : uint8_t { kNvidia, kAmd, kIntel };

struct Gpu {
  GpuVendor vendor = GpuVendor::kNvidia;
  IdSet cpus;          // those nearest to it; empty if that is unknown
  std::string uuid;    // where the driver tells
  uint32_t tiles = 1;  // the parts of an Intel card that its runtime can show as devices of their own

  void serialize(auto& archive) { archive(vendor, cpus, uuid, tiles); }
};

// A network interface such as "ib0" or "hfi1_0", or a card by its address, such as "pci:0000:3b:00.0".
struct IoDevice {
  std::string name;
  IdSet cpus;  // those nearest to it

  void serialize(auto& archive) { archive(name, cpus); }
};

// Each core, cache, NUMA node and socket is the set of its CPUs. Each list is in the order of the topology,
// so that neighbours follow each other, and has no CPU twice.
struct Hardware {
  std::vector<IdSet> cores;
  std::vector<IdSet> l3_caches;
  std::vector<IdSet> numa_nodes;
  std::vector<uint32_t> numa_numbers;  // the kernel's, for each of numa_nodes
  std::vector<IdSet> sockets;
  std::vector<Gpu> gpus;    // in the order of the PCI bus
  bool is_foreign = false;  // read from a description of some other machine

  // Found only on request: see os::HardwareQuery.
  std::vector<IdSet> l1_caches;
  std::vector<IdSet> l2_caches;
  std::vector<IdSet> dies;
  std::vector<IoDevice> devices;

  void serialize(auto& archive) {
    archive(cores, l3_caches, numa_nodes, numa_numbers, sockets, gpus, is_foreign, l1_caches, l2_caches, dies,
            devices);
  }
};

}  // namespace rankrun
