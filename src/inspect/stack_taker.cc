#include "inspect/stack_taker.h"

#include "base/format.h"
#include "os/thread.h"
#include "ranks/rank_stacks.h"

namespace rankrun::inspect {
namespace {

// A large program's debug information takes some seconds to read.
constexpr Duration kTimeForOneStack = std::chrono::seconds(20);

}  // namespace

void StackTaker::take(pid_t rank_pid, bool with_side_stacks, Done done) {
  pending_ = std::make_shared<Done>(std::move(done));
  deadline_.start(kTimeForOneStack);
  const auto answer = [this, &loop = loop_, request = std::weak_ptr(pending_)](wire::RankStacks stack) {
    loop.post([this, request, stack = std::move(stack)] {
      if (!request.expired()) finish(stack);
    });
  };
  if (!reader_) {
    auto created = os::StackReader::create();
    if (!created) return answer({.problem = created.error().message});
    reader_ = std::move(*created);
  }
  const int error = os::start_thread([answer, reader = reader_, rank_pid, with_side_stacks] {
    answer(ranks::take_stacks(*reader, rank_pid, with_side_stacks));
  });
  if (error != 0) answer({.problem = os::system_failure("start a thread", error).value().message});
}

void StackTaker::give_up() {
  forget();  // the thread still uses it
  finish({.problem = format("its files could not be read within {}; a file system may be hanging",
                            seconds_text(kTimeForOneStack))});
}

void StackTaker::finish(const wire::RankStacks& stacks) {
  deadline_.stop();
  const Done done = std::move(*pending_);
  pending_.reset();
  done(stacks);
}

}  // namespace rankrun::inspect
