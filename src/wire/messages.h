// Every message that crosses a link between agents. docs/architecture.md shows them in the order of a launch.
//
// A message is a plain structure with a route (wire/route.h) and a `serialize` that lists every field. To add
// one, define it and add it to Message. The compiler then asks for a handler where its route ends. "Down" is
// away from the front end, and "up" is towards it.
//
// A report that every host makes has `hosts`. It leaves each host with that one alone, and job::ReportMerger
// merges equal ones on the way up.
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
#include "wire/busy_link.h"
#include "wire/copies.h"
#include "wire/diagnosis.h"
#include "wire/ending.h"
#include "wire/isolation.h"
#include "wire/route.h"
#include "wire/step.h"
#include "wire/waits.h"

namespace rankrun::wire {

using JobKey = uint32_t;            // tells apart the jobs on one tree
inline constexpr JobKey kTree = 0;  // for messages that belong to no job

// ---- The tree itself ----

// An agent's first message to its parent.
struct Hello {
  static constexpr Route kRoute = Route::kTree;
  std::string name;
  void serialize(auto& archive) { archive(name); }
};

// The parent's answer to Hello: the agent's place in the tree, and the hosts `below` it that it must start.
struct Welcome {
  static constexpr Route kRoute = Route::kTree;
  plan::TreeSettings settings;
  plan::AgentTarget self;
  std::vector<plan::AgentTarget> below;
  bool from_front_end = false;
  void serialize(auto& archive) { archive(settings, self, below, from_front_end); }
};

// Tells `host` where its parent listens. Agents that are all started by one command dial the front end first.
// The agent that should be `host`'s parent sends this to the front end, which passes it on to `host`.
struct Redirect {
  static constexpr Route kRoute = Route::kTree;
  HostId host = 0;
  std::vector<std::string> addresses;
  void serialize(auto& archive) { archive(host, addresses); }
};

// The agent of `host` is running and linked.
struct HostUp {
  HostId host = 0;
  std::string machine;      // equal for two agents on one machine, whatever names they were reached by
  std::string system_name;  // what the machine calls itself
  void serialize(auto& archive) { archive(host, machine, system_name); }
};

// Tells the front end so. An agent sends its own, and those from below are merged on the way.
struct HostsUp {
  static constexpr Route kRoute = Route::kTree;
  std::vector<HostUp> agents;
  void serialize(auto& archive) { archive(agents); }
};

// Lines for the front end to print, which came from the starter's command for `host`, and maybe for others:
// such as a Slurm TaskProlog's "print".
struct StarterOutput {
  static constexpr Route kRoute = Route::kTree;
  HostId host = 0;
  std::string text;
  void serialize(auto& archive) { archive(host, text); }
};

// Tells the front end that the first of `hosts` could not be started, and so the others were not tried.
struct StartFailed {
  static constexpr Route kRoute = Route::kTree;
  IdSet hosts;
  Error error;
  std::string command;
  std::string said;         // the command's stderr
  bool is_pending = false;  // no failure yet: the scheduler is still starting `hosts`, and `error` says so
  void serialize(auto& archive) { archive(hosts, error, command, said, is_pending); }
};

// Tells the front end that the link to a running agent has closed or fallen silent.
struct HostLost {
  static constexpr Route kRoute = Route::kTree;
  HostId host = 0;
  IdSet behind;  // hosts that were reached through it
  std::string reason;
  Duration may_run_for{};     // until the ranks of those hosts have surely ended, under a strict watch
  bool takes_behind = false;  // none of them will be started again

  IdSet all() const {
    IdSet hosts = behind;
    hosts.add(host);
    return hosts;
  }

  void serialize(auto& archive) { archive(host, behind, reason, may_run_for, takes_behind); }
};

// Sent both ways on a link, so that silence means that the other end is lost.
struct Heartbeat {
  static constexpr Route kRoute = Route::kTree;
  uint32_t age = 0;  // on the way down: for how many ticks the sender has had no word from the front end

