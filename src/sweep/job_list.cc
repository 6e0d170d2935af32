#include "sweep/job_list.h"

#include <sodium.h>

#include <array>
#include <unordered_map>

#include "base/format.h"
#include "base/shell_words.h"
#include "base/text.h"

namespace rankrun::sweep {
namespace {

std::string short_hash(std::string_view bytes) {
  constexpr size_t kKept = 8;
  std::array<unsigned char, crypto_generichash_BYTES_MIN> hash;
  crypto_generichash(hash.data(), hash.size(), reinterpret_cast<const unsigned char*>(bytes.data()),
                     bytes.size(), nullptr, 0);
  return to_hex({reinterpret_cast<const char*>(hash.data()), kKept});
}

bool is_continued(std::string_view line) {
  const size_t last = line.find_last_not_of('\\');
  return (line.size() - (last == std::string_view::npos ? 0 : last + 1)) % 2 == 1;
}

}  // namespace

std::vector<std::string> ListedJob::words() const {
  return split_command(text).value_or(std::vector<std::string>());
}

Result<std::vector<ListedJob>> read_job_list(std::string_view contents, std::string_view source) {
  const Result<std::vector<std::string_view>> lines = text_lines(contents);
  if (!lines) return fail(located(source, lines.error()));
  std::vector<ListedJob> jobs;
  std::unordered_map<std::string, uint32_t> copies;
  for (uint32_t number = 1; number <= lines->size(); ++number) {
    const std::string_view text = without_comment((*lines)[number - 1]);
    Result<std::vector<std::string>> parts = split_command(text);
    if (parts && is_continued(text))
      parts = fail("the line ends in a backslash", "A job has to be on one line.");
    if (!parts) return fail(located(format("{}:{}", source, number), parts.error()));
    if (parts->empty()) continue;
    const std::string hash = short_hash(join(*parts, std::string_view("\0", 1)));
    const uint32_t copy = ++copies[hash];
    jobs.push_back({number, text, copy == 1 ? hash : format("{}-{}", hash, copy)});
  }
  return jobs;
}

}  // namespace rankrun::sweep
