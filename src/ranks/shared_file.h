// Tells whether two hosts have the same file: see wire::SharedFile.
#pragma once

#include <sys/stat.h>

#include <string>

#include "wire/messages.h"

namespace rankrun::ranks {

inline wire::SharedFile describe_shared_file(std::string path, const struct stat& status) {
  const auto nanoseconds = [](const timespec& time) {
    return int64_t{time.tv_sec} * 1'000'000'000 + time.tv_nsec;
  };
  return {std::move(path), status.st_ino, static_cast<uint64_t>(status.st_size), nanoseconds(status.st_mtim),
          nanoseconds(status.st_ctim)};
}

}  // namespace rankrun::ranks
