#include "job/starter_talk.h"

#include <algorithm>
#include <array>

#include "base/host_list.h"

namespace rankrun::job {
namespace {

constexpr Duration kFirstPause{200};
constexpr uint32_t kMaxDoublings = 4;

// A proxy that fails for any reason looks like a hang-up to the ssh above it, but says why first.
constexpr auto kLastingFailures = std::to_array<std::string_view>(
    {"*permission denied*", "*access denied*", "*authentication failures*", "*verification failed*",
     "*could not resolve*", "*open failed*", "*forwarding failed*", "*forwarding request failed*",
     "*connection refused*", "*no route to host*", "*unreachable*", "*timed out*", "*not found*",
     "*no such file*", "*not known*", "*name resolution*", "*unable to negotiate*"});
constexpr auto kHangUpsBeforeGreeting = std::to_array<std::string_view>(
    {"*_exchange_identification: *connection closed*", "*_exchange_identification: *connection reset*",
     "banner exchange: *broken pipe*", "banner exchange: *connection reset*", "*exceeded maxstartups*"});
// Newer versions of OpenSSH say no more than this. So does any version after an account's refusal, which is
// then explained on another line.
constexpr auto kHangUps =
    std::to_array<std::string_view>({"connection closed by * port *", "connection reset by * port *"});
constexpr auto kAsides = std::to_array<std::string_view>(
    {"", "debug*", "openssh_*", "warning: *", "mux_client_*", "control socket connect*"});

constexpr auto kSrunComplaints = std::to_array<std::string_view>(
    {"*error*", "*fatal*", "*warning*", "*step creation*", "*abort*", "*terminated*", "srun: check *"});

std::string_view between(std::string_view text, std::string_view before, std::string_view after) {
  const size_t begin = text.find(before);
  if (begin == std::string_view::npos) return {};
  text.remove_prefix(begin + before.size());
  const size_t end = text.find(after);
  return end == std::string_view::npos ? std::string_view() : text.substr(0, end);
}

}  // namespace

bool was_turned_away(std::string_view ssh_errors) {
  bool is_certain = false;
  bool has_hung_up = false;
  bool says_more = false;
  for (const std::string_view part : split(ssh_errors, '\n')) {
    const std::string line = lowercase(trim(part));
    if (matches_any(kAsides, line)) continue;
    if (matches_any(kLastingFailures, line)) return false;
    is_certain |= matches_any(kHangUpsBeforeGreeting, line);
    const bool is_hang_up = matches_any(kHangUps, line);
    has_hung_up |= is_hang_up;
    says_more |= !is_hang_up;
  }
  return is_certain || (has_hung_up && !says_more);
}

bool has_unknown_name(std::string_view ssh_errors) {
  return ssh_errors.find("Could not resolve hostname") != std::string_view::npos;
}

std::optional<Duration> BackOff::next_pause(Duration limit, uint8_t chance) {
  const Duration usual = kFirstPause * (1 << std::min(failures_, kMaxDoublings));
  ++failures_;
  if (total_ >= limit) return std::nullopt;
  const Duration pause = usual / 2 + usual * chance / 256;
  total_ += pause;
  return pause;
}

bool StepProgress::read(std::string_view line) {
  if (!line.starts_with("srun: ")) return true;
  if (line.ends_with("defined options")) {
    has_begun_ = true;
    is_listing_options_ = line.find("end of") == std::string_view::npos;
  }
  if (is_listing_options_ || line.ends_with("lacks support for cpu binding")) return false;
  if (line.ends_with(" tasks started")) {  // "srun: ...: Node n1, 1 tasks started"
    started_.emplace(between(line, "Node ", ","));
    return false;
  }
  // "srun: error: n[1-2]: tasks 0-1: Killed"
  if (const auto nodes = expand_host_list(between(line, "srun: error: ", ": task")))
    failed_.insert(nodes->begin(), nodes->end());
  return !has_begun_ || matches_any(kSrunComplaints, lowercase(line));
}

}  // namespace rankrun::job
