// An array of PMIx's key-value pairs, which owns everything that they point to. The structures are filled in
// by hand, because libpmix's helpers differ between versions and the library is loaded late.
#pragma once

#include <pmix_common.h>

#include <list>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace rankrun::pmix {

// How far a rank's CPUs are from a device, in libpmix's own measure.
struct DeviceDistance {
  std::string uuid;
  std::string name;  // the system's, such as "mlx5_0"
  pmix_device_type_t type = 0;
  uint16_t least = 0;
  uint16_t most = 0;
};

class InfoList {
 public:
  void add_text(std::string_view key, std::string text) {
    add(key, PMIX_STRING).data.string = texts_.emplace_back(std::move(text)).data();
  }
  void add_flag(std::string_view key, bool flag) { add(key, PMIX_BOOL).data.flag = flag; }
  void add_uint16(std::string_view key, size_t number) {
    add(key, PMIX_UINT16).data.uint16 = static_cast<uint16_t>(number);
  }
  void add_uint32(std::string_view key, size_t number) {
    add(key, PMIX_UINT32).data.uint32 = static_cast<uint32_t>(number);
  }
  void add_rank(std::string_view key, pmix_rank_t rank) { add(key, PMIX_PROC_RANK).data.rank = rank; }
  void add_list(std::string_view key, InfoList list) {
    InfoList& kept = lists_.emplace_back(std::move(list));
    kept.as_array_ = {PMIX_INFO, kept.size(), kept.data()};
    add(key, PMIX_DATA_ARRAY).data.darray = &kept.as_array_;
  }
  void add_procs(std::string_view key, std::vector<pmix_proc_t> procs) {
    InfoList& kept = lists_.emplace_back();
    kept.procs_ = std::move(procs);
    kept.as_array_ = {PMIX_PROC, kept.procs_.size(), kept.procs_.data()};
    add(key, PMIX_DATA_ARRAY).data.darray = &kept.as_array_;
  }
  void add_proc(std::string_view key, const pmix_proc_t& proc) {
    InfoList& kept = lists_.emplace_back();
    add(key, PMIX_PROC).data.proc = &kept.procs_.emplace_back(proc);
  }
  void add_distances(std::string_view key, const std::vector<DeviceDistance>& devices) {
    InfoList& kept = lists_.emplace_back();
    for (const DeviceDistance& device : devices) {
      char* uuid = texts_.emplace_back(device.uuid).data();
      char* name = texts_.emplace_back(device.name).data();
      kept.distances_.push_back({uuid, name, device.type, device.least, device.most});
    }
    kept.as_array_ = {PMIX_DEVICE_DIST, kept.distances_.size(), kept.distances_.data()};
    add(key, PMIX_DATA_ARRAY).data.darray = &kept.as_array_;
  }
  pmix_value_t& add(std::string_view key, pmix_data_type_t type) {
    pmix_info_t& info = infos_.emplace_back();
    key.copy(info.key, PMIX_MAX_KEYLEN);
    info.value.type = type;
    return info.value;
  }

  pmix_info_t* data() { return infos_.data(); }
  size_t size() const { return infos_.size(); }

 private:
  std::vector<pmix_info_t> infos_;
  std::list<std::string> texts_;
  std::list<InfoList> lists_;
  std::vector<pmix_proc_t> procs_;
  std::vector<pmix_device_distance_t> distances_;
  pmix_data_array_t as_array_{};
};

// An array that libpmix owns.
using Infos = std::span<const pmix_info_t>;

inline const pmix_value_t* value_in(Infos infos, std::string_view key) {
  for (const pmix_info_t& info : infos) {
    if (info.key == key) return &info.value;
  }
  return nullptr;
}

inline std::string text_in(Infos infos, std::string_view key) {
  const pmix_value_t* value = value_in(infos, key);
  return value != nullptr && value->type == PMIX_STRING && value->data.string != nullptr ? value->data.string
                                                                                         : "";
}

inline pmix_proc_t make_proc(std::string_view name_space, pmix_rank_t rank) {
  pmix_proc_t proc{};
  name_space.copy(proc.nspace, PMIX_MAX_NSLEN);
  proc.rank = rank;
  return proc;
}

}  // namespace rankrun::pmix
