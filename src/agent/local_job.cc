#include "agent/local_job.h"

#include <sys/wait.h>

#include <csignal>

#include "agent/memory_kills.h"
#include "inspect/isolation.h"
#include "os/files.h"
#include "os/host.h"
#include "os/processes.h"
#include "ranks/rank_commands.h"
#include "ranks/rank_processes.h"
#include "views/stack_tree.h"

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

// The PMIx server follows the job's rules with agent scope, whether or not the agent does.
pmix::ServerSettings pmix_settings(const wire::KeeperPrepared& prepared, const ranks::StepTasks* step) {
  pmix::ServerSettings settings{.environment = os::own_environment(),
                                .open_port = step != nullptr ? step->pmix_port() : -1};
  for (const plan::Change& change : prepared.agent_changes)
    policy::apply_change(settings.environment, change);
  for (const plan::LimitChange& limit : prepared.agent_limits)
    settings.limits.push_back({limit.resource, limit.value});
  return settings;
}

}  // namespace

LocalJob::LocalJob(os::Loop& loop, os::Signals& signals, pmix::Servers& pmix_servers,
                   const Shared<plan::JobSpec>& spec, plan::HostFacts host, job::HostJob::Report report,
                   os::Task on_ended, ranks::StepTasks* step)
    : loop_(loop),
      signals_(signals),
      pmix_servers_(pmix_servers),
      spec_(spec),
      host_(within_shares(std::move(host), *spec)),
      on_ended_(std::move(on_ended)),
      step_(step),
      logic_(spec, host_.id, *this,
             [this, report = std::move(report)](wire::Message message) {
               if (auto* failure = std::get_if<wire::Failure>(&message)) add_isolation(*failure);
               report(std::move(message));
             }),
      crashes_(loop, *spec_),
      inspector_(loop, host_.id, *spec_, logic_, crashes_, step),
      debug_sessions_(loop, signals, *spec_, logic_, crashes_),
      stop_detector_(loop, spec->id, spec->layout.ranks_on(host_.id), logic_,
                     [this](Rank rank) {
                       return is_held_ || is_suspended_ || is_out_of_lease_ ||
                              debug_sessions_.is_attached_to(rank);
                     }),
      singleton_detector_(loop, *spec_, logic_),
      output_(loop, spec_->streams, logic_),
      input_(loop, logic_, spec->layout.ranks_on(host_.id).common(spec->streams.input_ranks),
             spec->layout.hosts_of(spec->streams.input_ranks).size() > 1),
      keeper_(loop, signals, *spec_, host_, *this),
      files_(loop, {[this](const wire::KeeperOrder& order) { order_keeper(order); },
                    [this](const Error& warning) { logic_.warn(warning); }}),
      is_held_(spec->is_held),
      pmix_probe_(loop) {
  logic_.add_observer(inspector_);
  if (step_ != nullptr) {
    logic_.add_observer(*step_);
  } else {  // in a step, a library may be wired up by Slurm itself
    logic_.add_observer(singleton_detector_);
    logic_.add_observer(crashes_);
    logic_.add_observer(stop_detector_);
  }
}

LocalJob::~LocalJob() {
  if (step_ != nullptr) step_->detach();
}

void LocalJob::order_keeper(const wire::KeeperOrder& order) {
  if (step_ != nullptr) {
    step_->order(order);
  } else {
    keeper_.order(order);
  }
}

void LocalJob::prepare() {
  if (step_ != nullptr) return step_->prepare(*this);
  if (!spec_->copies.is_wanted()) return fork_keeper();
  receiver_ = std::make_unique<ranks::FileReceiver>(
      loop_, signals_, *spec_, host_,
      ranks::FileReceiver::Events{[this](wire::CopyTaken taken) { logic_.report(std::move(taken)); },
                                  std::bind_front(&LocalJob::files_received, this)});
}

