#include "os/thread.h"

#include <pthread.h>

#include <system_error>
#include <thread>

namespace rankrun::os {

void limit_thread_stacks() {
  constexpr size_t kStackSize = size_t{4} << 20;
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, kStackSize);
  pthread_setattr_default_np(&attributes);
  pthread_attr_destroy(&attributes);
}

int start_thread(std::function<void()> body) {
  try {
    std::thread(std::move(body)).detach();
  } catch (const std::system_error& error) {
    return error.code().value();
  }
  return 0;
}

}  // namespace rankrun::os
