// Reads one PMIx client's traffic, to tell which ranks the client is waiting for. libpmix keeps a fence to
// itself until every member on the host has arrived, and never mentions a get between two ranks of one host.
//
// ClientProxy passes every byte to from_client() or from_server() before it sends it on, and the detector
// answers with ClientEvents. It also tells whether libpmix has yet to deal with a PMIx_Log.
//
// A message is a 16-byte header (index, tag, length) and a body. A client's first names its namespace and
// rank. Each later one starts with a count of 1 and a command. The answer carries the request's tag, and
// starts with a count of 1 and a status.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <set>
#include <string>
#include <string_view>

#include "pmix/client_event.h"

namespace rankrun::pmix {

// Whether a client's first message is all there, or is so long that libpmix will refuse it at its header.
bool is_whole_greeting(std::string_view bytes);

class FenceDetector {
 public:
  using OnEvent = std::function<void(const ClientEvent&)>;

  FenceDetector(const std::string& name_space, uint32_t job_size, OnEvent on_event)
      : packed_name_space_(name_space + '\0'), job_size_(job_size), on_event_(std::move(on_event)) {}

  void from_client(std::string_view bytes);
  void from_server(std::string_view bytes);
  bool is_in_fence() const { return !fence_tags_.empty(); }
  bool is_logging() const { return !log_tags_.empty(); }

 private:
  // Cuts a stream into messages. Of each but a fence, it keeps only the start.
  struct Splitter {
    std::string start;
    size_t to_skip = 0;

    std::optional<std::string> next(std::string_view& bytes, bool length_in_host_order);
  };

  void read_greeting(std::string_view message);
  void read_request(uint32_t tag, std::string_view body);
  IdSet fence_members(std::string_view body) const;
  std::optional<Rank> owner_of_value(std::string_view body) const;
  void tell(ClientEvent event) const;

  std::string packed_name_space_;
  uint32_t job_size_;
  OnEvent on_event_;
  Splitter requests_;
  Splitter answers_;
  bool has_greeted_ = false;
  bool has_requested_ = false;
  std::optional<Rank> rank_;  // none if the client is not of this job
  // The requests that are not answered yet.
  std::set<uint32_t> fence_tags_;
  std::set<uint32_t> get_tags_;
  std::set<uint32_t> log_tags_;
};

}  // namespace rankrun::pmix
