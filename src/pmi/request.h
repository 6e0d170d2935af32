// The two PMI wire formats.
//
//   PMI-1: a line, "cmd=put key=K value=V\n". A spawn is several lines, from "mcmd=spawn" to "endcmd".
//   PMI-2: six characters of length, then "cmd=kvs-put;key=K;value=V;". A ';' in a value is doubled.
#pragma once

#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/error.h"

namespace rankrun::pmi {

inline constexpr size_t kMaxMessage = size_t{64} << 10;

class Request {
 public:
  void add(std::string_view name, std::string value) { fields_.emplace_back(name, std::move(value)); }
  bool empty() const { return fields_.empty(); }
  std::string_view command() const { return fields_.front().second; }
  std::optional<std::string_view> find(std::string_view name) const;
  Result<std::string_view> require(std::string_view name) const;

 private:
  std::vector<std::pair<std::string, std::string>> fields_;  // the command first
};

// Each removes one whole request from the front of `input`, or leaves it as it is and returns none.
Result<std::optional<Request>> take_pmi1_request(std::string_view& input);
Result<std::optional<Request>> take_pmi2_request(std::string_view& input);

using Fields = std::initializer_list<std::pair<std::string_view, std::string_view>>;

// The answer to `request`, with the thread id that it came with.
std::string pmi2_response(const Request& request, Fields fields);

}  // namespace rankrun::pmi
