// Turns a message into the bytes of one frame, and back. A structure's fields are written in the order in
// which its `serialize` lists them, with no names or tags, so both ends must have the same
// protocol_version().
#pragma once

#include <string>
#include <string_view>

#include "base/error.h"
#include "wire/messages.h"

namespace rankrun::wire {

std::string encode(const Envelope& envelope);

// Safe for any bytes: no length in them is believed beyond the bytes that remain, and no message nests in
// itself. Bytes that are missing or left over are an error.
Result<Envelope> decode(std::string_view bytes);

}  // namespace rankrun::wire
