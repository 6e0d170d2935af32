#include "cli/job_files.h"

#include <map>

#include "cli/values.h"
#include "plan/open_mpi_hosts.h"

namespace rankrun::cli {
namespace {

constexpr std::string_view kRankLineForm = "Write: rank N=HOST slot=CORES, or slot=SOCKET:CORES.";

struct RankLine {
  std::string host;
  plan::CpuChoice cpus;
};

Result<> add_rank_line(std::map<Rank, RankLine>& lines, std::string_view line) {
  std::string spaced;
  for (const char c : line.substr(0, line.find('#'))) spaced += c == '=' ? ' ' : c;
  const std::string lower = lowercase(spaced);
  const auto fields = words(lower);
  const bool has_slots = fields.size() == 5 && (fields[3] == "slot" || fields[3] == "slots");
  const auto rank = has_slots && fields[0] == "rank" ? parse_integer<Rank>(fields[1]) : std::nullopt;
  auto cpus = rank ? plan::open_mpi::parse_slot_list(fields[4]) : std::nullopt;
  if (!cpus) return fail(format("{} cannot be read", in_quotes(line)), std::string(kRankLineForm));
  if (lines.contains(*rank)) return fail(format("rank {} is listed twice", *rank));
  lines[*rank] = {std::string(words(spaced)[2]), std::move(*cpus)};
  return {};
}

}  // namespace

Result<> for_each_line(const Parsing& parsing, std::string_view path,
                       const std::function<Result<>(std::string_view line)>& use, EmptyFile empty) {
  if (!parsing.read_file) return fail(format("{} cannot be read by this command", in_quotes(path)));
  RANKRUN_ASSIGN(const std::string contents, parsing.read_file(std::string(path), kMaxJobFileSize));
  RANKRUN_TRY(parsing.request.size.add_text(contents));
  const auto lines = text_lines(contents);
  if (!lines) return fail(located(printable(path), lines.error()));
  bool is_empty = true;
  std::string joined;
  for (size_t i = 0; i < lines->size(); ++i) {
    const std::string_view line = trim((*lines)[i]);
    if (!line.starts_with('#')) joined += line;
    if (joined.size() > kMaxLineSize) {
      return fail(format("{}:{}: the continued line is longer than the limit of {}", printable(path), i + 1,
                         size_text(kMaxLineSize)));
    }
    if (joined.ends_with('\\')) {
      joined.back() = ' ';
      if (i + 1 < lines->size()) continue;
    }
    if (trim(joined).empty()) continue;
    is_empty = false;
    if (const auto used = use(trim(joined)); !used)
      return fail(located(format("{}:{}", printable(path), i + 1), used.error()));
    joined.clear();
  }
  if (is_empty && empty == EmptyFile::kRefused)
    return fail(format("{}: the file lists nothing", printable(path)));
  return {};
}

Result<> read_rank_file(Parsing& parsing, std::string_view path) {
  std::map<Rank, RankLine> lines;
  RANKRUN_TRY(
      for_each_line(parsing, path, [&](std::string_view line) { return add_rank_line(lines, line); }));
  Request& request = parsing.request;
  request.mapping.turns.clear();
  request.binding.listed.clear();
  for (auto& [rank, line] : lines) {
    if (rank != request.mapping.turns.size())
      return fail(format("{}: rank {} is missing", printable(path), request.mapping.turns.size()));
    request.mapping.turns.push_back({std::move(line.host)});
    request.binding.listed.push_back(std::move(line.cpus));
  }
  request.binding.listed_by_rank = true;
  parsing.lists_each_rank = true;
  return {};
}

}  // namespace rankrun::cli
