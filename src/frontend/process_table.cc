#include "frontend/process_table.h"

#include "os/files.h"

namespace rankrun::frontend {

ProcessTable::~ProcessTable() {
  if (MPIR_proctable != entries_.data()) return;
  MPIR_debug_state = 0;
  MPIR_proctable_size = 0;
  MPIR_proctable = nullptr;
}

bool ProcessTable::add(const wire::RankPids& news, const plan::JobSpec& spec, const job::HostNames& names) {
  if (entries_.empty()) {
    entries_.resize(spec.layout.size());
    for (const plan::Program& program : spec.programs) {
      // A bare name is looked up on each host, and its file may differ among them.
      const std::string& name = program.arguments.front();
      programs_.push_back(name.find('/') == std::string::npos ? name
                                                              : os::resolve_path(program.directory, name));
    }
  }
  std::string& host = host_names_[news.host] = names[news.host];
  const std::vector<Rank> ranks = spec.layout.ranks_on(news.host).ids();
  for (size_t i = 0; i < std::min(ranks.size(), news.pids.size()); ++i)
    entries_[ranks[i]] = {host.data(), programs_[spec.program_of(ranks[i])].data(), news.pids[i]};
  if (host_names_.size() < spec.layout.hosts().size()) return false;

  MPIR_proctable = entries_.data();
  MPIR_proctable_size = static_cast<int>(entries_.size());
  MPIR_debug_state = 1;
  if (MPIR_being_debugged != 0) MPIR_Breakpoint();
  return true;
}

}  // namespace rankrun::frontend
