// Sends this program to one host, over the streams of the command that runs sh there. job/agent_offer.h has
// what is said. A PerHostSource makes one when a first login has found no rankrun of this build.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "job/agent_offer.h"
#include "links/starter_process.h"
#include "os/fd.h"
#include "plan/tree_settings.h"

namespace rankrun::links {

// Tells the agent that it was executed through a descriptor.
inline constexpr std::string_view kCopiedFlag = "--copied";

// The program, which stays open so that all hosts get the same, and is read a piece at a time.
struct AgentImage {
  static Result<std::shared_ptr<const AgentImage>> open(const plan::TreeSettings& settings, bool is_root);

  os::Fd file;
  job::Checksum checksum;
};

Result<std::vector<std::string>> copying_command(const plan::TreeSettings& settings,
                                                 const plan::AgentTarget& target);

class AgentCopy {
 public:
  explicit AgentCopy(std::shared_ptr<const AgentImage> image) : image_(std::move(image)) {}

  // To be called when the command has printed something, or has room for more.
  void proceed(StarterProcess& command);

  bool has_reached_shell() const { return stage_ != Stage::kLoggingIn; }
  static Error explain_delay();
  // For a command that has ended before the agent's greeting.
  std::optional<Error> explain_end(StarterProcess& command) const;

 private:
  enum class Stage : uint8_t { kLoggingIn, kChoosingFolder, kSending, kSent };

  void send_more(StarterProcess& command);

  std::shared_ptr<const AgentImage> image_;
  Stage stage_ = Stage::kLoggingIn;
  uint64_t sent_ = 0;
};

// In an agent that was given kCopiedFlag: takes its usual name, and lets go of the descriptor.
void settle_as_copy();

}  // namespace rankrun::links
