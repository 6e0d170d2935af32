#include "ctl/probe_difference.h"

#include <algorithm>
#include <array>
#include <set>

#include "base/text.h"

namespace rankrun::ctl {
namespace {

struct Significance {
  std::string_view patterns;  // separated by '|'
  std::string_view why;
};

// The most telling first.
constexpr auto kSignificant = std::to_array<Significance>({
    {"rank count", "The launchers start different numbers of ranks; only those that both have are compared."},
    {"wire-up", "An MPI library that does not find its protocol runs each rank as a job of its own."},
    {"topology",
     "Without one, each rank discovers its own, and a library may then size its buffers or pick its card "
     "differently."},
    {"job key", "PSM2 needs a key that all ranks share; Open MPI 5 cannot use it without one."},
    {"limit memlock", "Fabrics pin memory, and fail or slow down under a low limit."},
    {"CPU binding", "It decides which cores a rank and its threads may use, and which card is nearest."},
    {"memory binding", "It decides where memory lies, and how much of it a rank can have."},
    {"host", "The same rank runs on different hosts."},
    {"MPI_LOCALRANKID|MPI_LOCALNRANKS",
     "PSM2 shares its hardware contexts between ranks only if these are set."},
    {"LD_LIBRARY_PATH|LD_PRELOAD|PATH|PYTHONPATH", "The ranks may run different programs or libraries."},
    {"UCX_*|FI_*|PSM2_*|PSM3_*|NCCL_*|I_MPI_FABRICS|I_MPI_PMI*|MPIR_CVAR_CH4_*|OMPI_MCA_btl*|OMPI_MCA_pml*|"
     "OMPI_MCA_mtl*|OMPI_MCA_osc*|OMPI_MCA_coll*",
     "It chooses or tunes the transport."},
    {"*_VISIBLE_DEVICES|ZE_AFFINITY_MASK|GPU_DEVICE_ORDINAL", "It decides which GPUs a rank sees."},
    {"OMP_*|MKL_NUM_THREADS|KMP_*", "It decides how many threads a rank runs, and where."},
    {"OMPI_MCA_mpi_oversubscribe|OMPI_MCA_mpi_yield_when_idle",
     "It decides whether a waiting rank spins or yields its core."},
    {"limit stack", "Programs with large local arrays crash under a small stack."},
    {"limit nofile", "Large jobs over TCP run out of descriptors."},
    {"directory", "Relative paths lead to different files."},
    {"umask", "New files get different permissions."},
    {"TMPDIR", "Libraries keep their session files and shared segments there."},
});

// Variables that differ between any two launches, or that only the launcher itself reads.
constexpr auto kNoise = std::to_array<std::string_view>({
    "_",
    "SHLVL",
    "PWD",
    "OLDPWD",
    "SSH_*",
    "XDG_SESSION_*",
    "MOTD_SHOWN",
    "HOSTNAME",
    "SLURM_*",
    "SLURMD_*",
    "SRUN_*",
    "PMI_*",
    "PMIX_*",
    "PRTE_*",
    "RANKRUN_*",
    "HYDRA_*",
    "HYDI_*",
    "I_MPI_HYDRA_*",
    "I_MPI_INFO_*",
    "I_MPI_PIN_*",
    "MPIR_CVAR_CH3_INTERFACE_HOSTNAME",
    "FI_OPX_UUID",
    "OMPI_COMM_WORLD_*",
    "OMPI_APP_CTX_*",
    "OMPI_ARGV",
    "OMPI_COMMAND",
    "OMPI_FILE_LOCATION",
    "OMPI_FIRST_RANKS",
    "OMPI_NUM_APP_CTX",
    "OMPI_*_SIZE",
    "OMPI_VERSION",
    "OMPI_TOOL_NAME",
    "OMPI_MCA_orte_*",
    "OMPI_MCA_ess*",
    "OMPI_MCA_pmix*",
    "OMPI_MCA_plm*",
    "OMPI_MCA_routed",
    "OMPI_MCA_initial_wdir",
    "OMPI_MCA_num_procs",
    "OMPI_MCA_cpu_type",
    "OMPI_MCA_shmem_RUNTIME_QUERY_hint",
    "LSB_*",
    "LSF_*",
    "PBS_*",
    "FLUX_*",
    "SGE_*",
    "JOB_ID",
    "MASTER_PORT",
    "TORCHELASTIC_*",
});

// The position in kSignificant, or its size for a name that is not there.
size_t significance_of(std::string_view name) {
  const auto found = std::ranges::find_if(
      kSignificant, [&](const Significance& entry) { return matches_any(split(entry.patterns, '|'), name); });
  return static_cast<size_t>(found - kSignificant.begin());
}

using Strings = std::map<std::string, std::string>;
using Differences = std::map<std::pair<bool, std::string>, Difference>;

std::optional<std::string> value_in(const Strings& strings, const std::string& name) {
  const auto found = strings.find(name);
  return found == strings.end() ? std::nullopt : std::optional(found->second);
}

void compare_strings(Rank rank, const Strings& first, const Strings& second, bool is_variable,
                     Differences& differences) {
  std::set<std::string> names;
  for (const Strings* strings : {&first, &second}) {
    for (const auto& [name, value] : *strings) names.insert(name);
  }
  for (const std::string& name : names) {
    const Difference::Case here{{}, value_in(first, name), value_in(second, name)};
    if (here.first == here.second) continue;
    auto& cases =
        differences.try_emplace({is_variable, name}, Difference{name, is_variable}).first->second.cases;
    auto same = std::ranges::find_if(cases, [&](const Difference::Case& known) {
      return known.first == here.first && known.second == here.second;
    });
    if (same == cases.end()) same = cases.insert(same, here);
    same->ranks.add(rank);
  }
}

std::string case_lines(const Difference& difference) {
  constexpr size_t kMaxCases = 4;
  std::string text;
  for (size_t i = 0; i < std::min(difference.cases.size(), kMaxCases); ++i) {
    const auto& [ranks, first, second] = difference.cases[i];
    // Long values that share a start are shown from where they part.
    const size_t shared =
        first && second ? static_cast<size_t>(std::ranges::mismatch(*first, *second).in1 - first->begin())
                        : 0;
    const size_t skipped = shared > 60 ? shared - 20 : 0;
    const auto shown = [&](const std::optional<std::string>& value) {
      if (value == "") return std::string("(empty)");
      return value ? (skipped > 0 ? "..." : "") + printable(value->substr(skipped), 100) : "(unset)";
    };
    text += format("    {} {}:  A {}  |  B {}\n", ranks.size() == 1 ? "rank" : "ranks", ranks.text(),
                   shown(first), shown(second));
  }
  if (difference.cases.size() > kMaxCases)
    text += format("    and {} more, which --json lists\n", difference.cases.size() - kMaxCases);
  return text;
}

// Over ssh, some launchers pass on none of the caller's variables. A list of their names keeps those from
// burying the rest.
constexpr size_t kMaxOneSidedInFull = 5;
using Side = std::optional<std::string> Difference::Case::*;

bool is_unset_on(Side side, const Difference& difference) {
  return difference.is_variable && difference.why.empty() &&
         std::ranges::none_of(difference.cases,
                              [&](const Difference::Case& one) { return (one.*side).has_value(); });
}

// Takes them out of `differences`, if they are many.
std::string list_one_sided(std::vector<Difference>& differences, Side unset_side,
                           std::string_view set_under) {
  constexpr size_t kLineWidth = 100;
  const auto is_one_sided = [&](const Difference& difference) { return is_unset_on(unset_side, difference); };
  if (static_cast<size_t>(std::ranges::count_if(differences, is_one_sided)) <= kMaxOneSidedInFull) return "";
  std::string text = format("\nSet only under {} (--json has the values):\n ", set_under);
  for (const Difference& difference : differences) {
    if (!is_one_sided(difference)) continue;
    if (text.size() - text.rfind('\n') + difference.name.size() > kLineWidth) text += "\n ";
    text += " " + printable(difference.name);
  }
  std::erase_if(differences, is_one_sided);
  return text + "\n";
}

}  // namespace

std::vector<Difference> compare_probes(const Probe& first, const Probe& second, bool with_noise) {
  Differences found;
  compare_strings(0, {{"rank count", std::to_string(first.ranks.size())}},
                  {{"rank count", std::to_string(second.ranks.size())}}, false, found);
  for (size_t i = 0; i < std::min(first.ranks.size(), second.ranks.size()); ++i) {
    compare_strings(static_cast<Rank>(i), first.ranks[i].facts, second.ranks[i].facts, false, found);
    compare_strings(static_cast<Rank>(i), first.ranks[i].variables, second.ranks[i].variables, true, found);
  }
  std::vector<Difference> differences;
  for (auto& [key, difference] : found) {
    const size_t significance = significance_of(difference.name);
    if (significance < kSignificant.size()) difference.why = kSignificant[significance].why;
    if (with_noise || !difference.is_variable || !matches_any(kNoise, difference.name))
      differences.push_back(std::move(difference));
  }
  std::ranges::stable_sort(differences, {},
                           [](const Difference& difference) { return significance_of(difference.name); });
  return differences;
}

std::string differences_text(const Probe& first, const Probe& second,
                             const std::vector<Difference>& differences) {
  std::string text = format("A: {}\nB: {}\n", printable(first.launcher), printable(second.launcher));
  if (differences.empty()) return text + "\nNo difference.\n";
  std::vector<Difference> in_full = differences;
  std::string lists = list_one_sided(in_full, &Difference::Case::second, "A");
  lists += list_one_sided(in_full, &Difference::Case::first, "B");
  std::string_view heading;
  for (const Difference& difference : in_full) {
    const std::string_view wanted = difference.why.empty() ? "Other differences" : "Known to matter";
    if (wanted != heading) text += format("\n{}:\n", wanted);
    heading = wanted;
    text += format("  {}\n{}", printable(difference.name), case_lines(difference));
    if (!difference.why.empty()) text += format("    {}\n", difference.why);
  }
  return text + lists;
}

Json differences_json(const Probe& first, const Probe& second, const std::vector<Difference>& differences) {
  const auto or_null = [](const std::optional<std::string>& value) { return value ? Json(*value) : Json(); };
  Json::Array list;
  for (const Difference& difference : differences) {
    Json::Array cases;
    for (const Difference::Case& one : difference.cases)
      cases.emplace_back(
          Json::Object{{"ranks", one.ranks.text()}, {"a", or_null(one.first)}, {"b", or_null(one.second)}});
    list.emplace_back(Json::Object{{"name", difference.name},
                                   {"kind", difference.is_variable ? "variable" : "fact"},
                                   {"why", difference.why.empty() ? Json() : Json(difference.why)},
                                   {"values", std::move(cases)}});
  }
  return Json::Object{{"a", first.launcher}, {"b", second.launcher}, {"differences", std::move(list)}};
}

}  // namespace rankrun::ctl
