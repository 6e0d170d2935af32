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

namespace rankrun::wire {

using JobKey = uint32_t;  // tells apart the jobs on one tree
inline constexpr JobKey kTree = 0;

// ---- The tree itself ----

// Up, an agent's first message.
struct Hello {
  std::string name;
  void serialize(auto& archive) { archive(name); }
};

// Down, the answer: the agent's place in the tree.
struct Welcome {
  plan::TreeSettings settings;
  plan::AgentTarget self;
  std::vector<plan::AgentTarget> below;
  bool from_front_end = false;
  void serialize(auto& archive) { archive(settings, self, below, from_front_end); }
};

// Agents that are all started by one command dial the front end. Up from the agent that should be `host`'s
// parent, and then from the front end to `host`: where to dial instead.
struct Redirect {
  HostId host = 0;
  std::vector<std::string> addresses;
  void serialize(auto& archive) { archive(host, addresses); }
};

// Up.
struct HostUp {
  HostId host = 0;
  std::string machine;      // equal for two agents on one machine, whatever names they were reached by
  std::string system_name;  // what the machine calls itself
  void serialize(auto& archive) { archive(host, machine, system_name); }
};

// Up: lines that the starter's command for `host`, and maybe others, printed: such as a Slurm TaskProlog's
// "print".
struct StarterOutput {
  HostId host = 0;
  std::string text;
  void serialize(auto& archive) { archive(host, text); }
};

// Up: the first of `hosts` could not be started, and so the others were not tried.
struct StartFailed {
  IdSet hosts;
  Error error;
  std::string command;
  std::string said;         // the command's stderr
  bool is_pending = false;  // no failure yet: the scheduler is still starting `hosts`, and `error` says so
  void serialize(auto& archive) { archive(hosts, error, command, said, is_pending); }
};

// Up.
struct HostLost {
  HostId host = 0;
  IdSet behind;  // hosts that were reached through it
  std::string reason;
  void serialize(auto& archive) { archive(host, behind, reason); }
};

// Both ways.
struct Heartbeat {
  void serialize(auto& /*archive*/) {}
};

// Down.
struct Shutdown {
  void serialize(auto& /*archive*/) {}
};

// ---- A job's life ----

// Down.
struct Prepare {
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
  HostId host = 0;
  std::optional<Error> problem;
  Findings findings;
  void serialize(auto& archive) { archive(host, problem, findings); }
};

// Down.
struct Start {
  plan::BindingAgreement agreement;
  void serialize(auto& archive) { archive(agreement); }
};

// Down. SIGSTOP and SIGCONT go to every process of the job, others to the ranks alone.
struct Signal {
  int number = 0;
  IdSet ranks;  // none: all
  void serialize(auto& archive) { archive(number, ranks); }
};

// Up: something that may decide the job's status.
struct Failure {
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
  Rank rank = 0;
  int pid = 0;
  uint32_t fences = 0;
  bool joined = false;
  void serialize(auto& archive) { archive(rank, pid, fences, joined); }
};

// Down, after an abort. A rank that dies closes its connections before its parent learns of it, so a peer's
// abort over the lost connection can arrive first. Each host reports the ranks that were already dying.
struct Inquest {
  void serialize(auto& /*archive*/) {}
};

// Up, after any such reports.
struct InquestDone {
  HostId host = 0;
  void serialize(auto& archive) { archive(host); }
};

// Down.
struct End {
  bool kill = false;           // otherwise SIGTERM
  bool spares_strays = false;  // after a failure, filters finish and leftovers have their own time

  void serialize(auto& archive) { archive(kill, spares_strays); }
};

// Up: no process of the job is left on the host.
struct Ended {
  HostId host = 0;
  std::vector<RankView> ranks;    // if the job keeps records
  std::string singleton_finding;  // see agent/singleton_watch.h
  std::vector<Casualty> casualties;
  uint64_t input_used = 0;  // by the rank that read most of what was fed to it

