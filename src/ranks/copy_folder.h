// The folder on one host that takes a job's files, and the choice of which libraries go in it. Everything
// here may block on a file system.
//
//   rankrun-XXXX/files          RANKRUN_FILES
//   rankrun-XXXX/lib/ITEM       the libraries of the program that is that item
#pragma once

#include <deque>
#include <map>
#include <string>

#include "os/fd.h"
#include "plan/rank_environment.h"
#include "wire/copies.h"

namespace rankrun::ranks {

inline constexpr std::string_view kChooseAnotherFolder = "Name another folder in TMPDIR.";

class CopyFolder {
 public:
  // All three must outlive it.
  CopyFolder(const plan::JobSpec& spec, const plan::HostFacts& host, const wire::CopyList& list)
      : spec_(spec), host_(host), list_(list) {}

  // Gives the temporary directory that suits the job.
  Result<std::string> choose_parent();
  // `directory` is new and private.
  Result<> open(const std::string& directory);

  Result<> begin_round(const IdSet& items);
  Result<> write(std::string_view bytes);
  bool is_between_rounds() const { return round_.empty(); }

  // What this host wants next. It fails if there is no room for that.
  Result<IdSet> next_wish();

  Result<plan::HostCopies> finish();

 private:
  std::string path_of(const wire::CopyItem& item) const;
  plan::HostCopies describe() const;
  void wish_for_libraries(uint32_t program);
  Result<> open_next_file();
  Result<> close_file();
  Error explain_write(const wire::CopyItem& item, int error) const;

  const plan::JobSpec& spec_;
  const plan::HostFacts& host_;
  const wire::CopyList& list_;
  std::map<uint32_t, Environment> environments_;  // of the programs that have ranks here
  std::string parent_;
  std::string directory_;

  IdSet wanted_;
  IdSet held_;
  std::deque<uint32_t> round_;  // the items that have yet to pass, whether or not they are wanted here
  uint64_t left_ = 0;           // of the first
  os::Fd file_;
};

}  // namespace rankrun::ranks
