#include "agent/local_job.h"

#include <sys/wait.h>

#include <csignal>

#include "os/files.h"
#include "os/host.h"
#include "os/processes.h"
#include "pmix/loading.h"
#include "ranks/hooks.h"
#include "ranks/rank_processes.h"

namespace rankrun::agent {

namespace {

// In a pool, a job may use only the CPUs of its slots.
plan::HostFacts within_shares(plan::HostFacts host, const plan::JobSpec& spec) {
  if (spec.shares.empty()) return host;
  IdSet granted;  // by a scheduler that names each slot's CPUs, and does not confine the agent to them
  for (const IdSet& cpus : host.slot_cpus) granted.add(cpus);
  host.slot_cpus = plan::cpus_of_shares(spec.shares, host.id, granted.empty() ? host.cpus : granted);
  host.cpus = {};
  for (const IdSet& cpus : host.slot_cpus) host.cpus.add(cpus);
  return host;
}

// Where Open MPI shares the host's libpmix and that is missing, a rank fails before it can ask us for PMIx.
std::string missing_pmix(const plan::JobSpec& spec, Rank rank) {
  const Environment& caller = spec.inherited.environment;
  const auto library = ranks::linked_mpi_library(spec.programs[spec.program_of(rank)], caller);
  if (!library || !ranks::is_open_mpi(*library)) return {};
  const auto loaded = pmix::load_libpmix(caller);
  return loaded ? ""
                : format("Open MPI needs PMIx, and {}\n{}", loaded.error().message, loaded.error().advice);
}

}  // namespace

LocalJob::LocalJob(os::Loop& loop, os::Signals& signals, const Shared<plan::JobSpec>& spec,
                   plan::HostFacts host, job::HostJob::Report report, os::Task on_ended)
    : loop_(loop),
      signals_(signals),
      spec_(spec),
      host_(within_shares(std::move(host), *spec)),
      on_ended_(std::move(on_ended)),
      logic_(spec, host_.id, *this, std::move(report)),
      inspector_(loop, host_.id, spec->layout.ranks_on(host_.id), logic_),
      singleton_detector_(loop, *spec_, logic_),
      output_(loop, logic_),
      input_(loop, logic_, spec->layout.ranks_on(host_.id).common(spec->streams.input_ranks)) {
  logic_.add_observer(inspector_);
  logic_.add_observer(singleton_detector_);
}

Result<> LocalJob::prepare(wire::Findings& findings) {
  RANKRUN_ASSIGN(commands_, ranks::RankCommands::prepare(*spec_, host_, findings));
  return ranks::check_hooks(*commands_);
}

void LocalJob::start(const wire::Start& order) {
  inspector_.begin();
  commands_->agree(order.agreement);
  wire_up_ = std::make_unique<ranks::WireUp>(loop_, *spec_, host_, logic_, commands_->temporary_root());
  logic_.add_observer(session_detector_.emplace(loop_, commands_->ranks(), wire_up_->pmi_server(), logic_));
  const auto add_variables = [this](Environment& environment, Rank rank) {
    wire_up_->add_variables(environment, rank);
  };
  auto keeper =
      ranks::Keeper::start(loop_, signals_,
                           {spec_->id, spec_->layout.ranks_on(host_.id).ids(), *commands_, add_variables,
                            spec_->streams, wire_up_->directory(), spec_->keep_strays, spec_->grace.time},
                           *this);
  if (!keeper) {
    logic_.failed(std::nullopt, keeper.error());
    keeper_finished({});
    return;
  }
  keeper_ = std::move(*keeper);
  earlier_memory_kills_ = os::out_of_memory_kills();
  if (!host_.is_remote) return;
  control_port_ = inspect::ControlPort::open(loop_, spec_->id, [this](wire::Query query) {
    query.from = host_.id;
    logic_.report(std::move(query));
  });
}

void LocalJob::signal(int number) {
  if (keeper_) keeper_->order({ranks::KeeperOrder::Kind::kSignal, number});
}

// Not through the keeper, which may be busy starting ranks.
void LocalJob::freeze(int pid) { kill(-pid, SIGSTOP); }

bool LocalJob::is_dying(int pid) {
  const auto process = os::process_status(pid);
  return !process || process->is_exiting;
}

void LocalJob::end(const wire::End& order) {
  killing_ |= order.kill;
  keeper_->order({order.kill ? ranks::KeeperOrder::Kind::kKill : ranks::KeeperOrder::Kind::kTerminate, 0,
                  order.spares_strays});
}

void LocalJob::wire_up(const job::WireUpMessage& message) {
  if (wire_up_) wire_up_->receive(message);
}

void LocalJob::answer_query(const wire::Answer& answer) {
  if (control_port_) control_port_->answer(answer);
}

void LocalJob::signal_chosen(const wire::Signal& signal) {
  // These cannot be caught, so a wrapper script could not pass them on.
  const bool to_group = signal.number == SIGKILL || signal.number == SIGSTOP || signal.number == SIGCONT;
  for (const Rank rank : spec_->layout.ranks_on(host_.id).common(signal.ranks).ids()) {
    const wire::RankView view = logic_.view_of(rank);
    if (view.pid != 0 && view.stage != wire::RankStage::kExited)
      kill(to_group ? -view.pid : view.pid, signal.number);
  }
}

void LocalJob::rank_started(Rank rank, int pid, ranks::Keeper::RankStreams streams) {
  logic_.started(rank, pid);

  wire_up_->connect(rank, std::move(streams.pmi));
  output_.add(rank, wire::Stream::kOutput, std::move(streams.output));
  output_.add(rank, wire::Stream::kError, std::move(streams.errors));
  input_.connect(rank, std::move(streams.input));
}

std::string LocalJob::evidence_for(const ranks::KeeperEvent& exit) {
  const int status = os::exit_status_of(exit.status);
  if (status == kStatusSignalBase + SIGKILL && !killing_ &&
      os::out_of_memory_kills() > earlier_memory_kills_) {
    return format(
        "It probably ran out of memory: the kernel's out-of-memory killer has struck on that host, and the "
        "rank had used {} MiB.",
        exit.peak_memory_kib >> 10);
  }
  if (status != 0 && WIFEXITED(exit.status) && !logic_.has_joined()) {
    if (missing_pmix_.empty()) missing_pmix_ = missing_pmix(*spec_, exit.rank);
    if (!missing_pmix_.empty()) return missing_pmix_;
  }
  if (status == kStatusNotFound)
    return "That usually means a missing command or shared library; its output says which.";
  return WIFSIGNALED(exit.status) && WCOREDUMP(exit.status) ? "It dumped core." : "";
}

void LocalJob::rank_exited(const ranks::KeeperEvent& exit) {
  wire_up_->disconnect(exit.rank);
  input_.remove(exit.rank);
  const bool signaled = WIFSIGNALED(exit.status);
  logic_.exited(exit.rank,
                {signaled, signaled ? WTERMSIG(exit.status) : WEXITSTATUS(exit.status), evidence_for(exit),
                 Duration(exit.cpu_ms), static_cast<uint64_t>(exit.peak_memory_kib)});
}

void LocalJob::strays_linger(wire::Lingering strays) {
  strays.host = host_.id;
  logic_.report(std::move(strays));
}

void LocalJob::keeper_finished(std::vector<wire::Casualty> casualties) {
  input_.remove_all();
  logic_.all_ended({.ranks = spec_->keeps_records ? inspector_.views() : std::vector<wire::RankView>(),
                    .singleton_finding = missing_pmix_.empty() ? singleton_detector_.finding() : "",
                    .casualties = std::move(casualties),
                    .input_used = input_.most_read()});
  wire_up_->after_last_messages([this] { output_.drain(); });
  on_ended_();
}

}  // namespace rankrun::agent
