// The cipher of busy links: AES-256 in OCB mode (RFC 7253), from libgcrypt, which uses the CPU's instructions
// for it. That is some ten times as fast as the ChaCha20-Poly1305 with which a link begins.
#pragma once

#include <memory>
#include <string_view>

#include "wire/cipher.h"

namespace rankrun::links {

// The library is loaded at the first call. Null if this host lacks it, or its FIPS mode forbids OCB.
std::unique_ptr<wire::Cipher> make_aes(std::string_view key);

}  // namespace rankrun::links
