#include "ranks/file_receiver.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/format.h"
#include "os/helper_process.h"
#include "os/spawn.h"
#include "ranks/copy_folder.h"
#include "ranks/job_directory.h"

namespace rankrun::ranks {
namespace {

// A slower removal goes on by itself.
constexpr Duration kTimeToRemoveCopies = std::chrono::seconds(10);

std::span<char> ring_slot(std::span<char> ring, uint64_t piece) {
  return ring.subspan(piece % wire::kCopyWindow * wire::kCopyPieceSize, wire::kCopyPieceSize);
}

// Nothing that is aimed at the agent may keep this process from cleaning up, and it keeps no caller's pipe
// open.
void detach_file_process() {
  setsid();
  os::outlive_parent();
  os::replace_with_null(STDIN_FILENO);
  for (const int fd : os::inherited_descriptors()) close(fd);
}

// The whole life of rank-files.
class FileWriter {
 public:
  FileWriter(const plan::JobSpec& spec, const plan::HostFacts& host, const wire::CopyList& list,
             std::span<char> ring, int socket)
      : spec_(spec), folder_(spec, host, list), ring_(ring), socket_(socket), channel_(socket) {}

  void run() {
    detach_file_process();
    umask(0);  // files keep their modes
    check(begin());
    while (!is_told_to_remove_) {
      os::wait_until_ready(socket_, POLLIN);
      const auto packet = channel_.receive();
      if (channel_.is_closed()) break;
      const auto order = packet ? wire::decode_copy_order(packet->bytes) : fail("");
      if (!order) continue;
      is_told_to_remove_ = std::holds_alternative<wire::RemoveCopies>(*order);
      if (!is_done_) check(std::visit([this](const auto& body) { return this->obey(body); }, *order));
    }
    if (!directory_) return;
    // A keeper that has lost its agent still ends the ranks there, and runs their epilogs.
    if (const auto files = os::open_file(directory_->path() + "/files", O_RDONLY);
        files && !is_told_to_remove_)
      flock(files->get(), LOCK_EX);
    directory_->remove();
  }

 private:
  Result<> begin() {
    RANKRUN_ASSIGN(const std::string parent, folder_.choose_parent());
    directory_.emplace(JobDirectory::new_path_under(parent), spec_.id);
    tell(wire::CopyDirectory{directory_->path()});
    if (const Result<> made = directory_->make(); !made) {
      // Without the random name, so that hosts with the same trouble share a message.
      const std::string& text = made.error().message;
      return fail(format("cannot make a folder for the job's files under {}{}", in_quotes(parent),
                         text.substr(std::min(text.rfind(": "), text.size()))),
                  std::string(kChooseAnotherFolder));
    }
    RANKRUN_TRY(folder_.open(directory_->path()));
    return report_step();
  }

  Result<> obey(const wire::CopyRound& round) {
    RANKRUN_TRY(folder_.begin_round(round.items));
    return report_step();
  }

  Result<> obey(const wire::PieceReady& piece) {
    RANKRUN_TRY(folder_.write({ring_slot(ring_, pieces_++).data(), piece.size}));
    return report_step();
  }

  Result<> obey(const wire::CopyEnd& end) {
    wire::CopyOutcome outcome{end.problem};
    umask(spec_.inherited.umask);
    if (!end.is_given_up) {
      RANKRUN_ASSIGN(outcome.copies, folder_.finish());
    }
    conclude(outcome);
    return {};
  }

  static Result<> obey(const wire::RemoveCopies& /*order*/) { return {}; }

  Result<> report_step() {
    wire::CopyTaken taken{++steps_};
    if (folder_.is_between_rounds()) {
      RANKRUN_ASSIGN(taken.wanted, folder_.next_wish());
    } else if (steps_ % wire::kStepsPerCopyReport != 0) {
      return {};
    }
    tell(taken);
    return {};
  }

  void check(const Result<>& result) {
    if (!result) conclude({result.error()});
  }

  void conclude(const wire::CopyOutcome& outcome) {
    is_done_ = true;
    munmap(ring_.data(), ring_.size());
    tell(outcome);
  }

  void tell(const wire::CopyEvent& event) { channel_.send(wire::encode_copy_event(event)); }

