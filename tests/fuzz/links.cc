// All that crosses a link: the greeting, the ticket, frames and messages.
#include "base/version.h"
#include "job/agent_offer.h"
#include "plan/copies.h"
#include "target.h"
#include "wire/channel.h"
#include "wire/codec.h"
#include "wire/ticket.h"

namespace rankrun::fuzz {
namespace {

wire::Channel channel_of(wire::Side side) {
  return {side, std::string(wire::kKeySize, 'k'), std::string(wire::kKeySize, static_cast<char>(side))};
}

// Until the first error.
std::vector<std::string> frames_after(wire::Channel& channel, std::string_view bytes, size_t piece) {
  std::vector<std::string> frames;
  for (size_t at = 0; at < bytes.size(); at += piece) {
    channel.receive(bytes.substr(at, piece));
    auto frame = channel.next_frame();
    for (; frame && *frame; frame = channel.next_frame()) frames.push_back(**frame);
    if (!frame) break;
  }
  return frames;
}

// The first part is XORed with what a child sends: its opening, and each other part as a frame.
void fuzz_frames(std::string_view input) {
  wire::Channel parent = channel_of(wire::Side::kParent);
  wire::Channel child = channel_of(wire::Side::kChild);
  wire::Channel listener = channel_of(wire::Side::kParent);
  frames_after(listener, child.outgoing() + std::string(input), 40);
  require(!listener.is_proven(), "a stranger is not believed");

  frames_after(parent, child.outgoing(), 9);
  frames_after(child, parent.outgoing(), 11);
  require(child.is_proven(), "the parent proves itself");
  const std::string_view damage = take_part(input);
  std::vector<std::string> intact;
  while (!input.empty()) {
    const std::string_view frame = take_part(input).substr(0, wire::kMaxFirstFrame);
    child.send(frame);
    if (child.outgoing().size() <= damage.find_first_not_of('\0')) intact.emplace_back(frame);
  }
  std::string& stream = child.outgoing();
  for (size_t i = 0; i < std::min(damage.size(), stream.size()); ++i)
    stream[i] = static_cast<char>(stream[i] ^ damage[i]);
  wire::Channel receiver = channel_of(wire::Side::kParent);
  require(frames_after(receiver, stream, 1 + damage.size() % 50) == intact,
          "exactly the frames before the first altered byte arrive");
}

void fuzz_messages(std::string_view input) {
  const auto envelope = wire::decode(input);
  if (!envelope) return;
  const std::string bytes = wire::encode(*envelope);
  const auto again = wire::decode(bytes);
  // Not the input itself, in which a flag may be any byte.
  require(bytes.size() == input.size() && again && wire::encode(*again) == bytes, "a message is read back");
}

template <size_t... kKinds>
std::vector<std::string> message_of_each_kind(std::index_sequence<kKinds...> /*kinds*/) {
  const plan::JobSpec spec{.id = "j",
                           .programs = {{{"a", "b"}, "/", {{"A", "b"}}, 3}},
                           .layout = plan::Layout::from_counts({2, 1}),
                           .inherited = {Environment({"B=c"})},
                           .policy = {.rules = {{.conditions = {{}}, .changes = {{}}, .hooks = {{}}}}}};
  return {wire::encode({1, wire::Prepare{Shared(spec)}}),
          wire::encode({1, wire::Message(std::in_place_index<kKinds>)})...};
}

void fuzz_tickets(std::string_view input) {
  const auto ticket = wire::parse_ticket(input);
  if (!ticket) return;
  require(ticket->key.size() == wire::kKeySize, "a ticket has a whole key");
  require(wire::parse_ticket(wire::ticket_line(*ticket)) == ticket, "a ticket is read back");
}

void fuzz_copies(std::string_view input) {
  const std::string name = plan::name_in_folder(input);
  require(!name.starts_with('/') && format("/{}/", name).find("/../") == std::string::npos,
          "a name stays in the folder");
  const std::string_view errors = take_part(input);
  const auto error = job::explain_failed_copy(input, errors, "Linux x86_64");
  require(!error || error->message.find('\x1b') == std::string::npos, "a host's words are made printable");
}

// The parts are what a login script prints, as it arrives. The agent's greeting follows.
void fuzz_greetings(std::string_view input) {
  wire::GreetingReader reader;
  const auto still_waits = [&](std::string_view bytes) { return !reader.receive(bytes).value_or(true); };
  while (!input.empty()) {
    if (!still_waits(take_part(input))) return;  // it has passed for an agent
  }
  const std::string greeting = wire::greeting();
  const size_t cut = reader.noise().size() % greeting.size();
  if (!still_waits(greeting.substr(0, cut))) return;
  require(reader.receive(greeting.substr(cut)).value_or(false), "the greeting is found after any noise");
}

}  // namespace

std::vector<Target> link_targets() {
  return {
      {"frames", fuzz_frames, {"\fhello\f\fworld", std::string(70, '\0') + "x\fone\ftwo"}},
      {"messages", fuzz_messages,
       message_of_each_kind(std::make_index_sequence<std::variant_size_v<wire::Message>>())},
      {"tickets",
       fuzz_tickets,
       {wire::ticket_line({std::string(wire::kKeySize, 'k'), "n1", {"[::1]:5"}})},
       "-"},
      {"copies",
       fuzz_copies,
       {"version `GLIBC_2.34' not found\f\nrankrun-copy ready glibc 2.17\n", "a/../b"},
       "rankrun-copy system tool folders damaged ready /../"},
      {"greetings",
       fuzz_greetings,
       {"Welcome\n\fno rankrun-agent here\n"},
       format("rankrun-agent {}", version())},
  };
}

}  // namespace rankrun::fuzz
