// One node of the tree of agents: it starts its children, watches its links, and relays each job's messages.
// The root is the node inside the front end, and its parent link leads to the job's supervisor.
//
// Its owner calls start(), and then reports what happens: each message with receive(), what becomes of each
// child, and the passing of time with tick(). The node acts only through Links.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "job/exchange.h"
#include "job/job_relay.h"
#include "job/links.h"
#include "job/report_merger.h"

namespace rankrun::job {

// A link is lost after this many ticks of silence. Counting ticks, not time, keeps a node from blaming others
// for a time when it was itself suspended.
inline constexpr int kTicksUntilLost = 8;

// Where a node is in the tree.
struct TreePlace {
  std::optional<HostId> own_host;  // none for a front end that runs no ranks
  IdSet below;
  uint32_t fanout = 0;
  bool is_root = false;
  Duration lost_timeout{};
  std::string machine;  // these two as in wire::HostUp
  std::string system_name;
};

class TreeNode {
 public:
  TreeNode(TreePlace place, Links& links);

  void start() { grow(place_.own_host, place_.below); }
  // At the root: takes on more hosts, for a spawn.
  void grow(std::optional<HostId> own_host, const IdSet& below);
  void receive(LinkId link, wire::Envelope envelope);
  // Any bytes count, so that a long message is not taken for silence.
  void heard_from(LinkId link);

  // For the front end, from this node itself.
  void pass_up(wire::Message message) { links_.send(kParentLink, {wire::kTree, std::move(message)}); }

  void child_linked(LinkId link);
  void child_not_started(wire::StartFailed failure);
  void child_gone(LinkId link, const std::string& reason);
  // Ends every job here. The children find their own link closed, and do the same.
  void parent_gone();

  void send_held_reports() { links_.send_all_held(); }
  // To be called every tick_interval().
  void tick();

  Duration tick_interval() const { return std::max(place_.lost_timeout / kTicksUntilLost, Duration(1)); }
  bool is_parent_silent() const { return parent_silence_ >= kTicksUntilLost; }

  bool is_shutting_down() const { return shutting_down_; }
  bool has_children() const { return !children_.empty(); }

 private:
  struct Child {
    IdSet hosts;
    bool linked = false;
    int silence = 0;
    bool is_suspended = false;  // by a scheduler, which stops every host of the job
  };

  void start_child(const IdSet& hosts);
  void from_parent(wire::Envelope envelope);
  void from_child(LinkId link, wire::Envelope envelope);
  void shut_down(const wire::Shutdown& order);

  TreePlace place_;
  ReportMerger links_;  // passes on to the owner's Links
  std::map<LinkId, Child> children_;
  std::map<wire::JobKey, JobRelay> jobs_;
  Exchange exchange_;  // idle except at the root
  int parent_silence_ = 0;
  bool shutting_down_ = false;
};

}  // namespace rankrun::job