  void serialize(auto& archive) { archive(host, ranks, singleton_finding, casualties, input_used); }
};

// Up, behind the host's last output.
struct Drained {
  HostId host = 0;
  void serialize(auto& archive) { archive(host); }
};

// Up: a warning about a running job. The text does not name the host.
struct Note {
  HostId host = 0;
  Error text;

  void serialize(auto& archive) { archive(host, text); }
};

// Down: forget the job.
struct Release {
  void serialize(auto& /*archive*/) {}
};

// ---- Wire-up ----

enum class Protocol : uint8_t { kPmi, kPmix };

// Up with the data of a subtree, once all its participants have entered; then down with everyone's.
struct Fence {
  Protocol protocol = Protocol::kPmi;
  IdSet ranks;
  Shared<std::string> data;
  void serialize(auto& archive) { archive(protocol, ranks, data); }
};

// From host to host: PMIx's direct modex.
struct ModexRequest {
  HostId to = 0;
  HostId from = 0;
  uint64_t ticket = 0;
  Rank rank = 0;
  void serialize(auto& archive) { archive(to, from, ticket, rank); }
};

struct ModexReply {
  HostId to = 0;
  uint64_t ticket = 0;
  int status = 0;
  std::string data;
  void serialize(auto& archive) { archive(to, ticket, status, data); }
};

// ---- Input and output ----

enum class Stream : uint8_t { kOutput, kError };

// Up, on credit. No bytes means that the stream has closed in the middle of a line.
struct Output {
  Rank rank = 0;
  Stream stream = Stream::kOutput;
  std::string bytes;
  void serialize(auto& archive) { archive(rank, stream, bytes); }
};

// Up: text that a rank's library hands to the launcher to print, such as Open MPI's error and help messages.
// The front end prints the first of each `topic`, and counts the ranks that repeat it.
struct LibraryMessage {
  Rank rank = 0;
  Stream stream = Stream::kError;
  std::string topic;  // empty: it is printed every time
  std::string text;
  void serialize(auto& archive) { archive(rank, stream, topic, text); }
};

// Down one link: this much output has been passed on.
struct Credit {
  uint64_t amount = 0;
  void serialize(auto& archive) { archive(amount); }
};

// Down. No bytes means end of file. The next piece is sent when every host has room and one is hungry.
struct Input {
  Shared<std::string> bytes;
  bool is_trial = false;  // it is still in the caller's pipe, and stays there unless a rank really reads it

  void serialize(auto& archive) { archive(bytes, is_trial); }
};

// Up, from a host that has room for more than the `received` bytes.
struct InputTaken {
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
  std::string host_names;       // folded
  std::vector<uint32_t> slots;  // of each host; 0 if it has been lost
  std::string starter;
  plan::NodeVariables node_variables;
  std::vector<HostAlias> aliases;
  void serialize(auto& archive) { archive(host_names, slots, starter, node_variables, aliases); }
};

// Its answer to a plan::SlotClaim.
struct Granted {
  std::optional<Error> refusal;
  std::vector<plan::SlotShare> shares;
  void serialize(auto& archive) { archive(refusal, shares); }
};

using Message =
    std::variant<Hello, Welcome, Redirect, HostUp, StartFailed, HostLost, Heartbeat, Shutdown, Prepare,
                 Prepared, Start, Signal, Failure, Departed, Inquest, InquestDone, End, EndHeard, Lingering,
                 Terminated, Suspension, Note, Ended, Drained, Release, Fence, ModexRequest, ModexReply,
                 Output, Credit, Input, InputTaken, Survey, Surveyed, Joined, Query, Answer, plan::Call,
                 plan::Return, PoolOffer, plan::SlotClaim, Granted, StarterOutput, LibraryMessage>;

struct Envelope {
  JobKey job = kTree;
  Message message;
  void serialize(auto& archive) { archive(job, message); }
};

}  // namespace rankrun::wire
