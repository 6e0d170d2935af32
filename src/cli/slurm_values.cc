#include "cli/slurm_values.h"

#include <algorithm>
#include <array>

#include "cli/values.h"
#include "plan/output_pattern.h"

namespace rankrun::cli {
namespace {

constexpr uint32_t kMaxListedCpus = 8192;

std::optional<IdSet> cpus_of_mask(std::string_view mask) {
  if (mask.starts_with("0x") || mask.starts_with("0X")) mask.remove_prefix(2);
  const auto bytes = from_hex(std::string(mask.size() % 2, '0') + lowercase(mask));
  if (!bytes || bytes->size() * 8 > kMaxListedCpus) return std::nullopt;
  IdSet cpus;
  for (uint32_t cpu = 0; cpu < bytes->size() * 8; ++cpu) {
    const auto byte = static_cast<unsigned char>((*bytes)[bytes->size() - 1 - cpu / 8]);  // CPU 0 is last
    if (((byte >> (cpu % 8)) & 1) != 0) cpus.add(cpu);
  }
  return cpus.empty() ? std::nullopt : std::optional(cpus);
}

// A step's number is unknown to rankrun. Its own job id serves as well to keep the files of steps apart.
Result<std::string> pattern_of_field(char field, size_t width, const Environment& caller) {
  const auto number = [&](std::string_view name, std::string_view otherwise) {
    return plan::literal_pattern(format("{:0>{}}", caller.get(name).value_or(otherwise), width));
  };
  const std::string_view job = caller.get("SLURM_JOB_ID").value_or(caller.get("SLURM_JOBID").value_or(""));
  switch (field) {
    case '%':
      return "%%";
    case 't':
      return format("%{}r", width);
    case 'n':
      return format("%{}n", width);
    case 'N':
      return "%H";
    case 's':
      return "%j";
    case 'j':
      return number("SLURM_JOB_ID", job);
    case 'J':
      return number("SLURM_JOB_ID", job) + ".%j";
    case 'A':
      return number("SLURM_ARRAY_JOB_ID", job);
    case 'a':
      return number("SLURM_ARRAY_TASK_ID", "4294967294");  // Slurm's "no value"
    case 'u':
      return plan::literal_pattern(caller.get("USER").value_or(caller.get("SLURM_JOB_USER").value_or("")));
    case 'x':
      return plan::literal_pattern(caller.get("SLURM_JOB_NAME").value_or(""));
    default:
      return unsupported(std::string{'%', field});
  }
}

}  // namespace

Result<std::optional<Duration>> slurm_time_value(std::string_view text) {
  if (lowercase(text) == "unlimited" || lowercase(text) == "infinite" || text == "-1") return std::nullopt;
  constexpr auto kSecondsIn = std::to_array<uint64_t>({86400, 3600, 60, 1});
  const size_t dash = text.find('-');
  std::vector<std::string_view> fields = split(text.substr(dash + 1), ':');
  size_t unit = fields.size() == 3 ? 1 : 2;
  if (dash != std::string_view::npos) {
    fields.insert(fields.begin(), text.substr(0, dash));
    unit = 0;
  }
  uint64_t seconds = 0;
  for (const std::string_view field : fields) {
    const auto count = parse_integer<uint32_t>(field);
    if (!count || *count > 1'000'000 || unit == kSecondsIn.size())
      return fail("needs minutes, M:S, H:M:S or D-H:M:S, not " + in_quotes(text));
    seconds += *count * kSecondsIn[unit++];
  }
  return seconds == 0 ? std::nullopt : std::optional<Duration>(std::chrono::seconds(seconds));
}

Result<std::string> slurm_pattern_value(std::string_view text, const Environment& caller) {
  constexpr size_t kWidest = 10;
  if (text.find('\\') != std::string_view::npos) {  // which turns the fields off
    std::string plain(text);
    std::erase(plain, '\\');
    return text_value(plan::literal_pattern(plain));
  }
  std::string pattern;
  for (size_t mark = text.find('%'); mark != std::string_view::npos; mark = text.find('%')) {
    const size_t letter = text.find_first_not_of("0123456789", mark + 1);
    if (letter == std::string_view::npos) break;
    const size_t width = parse_integer<size_t>(text.substr(mark + 1, letter - mark - 1)).value_or(1);
    RANKRUN_ASSIGN(const std::string field,
                   pattern_of_field(text[letter], std::clamp<size_t>(width, 1, kWidest), caller));
    pattern.append(text.substr(0, mark)) += field;
    text.remove_prefix(letter + 1);
  }
  return text_value(pattern + plan::literal_pattern(text));
}

Result<std::vector<plan::CpuChoice>> slurm_cpu_list_value(std::string_view text, bool as_masks) {
  std::vector<plan::CpuChoice> choices;
  for (const std::string_view item : split(text, ',')) {
    const std::vector<std::string_view> parts = split(item, '*');
    const auto repeats = parts.size() == 1 ? 1 : parse_integer<uint16_t>(parts[1]).value_or(0);
    const auto cpu = parse_integer<uint16_t>(parts[0]);
    const auto cpus = as_masks ? cpus_of_mask(parts[0]) : cpu ? std::optional(IdSet::of(*cpu)) : std::nullopt;
    if (!cpus || repeats == 0 || parts.size() > 2 || choices.size() + repeats > kMaxListedCpus) {
      return fail(format("needs at most {} {}, not {}", kMaxListedCpus,
                         as_masks ? "masks, as in 0x3,0xc" : "CPU numbers, as in 0,2", in_quotes(item)));
    }
    choices.insert(choices.end(), repeats, {*cpus});
  }
  return choices;
}

}  // namespace rankrun::cli
