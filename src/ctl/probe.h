// A probe is a record of what each rank gets from its launcher: variables, limits, binding and wire-up.
// rankctl probe saves one, and rankctl diff compares two.
//
// rankctl has the launcher run rankctl itself. Each rank calls probe_this_process(), and prints the result as
// JSON through record_lines(). The first rankctl finds those in the launcher's output with records_in().
#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/id_set.h"
#include "base/json.h"

namespace rankrun::ctl {

inline constexpr int kProbeVersion = 1;
inline constexpr size_t kMaxProbeSize = size_t{256} << 20;

struct RankProbe {
  Rank rank = 0;
  std::map<std::string, std::string> facts;      // "umask", "limit memlock"
  std::map<std::string, std::string> variables;  // secrets are already masked
};

struct Probe {
  std::string launcher;  // its command line, without secrets
  std::vector<RankProbe> ranks;
};

// Run as a rank. It talks to the launcher's PMI and PMIx servers, if there are any.
RankProbe probe_this_process();

// To and from JSON: a rank's as it travels, and a whole probe as it is saved.
Json rank_probe_json(const RankProbe& rank);
Result<RankProbe> rank_probe_from(const Json& json);
Json probe_json(const Probe& probe);
Result<Probe> probe_from(const Json& json);

// `sender` is one word that no other rank uses.
// Launchers cut and mix their ranks' lines, so a record travels as short numbered lines with checksums.
std::vector<std::string> record_lines(std::string_view sender, std::string_view record);
// The records among a launcher's output, in the order of their senders' names. Damaged and repeated lines are
// passed over. Fails if a part of a record is missing.
Result<std::vector<std::string>> records_in(std::string_view output);

// A launcher's command line, fit to be shown and saved.
std::string without_secrets(std::vector<std::string> command);

// Enough to tell two values apart, and too little to find either.
std::string short_digest(std::string_view bytes);

}  // namespace rankrun::ctl
