#include "plan/slurm_gpus.h"

#include <gmock/gmock.h>

#include "base/text.h"

namespace rankrun::plan {
namespace {

using testing::HasSubstr;

// GPUs 4 to 7, of which the first two are near CPU 0 and the others near CPU 1.
const GpuList kFourGpus{
    .devices = {{"4", IdSet::of(0)}, {"5", IdSet::of(0)}, {"6", IdSet::of(1)}, {"7", IdSet::of(1)}}};

// Each task's GPUs on host b, "all" if there is no rule, or the error.
std::string dealt_by(std::vector<std::string> variables, const std::vector<IdSet>& cpus = {{}, {}, {}},
                     bool may_share = false) {
  const auto rule = task_gpu_rule(Environment(std::move(variables)), "b");
  if (!rule) return rule.error().message;
  if (!*rule) return "all";
  const auto names = gpus_by_slot(**rule, kFourGpus, cpus, may_share);
  if (!names) return names.error().message;
  std::vector<std::string> lists;
  for (const auto& own : *names) lists.push_back(join(own, ","));
  return join(lists, " ");
}

TEST(SlurmGpus, EverySpellingOfACountForEachTask) {
  for (const char* entry :
       {"SLURM_GPUS_PER_TASK=1", "SLURM_GPUS_PER_TASK=a100:1", "SLURM_TRES_PER_TASK=gres:gpu:1",
        "SLURM_TRES_PER_TASK=cpu=2,gres/gpu:a100=1", "SLURM_GPU_BIND=verbose,per_task:1",
        "SLURM_TRES_BIND=gres/nic:closest+gres/gpu:per_task:1"})
    EXPECT_EQ(dealt_by({entry}), "4 5 6") << entry;
  EXPECT_EQ(dealt_by({"SLURM_GPUS_PER_TASK=a100:1,v100:1"}, {{}, {}}), "4,5 6,7");
  EXPECT_EQ(dealt_by({"SLURM_TRES_PER_TASK=cpu=2", "SLURM_TRES_BIND=gres/nic:closest"}), "all");
}

TEST(SlurmGpus, AWayOfBindingBeatsACount) {
  const auto bound = [](const std::string& way) {
    return dealt_by({"SLURM_GPUS_PER_TASK=1", "SLURM_GPU_BIND=" + way});
  };
  EXPECT_EQ(bound("none"), "all");
  EXPECT_EQ(bound("single:2"), "4 4 5");
  EXPECT_EQ(bound("map_gpu:7,0x5"), "7 5 7");
  EXPECT_EQ(bound("map:6*2,0"), "6 6 4");
  EXPECT_EQ(bound("mask_gpu:0xC0,48"), "6,7 4,5 6,7");
  for (const char* bad : {"sideways", "map_gpu:", "map_gpu:64", "mask:0x", "single:x"})
    EXPECT_THAT(bound(bad), HasSubstr("SLURM_GPU_BIND: ")) << bad;
}

TEST(SlurmGpus, BoundTasksGetNearOnesFirst) {
  const std::vector<IdSet> cpus{IdSet::of(1), IdSet::of(1), IdSet::of(1)};
  EXPECT_EQ(dealt_by({"SLURM_GPUS_PER_TASK=1"}, cpus), "6 7 4");
  EXPECT_EQ(dealt_by({"SLURM_GPU_BIND=closest"}, {IdSet::of(1), IdSet::of(9)}), "6,7 4,5,6,7");
}

TEST(SlurmGpus, TooFewAreSharedOnlyIfAllowed) {
  EXPECT_THAT(dealt_by({"SLURM_GPUS_PER_TASK=2"}),
              HasSubstr("3 ranks with 2 GPUs each (SLURM_GPUS_PER_TASK=2)"));
  EXPECT_EQ(dealt_by({"SLURM_GPUS_PER_TASK=2"}, {{}, {}, {}}, true), "4,5 6,7 4,5");
}

TEST(SlurmGpus, AHostFollowsItsOwnComponent) {
  EXPECT_EQ(dealt_by({"SLURM_JOB_NODELIST_HET_GROUP_0=a", "SLURM_GPUS_PER_TASK_HET_GROUP_0=4",
                      "SLURM_JOB_NODELIST_HET_GROUP_1=c,b", "SLURM_NTASKS_PER_GPU_HET_GROUP_1=2"}),
            "4 4 5");
}

TEST(GpuNumbering, TheCallersChoiceIsKeptAndFollowed) {
  const auto told = [](GpuVendor vendor, std::vector<std::string> variables) {
    const Hardware hardware{.gpus = {{vendor, IdSet::of(0), "", 2}, {vendor, IdSet::of(1), "", 2}}};
    const GpuList gpus = usable_gpus(hardware, Environment(std::move(variables)));
    std::string text;
    for (const GpuList::Device& device : gpus.devices)
      text += format("{}@{} ", device.name, device.cpus.text());
    for (const VariableEdit& edit : gpu_variables(gpus, {}, false)) {
      if (matches("*_DEVICE_*", edit.name)) text += edit.name + " ";
    }
    return text;
  };
  EXPECT_EQ(told(GpuVendor::kIntel, {}), "0@0 1@1 ZE_ENABLE_PCI_ID_DEVICE_ORDER ZE_FLAT_DEVICE_HIERARCHY ");
  EXPECT_EQ(told(GpuVendor::kIntel, {"ZE_FLAT_DEVICE_HIERARCHY=FLAT"}),
            "0@0 1@0 2@1 3@1 ZE_ENABLE_PCI_ID_DEVICE_ORDER ");
  EXPECT_EQ(told(GpuVendor::kIntel, {"ZE_AFFINITY_MASK=1,2"}), "1@0 2@1 ");
  EXPECT_EQ(told(GpuVendor::kIntel, {"ZE_AFFINITY_MASK=1.0"}), "1.0@1 ");
  EXPECT_EQ(told(GpuVendor::kNvidia, {"CUDA_DEVICE_ORDER=FASTEST_FIRST"}), "0@0 1@1 ");
}

}  // namespace
}  // namespace rankrun::plan
