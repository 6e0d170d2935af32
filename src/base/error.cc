#include "base/error.h"

#include "base/text.h"

namespace rankrun {

Error located(std::string_view place, Error error) {
  error.message = format("{}: {}", place, error.message);
  return error;
}

std::string render(const Error& error) {
  const std::string whole = error.advice.empty() ? error.message : error.message + "\n" + error.advice;
  return "rankrun: " + join(split(whole, '\n'), "\n  ") + "\n";
}

}  // namespace rankrun
