// What a job's hosts have found wrong with it. Before any rank starts, each host checks the program, the
// directory and the policy, and answers with Prepared; while the job runs, it may add a warning in a Note.
//
// The Supervisor adds each message as it comes, and says the lines that it gets back. A finding that many
// hosts share takes one line, which names them all.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "job/exit_rule.h"

namespace rankrun::job {

class HostChecks {
 public:
  explicit HostChecks(const HostNames& names) : names_(names) {}

  void await(const IdSet& hosts) { awaited_ = hosts; }
  void add(const wire::Prepared& prepared);
  // Returns the line to say, unless some host has given the same warning before.
  std::optional<Error> add(const wire::Note& note);

  // The hosts that have yet to answer.
  const IdSet& awaited() const { return awaited_; }
  // Why the job cannot run: the problem of the first host that has one.
  std::optional<Cause> first_problem() const;
  std::vector<Error> problem_lines() const { return lines_of(problems_, ""); }
  std::vector<Error> warning_lines() const { return lines_of(warnings_, "warning: "); }

 private:
  using HostsByFinding = std::map<Error, IdSet>;

  std::vector<Error> lines_of(const HostsByFinding& findings, std::string_view lead) const;

  const HostNames& names_;
  IdSet awaited_;
  HostsByFinding problems_;
  HostsByFinding warnings_;
};

}  // namespace rankrun::job
