// Joins the CopyTaken of a node's links into one, so that a link carries as few of them for many hosts as for
// one.
#pragma once

#include <map>
#include <optional>

#include "job/links.h"
#include "wire/copies.h"

namespace rankrun::job {

class CopyProgress {
 public:
  // `hosts` are those of the job behind that link.
  void expect(LinkId link, IdSet hosts) { links_[link].slowest = std::move(hosts); }
  bool is_idle() const { return links_.empty(); }

  // Gives what is to be passed up, if there is news.
  std::optional<wire::CopyTaken> add(LinkId link, wire::CopyTaken report);

 private:
  std::map<LinkId, wire::CopyTaken> links_;
  wire::CopyTaken told_;
};

}  // namespace rankrun::job
