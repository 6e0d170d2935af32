#include "base/python_frames.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <optional>

#include "base/format.h"

namespace rankrun {
namespace {

constexpr size_t kMaxNameLength = 1024;
constexpr size_t kMaxLineTable = size_t{1} << 20;
constexpr size_t kMaxInterpreters = 64;

// Where each field lies in its structure.
struct Offsets {
  uint64_t first_interpreter, next_interpreter, first_thread;
  uint64_t next_thread, pthread_id, native_id, current_frame;  // an id's is 0 where it is not used
  uint64_t frame_in_c_frame;  // in 3.11 and 3.12 the thread points to a _PyCFrame, and that to the frame
  uint64_t previous_frame, code, instruction, owner;
  uint64_t file_name, function_name, line_table, first_line, instructions;
  uint64_t bytes_size, bytes_data;
  uint64_t text_state, text_length, ascii_data;
};

// From the headers of each version, which keep them for all its releases.
constexpr auto kOffsetsFrom3_10 = std::to_array<Offsets>({
    {32, 0, 8, 8, 176, 0, 24, 0, 24, 32, 96, 0, 104, 112, 120, 40, 0, 16, 32, 32, 16, 48},
    {40, 0, 16, 8, 152, 160, 56, 8, 48, 32, 56, 68, 112, 128, 136, 72, 184, 16, 32, 32, 16, 48},
    {40, 0, 72, 8, 136, 144, 56, 0, 8, 0, 56, 70, 112, 128, 136, 68, 192, 16, 32, 32, 16, 40},
});

// Later versions state their offsets at the start of _PyRuntime. These are the places where they do.
constexpr auto kPlacesFrom3_13 = std::to_array<Offsets>({
    {40, 64, 72, 168, 0, 200, 184, 0, 232, 240, 248, 264, 280, 296, 304, 312, 344, 520, 528, 544, 552, 560},
    {40, 64, 72, 192, 0, 224, 208, 0, 256, 264, 272, 288, 320, 336, 344, 352, 384, 600, 608, 624, 632, 640},
});

// The table of 3.10 is pairs of a length in bytes and a change of line.
int line_in_pairs(std::string_view table, int64_t line, int64_t wanted) {
  constexpr int8_t kNoLine = -128;
  for (int64_t end = 0; table.size() >= 2 && end <= wanted; table.remove_prefix(2)) {
    end += static_cast<uint8_t>(table[0]);
    const auto change = static_cast<int8_t>(table[1]);
    if (change != kNoLine) line += change;
  }
  return static_cast<int>(line);
}

// Later tables have an entry for each run of instructions. Only its first byte has the top bit set.
int line_in_entries(std::string_view table, int64_t line, int64_t wanted) {
  constexpr unsigned kFirstOneLineForm = 10;
  constexpr unsigned kFormWithoutColumns = 13;
  constexpr unsigned kLongForm = 14;
  int64_t end = 0;
  for (size_t at = 0; at < table.size() && end <= wanted; ++at) {
    const auto first = static_cast<uint8_t>(table[at]);
    if ((first & 0x80) == 0) continue;
    end += int64_t{2} * ((first & 7) + 1);
    const unsigned form = (first >> 3) & 15;
    if (form >= kFirstOneLineForm && form < kFormWithoutColumns) line += form - kFirstOneLineForm;
    if (form != kFormWithoutColumns && form != kLongForm) continue;
    // Six bits a byte, lowest first, with the sign in the very lowest.
    int64_t number = 0;
    for (size_t i = 0; i < 5 && at + 1 + i < table.size(); ++i) {
      const auto part = static_cast<uint8_t>(table[at + 1 + i]);
      number |= int64_t{part & 63} << (6 * i);
      if ((part & 64) == 0) break;
    }
    line += (number & 1) != 0 ? -(number >> 1) : number >> 1;
  }
  return static_cast<int>(line);
}

void append_utf8(std::string& text, uint32_t code) {
  constexpr auto kLeads = std::to_array<uint32_t>({0, 0xc0, 0xe0, 0xf0});
  size_t more = 0;
  for (const uint32_t least : {0x80U, 0x800U, 0x10000U}) more += code >= least ? 1 : 0;
  text += static_cast<char>(kLeads.at(more) | code >> (6 * more));
  while (more-- > 0) text += static_cast<char>(0x80 | ((code >> (6 * more)) & 63));
}

class PythonReader {
 public:
  PythonReader(const ReadMemory& read, PythonRuntime runtime)
      : read_(read), runtime_(runtime), version_(runtime.minor_version) {}