  void serialize(auto& archive) { archive(age); }
};

// Has every agent watch its links strictly, or as usual again. See job/link_watch.h.
struct StrictWatch {
  static constexpr Route kRoute = Route::kTree;
  std::optional<Duration> timeout;

  void serialize(auto& archive) { archive(timeout); }
};

// Tells an agent that the tree is no longer needed. It passes that on to its children, and exits.
struct Shutdown {
  static constexpr Route kRoute = Route::kTree;
  Verdict verdict;
  void serialize(auto& archive) { archive(verdict); }
};

// ---- A job's life ----

// Describes a new job. Each host applies the policy and checks that it can run its ranks, but starts none.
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

// A host's answer to Prepare. The texts do not name the host, so that equal ones from many hosts can be shown
// once.
struct Prepared {
  static constexpr Route kRoute = Route::kUp;
  IdSet hosts;
  std::optional<Error> problem;  // why it cannot run the job
  Findings findings;
  void serialize(auto& archive) { archive(hosts, problem, findings); }
};

// Starts the ranks, once every host has prepared without a problem.
struct Start {
  static constexpr Route kRoute = Route::kBroadcast;
  plan::BindingAgreement agreement;
  void serialize(auto& archive) { archive(agreement); }
};

// Has each host send a signal. SIGSTOP and SIGCONT go to every process of the job, others to the ranks alone.
struct Signal {
  static constexpr Route kRoute = Route::kBroadcast;
  int number = 0;
  IdSet ranks;  // none: all
  void serialize(auto& archive) { archive(number, ranks); }
};

// Something that may decide the job's status. job/exit_rule.h turns it into a message and a status.
struct Failure {
  static constexpr Route kRoute = Route::kUp;
  enum class Kind : uint8_t {
    kExited,       // `code` is the exit status
    kSignaled,     // `code` is the signal
    kAborted,      // `code` is what the rank asked for
    kUnfinalized,  // exited 0 between init and finalize
    kStranded,     // it waits for `awaited`, which has gone
    kOwn,          // rankrun failed; `code` is the status
  };
  Kind kind = Kind::kOwn;
  HostId host = 0;
  std::optional<Rank> rank;
  int pid = 0;
  int code = 0;
  std::string detail;
  bool had_peers = false;  // it was between init and finalize; for an abort, it is also frozen
  std::optional<GoneRank> awaited;
  bool is_survivable = false;  // the other ranks can be told, and go on
  Isolation isolation;

  void serialize(auto& archive) {
    archive(kind, host, rank, pid, code, detail, had_peers, awaited, is_survivable, isolation);
  }
};

// Under a plan::Tolerance: some rank is through its first fence, so the job can now outlive a host.
struct WiredUp {
  static constexpr Route kRoute = Route::kUpOnce;

  void serialize(auto& /*archive*/) {}
};

// Tells each job of a launch that these ranks of `job` are dead. Nothing waits for them from now on.
struct RanksDied {
  static constexpr Route kRoute = Route::kBroadcast;
  std::string job;
  IdSet ranks;
  int status = 0;

  void serialize(auto& archive) { archive(job, ranks, status); }
};

// After an abort, asks each host to report the ranks that were already dying. A rank that dies closes its
// connections before its parent learns of it, so a peer's abort over the lost connection can arrive first.
struct DeathCheck {
  static constexpr Route kRoute = Route::kBroadcast;
  void serialize(auto& /*archive*/) {}
};

// A host's answer to DeathCheck, which follows any such reports.
struct DeathCheckDone {
  static constexpr Route kRoute = Route::kUp;
  IdSet hosts;
  void serialize(auto& archive) { archive(hosts); }
};

// Has each host end the job's processes. It answers with EndHeard at once, and with Ended when they have
// gone.
struct End {
  static constexpr Route kRoute = Route::kBroadcast;
  bool kill = false;             // otherwise SIGTERM
  bool spares_strays = false;    // after a failure, filters finish and leftovers have their own time
  bool names_the_dying = false;  // an abort stands only because the DeathCheck has run out of time

