// Fills the templates of packaging/ from the product's own tables, so that the man pages, the shells'
// completion and docs/options.md list just the options that the programs take.
//
// During the build, apps/write_manual.cc calls fill_template() for each template. That calls every add_*()
// function to make the parts, and puts each part where the template has its name, as in @OPTIONS@.
#pragma once

#include <array>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "cli/dialect.h"

namespace rankrun::manual {

// The text of each part, by the name that a template has between two '@'.
using Parts = std::map<std::string, std::string>;

inline constexpr std::array kOtherDialects{&cli::kOpenMpiDialect, &cli::kHydraDialect, &cli::kSrunDialect};

// These two fail if an option or a policy key has no description, and so stop the build.
Result<> add_option_pages(Parts& parts);
Result<> add_policy_page(Parts& parts);

void add_completion(Parts& parts);
void add_options_markdown(Parts& parts);

// Text that roff prints as it is.
std::string roff(std::string_view text);
// A tagged paragraph. `tag` is roff already, and `text` is not.
std::string roff_item(std::string_view tag, std::string_view text);

// Fails if the template names a part that does not exist.
Result<std::string> fill_template(std::string_view text);

}  // namespace rankrun::manual
