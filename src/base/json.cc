#include "base/json.h"

#include <nlohmann/json.hpp>

#include "base/text.h"

namespace rankrun {
namespace {

using Library = nlohmann::ordered_json;

Library to_library(const Json& json) {
  if (const auto* items = json.as<Json::Array>()) {
    Library array = Library::array();
    for (const Json& item : *items) array.push_back(to_library(item));
    return array;
  }
  if (const auto* members = json.as<Json::Object>()) {
    Library::object_t object;
    // Appended, since the library's own insertion searches every earlier member.
    for (const auto& [name, member] : *members) object.emplace_back(name, to_library(member));
    return object;
  }
  if (const auto* text = json.as<std::string>()) return *text;
  if (const auto* whole = json.as<int64_t>()) return *whole;
  if (const auto* number = json.as<double>()) return *number;
  if (const auto* flag = json.as<bool>()) return *flag;
  return nullptr;
}

Json from_library(const nlohmann::json& value) {
  if (value.is_array()) {
    Json::Array items;
    for (const auto& item : value) items.push_back(from_library(item));
    return items;
  }
  if (value.is_object()) {
    Json::Object members;
    for (auto member = value.begin(); member != value.end(); ++member)
      members.emplace_back(member.key(), from_library(*member));
    return members;
  }
  if (value.is_string()) return value.get<std::string>();
  const bool is_too_large = value.is_number_unsigned() && value.get<uint64_t>() > INT64_MAX;
  if (value.is_number_integer() && !is_too_large) return value.get<int64_t>();
  if (value.is_number()) return value.get<double>();
  if (value.is_boolean()) return value.get<bool>();
  return {};
}

// The library's own way to see the depth, a callback, makes it quadratic in the length of an array.
bool nests_too_deep(std::string_view text) {
  size_t depth = 0;
  bool in_string = false;
  for (size_t i = 0; i < text.size() && depth <= kMaxJsonDepth; ++i) {
    const char c = text[i];
    if (c == '"') in_string = !in_string;
    if (in_string && c == '\\') ++i;
    if (!in_string && (c == '[' || c == '{')) ++depth;
    if (!in_string && (c == ']' || c == '}') && depth > 0) --depth;
  }
  return depth > kMaxJsonDepth;
}

}  // namespace

Result<Json> Json::parse(std::string_view text) {
  if (nests_too_deep(text)) return fail(format("not valid JSON: it nests more than {} deep", kMaxJsonDepth));
  try {
    return from_library(nlohmann::json::parse(text));
  } catch (const std::exception& exception) {
    const std::string_view reason = exception.what();  // after the library's "[json.exception...] "
    return fail("not valid JSON: " + printable(trim(reason.substr(reason.find(']') + 1))));
  }
}

std::string Json::text() const {
  return to_library(*this).dump(2, ' ', false, Library::error_handler_t::replace) + "\n";
}

std::string Json::line() const {
  return to_library(*this).dump(-1, ' ', false, Library::error_handler_t::replace) + "\n";
}

const Json& Json::operator[](std::string_view name) const {
  static const Json missing;
  if (const auto* members = as<Object>()) {
    for (const auto& [key, member] : *members) {
      if (key == name) return member;
    }
  }
  return missing;
}

}  // namespace rankrun