  void serialize(auto& archive) { archive(kill, spares_strays, names_the_dying); }
};

// No process of the job is left on the host. Its output may still be on the way: see Drained.
struct Ended {
  static constexpr Route kRoute = Route::kUp;
  IdSet hosts;
  std::vector<RankView> ranks;    // if the job keeps records
  std::string singleton_finding;  // see inspect/singleton_detector.h
  std::vector<Casualty> casualties;
  uint64_t input_used = 0;  // by the rank that read most of what was fed to it

  void serialize(auto& archive) { archive(hosts, ranks, singleton_finding, casualties, input_used); }
};

// The host has no more output. It takes the same route as Output, so that it arrives after all of it.
struct Drained {
  static constexpr Route kRoute = Route::kOnCredit;
  IdSet hosts;
  void serialize(auto& archive) { archive(hosts); }
};

// A warning about a running job. The text does not name the host.
struct Note {
  static constexpr Route kRoute = Route::kUp;
  HostId host = 0;
  Error text;

  void serialize(auto& archive) { archive(host, text); }
};

// Has each agent forget the job. It is the job's last message.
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
  std::string label;  // tells apart fences of the same ranks that are open at once
  // On the way down, much data goes in pieces, so that each level of the tree passes on one while it gets the
  // next.
  bool has_more = false;
  void serialize(auto& archive) { archive(protocol, ranks, data, label, has_more); }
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
  static constexpr int kNotFound = -46;  // PMIX_ERR_NOT_FOUND
  HostId to = 0;
  uint64_t request_id = 0;
  int status = 0;
  std::string data;
  std::optional<GoneRank> gone;  // the rank has exited with nothing committed
  void serialize(auto& archive) { archive(to, request_id, status, data, gone); }
};

// ---- Input and output ----

enum class Stream : uint8_t { kOutput, kError };

// A piece of what a rank wrote. No bytes means that the stream has closed in the middle of a line.
struct Output {
  static constexpr Route kRoute = Route::kOnCredit;
  Rank rank = 0;
  Stream stream = Stream::kOutput;
  std::string bytes;
  void serialize(auto& archive) { archive(rank, stream, bytes); }
};

// Text that a rank's library hands to the launcher to print, such as Open MPI's error and help messages. The
// front end prints the first of each `topic`, and counts the ranks that repeat it.
struct LibraryMessage {
  static constexpr Route kRoute = Route::kUp;
  Rank rank = 0;
  Stream stream = Stream::kError;
  std::string topic;  // empty: it is printed every time
  std::string text;
  void serialize(auto& archive) { archive(rank, stream, topic, text); }
};

// A host asks to write a loud rank's file itself. It follows all that the rank has written so far, and the
// host reads no more of that stream until it has a FileGrant.
struct FileWish {
  static constexpr Route kRoute = Route::kOnCredit;
  HostId host = 0;
  Rank rank = 0;
  Stream stream = Stream::kOutput;
  void serialize(auto& archive) { archive(host, rank, stream); }
};

// A file that has just been written, with what shows that another host has the very same under that path.
struct SharedFile {
  std::string path;
  uint64_t inode = 0;
  uint64_t size = 0;
  int64_t modified_ns = 0;
  int64_t changed_ns = 0;

  bool operator==(const SharedFile&) const = default;
  void serialize(auto& archive) { archive(path, inode, size, modified_ns, changed_ns); }
};

// The answer to FileWish, once the front end has written and flushed all that came before it.
struct FileGrant {
  static constexpr Route kRoute = Route::kToHost;
  HostId to = 0;
  Rank rank = 0;
  Stream stream = Stream::kOutput;
  std::optional<SharedFile> file;  // none: the front end goes on writing it
  void serialize(auto& archive) { archive(to, rank, stream, file); }
};

