// One job's traffic through one node of the tree. TreeNode gives it each message of the job, by from_above()
// or from_below(), and it sends the message on as its route says (wire/route.h). It keeps only what a route
// needs: the parts of fences, output that waits for credit, and what it has already passed up.
#pragma once

#include <deque>
#include <map>
#include <set>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "job/copy_progress.h"
#include "job/credit.h"
#include "job/links.h"

namespace rankrun::job {

class JobRelay {
 public:
  // `reach` gives the hosts behind each link below this node. Only the root completes fences.
  JobRelay(wire::JobKey key, Shared<plan::JobSpec> spec, const std::map<LinkId, IdSet>& reach, bool is_root,
           Links& links);

  void from_above(wire::Message message);
  void from_below(LinkId link, wire::Message message);

 private:
  struct Branch {
    IdSet hosts;
    CreditOwed owed;
  };
  using FenceId = std::tuple<wire::Protocol, IdSet, std::string>;  // with its ranks and label

  struct Gathering {
    IdSet awaited_links;
    std::vector<std::string> pieces;
  };

  void send(LinkId link, wire::Message message) { links_.send(link, {key_, std::move(message)}); }
  IdSet links_to(const IdSet& hosts) const;
  void send_down(const IdSet& hosts, const wire::Message& message);
  // Both may move from `message`.
  template <class T>
  void pass_down(T& message);
  template <class T>
  void pass_up(LinkId link, T& message);
  void send_towards(HostId host, wire::Message message);
  // Those behind which a member of the fence is alive.
  IdSet links_in_fence(IdSet ranks) const;
  void gather(LinkId link, const wire::Fence& fence);
  void pass_on_if_gathered(const FenceId& id);
  void note_deaths(const wire::RanksDied& deaths);

  void pass_to_root_and_down(wire::Message message);
  void pass_output_up();
  void note_copy_progress(LinkId link, wire::CopyTaken report);

  wire::JobKey key_;
  Shared<plan::JobSpec> spec_;
  bool is_root_;
  bool has_inner_children_ = false;  // that pass messages on
  Links& links_;
  std::map<LinkId, Branch> branches_;
  std::map<FenceId, Gathering> gatherings_;
  IdSet dead_;
  std::deque<std::pair<LinkId, wire::Message>> waiting_output_;
  Allowance allowance_;
  CopyProgress copy_progress_;
  // A type of message is known by its place in wire::Message.
  std::set<size_t> passed_once_;
  std::map<std::pair<size_t, wire::Barrier>, uint32_t> last_rounds_;
};

}  // namespace rankrun::job
