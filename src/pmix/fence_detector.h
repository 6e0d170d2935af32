// Tells from a PMIx client's traffic whether it is waiting in a fence, which libpmix keeps to itself until
// every rank on the host has arrived. Traffic of an unknown form is passed on all the same, and the rank
// then counts as running. It also tells whether libpmix has yet to deal with a PMIx_Log.
//
// A message is a 16-byte header (index, tag, length) and a body. A client's first names its namespace and
// rank; each later one starts with a count of 1 and a command. The answer carries the request's tag.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <set>
#include <string>
#include <string_view>

#include "base/id_set.h"

namespace rankrun::pmix {

// Whether a client's first message is all there, or is so long that libpmix will refuse it at its header.
bool is_whole_greeting(std::string_view bytes);

class FenceDetector {
 public:
  using Change = std::function<void(Rank, bool is_in_fence)>;

  FenceDetector(std::string name_space, Change on_change)
      : name_space_(std::move(name_space)), on_change_(std::move(on_change)) {}

  void from_client(std::string_view bytes);
  void from_server(std::string_view bytes);
  bool is_in_fence() const { return fence_tag_.has_value(); }
  bool is_logging() const { return !log_tags_.empty(); }

 private:
  // Cuts a stream into messages, keeping only the start of each.
  struct Splitter {
    std::string start;
    size_t to_skip = 0;

    std::optional<std::string> next(std::string_view& bytes, bool length_in_host_order);
  };

  std::string name_space_;
  Change on_change_;
  Splitter requests_;
  Splitter answers_;
  bool has_greeted_ = false;
  bool has_requested_ = false;
  std::optional<Rank> rank_;
  std::optional<uint32_t> fence_tag_;
  std::set<uint32_t> log_tags_;
};

}  // namespace rankrun::pmix
