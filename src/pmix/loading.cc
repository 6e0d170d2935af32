#include "pmix/loading.h"

#include "os/host.h"

namespace rankrun::pmix {

constexpr std::string_view kChoice = "RANKRUN_PMIX_LIBRARY";

void pass_on_choice_of_library(const Environment& caller, Environment& environment) {
  if (const auto chosen = caller.get(kChoice)) environment.set(kChoice, *chosen);
}

Result<os::SharedLibrary> load_libpmix(const Environment& caller) {
  Environment own = os::own_environment();
  pass_on_choice_of_library(caller, own);
  const auto chosen = own.get(kChoice);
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
