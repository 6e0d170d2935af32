#include "os/thread.h"

#include <pthread.h>

#include <memory>

namespace rankrun::os {

int start_thread(std::function<void()> body) {
  // Not the default, which is the stack limit: HPC users set that to gigabytes.
  constexpr size_t kStackSize = size_t{1} << 20;
  using Body = std::function<void()>;
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, kStackSize);
  pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
  const auto run = [](void* given) -> void* {
    (*std::unique_ptr<Body>(static_cast<Body*>(given)))();
    return nullptr;
  };
  auto* owned = new Body(std::move(body));
  pthread_t thread{};
  const int error = pthread_create(&thread, &attributes, run, owned);
  if (error != 0) delete owned;
  pthread_attr_destroy(&attributes);
  return error;
}

}  // namespace rankrun::os
