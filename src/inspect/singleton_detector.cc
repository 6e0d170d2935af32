#include "inspect/singleton_detector.h"

#include <unistd.h>

#include "inspect/isolation.h"
#include "job/isolation_advice.h"
#include "os/files.h"
#include "ranks/rank_processes.h"

namespace rankrun::inspect {
namespace {

constexpr Duration kLongestPause = std::chrono::seconds(5);
constexpr std::string_view kNoKnownReason =
    "Either the library was built for another launcher, without PMI or PMIx, or a wrapper hid the PMI_* and "
    "PMIX_* variables from it.";

std::string reason_in(const Environment& environment, const plan::JobSpec& spec, pid_t pid) {
  const wire::Isolation isolation = isolation_of({&pid, 1}).front();
  std::vector<std::string_view> missing;
  for (const std::string_view name : {spec.has_pmi_ports() ? "PMI_PORT" : "PMI_FD", "PMI_RANK", "PMI_SIZE",
                                      "PMIX_NAMESPACE", "PMIX_RANK", "PMIX_SERVER_URI4", "OMPI_MCA_schizo"}) {
    if (!environment.has(name)) missing.push_back(name);
  }
  if (!missing.empty() && isolation.is_contained) {
    return format(
        "Its container cuts it off from rankrun's wire-up: it started without {}.\n"
        "Let the runtime pass the environment on: leave out options such as --cleanenv and --unset-env.",
        join(missing, ", "));
  }
  if (!missing.empty())
    return format("It started without {}, which a wrapper script, --unset or a policy must have removed.",
                  join(missing, ", "));
  for (const std::string_view name :
       {"OMPI_MCA_schizo", "OMPI_MCA_ess", "OMPI_MCA_pmix", "I_MPI_PMI_LIBRARY"}) {
    const auto value = environment.get(name);
    if (value && value != "ompi")
      return format("{}={} turns the library away from rankrun: unset it.", name, printable(*value));
  }
  const std::string barrier = job::wire_up_barrier_text(isolation);
  return barrier.empty() ? std::string(kNoKnownReason) : barrier;
}

}  // namespace

SingletonDetector::SingletonDetector(os::Loop& loop, const plan::JobSpec& spec, const job::HostJob& job)
    : spec_(spec), job_(job), timer_(loop, [this] { look(); }) {}

void SingletonDetector::rank_started(Rank rank, int pid) {
  if (rank != 0 || spec_.layout.size() == 1) return;
  pid_ = pid;
  if (!linked_library_.empty()) finding_ = format("It links {}. {}", linked_library_, kNoKnownReason);
  timer_.start(pause_);
}

// Ever more rarely, and only at first: an agent must stay idle while ranks compute.
void SingletonDetector::look() {
  if (job_.has_joined() || job_.view_of(0).stage == wire::RankStage::kExited) return;
  const pid_t pid = ranks::working_process(pid_);
  if (const auto library = ranks::mapped_mpi_library(pid)) {
    const Environment environment = ranks::environment_of(pid);
    finding_ =
        format("It links {}. {}", *library,
               environment.entries().size() > 1 || os::access_error(format("/proc/{}/exe", pid), F_OK) == 0
                   ? reason_in(environment, spec_, pid)
                   : kNoKnownReason);
  } else if (pause_ < kLongestPause) {
    pause_ += pause_ / 2;
    timer_.start(pause_);
  }
}

std::string SingletonDetector::finding() const { return job_.has_joined() ? "" : finding_; }

}  // namespace rankrun::inspect
