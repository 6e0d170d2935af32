#include "links/aes.h"

#include <gtest/gtest.h>

#include <string>

namespace rankrun::links {
namespace {

std::string sealed(std::string_view plain, char key = 'k', const wire::Nonce& nonce = {}) {
  std::string bytes(plain.size() + wire::kTagSize, '\0');
  make_aes(std::string(wire::kKeySize, key))->seal(nonce, plain, bytes);
  return bytes;
}

std::string opened(std::string_view bytes) {
  std::string plain(bytes.size() - wire::kTagSize, '\0');
  return make_aes(std::string(wire::kKeySize, 'k'))->open({}, bytes, plain) ? plain : "refused";
}

TEST(Aes, FramesOfEverySizeComeBack) {
  for (const size_t size : {1, 15, 16, 17, 511, 512, 100'001}) {
    const std::string plain(size, 'x');
    EXPECT_EQ(sealed(plain).find("xxxxxxxx"), std::string::npos);
    EXPECT_EQ(opened(sealed(plain)), plain);
  }
}

TEST(Aes, NoFrameOpensThatIsAlteredOrHasAnotherKeyOrPlace) {
  EXPECT_EQ(opened(sealed("hello", 'x')), "refused");
  EXPECT_EQ(opened(sealed("hello", 'k', {1})), "refused");
  for (size_t at = 0; at < sealed("hello").size(); ++at) {
    std::string bytes = sealed("hello");
    bytes[at] ^= 1;
    EXPECT_EQ(opened(bytes), "refused");
  }
}

}  // namespace
}  // namespace rankrun::links
