#include "wire/ticket.h"

#include "base/text.h"
#include "wire/channel.h"
#include "wire/protocol_version.h"

namespace rankrun::wire {
namespace {

constexpr std::string_view kGreetingMark = "rankrun-agent ";
constexpr std::string_view kTicketMark = "rankrun-ticket";
constexpr size_t kNoiseKept = 2000;

tl::unexpected<Error> version_mismatch(std::string_view agent, std::string_view front_end) {
  return fail(format("the rankrun there is version {}, but the job was started with version {}",
                     printable(agent, 40), printable(front_end, 40)),
              "Install the same version on every host, or name one with --agent-path.");
}

}  // namespace

std::string greeting() { return format("{}{}\n", kGreetingMark, protocol_version()); }

Result<bool> GreetingReader::receive(std::string_view bytes) {
  tail_ += bytes;
  total_ += bytes.size();
  const size_t mark = tail_.rfind(kGreetingMark);
  if (const size_t end = tail_.find('\n', mark); end != std::string::npos) {
    const std::string theirs(
        trim(tail_.substr(mark + kGreetingMark.size(), end - mark - kGreetingMark.size())));
    // A login script may mention an agent too, but not with a version after it.
    if (words(theirs).size() == 1 && theirs[0] >= '0' && theirs[0] <= '9') {
      tail_.erase(mark);
      if (theirs != protocol_version()) return version_mismatch(theirs, protocol_version());
      return true;
    }
  }
  if (total_ > kMaxLoginNoise) {
    return fail(format("more than {} MiB was printed there, and no agent answered", kMaxLoginNoise >> 20),
                "Check the login scripts, and that the agent's path is rankrun's.");
  }
  if (tail_.size() > kNoiseKept) tail_.erase(0, tail_.size() - kNoiseKept);
  return false;
}

std::string ticket_line(const Ticket& ticket) {
  return format("{} {} {} {} {}\n", kTicketMark, protocol_version(), to_hex(ticket.key),
                ticket.host.empty() ? "-" : ticket.host, join(ticket.addresses, " "));
}

Result<Ticket> parse_ticket(std::string_view line) {
  const auto unreadable = [] {
    return fail("the agent was given no valid ticket",
                "rankrun starts its agents itself; --agent is not for users.");
  };
  if (line.size() > kMaxTicket) return unreadable();
  const auto fields = words(line);
  if (fields.size() < 2 || fields[0] != kTicketMark) return unreadable();
  if (fields[1] != protocol_version()) return version_mismatch(protocol_version(), fields[1]);
  if (fields.size() < 4) return unreadable();
  auto key = from_hex(fields[2]);
  if (!key || key->size() != kKeySize) return unreadable();
  return Ticket{
      std::move(*key), std::string(fields[3] == "-" ? "" : fields[3]), {fields.begin() + 4, fields.end()}};
}

std::optional<Ticket> offered_ticket(std::string_view noise) {
  const size_t mark = noise.rfind(kTicketMark);
  if (mark == std::string_view::npos) return std::nullopt;
  Result<Ticket> ticket = parse_ticket(noise.substr(mark));
  return ticket ? std::optional(std::move(*ticket)) : std::nullopt;
}

}  // namespace rankrun::wire
