#include "cli/dialect_choice.h"

#include <algorithm>
#include <array>

#include "cli/option_reader.h"

namespace rankrun::cli {
namespace {

constexpr std::array kDialects{&kOwnDialect, &kOpenMpiDialect, &kHydraDialect, &kSrunDialect};

struct KnownLauncher {
  Launcher launcher;
  const Dialect* dialect;
  std::string_view names;  // for --dialect
  std::string_view title;
};

// A dialect's first row holds where no installation is found. Horovod looks for "Open MPI", then for "HYDRA"
// or "MPICH", and then for "Intel(R) MPI", so a title has only its own words.
constexpr auto kLaunchers = std::to_array<KnownLauncher>({
    {Launcher::kOpenMpi4, &kOpenMpiDialect, "openmpi4 orterun", "mpirun (Open MPI) 4.1.6"},
    {Launcher::kOpenMpi5, &kOpenMpiDialect, "openmpi5 prterun", "mpirun (Open MPI) 5.0.11"},
    {Launcher::kMpich, &kHydraDialect, "mpich", "HYDRA, the mpiexec of MPICH 5.0.1"},
    {Launcher::kIntelMpi, &kHydraDialect, "intel impi", "the mpiexec of Intel(R) MPI Library 2021"},
    {Launcher::kPals, &kHydraDialect, "pals", "the mpiexec of Cray PALS"},
});

const KnownLauncher& row_of(Launcher launcher) {
  return *std::ranges::find(kLaunchers, launcher, &KnownLauncher::launcher);
}

bool has_word(std::string_view list, std::string_view word) {
  const std::vector<std::string_view> all = words(list);
  return std::ranges::find(all, word) != all.end();
}

// Finds the installation that goes with a dialect.
class InstallationFinder {
 public:
  InstallationFinder(std::string_view command, const Environment& caller, const FileLookup& files)
      : command_(command == "mpirun" ? command : "mpiexec"), caller_(caller), files_(files) {}

  std::optional<DialectChoice> first_of(const std::vector<const Dialect*>& dialects) const {
    const auto found = find_installation(command_, caller_, files_, [&](Launcher launcher) {
      return std::ranges::find(dialects, row_of(launcher).dialect) != dialects.end();
    });
    if (!found) return std::nullopt;
    return DialectChoice{row_of(found->launcher).dialect, *found};
  }

  DialectChoice with_dialect(const Dialect* dialect) const {
    const auto* row = std::ranges::find(kLaunchers, dialect, &KnownLauncher::dialect);
    if (row == kLaunchers.end()) return {dialect};
    return first_of({dialect}).value_or(DialectChoice{dialect, {row->launcher}});
  }

  // By the name of a launcher, or of a dialect.
  std::optional<DialectChoice> named(std::string_view name) const {
    for (const KnownLauncher& row : kLaunchers) {
      if (!has_word(row.names, name)) continue;
      const auto is_wanted = [&](Launcher launcher) { return launcher == row.launcher; };
      const auto found = find_installation(command_, caller_, files_, is_wanted);
      return DialectChoice{row.dialect, found.value_or(MpiInstallation{row.launcher})};
    }
    const Dialect* dialect = find_dialect(name);
    if (dialect == nullptr) return std::nullopt;
    return with_dialect(dialect);
  }

 private:
  std::string_view command_;
  const Environment& caller_;
  const FileLookup& files_;
};

Result<DialectChoice> named_choice(const InstallationFinder& finder, std::string_view source,
                                   std::string_view name) {
  if (auto choice = finder.named(name)) return std::move(*choice);
  return fail(format("{} needs one of rankrun, mpirun, mpiexec or srun, not {}", source, in_quotes(name)),
              "One launcher can be named too: openmpi4, openmpi5, mpich, intel or pals.");
}

// The dialects of MPIs that know the most of the options, and the program as the first of them sees it.
struct BestReaders {
  std::vector<const Dialect*> dialects;
  std::span<const std::string> command;
};

BestReaders best_readers(std::span<const std::string> arguments) {
  BestReaders best;
  size_t fewest_foreign = SIZE_MAX;
  for (const KnownLauncher& row : kLaunchers) {
    if (std::ranges::find(best.dialects, row.dialect) != best.dialects.end()) continue;
    const SkimmedLine line = skim_options(*row.dialect, arguments);
    if (line.foreign_options < fewest_foreign) best = {.command = line.first_command};
    fewest_foreign = std::min(fewest_foreign, line.foreign_options);
    if (line.foreign_options == fewest_foreign) best.dialects.push_back(row.dialect);
  }
  return best;
}

// Kubeflow's mpi-operator names its host file in a variable that only one family reads.
std::optional<const Dialect*> operators_dialect(const Environment& caller) {
  if (!caller.has("K_MPI_JOB_ROLE")) return std::nullopt;
  if (caller.has("OMPI_MCA_orte_default_hostfile")) return &kOpenMpiDialect;
  if (caller.has("HYDRA_HOST_FILE") || caller.has("I_MPI_HYDRA_HOST_FILE")) return &kHydraDialect;
  return std::nullopt;
}

DialectChoice choose_among_mpis(std::string_view command, std::span<const std::string> arguments,
                                const InstallationFinder& finder, const Environment& caller,
                                const FileLookup& files) {
  BestReaders best = best_readers(arguments);
  std::vector<const Dialect*>& dialects = best.dialects;
  const MpiLibrary library = dialects.size() > 1 ? library_of(best.command, files) : MpiLibrary::kUnknown;
  if (library == MpiLibrary::kMpichFamily) std::erase(dialects, &kOpenMpiDialect);
  if (library == MpiLibrary::kOpenMpi && dialects.front() == &kOpenMpiDialect) dialects.resize(1);

  if (auto installed = finder.first_of(dialects)) return std::move(*installed);
  const auto by_name = std::ranges::find(dialects, operators_dialect(caller).value_or(find_dialect(command)));
  return finder.with_dialect(by_name != dialects.end() ? *by_name : dialects.front());
}

}  // namespace

const Dialect* find_dialect(std::string_view name) {
  for (const Dialect* dialect : kDialects) {
    if (has_word(dialect->commands, name)) return dialect;
  }
  return nullptr;
}

std::string_view launcher_title(Launcher launcher) { return row_of(launcher).title; }

Result<DialectChoice> choose_dialect(std::string_view invoked_as, std::span<const std::string>& arguments,
                                     const Environment& caller, const FileLookup& files) {
  constexpr std::string_view kOption = "--dialect=";
  const std::string_view command = base_name(invoked_as);
  const InstallationFinder finder(command, caller, files);
  const std::string_view first = arguments.empty() ? std::string_view() : arguments[0];
  if (first.starts_with(kOption) || (first == "--dialect" && arguments.size() > 1)) {
    const bool is_joined = first.starts_with(kOption);
    const std::string_view name = is_joined ? first.substr(kOption.size()) : arguments[1];
    arguments = arguments.subspan(is_joined ? 1 : 2);
    return named_choice(finder, "--dialect", name);
  }
  if (command != "mpirun" && command != "mpiexec") return finder.named(command).value_or(DialectChoice());
  const std::string_view preferred = caller.get("RANKRUN_DIALECT").value_or("");
  if (!preferred.empty()) return named_choice(finder, "RANKRUN_DIALECT", preferred);
  return choose_among_mpis(command, arguments, finder, caller, files);
}

}  // namespace rankrun::cli
