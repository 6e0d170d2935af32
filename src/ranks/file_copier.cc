#include "ranks/file_copier.h"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <atomic>
#include <mutex>
#include <vector>

#include "os/files.h"
#include "os/thread.h"
#include "ranks/shared_file.h"

namespace rankrun::ranks {
namespace {

os::Fd open_if_same(const wire::SharedFile& wanted) {
  // Merely opening a device or a FIFO can have effects.
  const auto named = os::file_status(wanted.path);
  if (!named || !S_ISREG(named->st_mode) || named->st_ino != wanted.inode) return {};
  if (os::may_copy_on_write(wanted.path)) return {};  // such a copy keeps all that we compare
  auto file = os::open_file(wanted.path, O_WRONLY | O_APPEND);
  const auto opened = file ? os::file_status(file->get()) : std::nullopt;
  if (!opened || describe_shared_file(wanted.path, *opened) != wanted) return {};
  return std::move(*file);
}

}  // namespace

class FileCopier::Work {
 public:
  struct Orders {
    std::vector<os::Fd> pipes;
    std::string text;
    bool finish = false;
  };

  Work(os::Loop& loop, wire::SharedFile file, std::weak_ptr<Events> events)
      : loop_(loop),
        description_(std::move(file)),
        events_(std::move(events)),
        doorbell_(os::make_pipe().value_or(os::Pipe{})) {
    if (doorbell_.write) os::set_nonblocking(doorbell_.write.get());
  }

  // These are for the loop's thread.

  bool can_run() const { return static_cast<bool>(doorbell_.read); }
  const std::string& path() const { return description_.path; }
  uint64_t progress() const { return progress_; }
  void order(const std::function<void(Orders&)>& add) {
    const std::lock_guard lock(mutex_);
    add(orders_);
    os::write_some(doorbell_.write.get(), "!");
  }

  void tell(std::function<void(Events&)> news) {
    loop_.post([events = events_, news = std::move(news)] {
      if (const auto held = events.lock()) news(*held);
    });
  }

  void run() {
    file_ = open_if_same(description_);
    tell([is_same = static_cast<bool>(file_)](Events& events) { events.opened(is_same); });
    if (!file_) return;
    buffer_.resize(kBufferSize);
    while (!is_finishing_) copy_what_is_ready();
    for (const os::Fd& pipe : pipes_) drain(pipe);
    // Some file systems report a failed write only now.
    call_on_file([this] { return close(file_.release()) == 0 ? 0 : errno; });
    tell([](Events& events) { events.finished(); });
  }

 private:
  static constexpr size_t kBufferSize = size_t{256} << 10;

  void copy_what_is_ready() {
    std::vector<pollfd> watched{{doorbell_.read.get(), POLLIN, 0}};
    for (const os::Fd& pipe : pipes_) watched.push_back({pipe.get(), POLLIN, 0});
    poll(watched.data(), watched.size(), -1);
    for (size_t index = 0; index < pipes_.size(); ++index) {
      if (watched[index + 1].revents == 0) continue;
      const os::Transfer got = copy_once(pipes_[index]);
      if (got.is_closed()) pipes_[index].close();
    }
    if (watched.front().revents != 0) take_orders();
  }

  void take_orders() {
    os::read_some(doorbell_.read.get(), buffer_);
    std::unique_lock lock(mutex_);
    Orders orders = std::exchange(orders_, {});
    lock.unlock();
    for (os::Fd& pipe : orders.pipes) pipes_.push_back(std::move(pipe));
    if (!orders.text.empty()) {
      for (const os::Fd& pipe : pipes_) drain(pipe);  // the rank wrote that first
      write(orders.text);
    }
    is_finishing_ = orders.finish;
  }

  os::Transfer copy_once(const os::Fd& pipe) {
    const os::Transfer got = os::read_some(pipe.get(), buffer_);
    write({buffer_.data(), got.size});
    return got;
  }

  void drain(const os::Fd& pipe) {
    for (size_t copied = 0; pipe && copied <= kMaxToDrain;) {
      const os::Transfer got = copy_once(pipe);
      if (got.size == 0) return;
      copied += got.size;
    }
  }

  void write(std::string_view bytes) {
    if (!has_failed_ && !bytes.empty()) call_on_file([&] { return os::write_all(file_.get(), bytes); });
  }

  // `call` gives 0 or an errno.
  void call_on_file(const std::function<int()>& call) {
    ++progress_;
    const int error_number = call();
    ++progress_;
    if (error_number == 0 || has_failed_) return;
    has_failed_ = true;
    tell([error_number](Events& events) { events.failed(error_number); });
  }

  os::Loop& loop_;
  const wire::SharedFile description_;
  const std::weak_ptr<Events> events_;
  const os::Pipe doorbell_;  // wakes the thread for new orders
  std::mutex mutex_;
  Orders orders_;
  std::atomic<uint64_t> progress_ = 0;

  // The thread's own.
  os::Fd file_;
  std::vector<os::Fd> pipes_;
  std::string buffer_;
  bool has_failed_ = false;
  bool is_finishing_ = false;
};

FileCopier::FileCopier(os::Loop& loop, wire::SharedFile file, Events events)
    : events_(std::make_shared<Events>(std::move(events))),
      work_(std::make_shared<Work>(loop, std::move(file), events_)) {
  const bool has_started = work_->can_run() && os::start_thread([work = work_] { work->run(); }) == 0;
  if (!has_started) work_->tell([](Events& listener) { listener.opened(false); });
}

void FileCopier::add_pipe(os::Fd pipe) {
  work_->order([&](Work::Orders& orders) { orders.pipes.push_back(std::move(pipe)); });
}

void FileCopier::add_text(std::string_view text) {
  work_->order([&](Work::Orders& orders) { orders.text += text; });
}

void FileCopier::finish() {
  work_->order([](Work::Orders& orders) { orders.finish = true; });
}

const std::string& FileCopier::path() const { return work_->path(); }

uint64_t FileCopier::progress() const { return work_->progress(); }

}  // namespace rankrun::ranks
