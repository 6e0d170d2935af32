// The messages that bring a job's files to its hosts, between Prepare and Prepared.
//
//   front end                     each host
//   CopyOffer                     CopyTaken, with the items that it wants
//   CopyRound, CopyPiece, ...     CopyTaken now and then; after the last piece, with the libraries that it
//   now lacks further rounds, until no host wants more CopyEnd                       Prepared
//
// Each message on the way down is a step. The front end stays within kCopyWindow steps of the slowest host,
// so no process holds more than that many pieces for a link, however large the files are.
#pragma once

#include <limits>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "base/error.h"
#include "base/id_set.h"
#include "base/shared.h"
#include "plan/copies.h"
#include "wire/route.h"

namespace rankrun::wire {

inline constexpr size_t kCopyPieceSize = size_t{128} << 10;
inline constexpr uint64_t kCopyWindow = 16;
inline constexpr uint64_t kStepsPerCopyReport = 4;

struct CopyItem {
  enum class Kind : uint8_t {
    kFile,
    kFolder,
    kLink,        // `source` is what it says
    kLibrary,     // for hosts that lack it; `name` is "ITEM/SONAME", with the number of its program's item
    kOwnLibrary,  // one that lies with its program, for which no other of its name will do
  };

  Kind kind = Kind::kFile;
  std::string name;    // in the folder
  std::string source;  // on the launch host
  uint64_t size = 0;
  uint32_t mode = 0;
  int64_t modified_ns = 0;

  bool is_library() const { return kind == Kind::kLibrary || kind == Kind::kOwnLibrary; }
  void serialize(auto& archive) { archive(kind, name, source, size, mode, modified_ns); }
};

struct CopyList {
  std::vector<CopyItem> items;  // a folder comes before what is in it
  uint32_t named_count = 0;     // the first so many are the files that the user has named, and all in them
  std::vector<std::optional<uint32_t>> programs;  // the item of each, if it is copied

  void serialize(auto& archive) { archive(items, named_count, programs); }
};

struct CopyOffer {
  static constexpr Route kRoute = Route::kBroadcast;
  Shared<CopyList> list;

  void serialize(auto& archive) { archive(list); }
};

// The pieces that follow are the bytes of these items, end to end.
struct CopyRound {
  static constexpr Route kRoute = Route::kBroadcast;
  IdSet items;

  void serialize(auto& archive) { archive(items); }
};

struct CopyPiece {
  static constexpr Route kRoute = Route::kBroadcast;
  Shared<std::string> bytes;

  void serialize(auto& archive) { archive(bytes); }
};

struct CopyEnd {
  static constexpr Route kRoute = Route::kBroadcast;
  bool is_given_up = false;
  std::optional<Error> problem;  // the front end's own; a host that has failed tells its own

  void serialize(auto& archive) { archive(is_given_up, problem); }
};

// How far all the hosts behind a link have got. job::CopyProgress joins these on the way up.
struct CopyTaken {
  static constexpr Route kRoute = Route::kUp;
  static constexpr uint64_t kFailed = std::numeric_limits<uint64_t>::max();  // such a host holds up no other

  uint64_t steps = 0;
  IdSet slowest;  // hosts; the others are known to be further
  IdSet wanted;   // items
  bool has_failed = false;

  void serialize(auto& archive) { archive(steps, slowest, wanted, has_failed); }
};

// ---- Between an agent and the process that writes the files: see ranks/file_receiver.h ----

// The next piece is in the memory that they share.
struct PieceReady {
  uint32_t size = 0;

  void serialize(auto& archive) { archive(size); }
};

struct RemoveCopies {
  void serialize(auto& /*archive*/) {}
};

// It comes before the directory is made.
struct CopyDirectory {
  std::string path;

  void serialize(auto& archive) { archive(path); }
};

struct CopyOutcome {
  std::optional<Error> problem;
  std::optional<plan::HostCopies> copies;  // none if it has been given up

  void serialize(auto& archive) { archive(problem, copies); }
};

using CopyOrder = std::variant<CopyRound, PieceReady, CopyEnd, RemoveCopies>;
using CopyEvent = std::variant<CopyDirectory, CopyTaken, CopyOutcome>;

std::string encode_copy_order(const CopyOrder& order);
std::string encode_copy_event(const CopyEvent& event);
Result<CopyOrder> decode_copy_order(std::string_view bytes);
Result<CopyEvent> decode_copy_event(std::string_view bytes);

}  // namespace rankrun::wire
