#include "links/aes.h"

#include <gcrypt.h>

#include <cstdlib>

#include "os/shared_library.h"

namespace rankrun::links {
namespace {

struct Gcrypt {
  decltype(&gcry_check_version) start = nullptr;
  decltype(&gcry_cipher_open) open = nullptr;
  decltype(&gcry_cipher_close) close = nullptr;
  decltype(&gcry_cipher_setkey) set_key = nullptr;
  decltype(&gcry_cipher_setiv) set_nonce = nullptr;
  decltype(&gcry_cipher_ctl) control = nullptr;
  decltype(&gcry_cipher_encrypt) encrypt = nullptr;
  decltype(&gcry_cipher_decrypt) decrypt = nullptr;
  decltype(&gcry_cipher_gettag) get_tag = nullptr;
  decltype(&gcry_cipher_checktag) check_tag = nullptr;
};

Result<Gcrypt> load_gcrypt() {
  RANKRUN_ASSIGN(os::SharedLibrary library,
                 os::SharedLibrary::load({RANKRUN_GCRYPT_LIBDIR "/libgcrypt.so.20", "libgcrypt.so.20"}));
  Gcrypt gcrypt;
  library.find("gcry_check_version", gcrypt.start);
  library.find("gcry_cipher_open", gcrypt.open);
  library.find("gcry_cipher_close", gcrypt.close);
  library.find("gcry_cipher_setkey", gcrypt.set_key);
  library.find("gcry_cipher_setiv", gcrypt.set_nonce);
  library.find("gcry_cipher_ctl", gcrypt.control);
  library.find("gcry_cipher_encrypt", gcrypt.encrypt);
  library.find("gcry_cipher_decrypt", gcrypt.decrypt);
  library.find("gcry_cipher_gettag", gcrypt.get_tag);
  library.find("gcry_cipher_checktag", gcrypt.check_tag);
  RANKRUN_TRY(library.check());
  gcrypt.start(nullptr);
  return gcrypt;
}

class Aes final : public wire::Cipher {
 public:
  Aes(const Gcrypt& gcrypt, gcry_cipher_hd_t handle) : gcrypt_(gcrypt), handle_(handle) {}
  Aes(const Aes&) = delete;
  Aes& operator=(const Aes&) = delete;
  ~Aes() override { gcrypt_.close(handle_); }

  void seal(const wire::Nonce& nonce, std::string_view plain, std::span<char> sealed) override {
    const bool is_sealed = begin(nonce) &&
                           gcrypt_.encrypt(handle_, sealed.data(), plain.size(),
                                           std::to_address(plain.begin()), plain.size()) == 0 &&
                           gcrypt_.get_tag(handle_, &sealed[plain.size()], wire::kTagSize) == 0;
    // Only a misuse of the library gets here, and what is in `sealed` must then not be sent.
    if (!is_sealed) std::abort();
  }

  bool open(const wire::Nonce& nonce, std::string_view sealed, std::span<char> plain) override {
    return begin(nonce) &&
           gcrypt_.decrypt(handle_, plain.data(), plain.size(), std::to_address(sealed.begin()),
                           plain.size()) == 0 &&
           gcrypt_.check_tag(handle_, &sealed[plain.size()], wire::kTagSize) == 0;
  }

 private:
  // OCB must be told beforehand that the next piece is the whole frame.
  bool begin(const wire::Nonce& nonce) {
    return gcrypt_.set_nonce(handle_, nonce.data(), nonce.size()) == 0 &&
           gcrypt_.control(handle_, GCRYCTL_FINALIZE, nullptr, 0) == 0;
  }

  const Gcrypt& gcrypt_;
  gcry_cipher_hd_t handle_;
};

}  // namespace

std::unique_ptr<wire::Cipher> make_aes(std::string_view key) {
  static const Result<Gcrypt> gcrypt = load_gcrypt();
  gcry_cipher_hd_t handle = nullptr;
  if (!gcrypt || gcrypt->open(&handle, GCRY_CIPHER_AES256, GCRY_CIPHER_MODE_OCB, 0) != 0) return nullptr;
  auto cipher = std::make_unique<Aes>(*gcrypt, handle);
  if (gcrypt->set_key(handle, std::to_address(key.begin()), key.size()) != 0) return nullptr;
  return cipher;
}

}  // namespace rankrun::links
