// The parts of the man pages and completion scripts that come from the product's own tables.
#pragma once

#include <array>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "cli/dialect.h"

namespace rankrun::manual {

// By the name that a template has between two '@'.
using Parts = std::map<std::string, std::string>;

inline constexpr std::array kOtherDialects{&cli::kOpenMpiDialect, &cli::kHydraDialect, &cli::kSrunDialect};

Result<> add_option_pages(Parts& parts);
Result<> add_policy_page(Parts& parts);
void add_completion(Parts& parts);

// Text that roff prints as it is.
std::string roff(std::string_view text);
// A tagged paragraph. `tag` is roff already, and `text` is not.
std::string roff_item(std::string_view tag, std::string_view text);

Result<std::string> fill_template(std::string_view text);

}  // namespace rankrun::manual
