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
#include "job/link_watch.h"
#include "job/links.h"
#include "job/report_merger.h"

namespace rankrun::job {

// Where a node is in the tree.
struct TreePlace {
  std::optional<HostId> own_host;  // none for a front end that runs no ranks
  IdSet below;
  uint32_t fanout = 0;
  bool is_root = false;
  Duration lost_timeout{};
  std::string machine;  // these two as in wire::HostUp
  std::string system_name;
  bool is_below_front_end = false;
};

class TreeNode {
 public:
  TreeNode(TreePlace place, Links& links);

  void start() { grow(place_.own_host, place_.below, place_.fanout); }
  // At the root: takes on more hosts, for a spawn or a restart.
  void grow(std::optional<HostId> own_host, const IdSet& below, uint32_t fanout);
  void receive(LinkId link, wire::Envelope envelope);
  // Any bytes count, so that a long message is not taken for silence.
  void heard_from(LinkId link);

  // For the front end, from this node itself.
  void pass_up(wire::Message message) { links_.send(kParentLink, {wire::kTree, std::move(message)}); }

  void child_linked(LinkId link);
  void child_not_started(wire::StartFailed failure);
  // `may_be_unaware`: the link was closed at this end, and the child may have heard nothing of that.
  void child_gone(LinkId link, const std::string& reason, bool may_be_unaware = false);
  // Ends every job here. The children find their own link closed, and do the same.
  void parent_gone();

  void send_held_reports() { links_.send_all_held(); }
  // To be called every tick_interval(). `missed` is how many times that was not done, since the last.
  void tick(int missed = 0);

  Duration tick_interval() const;
  bool is_parent_silent() const;
  // Under a strict watch, below the root: how much longer the ranks here may run without further word.
  std::optional<Duration> lease() const;
  bool is_shutting_down() const { return shutting_down_; }
  bool has_children() const { return !children_.empty(); }

 private:
  struct Child {
    IdSet hosts;
    bool linked = false;
    LinkSilence silence;
    bool is_suspended = false;  // by a scheduler, which stops every host of the job
  };

  void start_child(const IdSet& hosts);
  void from_parent(wire::Envelope envelope);
  void from_child(LinkId link, wire::Envelope envelope);
  void shut_down(const wire::Shutdown& order);
  void add_job(wire::JobKey key, const Shared<plan::JobSpec>& spec);
  void lose_child(LinkId link, const std::string& reason, Duration time_to_notice);
  void watch_as_jobs_need();
  void set_watch(std::optional<Duration> strict_timeout);
  // In ticks: since the front end was last known to be there.
  int age_of_last_word() const;
  std::optional<std::string> reason_for_loss(const LinkSilence& silence) const;

  TreePlace place_;
  ReportMerger links_;  // passes on to the owner's Links
  std::map<LinkId, Child> children_;
  std::map<wire::JobKey, JobRelay> jobs_;
  Exchange exchange_;                             // idle except at the root
  std::map<wire::JobKey, Duration> strict_jobs_;  // at the root
  std::optional<Duration> strict_timeout_;
  LinkSilence parent_silence_;
  int parents_age_ = 0;  // of its last heartbeat
  // What is read just after a pause may be as old as the pause. So that counts as silence, until there is
  // newer word.
  int missed_ticks_ = 0;
  int ticks_since_pause_ = 0;
  bool shutting_down_ = false;
};

}  // namespace rankrun::job
