// A library that is loaded on first use, so that launches which do not need it do not pay for it. Call
// load(), then find() for each function, then check() once before calling any. It is never unloaded, so the
// functions outlive this object.
#pragma once

#include <string>
#include <vector>

#include "base/error.h"

namespace rankrun::os {

// It is never unloaded.
class SharedLibrary {
 public:
  // The first of `candidates` that loads.
  static Result<SharedLibrary> load(const std::vector<std::string>& candidates);

  // Looks up `name`; a missing one is remembered for check().
  template <class Function>
  void find(const char* name, Function*& function) {
    function = reinterpret_cast<Function*>(find_symbol(name));
  }
  // Fails if any find() has.
  Result<> check() const;

 private:
  void* find_symbol(const char* name);

  void* handle_ = nullptr;
  std::string path_;
  std::string missing_;
};

}  // namespace rankrun::os
