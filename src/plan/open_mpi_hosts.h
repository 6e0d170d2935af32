// Reads hosts as Open MPI lists them: -H's "n1:2,n2" and the lines of a host file. They mean other things
// than rankrun's own lists: a count may be 0, a name may be relative, and a line has one host. Each mention
// is kept, since --map-by seq takes them one by one. plan/open_mpi_mapping.h adds them up.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "plan/binding_request.h"
#include "plan/hosts.h"

namespace rankrun::plan::open_mpi {

struct Mention {
  // Its name may be relative: "+n2" for the third host, "+e" for those without ranks, "+e:2" for two of them.
  // Without `slots_given`, it has the slots of its allocation, or else one for each core.
  Host host;
  uint32_t max_slots = 0;         // the most ranks, even beyond its slots; 0: none
  std::optional<CpuChoice> cpus;  // that follow the name in a file for --map-by seq

  bool is_relative() const { return host.name.starts_with('+'); }
};

struct HostList {
  std::vector<Mention> mentions;
  bool is_from_file = false;
};

// Each adds to `list`.
Result<> read_host_option(std::string_view text, HostList& list);
// Errors name `file_name` and the line. A file may list nothing.
Result<> read_host_file(std::string_view contents, std::string_view file_name, HostList& list);

// A rank file's "1-2", "0:*", "0:0-1,3" or "0:1,1:0-2", where a number before a colon is a socket.
std::optional<CpuChoice> parse_slot_list(std::string_view list);

}  // namespace rankrun::plan::open_mpi
