// Failures as values, and the exit statuses that rankrun reserves (docs/exit-status.md).
#pragma once

#include <string>
#include <tl/expected.hpp>
#include <utility>

#include "base/format.h"

namespace rankrun {

inline constexpr int kStatusLeftEarly = 1;
inline constexpr int kStatusTimeout = 124;
inline constexpr int kStatusOwnFailure = 125;
inline constexpr int kStatusNotExecutable = 126;
inline constexpr int kStatusNotFound = 127;
inline constexpr int kStatusSignalBase = 128;
inline constexpr int kStatusBrokenPipe = 141;

struct Error {
  std::string message;  // what failed and why
  std::string advice;   // what to try; may be empty
  int status = kStatusOwnFailure;

  auto operator<=>(const Error&) const = default;
  void serialize(auto& archive) { archive(message, advice, status); }
};

template <class T = void>
using Result = tl::expected<T, Error>;

inline tl::unexpected<Error> fail(Error error) { return tl::unexpected(std::move(error)); }

inline tl::unexpected<Error> fail(std::string message, std::string advice = {},
                                  int status = kStatusOwnFailure) {
  return fail(Error{std::move(message), std::move(advice), status});
}

// The same error, with the place where it arose in front: "hosts.txt:3: ...".
Error located(std::string_view place, Error error);

// The lines for stderr: "rankrun: message", then any further lines and the advice, indented.
std::string render(const Error& error);

}  // namespace rankrun

// Returns the error of a failed Result from the calling function.
#define RANKRUN_TRY(expression) \
  if (auto try_result = (expression); !try_result) return ::rankrun::fail(std::move(try_result.error()))

// As RANKRUN_TRY, and otherwise stores the value: RANKRUN_ASSIGN(auto text, read_file(path));
#define RANKRUN_ASSIGN(target, expression) \
  RANKRUN_ASSIGN_VIA(RANKRUN_JOIN(result_, __LINE__), target, expression)
#define RANKRUN_JOIN(a, b) RANKRUN_JOIN_TOKENS(a, b)
#define RANKRUN_JOIN_TOKENS(a, b) a##b
// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are declarations
#define RANKRUN_ASSIGN_VIA(result, target, expression)            \
  auto result = (expression);                                     \
  if (!result) return ::rankrun::fail(std::move(result.error())); \
  target = std::move(*result)
// NOLINTEND(bugprone-macro-parentheses)
