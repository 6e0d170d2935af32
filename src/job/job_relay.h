// One job's traffic through one node of the tree: broadcasts go down, reports and output go up, and fences
// are gathered on the way.
#pragma once

#include <deque>
#include <map>
#include <optional>
#include <set>
#include <utility>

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
  struct Gathering {
    IdSet awaited_links;
    std::string data;
  };

  void send(LinkId link, wire::Message message) { links_.send(link, {key_, std::move(message)}); }
  IdSet links_to(const IdSet& hosts) const;
  void send_down(const IdSet& hosts, const wire::Message& message);
  template <class T>
  void pass_down(T message);
  template <class T>
  void pass_up(LinkId link, T message);
  void send_towards(HostId host, wire::Message message);
  void gather(LinkId link, const wire::Fence& fence);
  void pass_output_up();

  wire::JobKey key_;
  Shared<plan::JobSpec> spec_;
  bool is_root_;
  Links& links_;
  std::map<LinkId, Branch> branches_;
  std::map<std::pair<wire::Protocol, IdSet>, Gathering> gatherings_;
  std::deque<std::pair<LinkId, wire::Message>> waiting_output_;
  Allowance allowance_;
  std::set<size_t> passed_once_;  // by place in wire::Message
  std::optional<uint32_t> earliest_departure_;
};

}  // namespace rankrun::job