// A write to such a file has not returned for a second, or now has.
struct FileStall {
  static constexpr Route kRoute = Route::kUp;
  HostId host = 0;
  std::string path;
  bool has_begun = false;
  void serialize(auto& archive) { archive(host, path, has_begun); }
};

// A host could not write such a file. It arrives before the host's Drained.
struct FileFailure {
  static constexpr Route kRoute = Route::kOnCredit;
  HostId host = 0;
  std::string path;
  std::string reason;
  void serialize(auto& archive) { archive(host, path, reason); }
};

// This much output has been passed on, so the receiver may send as much again. A slow reader of rankrun's
// output thus holds up the ranks, instead of filling the agents' memory.
struct Credit {
  static constexpr Route kRoute = Route::kOneLinkDown;
  uint64_t amount = 0;
  void serialize(auto& archive) { archive(amount); }
};

// A piece of rankrun's stdin. No bytes means end of file. The next piece is sent when every host has room,
// and some rank has had all that was sent.
struct Input {
  static constexpr Route kRoute = Route::kToReaders;
  Shared<std::string> bytes;
  bool is_trial = false;  // it is still in the caller's pipe, and stays there unless a rank really reads it

  void serialize(auto& archive) { archive(bytes, is_trial); }
};

// A host's answer to Input, once it has room for more than the `received` bytes.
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
  std::string scheduler;
  plan::NodeVariables node_variables;
  std::vector<HostAlias> aliases;
  void serialize(auto& archive) { archive(host_names, slots, starter, scheduler, node_variables, aliases); }
};

// The pool's answer to a plan::SlotClaim: the slots that the launch may use, or why it gets none.
struct ClaimAnswer {
  static constexpr Route kRoute = Route::kTree;
  std::optional<Error> refusal;
  std::vector<plan::SlotShare> shares;
  void serialize(auto& archive) { archive(refusal, shares); }
};

// A job that has waited long sends it empty, and the pool answers with what the job is waiting for.
struct WaitReason {
  static constexpr Route kRoute = Route::kTree;
  Error reason;
  void serialize(auto& archive) { archive(reason); }
};

// These are defined in plan/, where the PMI servers can use them.
template <>
inline constexpr Route kRouteOf<plan::Call> = Route::kUp;
template <>
inline constexpr Route kRouteOf<plan::Return> = Route::kToHost;
template <>
inline constexpr Route kRouteOf<plan::SlotClaim> = Route::kTree;

using Message =
    std::variant<Hello, Welcome, Redirect, HostsUp, StartFailed, HostLost, Heartbeat, Shutdown, Prepare,
                 Prepared, Start, Signal, Failure, RoundAwaited, RoundMissed, FinishedHostsLost, DeathCheck,
                 DeathCheckDone, End, EndHeard, Lingering, Terminated, Suspension, Note, Ended, Drained,
                 Release, Fence, ModexRequest, ModexReply, Output, Credit, Input, InputTaken, Survey,
                 Surveyed, Joined, Query, Answer, plan::Call, plan::Return, PoolOffer, plan::SlotClaim,
                 ClaimAnswer, WaitReason, StarterOutput, LibraryMessage, StepReport, StepSetup, StepReady,
                 StepWaiting, StepLeaving, AesOffer, AesBegins, DirectWish, DirectOffer, LinkMoves, FileWish,
                 FileGrant, FileStall, FileFailure, StrictWatch, WiredUp, RanksDied, RankError, RankPids,
                 LetGo, DebugCall, DebugReply, CopyOffer, CopyRound, CopyPiece, CopyEnd, CopyTaken>;

// What one frame on a link holds: a message, and the job that it is about.
struct Envelope {
  JobKey job = kTree;
  Message message;
  void serialize(auto& archive) { archive(job, message); }
};

}  // namespace rankrun::wire
