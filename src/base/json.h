// JSON as a value, for reports and rankctl's --json. Build one from C++ values, as in Json::Object{{"rank",
// 3}}, and write it with text(); or parse() one, and look into it with [] and as<T>(). Any bytes may be put
// in a string: those that are not UTF-8 are written as U+FFFD.
#pragma once

#include <concepts>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "base/error.h"

namespace rankrun {

inline constexpr size_t kMaxJsonDepth = 64;

// nlohmann's library reads and writes it, in json.cc alone: its header takes seconds to compile.
class Json {
 public:
  using Array = std::vector<Json>;
  using Object = std::vector<std::pair<std::string, Json>>;  // in the order written
  using Value = std::variant<std::nullptr_t, bool, int64_t, double, std::string, Array, Object>;

  Json() = default;
  Json(bool flag) : value_(flag) {}
  Json(std::integral auto number) : value_(static_cast<int64_t>(number)) {}
  Json(double number) : value_(number) {}
  Json(std::string text) : value_(std::move(text)) {}
  Json(std::string_view text) : value_(std::string(text)) {}
  Json(const char* text) : value_(std::string(text)) {}
  Json(Array items) : value_(std::move(items)) {}
  Json(Object members) : value_(std::move(members)) {}

  template <class Range>
  static Json array_of(const Range& items) {
    return Array(items.begin(), items.end());
  }

  // An object's members come back sorted by name. Nesting beyond kMaxJsonDepth is an error.
  static Result<Json> parse(std::string_view text);
  // Indented, with a last newline.
  std::string text() const;

  // The same on one line.
  std::string line() const;

  const Value& value() const { return value_; }
  // The value, if it has the type T, which is one of Value's. Otherwise nullptr.
  template <class T>
  const T* as() const {
    return std::get_if<T>(&value_);
  }
  // An object's member. JSON's null if there is none or this is no object, so that look-ups can be chained.
  const Json& operator[](std::string_view name) const;

 private:
  Value value_;
};

}  // namespace rankrun
