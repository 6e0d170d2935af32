// Failures as values. A function that can fail returns Result<T>, and its caller either handles the Error or
// passes it on:
//
//   Result<int> port_in(const std::string& path) {
//     RANKRUN_ASSIGN(const std::string text, os::read_file(path, kLimit));
//     const auto port = parse_integer<int>(text);
//     if (!port) return fail(path + " holds no port", "Write one number there.");
//     return *port;
//   }
//
// An Error that reaches the top is printed with render(), and its status becomes the program's.
#pragma once

#include <string>
#include <tl/expected.hpp>
#include <utility>

#include "base/format.h"

namespace rankrun {

// The exit statuses that rankrun gives a meaning of its own (docs/exit-status.md).
inline constexpr int kStatusLeftEarly = 1;  // a rank exited with 0 while others still needed it
inline constexpr int kStatusTimeout = 124;
inline constexpr int kStatusOwnFailure = 125;
inline constexpr int kStatusNotExecutable = 126;
inline constexpr int kStatusNotFound = 127;
inline constexpr int kStatusSignalBase = 128;  // plus the signal's number, as in a shell
inline constexpr int kStatusBrokenPipe = 141;

// The status that a shell reports for a process that exited with `code`, or that signal `code` killed.
constexpr int shell_status(bool signaled, int code) { return signaled ? kStatusSignalBase + code : code; }

struct Error {
  std::string message;  // what failed and why
  std::string advice;   // what to try; may be empty
  int status = kStatusOwnFailure;

  auto operator<=>(const Error&) const = default;
  void serialize(auto& archive) { archive(message, advice, status); }
};

// A T, or the Error that prevented it. Result<> holds no value, and `return {};` is its success.
template <class T = void>
using Result = tl::expected<T, Error>;

// What a failing function returns. It converts to any Result.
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