  const plan::JobSpec& spec_;
  CopyFolder folder_;
  std::optional<JobDirectory> directory_;
  std::span<char> ring_;
  int socket_;
  os::PacketChannel channel_;
  uint64_t steps_ = 0;
  uint64_t pieces_ = 0;
  bool is_done_ = false;
  bool is_told_to_remove_ = false;
};

}  // namespace

FileReceiver::FileReceiver(os::Loop& loop, os::Signals& signals, const plan::JobSpec& spec,
                           const plan::HostFacts& host, Events events)
    : loop_(loop),
      signals_(signals),
      spec_(spec),
      host_(host),
      events_(std::move(events)),
      removal_timer_(loop, [this] {
        if (!std::exchange(is_removed_, true)) on_removed_();
      }) {}

FileReceiver::~FileReceiver() {
  if (pid_ != 0) signals_.forget_child(pid_);
  drop_ring();
}

void FileReceiver::drop_ring() {
  if (!ring_.empty()) munmap(ring_.data(), ring_.size());
  ring_ = {};
}

Result<> FileReceiver::fork_process(const std::function<void(int socket)>& body) {
  RANKRUN_ASSIGN(os::HelperProcess process, os::fork_helper("rank-files", body));
  pid_ = process.pid;
  channel_.emplace(process.socket.get());
  const auto on_writable = [this] {
    channel_->flush();
    socket_->want_write(channel_->has_unsent());
  };
  socket_ =
      std::make_unique<os::Watch>(loop_, std::move(process.socket), [this] { read_events(); }, on_writable);
  signals_.watch_child(pid_, [this](int wait_status) { on_exit(wait_status); });
  return {};
}

// ---- From the front end ----

void FileReceiver::receive(const job::CopyMessage& message) {
  if (!is_done_) std::visit([this](const auto& body) { this->on(body); }, message);
}

void FileReceiver::on(const wire::CopyOffer& offer) {
  constexpr size_t kSize = wire::kCopyWindow * wire::kCopyPieceSize;
  void* const memory = mmap(nullptr, kSize, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) return conclude({os::system_failure("get memory for the job's files").value()});
  ring_ = {static_cast<char*>(memory), kSize};
  const Result<> forked =
      fork_process([&, this](int socket) { FileWriter(spec_, host_, *offer.list, ring_, socket).run(); });
  if (!forked) conclude({forked.error()});
}

// Its slot is free, because the front end is never more steps ahead than the ring has slots.
void FileReceiver::on(const wire::CopyPiece& piece) {
  if (ring_.empty()) return;
  const size_t size = piece.bytes->copy(ring_slot(ring_, pieces_++).data(), wire::kCopyPieceSize);
  order(wire::PieceReady{static_cast<uint32_t>(size)});
}

void FileReceiver::on(const wire::CopyEnd& end) {
  if (pid_ == 0) return conclude({end.problem});
  order(end);
}

void FileReceiver::order(const wire::CopyOrder& order) {
  if (!socket_ || !socket_->is_open()) return;
  channel_->send(wire::encode_copy_order(order));
  socket_->want_write(channel_->has_unsent());
}

// ---- From the process ----

void FileReceiver::read_events() {
  while (socket_->is_open()) {
    const auto packet = channel_->receive();
    if (channel_->is_closed()) socket_->close();
    if (!packet) return;
    auto event = wire::decode_copy_event(packet->bytes);
    if (!event) continue;
    if (const auto* directory = std::get_if<wire::CopyDirectory>(&*event)) directory_ = directory->path;
    if (const auto* outcome = std::get_if<wire::CopyOutcome>(&*event)) conclude(*outcome);
    if (auto* taken = std::get_if<wire::CopyTaken>(&*event); taken != nullptr && !is_done_) {
      taken->slowest = IdSet::of(host_.id);
      events_.taken(std::move(*taken));
    }
  }
}

void FileReceiver::conclude(const wire::CopyOutcome& outcome) {
  if (std::exchange(is_done_, true)) return;
  drop_ring();
  events_.done(outcome);
  if (outcome.problem) events_.taken({.steps = wire::CopyTaken::kFailed, .has_failed = true});
}

void FileReceiver::on_exit(int wait_status) {
  read_events();
  pid_ = 0;
  socket_->close();
  if (wait_status == 0) directory_.clear();
  conclude({Error{"rank-files, which writes the job's files, " + os::wait_status_text(wait_status)}});
  if (on_removed_) remove_in_its_place();
}

// ---- Removing ----

void FileReceiver::remove(os::Task then) {
  if (on_removed_) return;
  on_removed_ = std::move(then);
  is_done_ = true;
  if (pid_ == 0) return remove_in_its_place();
  removal_timer_.start(kTimeToRemoveCopies);
  order(wire::RemoveCopies{});
}

void FileReceiver::remove_in_its_place() {
  const std::string directory = std::exchange(directory_, {});
  const auto body = [&, this](int /*socket*/) {
    detach_file_process();
    JobDirectory::remove_abandoned(directory, spec_.id);
  };
  const bool is_under_way = !directory.empty() && fork_process(body);
  removal_timer_.start(is_under_way ? kTimeToRemoveCopies : Duration(0));
}

os::Fd hold_copies(const plan::HostCopies& copies) {
  if (copies.folder.empty()) return {};
  auto folder = os::open_file(copies.folder, O_RDONLY);
  if (!folder) return {};
  flock(folder->get(), LOCK_SH | LOCK_NB);
  return std::move(*folder);
}

}  // namespace rankrun::ranks
