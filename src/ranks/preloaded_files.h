// Puts the files of mpirun's --preload-files in a working directory, where they stay.
#pragma once

#include <span>
#include <string>

#include "wire/copies.h"

namespace rankrun::ranks {

// `folder` has their copies. The directory may be the one that they came from, or other hosts may be filling
// it at the same time. Nothing there is replaced, but for an older version of a file at its very own path.
Result<> put_in_directory(std::span<const wire::CopyItem> items, const std::string& folder,
                          const std::string& directory);

}  // namespace rankrun::ranks
