// What the hosts have said about strays: processes that outlast their ranks, or their grace.
//
// The Supervisor adds each Lingering and Ended as it comes. While it waits for strays it shows
// awaited_text(), and when the job is over it says casualty_lines(). Both fold all hosts into a few lines.
#pragma once

#include <map>
#include <set>

#include "job/host_names.h"
#include "wire/messages.h"

namespace rankrun::job {

class StrayNews {
 public:
  explicit StrayNews(const HostNames& names) : names_(names) {}

  void add(const wire::Lingering& lingering);
  void add(const wire::Ended& ended);

  // Whether strays are all that is left on `hosts`.
  bool are_all_on(const IdSet& hosts) const;
  bool has_filters() const { return !with_filters_.empty(); }
  // For "waiting for ...".
  std::string awaited_text() const;
  // `grace` is how long ranks were given after SIGTERM.
  std::vector<Error> casualty_lines(Duration grace) const;

 private:
  struct Group {
    std::set<std::string> names;
    IdSet hosts;
    IdSet ranks;
  };

  std::string describe(const Group& group) const;

  const HostNames& names_;
  std::map<HostId, std::vector<std::string>> lingering_;
  IdSet with_strays_;
  IdSet with_filters_;
  std::map<wire::Casualty::Kind, Group> casualties_;
};

}  // namespace rankrun::job
