// Every message that crosses a link. "Down" is away from the front end, "up" is towards it.
// docs/architecture.md shows them in order.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "base/error.h"
#include "base/id_set.h"
#include "base/shared.h"
#include "plan/calls.h"
#include "plan/job_spec.h"
#include "plan/tree_settings.h"
#include "wire/diagnosis.h"
#include "wire/ending.h"
#include "wire/route.h"

namespace rankrun::wire {

using JobKey = uint32_t;  // tells apart the jobs on one tree
inline constexpr JobKey kTree = 0;

// ---- The tree itself ----

// Up, an agent's first message.
struct Hello {
  static constexpr Route kRoute = Route::kTree;
  std::string name;
  void serialize(auto& archive) { archive(name); }
};

// Down, the answer: the agent's place in the tree.
struct Welcome {
  static constexpr Route kRoute = Route::kTree;
  plan::TreeSettings settings;
  plan::AgentTarget self;
  std::vector<plan::AgentTarget> below;
  bool from_front_end = false;
  void serialize(auto& archive) { archive(settings, self, below, from_front_end); }
};

// Agents that are all started by one command dial the front end. Up from the agent that should be `host`'s
// parent, and then from the front end to `host`: where to dial instead.
struct Redirect {
  static constexpr Route kRoute = Route::kTree;
  HostId host = 0;
  std::vector<std::string> addresses;
  void serialize(auto& archive) { archive(host, addresses); }
};

// Up.
struct HostUp {
  static constexpr Route kRoute = Route::kTree;
  HostId host = 0;
  std::string machine;      // equal for two agents on one machine, whatever names they were reached by
  std::string system_name;  // what the machine calls itself
  void serialize(auto& archive) { archive(host, machine, system_name); }
};

// Up: lines that the starter's command for `host`, and maybe others, printed: such as a Slurm TaskProlog's
// "print".
struct StarterOutput {
  static constexpr Route kRoute = Route::kTree;
  HostId host = 0;
  std::string text;
  void serialize(auto& archive) { archive(host, text); }
};

// Up: the first of `hosts` could not be started, and so the others were not tried.
struct StartFailed {
  static constexpr Route kRoute = Route::kTree;
  IdSet hosts;
  Error error;
  std::string command;
  std::string said;         // the command's stderr
  bool is_pending = false;  // no failure yet: the scheduler is still starting `hosts`, and `error` says so
  void serialize(auto& archive) { archive(hosts, error, command, said, is_pending); }
};

// Up.
struct HostLost {
  static constexpr Route kRoute = Route::kTree;
  HostId host = 0;
  IdSet behind;  // hosts that were reached through it
  std::string reason;
  void serialize(auto& archive) { archive(host, behind, reason); }
};

// Both ways.
struct Heartbeat {
  static constexpr Route kRoute = Route::kTree;
  void serialize(auto& /*archive*/) {}
};

// Down.
struct Shutdown {
  static constexpr Route kRoute = Route::kTree;
  void serialize(auto& /*archive*/) {}
};

// ---- A job's life ----

// Down.
struct Prepare {
  static constexpr Route kRoute = Route::kBroadcast;
  Shared<plan::JobSpec> spec;
  void serialize(auto& archive) { archive(spec); }
};

// What a host learns while it prepares, beyond whether it can run the job.
struct Findings {
  std::vector<Error> warnings;
  plan::PolicyFindings policy;
  plan::BindingFindings binding;
  void serialize(auto& archive) { archive(warnings, policy, binding); }
};

// Up. The texts do not name the host, so that equal ones from many hosts can be shown once.
struct Prepared {
  static constexpr Route kRoute = Route::kUp;
  HostId host = 0;
  std::optional<Error> problem;
  Findings findings;
  void serialize(auto& archive) { archive(host, problem, findings); }
};

// Down.
struct Start {
  static constexpr Route kRoute = Route::kBroadcast;
  plan::BindingAgreement agreement;
  void serialize(auto& archive) { archive(agreement); }
};

// Down. SIGSTOP and SIGCONT go to every process of the job, others to the ranks alone.
struct Signal {
  static constexpr Route kRoute = Route::kBroadcast;
  int number = 0;
  IdSet ranks;  // none: all
  void serialize(auto& archive) { archive(number, ranks); }
};

// Up: something that may decide the job's status.
struct Failure {
  static constexpr Route kRoute = Route::kUp;
  enum class Kind : uint8_t {
    kExited,       // `code` is the exit status
    kSignaled,     // `code` is the signal
    kAborted,      // `code` is what the rank asked for
    kUnfinalized,  // exited 0 between init and finalize
    kStranded,     // waits in a fence that a departed rank will never enter
    kOwn,          // rankrun failed; `code` is the status
  };
  Kind kind = Kind::kOwn;
  HostId host = 0;
  std::optional<Rank> rank;
  int pid = 0;
  int code = 0;
  std::string detail;
  bool had_peers = false;  // it was between init and finalize; for an abort, it is also frozen
  void serialize(auto& archive) { archive(kind, host, rank, pid, code, detail, had_peers); }
};

// Up and then down: a rank has exited after entering `fences` fences, so no later one can complete.
struct Departed {
  static constexpr Route kRoute = Route::kUpAndDown;
  Rank rank = 0;
  int pid = 0;
  uint32_t fences = 0;
  bool joined = false;
  void serialize(auto& archive) { archive(rank, pid, fences, joined); }
};

// Down, after an abort. A rank that dies closes its connections before its parent learns of it, so a peer's
// abort over the lost connection can arrive first. Each host reports the ranks that were already dying.
struct DeathCheck {
  static constexpr Route kRoute = Route::kBroadcast;
  void serialize(auto& /*archive*/) {}
};

// Up, after any such reports.
struct DeathCheckDone {
  static constexpr Route kRoute = Route::kUp;
  HostId host = 0;
  void serialize(auto& archive) { archive(host); }
};

// Down.
struct End {
  static constexpr Route kRoute = Route::kBroadcast;
  bool kill = false;           // otherwise SIGTERM
  bool spares_strays = false;  // after a failure, filters finish and leftovers have their own time

