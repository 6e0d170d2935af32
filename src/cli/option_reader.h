// Splits the words of a command line into options and their values, by a dialect's syntax, and calls each
// option's action. Errors come back with the option's name in front, as the user spelled it.
#pragma once

#include "cli/dialect.h"

namespace rankrun::cli {

// Applies the options that the word at `next` holds, and moves past it and their values.
Result<> read_option(Parsing& parsing, const Dialect& dialect, std::span<const std::string> words,
                     size_t& next);

// What a dialect makes of a command line's words, with no option applied.
struct SkimmedLine {
  size_t foreign_options = 0;                  // that are not the dialect's, nor one of rankrun's long ones
  std::span<const std::string> first_command;  // the first program and its arguments
};
SkimmedLine skim_options(const Dialect& dialect, std::span<const std::string> words);

// Applies one option whose name and value are already apart.
Result<> apply_named_option(Parsing& parsing, const Dialect& dialect, std::string_view name,
                            std::optional<std::string_view> value);

}  // namespace rankrun::cli