  Result<std::vector<PythonCall>> calls_of(uint32_t thread) {
    RANKRUN_TRY(find_offsets());
    const uint64_t state = find_thread(thread);
    if (state == 0) return std::vector<PythonCall>();
    uint64_t frame = number(state + at_.current_frame);
    if (version_ == 11 || version_ == 12) frame = number(frame + at_.frame_in_c_frame);

    std::vector<PythonCall> calls(1);
    for (size_t count = 0; frame != 0 && count < kMaxPythonFrames; ++count) {
      // From 3.12 on, each call has a frame of its own below Python's, which is known by its owner.
      constexpr uint64_t kFirstOwnerThatIsC = 3;
      const uint64_t owner = version_ > 10 ? number(frame + at_.owner, 1) : 1;
      const bool is_marker = version_ >= 12 && owner >= kFirstOwnerThatIsC;
      if (!is_marker) {
        std::optional<Frame> described = describe(frame);
        if (!described) break;
        calls.back().push_back(std::move(*described));
      }
      const bool begins_call = version_ >= 12 ? is_marker : owner != 0;  // in 3.11 that field is "is_entry"
      if (begins_call) calls.emplace_back();
      frame = number(frame + at_.previous_frame);
    }
    if (calls.back().empty()) calls.pop_back();
    return calls;
  }

 private:
  std::string bytes(uint64_t address, size_t size) {
    if (size > budget_) return {};
    budget_ -= size;
    std::string found(size, '\0');
    return read_(address, found) ? found : std::string();
  }

  // 0 if it cannot be read.
  uint64_t number(uint64_t address, size_t size = sizeof(uint64_t)) {
    const std::string found = bytes(address, size);
    uint64_t value = 0;
    std::memcpy(&value, found.data(), found.size());
    return value;
  }

  Result<> find_offsets() {
    if (version_ < 10 || version_ > 14)
      return fail(format("it runs Python 3.{}, and rankrun reads only 3.10 to 3.14", version_));
    if (version_ < 13) {
      at_ = kOffsetsFrom3_10.at(version_ - 10);
      return {};
    }
    if (bytes(runtime_.address, 8) != "xdebugpy")
      return fail("its Python interpreter is not laid out as CPython's is");
    using Fields = std::array<uint64_t, sizeof(Offsets) / sizeof(uint64_t)>;
    auto fields = std::bit_cast<Fields>(kPlacesFrom3_13.at(version_ - 13));
    for (uint64_t& field : fields) field = field == 0 ? 0 : number(runtime_.address + field);
    at_ = std::bit_cast<Offsets>(fields);
    constexpr uint64_t kPlaceOfFreeThreading = 16;
    has_wide_text_state_ = version_ >= 14 && number(runtime_.address + kPlaceOfFreeThreading) != 0;
    return {};
  }

  // Before 3.11 only the address of glibc's own record is kept, which has the id somewhere near its start.
  // And before 3.12 the id is not renewed by a fork.
  bool is_thread(uint64_t state, uint32_t thread) {
    if (at_.native_id != 0 && number(state + at_.native_id) == thread) return true;
    if (version_ >= 12) return false;
    constexpr size_t kRecordSize = 1024;
    const std::string record = bytes(number(state + at_.pthread_id), kRecordSize);
    for (size_t place = 0; place < record.size(); place += sizeof thread) {
      if (std::memcmp(&record[place], &thread, sizeof thread) == 0) return true;
    }
    return false;
  }

