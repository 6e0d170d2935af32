// The two lines of plain text that come before a link. They keep their form in every version, so that
// versions that differ can say so.
//
//   agent to starter's stdout:   rankrun-agent VERSION
//   parent to agent:             rankrun-ticket VERSION KEY HOST ADDRESS...
//
// An agent that has no stdin prints a ticket of its own before its greeting, and the parent dials it.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"

namespace rankrun::wire {

inline constexpr size_t kMaxTicket = size_t{64} << 10;
inline constexpr size_t kMaxLoginNoise = size_t{16} << 20;

// The first line, with its newline, which an agent prints as soon as it runs.
std::string greeting();

// Finds the greeting among whatever a login script prints first. The parent hands it each piece of the
// starter's stdout, until receive() gives true or an error.
class GreetingReader {
 public:
  // Whether the greeting has now arrived. An agent of another version is an error.
  Result<bool> receive(std::string_view bytes);
  // The end of what came before it, or instead of it.
  std::string_view noise() const { return tail_; }

 private:
  std::string tail_;
  size_t total_ = 0;
};

// What a new agent needs in order to reach its parent and be believed: the second line.
struct Ticket {
  std::string key;                     // the tree's secret, of kKeySize bytes
  std::string host;                    // empty where many agents get one ticket
  std::vector<std::string> addresses;  // to dial; none where stdin and stdout are the link

  bool operator==(const Ticket&) const = default;
};

std::string ticket_line(const Ticket& ticket);
Result<Ticket> parse_ticket(std::string_view line);
// The ticket that ends what came before a greeting, if one does.
std::optional<Ticket> offered_ticket(std::string_view noise);

}  // namespace rankrun::wire
