#include "frontend/dry_run.h"

#include <algorithm>

#include "base/json.h"
#include "base/shell_words.h"
#include "plan/binding.h"

namespace rankrun::frontend {
namespace {

using FindingsByHost = std::map<HostId, wire::Findings>;

// A character for each core: the local rank that is bound to it, '*' for several, '.' for none, and '-' if
// the job may not use it.
char mark_of_core(const IdSet& core, const plan::BindingFindings& host) {
  constexpr std::string_view kMarks = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
  char mark = core.overlaps(host.granted) ? '.' : '-';
  for (size_t rank = 0; rank < host.all_resources.size(); ++rank) {
    if (!host.all_resources[rank].cpus.overlaps(core)) continue;
    if (mark != '.') return '*';
    mark = kMarks[rank % kMarks.size()];
  }
  return mark;
}

std::string picture_of_host(const plan::BindingFindings& host) {
  std::string picture;
  for (const IdSet& socket : host.hardware.sockets) {
    picture += picture.empty() ? "[" : " [";
    for (const IdSet& core : host.hardware.cores) {
      if (core.overlaps(socket)) picture += mark_of_core(core, host);
    }
    picture += ']';
  }
  return picture;
}

std::string text_of_resources(const plan::RankResources& resources) {
  std::string text = resources.cpus.empty() ? "not bound" : "CPUs " + resources.cpus.text();
  if (!resources.memory_nodes.empty()) text += "; memory nodes " + resources.memory_nodes.text();
  if (!resources.gpus.empty()) text += "; GPUs " + join(resources.gpus, ",");
  return text;
}

// It names ranks by their number on the host, so that hosts which are alike can be shown once.
std::string text_of_host(const plan::BindingFindings& host) {
  std::string text = format("  cores {}  CPUs {}\n", picture_of_host(host), host.granted.text());
  for (uint32_t first = 0, next = 0; first < host.all_resources.size(); first = next) {
    const std::string resources = text_of_resources(host.all_resources[first]);
    while (next < host.all_resources.size() && text_of_resources(host.all_resources[next]) == resources)
      ++next;
    text += format("  local rank {}: {}\n", IdSet::between(first, next).text(), resources);
  }
  return text;
}

std::string plan_as_text(const LaunchPlan& launch, const FindingsByHost& findings) {
  const plan::JobSpec& spec = *launch.spec;
  std::string text = format("{} on {}, starter {}\n", counted(spec.layout.size(), "rank"),
                            counted(spec.layout.hosts().size(), "host"), spec.starter);
  Rank first = 0;
  for (const plan::Program& program : spec.programs) {
    text += format("rank {}: {} (in {})\n", IdSet::between(first, first + program.rank_count).text(),
                   command_text(program.arguments), program.directory);
    first += program.rank_count;
  }
  if (!spec.spares.empty()) text += format("spares: {}\n", launch.names.fold(spec.spares));
  const std::vector<IdSet> ranks = spec.layout.ranks_by_node();
  std::string alike;  // the details of the latest hosts, which follow their names
  for (const auto& [host, found] : findings) {
    std::string details = text_of_host(found.binding);
    if (details != alike) {
      text += alike + "\n";
      alike = std::move(details);
    }
    text += format("{}: rank {}\n", launch.names[host], ranks[spec.layout.node_of(host)].text());
  }
  return text + alike;
}

Json json_of_program(const plan::Program& program) {
  Json::Object variables;
  for (const plan::VariableEdit& edit : program.edits) {
    std::erase_if(variables, [&](const auto& earlier) { return earlier.first == edit.name; });
    variables.emplace_back(edit.name, edit.value ? Json(*edit.value) : Json());
  }
  return Json::Object{{"arguments", Json::array_of(program.arguments)},
                      {"directory", program.directory},
                      {"variables", std::move(variables)},
                      {"rank_count", program.rank_count}};
}

size_t count_units(const Hardware& hardware, plan::Level level) {
  IdSet cpus;
  for (const IdSet& core : hardware.cores) cpus.add(core);
  return plan::units_within(hardware, level, cpus).size();
}

std::string plan_as_json(const LaunchPlan& launch, const FindingsByHost& findings) {
  const plan::JobSpec& spec = *launch.spec;
  Json::Array programs;
  for (const plan::Program& program : spec.programs) programs.push_back(json_of_program(program));
  Json::Array hosts;
  Json::Array ranks(spec.layout.size());
  const std::vector<IdSet> ranks_by_node = spec.layout.ranks_by_node();
  for (const auto& [host, found] : findings) {
    const plan::BindingFindings& binding = found.binding;
    const std::vector<Rank> here = ranks_by_node[spec.layout.node_of(host)].ids();
    hosts.emplace_back(Json::Object{{"name", launch.names[host]},
                                    {"ranks", Json::array_of(here)},
                                    {"cpus", Json::array_of(binding.granted.ids())},
                                    {"cpu_quota", binding.cpu_quota ? Json(*binding.cpu_quota) : Json()},
                                    {"sockets", binding.hardware.sockets.size()},
                                    {"numa_nodes", count_units(binding.hardware, plan::Level::kNuma)},
                                    {"l3_caches", count_units(binding.hardware, plan::Level::kL3)},
                                    {"cores", binding.hardware.cores.size()},
                                    {"threads", count_units(binding.hardware, plan::Level::kThread)}});
    for (size_t local = 0; local < std::min(here.size(), binding.all_resources.size()); ++local) {
      const plan::RankResources& resources = binding.all_resources[local];
      ranks[here[local]] = Json::Object{{"rank", here[local]},
                                        {"host", launch.names[host]},
                                        {"local_rank", local},
                                        {"program", spec.program_of(here[local])},
                                        {"cpus", Json::array_of(resources.cpus.ids())},
                                        {"memory_nodes", Json::array_of(resources.memory_nodes.ids())},
                                        {"gpus", Json::array_of(resources.gpus)}};
    }
  }
  return Json(Json::Object{{"starter", spec.starter},
                           {"programs", std::move(programs)},
                           {"hosts", std::move(hosts)},
                           {"ranks", std::move(ranks)}})
      .text();
}

}  // namespace

std::string dry_run_text(const cli::Request& request, const LaunchPlan& launch,
                         const std::map<HostId, wire::Findings>& findings) {
  return request.json ? plan_as_json(launch, findings) : plan_as_text(launch, findings);
}

}  // namespace rankrun::frontend