  void serialize(auto& archive) { archive(kill, spares_strays); }
};

// Up: no process of the job is left on the host.
struct Ended {
  static constexpr Route kRoute = Route::kUp;
  HostId host = 0;
  std::vector<RankView> ranks;    // if the job keeps records
  std::string singleton_finding;  // see inspect/singleton_detector.h
  std::vector<Casualty> casualties;
  uint64_t input_used = 0;  // by the rank that read most of what was fed to it

  void serialize(auto& archive) { archive(host, ranks, singleton_finding, casualties, input_used); }
};

// Up, behind the host's last output.
struct Drained {
  static constexpr Route kRoute = Route::kOnCredit;
  HostId host = 0;
  void serialize(auto& archive) { archive(host); }
};

// Up: a warning about a running job. The text does not name the host.
struct Note {
  static constexpr Route kRoute = Route::kUp;
  HostId host = 0;
  Error text;

  void serialize(auto& archive) { archive(host, text); }
};

// Down: forget the job.
struct Release {
  static constexpr Route kRoute = Route::kBroadcast;
  void serialize(auto& /*archive*/) {}
};

// ---- Wire-up ----

enum class Protocol : uint8_t { kPmi, kPmix };

// Up with the data of a subtree, once all its participants have entered; then down with everyone's.
struct Fence {
  static constexpr Route kRoute = Route::kGathered;
  Protocol protocol = Protocol::kPmi;
  IdSet ranks;
  Shared<std::string> data;
  void serialize(auto& archive) { archive(protocol, ranks, data); }
};

// From host to host: PMIx's direct modex.
struct ModexRequest {
  static constexpr Route kRoute = Route::kToHost;
  HostId to = 0;
  HostId from = 0;
  uint64_t request_id = 0;
  Rank rank = 0;
  void serialize(auto& archive) { archive(to, from, request_id, rank); }
};

struct ModexReply {
  static constexpr Route kRoute = Route::kToHost;
  HostId to = 0;
  uint64_t request_id = 0;
  int status = 0;
  std::string data;
  void serialize(auto& archive) { archive(to, request_id, status, data); }
};

// ---- Input and output ----

enum class Stream : uint8_t { kOutput, kError };

// Up, on credit. No bytes means that the stream has closed in the middle of a line.
struct Output {
  static constexpr Route kRoute = Route::kOnCredit;
  Rank rank = 0;
  Stream stream = Stream::kOutput;
  std::string bytes;
  void serialize(auto& archive) { archive(rank, stream, bytes); }
};

// Up: text that a rank's library hands to the launcher to print, such as Open MPI's error and help messages.
// The front end prints the first of each `topic`, and counts the ranks that repeat it.
struct LibraryMessage {
  static constexpr Route kRoute = Route::kUp;
  Rank rank = 0;
  Stream stream = Stream::kError;
  std::string topic;  // empty: it is printed every time
  std::string text;
  void serialize(auto& archive) { archive(rank, stream, topic, text); }
};

// Down one link: this much output has been passed on.
struct Credit {
  static constexpr Route kRoute = Route::kOneLinkDown;
  uint64_t amount = 0;
  void serialize(auto& archive) { archive(amount); }
};

// Down. No bytes means end of file. The next piece is sent when every host has room and one is hungry.
struct Input {
  static constexpr Route kRoute = Route::kToReaders;
  Shared<std::string> bytes;
  bool is_trial = false;  // it is still in the caller's pipe, and stays there unless a rank really reads it

