#include "plan/binding.h"

#include <gmock/gmock.h>
#include <rapidcheck.h>

#include <set>

#include "base/text.h"
#include "os/hardware.h"

namespace rankrun::plan {
namespace {

using testing::HasSubstr;

Hardware saved(const std::string& name) {
  return os::find_hardware({.with_gpus = true, .xml_file = RANKRUN_SOURCE_DIR "/tests/topologies/" + name})
      .value();
}

IdSet all_cpus(const Hardware& hardware) {
  IdSet cpus;
  for (const IdSet& core : hardware.cores) cpus.add(core);
  return cpus;
}

// "CPUS/GPUS" for each rank, or the error.
std::string seated(const Hardware& hardware, const BindingRequest& request, uint32_t ranks,
                   std::string_view mask = "0-999", const Environment& environment = {}) {
  const auto all_resources = assign_resources(request, hardware, *IdSet::from_text(mask),
                                              usable_gpus(hardware, environment), IdSet::between(0, ranks));
  if (!all_resources) return all_resources.error().message;
  std::vector<std::string> texts;
  for (const RankResources& resources : *all_resources)
    texts.push_back(resources.cpus.text() + (resources.gpus.empty() ? "" : "/") + join(resources.gpus, ","));
  return join(texts, " ");
}

class TwoSockets : public testing::Test {
 protected:
  const Hardware host_ = saved("uneven-nvidia.xml");
};

TEST_F(TwoSockets, EachLevelGivesWholeUnits) {
  EXPECT_EQ(seated(host_, {.level = Level::kThread}, 3), "0 8 1");
  EXPECT_EQ(seated(host_, {.level = Level::kCore}, 2), "0,8 1,9");
  EXPECT_EQ(seated(host_, {.level = Level::kCore, .cpus_per_rank = 3}, 2), "0-2,8-10 3-5,11-13");
  for (const Level level : {Level::kL3, Level::kNuma, Level::kSocket})
    EXPECT_EQ(seated(host_, {.level = level}, 4), "0-3,8-11 0-3,8-11 4-7,12-15 4-7,12-15");
}

TEST_F(TwoSockets, OnlyTheGrantedPartOfACoreIsUsed) {
  EXPECT_EQ(seated(host_, {.level = Level::kCore}, 2, "2,5,13"), "2 5,13");
}

TEST_F(TwoSockets, RanksCanBeDealtOverSockets) {
  EXPECT_EQ(seated(host_, {.level = Level::kCore, .spread = Level::kSocket}, 3), "0,8 4,12 1,9");
  EXPECT_EQ(seated(host_, {.level = Level::kCore, .spread = Level::kSocket, .spread_run = 2}, 3),
            "0,8 1,9 4,12");
}

TEST_F(TwoSockets, AnImpossibleRequestSaysWhatIsThere) {
  EXPECT_EQ(seated(host_, {.level = Level::kCore, .cpus_per_rank = 2}, 3, "0-3"),
            "3 ranks with 2 cores each cannot be bound: the job has 4 cores there (CPUs 0-3)");
  EXPECT_EQ(seated(host_, {.level = Level::kCore, .may_share = true}, 3, "0-1"), "0 1 0");
  EXPECT_THAT(seated(host_, {.gpus_per_rank = 1}, 5), HasSubstr("has 4 GPUs"));
  EXPECT_THAT(seated(host_, {.listed = {{IdSet::of(4)}}}, 1, "0-3"), HasSubstr("has CPUs 0-3"));
  EXPECT_THAT(seated(host_, {.listed = {{.picks = {{2}}}}}, 1), HasSubstr("has 2 sockets"));
  EXPECT_THAT(seated(host_, {.spread = Level::kSocket, .assumed_units = 1}, 1), HasSubstr("this host has 2"));
}

TEST_F(TwoSockets, CoresAreNamedByPosition) {
  EXPECT_EQ(seated(host_, {.listed = {{.picks = {{1, IdSet::of(1)}}}, {IdSet::of(9)}}}, 3), "5,13 9 5,13");
  EXPECT_EQ(seated(host_, {.only_cores = IdSet::between(2, 4)}, 1), "2-3,10-11");
}

TEST_F(TwoSockets, MemoryFollowsTheCpus) {
  const auto all_resources = assign_resources({.level = Level::kSocket, .memory = MemoryBinding::kLocal},
                                              host_, all_cpus(host_), {}, IdSet::between(0, 2));
  EXPECT_EQ(all_resources->at(0).memory_nodes.text() + all_resources->at(1).memory_nodes.text(), "01");
}

TEST_F(TwoSockets, RanksGetTheCoresNearTheirGpus) {
  EXPECT_EQ(seated(host_, {.gpus_per_rank = 1}, 4), "0,8/0 1,9/1 2-3,10-11/2 4-7,12-15/3");
  EXPECT_EQ(seated(host_, {.level = Level::kNone, .gpus_per_rank = 2}, 2), "/0,1 /2,3");
  EXPECT_EQ(seated(host_, {.cpus_per_rank = 2, .gpus_per_rank = 1}, 4, "0-7"), "0-1/0 2-3/1 6-7/2 4-5/3");
  EXPECT_EQ(seated(host_, {.gpus_per_rank = 1}, 1, "4-5"), "4-5/3");
}

TEST_F(TwoSockets, AnInheritedDeviceListIsKeptTo) {
  const auto with = [](const char* list) {
    return Environment({std::string("CUDA_VISIBLE_DEVICES=") + list});
  };
  EXPECT_EQ(seated(host_, {.gpus_per_rank = 1}, 2, "0-7", with("3,1")), "4-7/3 0-3/1");
  EXPECT_EQ(seated(host_, {.gpus_per_rank = 1}, 1, "0-7", with("GPU-ab12")), "0-7/GPU-ab12");
  for (const char* none : {"", "-1", "NoDevFiles"})
    EXPECT_THAT(seated(host_, {.gpus_per_rank = 1}, 1, "0", with(none)),
                HasSubstr("0 GPUs there (from CUDA"));
}

TEST(Gpus, AreNumberedAlongTheBus) {
  const Hardware host = saved("crossed-amd.xml");
  EXPECT_EQ(seated(host, {.gpus_per_rank = 1}, 2), "2-3/0 0-1/1");
  EXPECT_EQ(seated(host, {.gpus_per_rank = 1}, 1, "0-3",
                   Environment({"ROCR_VISIBLE_DEVICES=1,0", "HIP_VISIBLE_DEVICES=1"})),
            "2-3/0");
}

TEST(Gpus, EachVendorIsToldInItsOwnWay) {
  const auto told = [](GpuVendor vendor, bool peers) {
    std::string text;
    for (const auto& edit : gpu_variables({vendor, {{"0"}, {"1"}, {"2"}}}, {.gpus = {"1"}}, peers))
      text += edit.name + "=" + edit.value.value_or("(unset)") + " ";
    return text;
  };
  EXPECT_EQ(told(GpuVendor::kNvidia, false),
            "CUDA_VISIBLE_DEVICES=1 RANKRUN_GPUS=0 CUDA_DEVICE_ORDER=PCI_BUS_ID ");
  EXPECT_THAT(told(GpuVendor::kAmd, true),
              HasSubstr("ROCR_VISIBLE_DEVICES=1,0,2 RANKRUN_GPUS=0 HIP_VISIBLE_DEVICES=(unset)"));
  EXPECT_THAT(told(GpuVendor::kIntel, false), HasSubstr("ZE_AFFINITY_MASK=1 RANKRUN_GPUS=0 "));
  EXPECT_THAT(told(GpuVendor::kIntel, true), HasSubstr("ZE_AFFINITY_MASK=0,1,2 RANKRUN_GPUS=1 "));
}

uint32_t any_below(size_t end) { return *rc::gen::resize(100, rc::gen::inRange<uint32_t>(0, end)); }

Hardware any_hardware() {
  Hardware host = os::find_hardware({.synthetic = format("pack:{} numa:{} l3:{} core:{} pu:{}",
                                                         1 + any_below(2), 1 + any_below(2), 1 + any_below(2),
                                                         1 + any_below(4), 1 + any_below(2))})
                      .value();
  host.gpus.resize(any_below(9));
  for (Gpu& gpu : host.gpus) gpu.cpus = host.numa_nodes[any_below(host.numa_nodes.size())];
  return host;
}

void check_any_request() {
  const Hardware host = any_hardware();
  IdSet mask = IdSet::of(any_below(all_cpus(host).size()));
  for (const uint32_t cpu : all_cpus(host).ids()) {
    if (any_below(4) > 0) mask.add(cpu);
  }
  BindingRequest request{.cpus_per_rank = any_below(3),
                         .spread = static_cast<Level>(any_below(6)),
                         .may_share = any_below(4) == 0,
                         .gpus_per_rank = any_below(3)};
  if (request.gpus_per_rank == 0 || any_below(2) == 0) request.level = static_cast<Level>(1 + any_below(5));
  const uint32_t ranks = 1 + any_below(6);
  const size_t room =
      units_within(host, request.level == Level::kThread ? Level::kThread : Level::kCore, mask).size();
  const bool cpus_suffice = size_t{ranks} * std::max(request.cpus_per_rank, 1U) <= room;
  const bool gpus_suffice = size_t{ranks} * request.gpus_per_rank <= host.gpus.size();
  const auto all_resources =
      assign_resources(request, host, mask, usable_gpus(host, {}), IdSet::between(0, ranks));
  if (cpus_suffice && gpus_suffice) RC_ASSERT(all_resources.has_value());
  if (!all_resources) return;
  if (!request.may_share) RC_ASSERT(gpus_suffice);
  IdSet used;
  std::set<std::string> used_gpus;
  for (const RankResources& resources : *all_resources) {
    RC_ASSERT(!resources.cpus.empty());
    RC_ASSERT(resources.cpus.common(mask).text() == resources.cpus.text());
    RC_ASSERT(resources.cpus.size() >= request.cpus_per_rank);
    const bool is_exclusive =
        request.level <= Level::kCore && (cpus_suffice || (request.level && !request.may_share));
    RC_ASSERT(!(is_exclusive && resources.cpus.overlaps(used)));
    used.add(resources.cpus);
    RC_ASSERT(resources.gpus.size() == request.gpus_per_rank);
    for (const std::string& gpu : resources.gpus) RC_ASSERT((used_gpus.insert(gpu).second || !gpus_suffice));
  }
}

TEST(Binding, StaysInTheMaskAndOverlapsOnlyIfAskedTo) {
  for (int round = 0; round < 5; ++round) {
    EXPECT_TRUE(rc::check([round] {
      for (int skipped = 0; skipped < round; ++skipped)
        any_below(2);  // the seed is fixed, so shift the draws
      check_any_request();
    }));
  }
}

}  // namespace
}  // namespace rankrun::plan
