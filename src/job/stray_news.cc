#include "job/stray_news.h"

#include "base/format.h"

namespace rankrun::job {

void StrayNews::add(const wire::Lingering& lingering) {
  lingering_[lingering.host] = lingering.names;
  with_strays_.add(lingering.host);
  if (lingering.are_filters) {
    with_filters_.add(lingering.host);
  } else {
    with_filters_.remove(lingering.host);
  }
}

void StrayNews::add(const wire::Ended& ended) {
  for (const HostId host : with_strays_.common(ended.hosts).ids()) lingering_.erase(host);
  with_strays_.remove(ended.hosts);
  with_filters_.remove(ended.hosts);
  for (const wire::Casualty& casualty : ended.casualties) {
    Group& group = casualties_[casualty.kind];
    group.names.insert(casualty.name);
    group.hosts.add(ended.hosts);
    if (casualty.rank) group.ranks.add(*casualty.rank);
  }
}

bool StrayNews::are_all_on(const IdSet& hosts) const { return !hosts.empty() && with_strays_ == hosts; }

std::string StrayNews::describe(const Group& group) const {
  const std::string programs = printable(join(group.names, ", "), 100);
  const std::string hosts = printable(names_.fold(group.hosts));
  if (group.ranks.empty()) return format("{} on {}", programs, hosts);
  return format("{} {} ({}) on {}", group.ranks.size() == 1 ? "rank" : "ranks", printable(group.ranks.text()),
                programs, hosts);
}

std::string StrayNews::awaited_text() const {
  Group group{.hosts = has_filters() ? with_filters_ : with_strays_};
  for (const HostId host : group.hosts.ids())
    group.names.insert(lingering_.at(host).begin(), lingering_.at(host).end());
  return describe(group) + (has_filters() ? ", still reading what ranks wrote" : ", left behind by ranks");
}

std::vector<Error> StrayNews::casualty_lines(Duration grace) const {
  using enum wire::Casualty::Kind;
  std::vector<Error> lines;
  for (const auto& [kind, group] : casualties_) {
    const std::string who = describe(group);
    switch (kind) {
      case kLeftover:
        lines.push_back(
            {format("ended {}, left behind by ranks; --keep-strays spares such processes, and --grace gives "
                    "them longer",
                    who)});
        break;
      case kFilter:
        lines.push_back(
            {format("ended {}, still reading what ranks wrote; --keep-strays spares such processes", who)});
        break;
      case kUnfinished:
        lines.push_back({format("killed {}, still running {} after SIGTERM; --grace gives longer", who,
                                seconds_text(grace))});
        break;
      case kLeftRunning:
        lines.push_back(
            {format("stopped waiting for {}, still reading what ranks wrote; with --keep-strays, --grace "
                    "sets the wait",
                    who)});
        break;
      case kStuck:
        lines.push_back({format("gave up waiting for {} to end", who),
                         "A process that SIGKILL does not end is stuck on a dead mount or device, or runs as "
                         "another user."});
    }
  }
  return lines;
}

}  // namespace rankrun::job
