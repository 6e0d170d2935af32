#include "links/link.h"

#include "os/host.h"
#include "wire/codec.h"

namespace rankrun::links {

Link::Link(os::Loop& loop, os::Fd input, os::Fd output, wire::Side side, const std::string& key,
           Events events)
    : channel_(side, key, os::random_bytes(wire::kKeySize)),
      events_(std::make_shared<Events>(std::move(events))),
      input_(loop, std::move(input), [this] { read(); }) {
  if (output) output_ = std::make_unique<os::Stream>(loop, std::move(output), os::Task());
  flush();
}

void Link::send(const wire::Envelope& envelope) {
  if (!input_.is_open()) return;
  channel_.send(wire::encode(envelope));
  flush();
}

void Link::flush() { output().write(std::exchange(channel_.outgoing(), {})); }

void Link::read() {
  const auto buffer = os::scratch_buffer();
  const os::Transfer got = input_.read(buffer);
  if (got.would_block) return;
  channel_.receive({buffer.data(), got.size});
  const int error = got.error != 0 ? got.error : output().write_error();
  const Result<> outcome =
      got.size > 0 ? deliver() : fail(error != 0 ? os::error_text(error) : "the link closed");
  if (outcome) return;
  close();
  const auto events = events_;
  events->closed(outcome.error().message);
}

Result<> Link::deliver() {
  while (input_.is_open()) {
    RANKRUN_ASSIGN(const auto frame, channel_.next_frame());
    flush();  // the handshake may have something to say
    const auto events = events_;
    if (!frame) {
      if (is_proven() && events->activity) events->activity();
      break;
    }
    RANKRUN_ASSIGN(wire::Envelope envelope, wire::decode(*frame));
    events->message(std::move(envelope));
  }
  return {};
}

void Link::close() {
  input_.close();
  if (output_) output_->close();
}

}  // namespace rankrun::links