  void serialize(auto& archive) { archive(bytes, is_trial); }
};

// Up, from a host that has room for more than the `received` bytes.
struct InputTaken {
  static constexpr Route kRoute = Route::kUp;
  HostId host = 0;
  uint64_t received = 0;
  bool is_hungry = false;  // a rank there has had them all

  void serialize(auto& archive) { archive(host, received, is_hungry); }
};

// ---- Between a pool and a rankrun under it ----

// `alias` is another name of `main`, which has the slots of both.
struct HostAlias {
  HostId alias = 0;
  HostId main = 0;
  void serialize(auto& archive) { archive(alias, main); }
};

// The pool's answer to Hello.
struct PoolOffer {
  static constexpr Route kRoute = Route::kTree;
  std::string host_names;       // folded
  std::vector<uint32_t> slots;  // of each host; 0 if it has been lost
  std::string starter;
  plan::NodeVariables node_variables;
  std::vector<HostAlias> aliases;
  void serialize(auto& archive) { archive(host_names, slots, starter, node_variables, aliases); }
};

// Its answer to a plan::SlotClaim.
struct ClaimAnswer {
  static constexpr Route kRoute = Route::kTree;
  std::optional<Error> refusal;
  std::vector<plan::SlotShare> shares;
  void serialize(auto& archive) { archive(refusal, shares); }
};

// These are defined in plan/, where the PMI servers can use them.
template <>
inline constexpr Route kRouteOf<plan::Call> = Route::kUp;
template <>
inline constexpr Route kRouteOf<plan::Return> = Route::kToHost;
template <>
inline constexpr Route kRouteOf<plan::SlotClaim> = Route::kTree;

using Message = std::variant<Hello, Welcome, Redirect, HostUp, StartFailed, HostLost, Heartbeat, Shutdown,
                             Prepare, Prepared, Start, Signal, Failure, Departed, DeathCheck, DeathCheckDone,
                             End, EndHeard, Lingering, Terminated, Suspension, Note, Ended, Drained, Release,
                             Fence, ModexRequest, ModexReply, Output, Credit, Input, InputTaken, Survey,
                             Surveyed, Joined, Query, Answer, plan::Call, plan::Return, PoolOffer,
                             plan::SlotClaim, ClaimAnswer, StarterOutput, LibraryMessage>;

struct Envelope {
  JobKey job = kTree;
  Message message;
  void serialize(auto& archive) { archive(job, message); }
};

}  // namespace rankrun::wire
