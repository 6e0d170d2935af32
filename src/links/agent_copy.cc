#include "links/agent_copy.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/format.h"
#include "base/shell_words.h"
#include "links/agent_command.h"
#include "os/host.h"
#include "os/processes.h"

namespace rankrun::links {
namespace {

constexpr size_t kImagePieceSize = size_t{64} << 10;

// Empty at the end, or after an error.
std::string read_image_piece(const os::Fd& file, uint64_t offset) {
  std::string piece(kImagePieceSize, '\0');
  piece.resize(
      os::transfer_of(pread(file.get(), piece.data(), piece.size(), static_cast<off_t>(offset))).size);
  return piece;
}

}  // namespace

Result<std::shared_ptr<const AgentImage>> AgentImage::open(const plan::TreeSettings& settings, bool is_root) {
  // This very program, even if another has been installed in its place. But a pool's root is rankctl.
  const bool is_own = !is_root || os::own_executable() == settings.agent_path;
  auto image = std::make_shared<AgentImage>();
  RANKRUN_ASSIGN(image->file, os::open_file(is_own ? "/proc/self/exe" : settings.agent_path, O_RDONLY));
  while (true) {
    const std::string piece = read_image_piece(image->file, image->checksum.size());
    if (piece.empty()) return image;
    image->checksum.add(piece);
  }
}

Result<std::vector<std::string>> copying_command(const plan::TreeSettings& settings,
                                                 const plan::AgentTarget& target) {
  return command_on_host(settings.method, target, job::copying_shell_command());
}

void AgentCopy::proceed(StarterProcess& command) {
  if (stage_ == Stage::kLoggingIn && job::copy_remark(command.noise(), "shell")) {
    stage_ = Stage::kChoosingFolder;
    command.write(job::copying_script(os::system_kind(), image_->checksum,
                                      os::random_bytes(job::kRandomBytesOfScript),
                                      format("{} {}", kAgentFlag, kCopiedFlag)));
  }
  if (stage_ == Stage::kChoosingFolder && job::copy_remark(command.noise(), "ready"))
    stage_ = Stage::kSending;
  if (stage_ == Stage::kSending) send_more(command);
}

void AgentCopy::send_more(StarterProcess& command) {
  const std::string piece = read_image_piece(image_->file, sent_);
  const os::Transfer put = command.write_some(piece);
  sent_ += put.size;
  if (put.is_closed()) command.end_input();  // the host then finds its copy short
  if (put.is_closed() || sent_ >= image_->checksum.size()) stage_ = Stage::kSent;
  command.want_room(stage_ == Stage::kSending);
}

Error AgentCopy::explain_delay() {
  return {"this build of rankrun is not there, and its copy did not arrive",
          "On a slow network, raise --start-timeout, or install rankrun there."};
}

std::optional<Error> AgentCopy::explain_end(StarterProcess& command) const {
  if (stage_ == Stage::kChoosingFolder && command.wait_status() == 0)
    return Error{
        "this build of rankrun is not there, and it cannot be copied through a command that passes no stdin",
        "Let the command pass stdin, as 'kubectl exec -i' does, or install rankrun there."};
  return job::explain_failed_copy(command.noise(), command.errors(), os::system_kind());
}

void settle_as_copy() {
  close(job::kCopyDescriptor);
  os::note_nameless_executable();
  os::rename_process("rankrun", kAgentFlag);
}

}  // namespace rankrun::links
