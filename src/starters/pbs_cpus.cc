#include "starters/pbs_cpus.h"

#include "starters/support.h"

namespace rankrun::starters {
namespace {

// qstat continues a long value on lines that begin with a tab.
std::string exec_host_of(std::string_view status) {
  constexpr std::string_view kName = "    exec_host = ";
  std::string value;
  for (const std::string_view line : text_lines(status).value_or(std::vector<std::string_view>())) {
    if (value.empty() && line.starts_with(kName)) {
      value = trim(line.substr(kName.size()));
    } else if (!value.empty()) {
      if (!line.starts_with('\t')) break;
      value += trim(line);
    }
  }
  return value;
}

// PBS Pro writes a chunk's index and its CPUs, as in "0*8". Torque lists the CPUs, as in "0-3,6".
std::optional<uint32_t> cpus_of_chunk(std::string_view text) {
  if (const size_t star = text.find('*'); star != std::string_view::npos)
    return parse_integer<uint16_t>(text.substr(star + 1));
  const auto listed = IdSet::from_text(text);
  if (!listed) return std::nullopt;
  return static_cast<uint32_t>(listed->size());
}

std::string without_domain(std::string_view name) { return lowercase(name.substr(0, name.find('.'))); }

}  // namespace

std::map<std::string, uint32_t> pbs_cpu_counts(std::string_view status) {
  std::map<std::string, uint32_t> counts;
  const std::string chunks = exec_host_of(status);
  for (const std::string_view chunk : split(chunks, '+')) {
    const size_t slash = chunk.find('/');
    if (slash == std::string_view::npos) return {};
    const auto cpus = cpus_of_chunk(chunk.substr(slash + 1));
    if (!cpus) return {};
    counts[without_domain(chunk.substr(0, slash))] += *cpus;
  }
  return counts;
}

void consult_pbs(const LaunchContext& context, Allocation& allocation) {
  const std::string id = variable(context, "PBS_JOBID").value_or("");
  if (!context.wants_cpu_counts || id.starts_with('-')) return;
  const auto qstat =
      find_command(context, "qstat", {variable(context, "PBS_EXEC").value_or("/opt/pbs") + "/bin"});
  if (!qstat) return;
  const auto counts = pbs_cpu_counts(output_of(context, {*qstat, "-f", id}).value_or(""));
  for (const plan::Host& host : allocation.hosts) {
    const auto count = counts.find(without_domain(host.name));
    if (count != counts.end()) allocation.cpu_counts[host.name] = count->second;
  }
}

}  // namespace rankrun::starters
