#include "wire/join.h"

#include <sodium.h>

#include <span>

#include "base/format.h"
#include "base/text.h"
#include "wire/channel.h"

namespace rankrun::wire {

std::string claim_text(const JoinClaim& claim) {
  return format("{} {} {} {}", claim.version, claim.index, claim.host_count, claim.name);
}

Result<JoinClaim> parse_claim(std::string_view text) {
  const std::vector<std::string_view> fields = words(text);
  const auto index = fields.size() >= 3 ? parse_integer<uint32_t>(fields[1]) : std::nullopt;
  const auto host_count = fields.size() >= 3 ? parse_integer<uint32_t>(fields[2]) : std::nullopt;
  if (!index || !host_count) return fail("its claim cannot be read");
  return JoinClaim{std::string(fields[0]), *index, *host_count,
                   std::string(fields.size() == 4 ? fields[3] : "")};
}

std::string answer_text(const JoinAnswer& answer) {
  return format("{} {}\n{}\n{}", answer.error.status, answer.may_pass ? 1 : 0,
                join(split(answer.error.message, '\n'), " "), answer.error.advice);
}

JoinAnswer parse_answer(std::string_view text) {
  const std::vector<std::string_view> lines = split(text, '\n');
  const std::vector<std::string_view> fields = words(lines.front());
  const auto status = fields.size() == 2 ? parse_integer<uint8_t>(fields[0]) : std::nullopt;
  if (!status || lines.size() < 3) return {{"the first host's answer cannot be read"}};
  return {{std::string(lines[1]), join(std::span(lines).subspan(2), "\n"), *status}, fields[1] == "1"};
}

Result<std::string> key_from_secret(std::string_view secret) {
  // Whoever can reach the port gets a proof, against which guesses can be tried at leisure.
  constexpr size_t kShortest = 16;
  constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
  if (secret.starts_with(kByteOrderMark)) secret.remove_prefix(kByteOrderMark.size());
  secret = trim(secret);
  if (secret.size() < kShortest)
    return fail(
        format("the key has {}, and needs at least {}", counted(secret.size(), "character"), kShortest));
  std::string key(kKeySize, '\0');
  crypto_generichash(reinterpret_cast<unsigned char*>(key.data()), key.size(),
                     reinterpret_cast<const unsigned char*>(secret.data()), secret.size(), nullptr, 0);
  return key;
}

}  // namespace rankrun::wire
