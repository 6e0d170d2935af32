#include "pmix/loading.h"

#include "os/host.h"

namespace rankrun::pmix {

Result<os::SharedLibrary> load_libpmix(const Environment& caller) {
  constexpr std::string_view kChoice = "RANKRUN_PMIX_LIBRARY";
  const Environment own = os::own_environment();
  const auto chosen = caller.has(kChoice) ? caller.get(kChoice) : own.get(kChoice);
  auto library = os::SharedLibrary::load(
      chosen && !chosen->empty()
          ? std::vector{std::string(*chosen)}
          : std::vector<std::string>{RANKRUN_PMIX_LIBDIR "/libpmix.so.2", "libpmix.so.2"});
  if (library) return library;
  return fail(
      format("libpmix cannot be loaded: {}", library.error().message),
      format("Install OpenPMIx 4 or later (libpmix2 on Debian), or name the library in {}.", kChoice));
}

}  // namespace rankrun::pmix
