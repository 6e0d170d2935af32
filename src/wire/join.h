// What a host and the first host say to each other before the tree exists, once both have proved the key.
// Each is the text of a Hello, and keeps its form in every version, so that versions that differ can say so.
//
//   to the first host:    VERSION INDEX HOST_COUNT NAME
//   in answer:            STATUS MAY_PASS, a newline, the message, a newline, the advice
//
// A host that is accepted gets an empty answer, and later a Welcome, or another answer when the job ends
// without it.
#pragma once

#include <string>

#include "base/error.h"

namespace rankrun::wire {

struct JoinClaim {
  std::string version;
  uint32_t index = 0;
  uint32_t host_count = 0;
  std::string name;
};

std::string claim_text(const JoinClaim& claim);
Result<JoinClaim> parse_claim(std::string_view text);

// Why a host is turned away; or how the job has ended, and then the status may be 0 and the message empty.
struct JoinAnswer {
  Error error;
  bool may_pass = false;  // another host has the index, but may be about to be found lost
};

std::string answer_text(const JoinAnswer& answer);
JoinAnswer parse_answer(std::string_view text);

// The link's key, from what the user has given every host. White space around it, and a byte-order mark, do
// not count.
Result<std::string> key_from_secret(std::string_view secret);

}  // namespace rankrun::wire