void LocalJob::files_received(const wire::CopyOutcome& outcome) {
  // With neither, another host has a problem, and the job will not start.
  if (!outcome.copies) return logic_.prepared({.problem = outcome.problem});
  host_.copies = *outcome.copies;
  fork_keeper();
}

bool LocalJob::wind_up() {
  if (!logic_.is_over()) return false;
  if (receiver_) receiver_->remove(on_ended_);
  return !receiver_ || receiver_->is_removed();
}

void LocalJob::fork_keeper() {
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
  if (!is_pooled && !spec_->is_spare_check)
    policy::apply_to_this_process({.changes = news.agent_changes, .limits = news.agent_limits});
  if (!news.mpi_libraries.empty()) singleton_detector_.note_linked_library(news.mpi_libraries.front());
  logic_.prepared(news.prepared);
}

void LocalJob::start(const wire::Start& order) {
  const IdSet ranks = spec_->layout.ranks_on(host_.id);
  inspector_.begin();
  wire_up_ = std::make_unique<ranks::WireUp>(loop_, *spec_, host_, logic_, files_, output_, pmix_servers_,
                                             pmix_settings(prepared_, step_), prepared_.rank_cpus);
  logic_.add_observer(session_detector_.emplace(loop_, ranks, wire_up_->pmi_server(), logic_));
  wire::StartRanks start{order.agreement};
  wire_up_->add_variables(start.wire_up_variables, ranks.first());
  earlier_memory_kills_ = os::out_of_memory_kills();
  order_keeper(start);
  if (!host_.is_remote) return;
  control_port_ = inspect::ControlPort::open(loop_, spec_->id, [this](wire::Query query) {
    query.from = host_.id;
    logic_.report(std::move(query));
  });
}

void LocalJob::renew_lease(Duration time) {
  if (!spec_->strict_timeout || !wire_up_) return;
  is_out_of_lease_ = time == Duration(0);
  order_keeper(wire::Lease{time});
}

void LocalJob::signal(int number) {
  if (number == SIGSTOP || number == SIGCONT) is_suspended_ = number == SIGSTOP;
  order_keeper(wire::Signal{number});
}

void LocalJob::let_go() {
  is_held_ = false;
  order_keeper(wire::LetGo{});
}

// Not through the keeper, which may be busy starting ranks.
void LocalJob::freeze(int pid) {
  if (step_ != nullptr) {
    step_->freeze(pid);
  } else {
    kill(-pid, SIGSTOP);
  }
}

bool LocalJob::is_dying(int pid) {
  const auto is_going = [](pid_t each) {
    const auto process = os::process_status(each);
    return !process || process->is_exiting;
  };
  return is_going(pid) || (wire_up_ && is_going(wire_up_->program_of(pid)));
}

void LocalJob::end(const wire::End& order) {
  killing_ |= order.kill;
  output_.note_ending();
  crashes_.note_ending();
  debug_sessions_.close_all();
  order_keeper(order);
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
    if (step_ != nullptr) {
      step_->signal(rank, signal.number);
    } else if (view.pid != 0 && view.stage != wire::RankStage::kExited) {
      kill(to_group ? -view.pid : view.pid, signal.number);
    }
  }
}

void LocalJob::rank_started(Rank rank, int pid, ranks::Keeper::RankStreams streams) {
  logic_.started(rank, pid);
  if (streams.pmi) wire_up_->connect(rank, std::move(streams.pmi));
  if (step_ != nullptr) return;  // the streams are Slurm's
  output_.add(rank, wire::Stream::kOutput, std::move(streams.output));
  output_.add(rank, wire::Stream::kError, std::move(streams.errors));
  input_.connect(rank, std::move(streams.input));
}

void LocalJob::add_isolation(wire::Failure& failure) const {
  if (!failure.rank || failure.kind == wire::Failure::Kind::kOwn) return;
  failure.isolation = inspect::isolation_at_failure(logic_, spec_->layout.ranks_on(host_.id), *failure.rank);
}