  uint64_t find_thread(uint32_t thread) {
    uint64_t interpreter = number(runtime_.address + at_.first_interpreter);
    size_t seen = 0;
    for (size_t count = 0; interpreter != 0 && count < kMaxInterpreters; ++count) {
      uint64_t state = number(interpreter + at_.first_thread);
      for (; state != 0 && seen < kMaxPythonThreads; ++seen) {
        if (is_thread(state, thread)) return state;
        state = number(state + at_.next_thread);
      }
      interpreter = number(interpreter + at_.next_interpreter);
    }
    return 0;
  }

  std::string text(uint64_t object) {
    // After two bits, or a byte without the GIL: the size of a character, "is compact", "is ASCII".
    const uint64_t state = number(object + at_.text_state, 4) >> (has_wide_text_state_ ? 8 : 2);
    const size_t width = state & 7;
    if ((state & 8) == 0 || (width != 1 && width != 2 && width != 4)) return {};
    const uint64_t more_fields = version_ < 12 ? 24 : 16;
    const uint64_t data = object + at_.ascii_data + ((state & 16) != 0 ? 0 : more_fields);
    const std::string raw =
        bytes(data, std::min<uint64_t>(number(object + at_.text_length), kMaxNameLength) * width);
    std::string decoded;
    for (size_t place = 0; place < raw.size(); place += width) {
      uint32_t code = 0;
      std::memcpy(&code, &raw[place], width);
      append_utf8(decoded, code);
    }
    return decoded;
  }

  std::optional<Frame> describe(uint64_t frame) {
    const uint64_t code = number(frame + at_.code) & ~uint64_t{3};  // 3.14 keeps flags in the low bits
    Frame described{text(number(code + at_.function_name)), text(number(code + at_.file_name)), 0,
                    Frame::Kind::kPython};
    if (described.function.empty()) return std::nullopt;
    const uint64_t table_object = number(code + at_.line_table);
    const std::string table = bytes(table_object + at_.bytes_data,
                                    std::min<uint64_t>(number(table_object + at_.bytes_size), kMaxLineTable));
    const auto first_line = static_cast<int32_t>(number(code + at_.first_line, 4));
    if (version_ == 10) {
      const auto index = static_cast<int32_t>(number(frame + at_.instruction, 4));
      described.line = line_in_pairs(table, first_line, int64_t{index} * 2);
    } else {
      const auto offset = static_cast<int64_t>(number(frame + at_.instruction) - code - at_.instructions);
      described.line = line_in_entries(table, first_line, offset);
    }
    return described;
  }

  const ReadMemory& read_;
  PythonRuntime runtime_;
  int version_;
  Offsets at_{};
  bool has_wide_text_state_ = false;
  size_t budget_ = kMaxPythonBytesRead;
};

bool is_evaluator(const Frame& frame) {
  return frame.function.starts_with("_PyEval_EvalFrameDefault") || frame.function.starts_with("_TAIL_CALL_");
}

}  // namespace

Result<std::vector<PythonCall>> read_python_calls(const ReadMemory& read, PythonRuntime runtime,
                                                  uint32_t thread) {
  return PythonReader(read, runtime).calls_of(thread);
}

std::vector<Frame> join_python_calls(std::vector<Frame> native, const std::vector<PythonCall>& calls) {
  std::vector<Frame> joined;
  auto next = calls.begin();
  const auto add_calls_up_to = [&](auto end) {
    for (; next != end; ++next) joined.insert(joined.end(), next->begin(), next->end());
  };
  // A stripped interpreter has evaluators without a name. Then only the innermost call's place is known.
  const bool are_paired = std::ranges::count_if(native, is_evaluator) == std::ssize(calls);
  const bool has_evaluator = std::ranges::any_of(native, is_evaluator);
  for (Frame& frame : native) {
    const bool runs_python = has_evaluator ? is_evaluator(frame) : frame.kind == Frame::Kind::kInterpreter;
    if (runs_python && next != calls.end()) add_calls_up_to(are_paired ? next + 1 : calls.end());
    joined.push_back(std::move(frame));
  }
  add_calls_up_to(calls.end());
  return joined;
}

}  // namespace rankrun
