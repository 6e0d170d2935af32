#include "agent/local_job.h"

#include <sys/wait.h>

#include <csignal>

#include "os/files.h"
#include "os/host.h"
#include "os/processes.h"
#include "pmix/loading.h"
#include "ranks/rank_commands.h"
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
std::string missing_pmix(const plan::JobSpec& spec, std::string_view mpi_library) {
  if (!ranks::is_open_mpi(mpi_library)) return {};
  const auto loaded = pmix::load_libpmix(spec.inherited.environment);
  return loaded ? ""
                : format("Open MPI needs PMIx, and {}\n{}", loaded.error().message, loaded.error().advice);
}

}  // namespace

LocalJob::LocalJob(os::Loop& loop, os::Signals& signals, const Shared<plan::JobSpec>& spec,
                   plan::HostFacts host, job::HostJob::Report report, os::Task on_ended)
    : loop_(loop),

      spec_(spec),
      host_(within_shares(std::move(host), *spec)),
      on_ended_(std::move(on_ended)),
      logic_(spec, host_.id, *this, std::move(report)),
      inspector_(loop, host_.id, spec->layout.ranks_on(host_.id), logic_),
      singleton_detector_(loop, *spec_, logic_),
      output_(loop, logic_),
      input_(loop, logic_, spec->layout.ranks_on(host_.id).common(spec->streams.input_ranks),
             spec->layout.hosts_of(spec->streams.input_ranks).size() > 1),
      keeper_(loop, signals, *spec_, host_, *this),
      files_(loop, {[this](const wire::KeeperOrder& order) { keeper_.order(order); },
                    [this](const Error& warning) { logic_.warn(warning); }}) {
  logic_.add_observer(inspector_);
  logic_.add_observer(singleton_detector_);
}

void LocalJob::prepare() {
  const auto forked = ranks::reserve_descriptors(*spec_, spec_->layout.ranks_on(host_.id)).and_then([this] {
    return keeper_.prepare();
  });
  if (!forked) logic_.prepared({.problem = forked.error()});
}

void LocalJob::keeper_prepared(const wire::KeeperPrepared& news) {
  prepared_ = news;
  // A pool's agent serves other jobs too, and so only the job's own processes follow its rules. What cannot
  // be done is among the keeper's findings already.
  const bool is_pooled = !spec_->shares.empty();
  if (!is_pooled) policy::apply_to_this_process({.changes = news.agent_changes, .limits = news.agent_limits});
  if (!news.mpi_libraries.empty()) singleton_detector_.note_linked_library(news.mpi_libraries.front());
  logic_.prepared(news.prepared);
}

void LocalJob::start(const wire::Start& order) {
  const IdSet ranks = spec_->layout.ranks_on(host_.id);
  inspector_.begin();
  wire_up_ = std::make_unique<ranks::WireUp>(loop_, *spec_, host_, logic_, files_, prepared_.directory);
  logic_.add_observer(session_detector_.emplace(loop_, ranks, wire_up_->pmi_server(), logic_));
  wire::StartRanks start{order.agreement};
  wire_up_->add_variables(start.wire_up_variables, ranks.first());
  keeper_.order(start);
  earlier_memory_kills_ = os::out_of_memory_kills();
  if (!host_.is_remote) return;
  control_port_ = inspect::ControlPort::open(loop_, spec_->id, [this](wire::Query query) {
    query.from = host_.id;
    logic_.report(std::move(query));
  });
}

void LocalJob::signal(int number) { keeper_.order(wire::Signal{number}); }

// Not through the keeper, which may be busy starting ranks.
void LocalJob::freeze(int pid) { kill(-pid, SIGSTOP); }

bool LocalJob::is_dying(int pid) {
  const auto process = os::process_status(pid);
  return !process || process->is_exiting;
}

void LocalJob::end(const wire::End& order) {
  killing_ |= order.kill;
  keeper_.order(order);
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

std::string LocalJob::evidence_for(const wire::RankExited& exit) {
  const int status = os::exit_status_of(exit.wait_status);
  if (status == kStatusSignalBase + SIGKILL && !killing_ &&
      os::out_of_memory_kills() > earlier_memory_kills_) {
    return format(
        "It probably ran out of memory: the kernel's out-of-memory killer has struck on that host, and the "
        "rank had used {} MiB.",
        exit.peak_memory_kib >> 10);
  }
  if (status != 0 && WIFEXITED(exit.wait_status) && !logic_.has_joined()) {
    if (missing_pmix_.empty())
      missing_pmix_ = missing_pmix(*spec_, prepared_.mpi_libraries.at(spec_->program_of(exit.rank)));
    if (!missing_pmix_.empty()) return missing_pmix_;
  }
  if (status == kStatusNotFound)
    return "That usually means a missing command or shared library; its output says which.";
  return WIFSIGNALED(exit.wait_status) && WCOREDUMP(exit.wait_status) ? "It dumped core." : "";
}

void LocalJob::rank_exited(const wire::RankExited& exit) {
  wire_up_->disconnect(exit.rank);
  input_.remove(exit.rank);
  input_.note_read(exit.input_used);
  const bool signaled = WIFSIGNALED(exit.wait_status);
  logic_.exited(exit.rank, {signaled, signaled ? WTERMSIG(exit.wait_status) : WEXITSTATUS(exit.wait_status),
                            evidence_for(exit), exit.cpu_time, exit.peak_memory_kib});
}

void LocalJob::strays_linger(wire::Lingering strays) {
  strays.host = host_.id;
  logic_.report(std::move(strays));
}

void LocalJob::keeper_finished(std::vector<wire::Casualty> casualties) {
  input_.remove_all();
  files_.close();
  logic_.all_ended({.ranks = spec_->keeps_records ? inspector_.views() : std::vector<wire::RankView>(),
                    .singleton_finding = missing_pmix_.empty() ? singleton_detector_.finding() : "",
                    .casualties = std::move(casualties),
                    .input_used = input_.most_read()});
  wire_up_->after_last_messages([this] { output_.drain(); });
  on_ended_();
}

}  // namespace rankrun::agent