std::string LocalJob::backtrace_of(Rank rank) const {
  const auto crash = crashes_.crash_of(rank);
  if (!crash) return "";
  const std::string who = crash->process.empty() ? "It" : "Its process " + in_quotes(crash->process);
  if (crash->stack.empty()) return format("{} has no backtrace: {}.", who, crash->problem);
  const bool has_exited = WIFEXITED(crash->wait_status);
  const std::string frames = views::backtrace_text(crash->stack, has_exited);
  return frames.empty()
             ? ""
             : format("{} {} here, innermost call last:\n{}", who, has_exited ? "exited" : "died", frames);
}

std::string LocalJob::evidence_for(const wire::RankExited& exit) {
  const int status = os::exit_status_of(exit.wait_status);
  if (status == kStatusSignalBase + SIGKILL && !killing_)
    return claim_memory_kill(earlier_memory_kills_, exit.peak_memory_kib);
  if (const auto& problem = pmix_probe_.problem(); problem && may_lack_pmix(exit))
    return format("Open MPI needs PMIx, and {}\n{}", problem->message, problem->advice);
  if (status == kStatusNotFound)
    return "That usually means a missing command or shared library; its output says which.";
  return WIFSIGNALED(exit.wait_status) && WCOREDUMP(exit.wait_status) ? "It dumped core." : "";
}

// Where Open MPI shares the host's libpmix and that is missing, a rank fails before it can ask us for PMIx.
bool LocalJob::may_lack_pmix(const wire::RankExited& exit) const {
  const bool has_failed = WIFEXITED(exit.wait_status) && WEXITSTATUS(exit.wait_status) != 0;
  return has_failed && step_ == nullptr && !logic_.has_joined() &&
         ranks::is_open_mpi(prepared_.mpi_libraries.at(spec_->program_of(exit.rank)));
}

void LocalJob::rank_exited(const wire::RankExited& exit) {
  wire_up_->disconnect(exit.rank);
  input_.remove(exit.rank);
  input_.note_read(exit.input_used);
  if (may_lack_pmix(exit)) pmix_probe_.start(spec_->inherited.environment);
  pmix_probe_.when_idle([this, exit] { report_exit(exit); });
}

void LocalJob::report_exit(const wire::RankExited& exit) {
  const bool signaled = WIFSIGNALED(exit.wait_status);
  const std::string evidence(trim(evidence_for(exit) + "\n" + backtrace_of(exit.rank)));
  logic_.exited(exit.rank, {signaled, signaled ? WTERMSIG(exit.wait_status) : WEXITSTATUS(exit.wait_status),
                            evidence, exit.cpu_time, exit.peak_memory_kib});
  if (step_ != nullptr) step_->exit_judged(exit.rank, logic_.is_ending());
}

void LocalJob::strays_linger(wire::Lingering strays) {
  strays.host = host_.id;
  logic_.report(std::move(strays));
}

void LocalJob::keeper_finished(std::vector<wire::Casualty> casualties) {
  input_.remove_all();
  files_.close();
  const auto report = [this, casualties = std::move(casualties)] {
    debug_sessions_.when_all_told(
        [this, casualties] { pmix_probe_.when_idle([this, casualties] { report_end(casualties); }); });
  };
  if (receiver_) return receiver_->remove(report);
  report();
}

void LocalJob::report_end(std::vector<wire::Casualty> casualties) {
  logic_.all_ended({.ranks = spec_->keeps_records ? inspector_.views() : std::vector<wire::RankView>(),
                    .singleton_finding = pmix_probe_.problem() ? "" : singleton_detector_.finding(),
                    .casualties = std::move(casualties),
                    .input_used = input_.most_read()});
  wire_up_->after_last_messages([this] { output_.drain(); });
  on_ended_();
}

}  // namespace rankrun::agent
