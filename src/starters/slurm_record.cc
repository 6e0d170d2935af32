#include "starters/slurm_record.h"

#include <algorithm>
#include <array>

#include "starters/support.h"

namespace rankrun::starters {
namespace {

// These hold a user's own text, and so run to the end of their line.
constexpr auto kFreeTextFields = std::to_array<std::string_view>(
    {"JobName", "*Comment", "Command", "WorkDir", "StdIn", "StdOut", "StdErr", "Extra", "SubmitLine"});

std::map<std::string, std::string> fields_of_line(std::string_view line) {
  std::map<std::string, std::string> fields;
  for (const std::string_view word : words(line)) {
    const size_t equals = word.find('=');
    if (equals == std::string_view::npos) continue;
    const std::string name(word.substr(0, equals));
    if (matches_any(kFreeTextFields, name)) {
      fields[name] = trim(line.substr(word.data() - line.data() + equals + 1));
      break;
    }
    fields[name] = word.substr(equals + 1);
  }
  return fields;
}

// The GPUs of "gpu:a100:2(IDX:0,2),gpu:v100:1(IDX:3),nic:1(IDX:0)".
uint32_t count_gpus(std::string_view resources) {
  uint32_t total = 0;
  for (const std::string_view item : split(resources, ',')) {
    if (!item.starts_with("gpu:")) continue;
    const std::string_view named = item.substr(0, item.find('('));
    total += parse_integer<uint16_t>(named.substr(named.rfind(':') + 1)).value_or(0);
  }
  return total;
}

Result<std::string> run_scontrol(const LaunchContext& context, std::vector<std::string> arguments) {
  RANKRUN_ASSIGN(const std::string scontrol, find_command(context, "scontrol"));
  arguments.insert(arguments.begin(), scontrol);
  return output_of(context, arguments);
}

}  // namespace

std::optional<std::string> SlurmRecord::get(const std::string& name) const {
  const auto field = fields.find(name);
  if (field == fields.end()) return std::nullopt;
  const std::string& value = field->second;
  if (value.empty() || value == "(null)" || value == "N/A") return std::nullopt;
  return value;
}

std::vector<SlurmRecord> parse_slurm_records(std::string_view text) {
  std::vector<SlurmRecord> records;
  for (const std::string_view line : text_lines(text).value_or(std::vector<std::string_view>())) {
    if (line.starts_with("JobId=") || line.starts_with("PartitionName=")) records.emplace_back();
    if (records.empty()) continue;
    std::map<std::string, std::string> fields = fields_of_line(line);
    if (fields.contains("CPU_IDs")) {
      records.back().node_groups.push_back({fields["Nodes"], count_gpus(fields["GRES"])});
    } else {
      records.back().fields.merge(fields);
    }
  }
  return records;
}

std::optional<uint64_t> parse_slurm_minutes(std::string_view text) {
  const size_t dash = text.find('-');
  const auto days = dash == std::string_view::npos ? 0U : parse_integer<uint32_t>(text.substr(0, dash));
  const auto clock = split(text.substr(dash + 1), ':');
  if (!days || clock.size() != 3) return std::nullopt;
  const auto hours = parse_integer<uint32_t>(clock[0]);
  const auto minutes = parse_integer<uint32_t>(clock[1]);
  const auto seconds = parse_integer<uint32_t>(clock[2]);
  if (!hours || !minutes || !seconds) return std::nullopt;
  return (uint64_t{*days} * 24 + *hours) * 60 + *minutes + (*seconds > 0 ? 1 : 0);
}

std::optional<uint64_t> parse_slurm_megabytes(std::string_view text) {
  constexpr std::string_view kUnits = "MGTP";
  const size_t unit = text.empty() ? std::string_view::npos : kUnits.find(text.back());
  if (unit == std::string_view::npos) return parse_integer<uint32_t>(text);
  const auto parts = split(text.substr(0, text.size() - 1), '.');
  const auto whole = parse_integer<uint32_t>(parts[0]);
  const auto hundredths = parts.size() > 1 ? parse_integer<uint8_t>(parts[1]) : uint8_t{0};
  if (!whole || !hundredths) return std::nullopt;
  const uint64_t scale = uint64_t{1} << (10 * unit);
  return *whole * scale + *hundredths * scale / 100;
}

Result<std::vector<SlurmRecord>> ask_for_slurm_job(const LaunchContext& context) {
  const std::string id =
      variable(context, "SLURM_JOB_ID").value_or(variable(context, "SLURM_JOBID").value_or(""));
  if (!parse_integer<uint32_t>(id)) return fail(format("SLURM_JOB_ID: {} is not a job's id", in_quotes(id)));
  RANKRUN_ASSIGN(const std::string answer, run_scontrol(context, {"--details", "show", "job", id}));
  std::vector<SlurmRecord> records = parse_slurm_records(answer);
  // The id of an array's last job also names all the others.
  std::erase_if(records, [&](const SlurmRecord& each) {
    return each.get("JobId") != id && each.get("HetJobId") != id;
  });
  if (records.empty()) return fail(format("scontrol shows no job {}", id));
  std::ranges::sort(records, {}, [](const SlurmRecord& each) {
    return parse_integer<uint32_t>(each.get("HetJobOffset").value_or(""));
  });
  return records;
}

Result<std::vector<SlurmRecord>> ask_for_slurm_partitions(const LaunchContext& context) {
  return run_scontrol(context, {"show", "partition"}).map(parse_slurm_records);
}

Result<std::string> ask_for_batch_script(const LaunchContext& context, const SlurmRecord& job) {
  return run_scontrol(context, {"write", "batch_script", job.get("JobId").value_or(""), "-"});
}

}  // namespace rankrun::starters
