#include "os/shared_library.h"

#include <dlfcn.h>

namespace rankrun::os {

Result<SharedLibrary> SharedLibrary::load(const std::vector<std::string>& candidates) {
  std::string reason;
  for (const std::string& path : candidates) {
    SharedLibrary library;
    library.path_ = path;
    // Global, because the library's own plugins expect to find its symbols.
    library.handle_ = dlopen(path.c_str(), RTLD_LAZY | RTLD_GLOBAL);
    if (library.handle_ != nullptr) return library;
    reason = dlerror();
  }
  return fail(reason);
}

void* SharedLibrary::find_symbol(const char* name) {
  void* symbol = dlsym(handle_, name);
  if (symbol == nullptr) missing_ = name;
  return symbol;
}

Result<> SharedLibrary::check() const {
  if (missing_.empty()) return {};
  return fail(format("{} is too old: it has no {}", path_, missing_));
}

}  // namespace rankrun::os
