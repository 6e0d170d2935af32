// What a rank asks of the world beyond its own job: names, collectives with other jobs, and spawns. A call
// goes to the root of the tree, and its return comes back to the calling host.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/text.h"
#include "plan/job_spec.h"

namespace rankrun::plan {

struct Member {
  std::string job;
  IdSet ranks;  // none: all

  auto operator<=>(const Member&) const = default;
  void serialize(auto& archive) { archive(job, ranks); }
};

struct NamedValue {
  std::string name;
  std::string value;
  uint16_t pmix_type = 0;  // 0: text
  Member publisher;

  void serialize(auto& archive) { archive(name, value, pmix_type, publisher); }
};

struct SpawnedProgram {
  Program program;        // its directory may be relative or empty
  std::string hosts;      // a list; empty for any
  std::string path;       // directories to search before PATH
  std::string host_file;  // in place of `hosts`
  // Hosts that join the launch, and are the program's unless it names others.
  std::string added_hosts;
  std::string added_host_file;

  void serialize(auto& archive) { archive(program, hosts, path, host_file, added_hosts, added_host_file); }
};

struct Call {
  enum class Kind : uint8_t {
    kPublish,     // `values`
    kLookup,      // the names of `values`
    kUnpublish,   // the same; none for all of the caller's
    kCollective,  // returns when every host of `members` has called with the same `label`, with all their
                  // `data`
    kFetch,       // what the one rank in `members` has committed to PMIx
    kSpawn,       // `programs`, with `values` in their key-value space
    kGiveUp,      // makes the call with the same `request_id` fail, if it is still waiting
    kDescribe,    // returns the one job in `members`
  };
  Kind kind = Kind::kLookup;
  Rank rank = 0;
  std::vector<NamedValue> values;
  bool waits = false;      // for a name that is not published yet
  bool read_once = false;  // a published name goes when it is looked up
  std::vector<Member> members;
  std::string label;
  std::string data;
  std::vector<SpawnedProgram> programs;
  std::optional<Duration> patience;  // the caller's host keeps this time
  HostId from = 0;
  uint64_t request_id = 0;

  void serialize(auto& archive) {
    archive(kind, rank, values, waits, read_once, members, label, data, programs, patience, from, request_id);
  }
};

struct Return {
  HostId to = 0;
  uint64_t request_id = 0;
  std::optional<std::string> failure;
  std::vector<NamedValue> values;
  std::string data;
  std::string job;             // that was spawned
  uint64_t collective = 0;     // a number that no other collective on the tree has
  std::vector<JobSpec> jobs;   // that met or are described, without their environments
  bool has_timed_out = false;  // the failure is that the call's patience ran out

  void serialize(auto& archive) {
    archive(to, request_id, failure, values, data, job, collective, jobs, has_timed_out);
  }
};

using OnReturn = std::function<void(const Return&)>;

}  // namespace rankrun::plan
