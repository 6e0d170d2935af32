// Messages to bytes and back.
#pragma once

#include <string>
#include <string_view>

#include "base/error.h"
#include "wire/messages.h"

namespace rankrun::wire {

std::string encode(const Envelope& envelope);

// No length inside `bytes` is believed beyond the bytes that remain, and no message nests in itself.
Result<Envelope> decode(std::string_view bytes);

}  // namespace rankrun::wire
