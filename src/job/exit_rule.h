// The exit rule of docs/exit-status.md, as functions. Supervisor picks the first cause; these give its status
// and message, and say whether the job goes on after it.
#pragma once

#include "base/error.h"
#include "job/host_names.h"
#include "wire/messages.h"

namespace rankrun::job {

// Why a job ended: the text and status, and the same for programs to read.
struct Cause : Error {
  enum class Kind : uint8_t {
    kExit,
    kSignal,
    kAbort,
    kUnfinalized,
    kLeftEarly,
    kTimeout,
    kSilence,
    kInterrupted,
    kKilled,
    kStart,
    kLostHost,
    kBrokenPipe,
    kError
  };
  Kind kind = Kind::kError;
  std::optional<Rank> rank;
  std::optional<HostId> host;
  std::string exception;   // that the rank has raised, if it is Python's
  std::string last_lines;  // of the rank's stderr
  wire::Isolation isolation;
};

// Ranks that a job has gone on without.
struct Death {
  std::string job;
  IdSet ranks;
  Cause cause;
};

// For a step of plain srun, whose tasks rankrun joins where Slurm's own srun would not.
inline constexpr std::string_view kAdviceForSeparateTasks =
    "If each task's programs are to run by themselves, with one rank, give srun --mpi=none.";

// As --report names it.
std::string_view name_of(Cause::Kind kind);

bool ends_job(const wire::Failure& failure, const plan::JobSpec& spec);
// Under Slurm's own wire-up, a program whose ranks all exit without finalizing ends well. So in a step that
// fails the job only if other ranks outlast it.
bool may_be_harmless(wire::Failure::Kind kind, const plan::JobSpec& spec);

// The low byte, as for exit(), except that a failure never turns into success.
int status_of_abort(int code);

// Each gives the text for the user and the job's status.
Cause explain_failure(const wire::Failure& failure, const HostNames& names);
Cause explain_loss(const wire::HostLost& lost, const HostNames& names);
Cause explain_interruption(int signal_number);
Cause explain_timeout(Duration limit);

bool is_failure_of_rank(const Cause& cause);
// The program cannot be run, so another attempt would end the same way.
bool tells_of_bad_program(int status);

// For a launch that has ended with this cause, if any.
wire::Verdict verdict_for(const std::optional<Cause>& cause, bool arose_in_first_job);
// What a task of a step exits with, once rankrun has ended that step. None: as its program did. srun gives
// the highest of its tasks' statuses, and complains of each that is not 0.
std::optional<int> status_of_task(const wire::Verdict& verdict, Rank rank, bool was_ended);

}  // namespace rankrun::job
