// Merges the reports that every host makes, such as Prepared and Ended, so that the messages which reach the
// front end do not grow in number with the hosts.
//
// A TreeNode sends everything through it. A report for the parent is held until all the hosts at or below
// this node have made that report, or for kTimeToMergeReports, and equal ones leave as one. Any other message
// passes at once.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "job/links.h"

namespace rankrun::job {

class ReportMerger final : public Links {
 public:
  explicit ReportMerger(Links& links) : links_(links) {}

  // Which hosts will report on the job, or with wire::kTree on the tree. Until then nothing of it is held.
  void expect(wire::JobKey key, IdSet hosts);
  // Drops what is held of a job that is over.
  void forget(wire::JobKey key) { jobs_.erase(key); }
  void send_all_held();

  void send(LinkId link, wire::Envelope envelope) override;
  void start_child(const IdSet& hosts) override { links_.start_child(hosts); }
  void drop_child(LinkId link) override { links_.drop_child(link); }
  void start_report_timer() override { links_.start_report_timer(); }
  bool is_reachable(LinkId link) override { return links_.is_reachable(link); }
  void restart_ticker() override { links_.restart_ticker(); }

 private:
  struct Job {
    IdSet hosts;
    std::map<size_t, IdSet> reported;      // by the report's place in wire::Message
    std::vector<wire::Message> held;       // in order of arrival
    std::map<std::string, size_t> places;  // in `held`, by what a report says apart from its hosts
  };

  template <class T>
  void hold(wire::JobKey key, Job& job, T report);
  void send_held(wire::JobKey key, Job& job);

  Links& links_;
  std::map<wire::JobKey, Job> jobs_;
  bool is_timer_running_ = false;
};

}  // namespace rankrun::job
