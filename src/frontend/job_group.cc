#include "frontend/job_group.h"

#include <algorithm>

namespace rankrun::frontend {
namespace {

// Both MPI families tell their children where the parent listens.
bool is_from_mpi(const plan::Call& call) {
  const auto names_port = [](const plan::SpawnedProgram& asked) {
    return std::ranges::find(asked.program.edits, "OMPI_PARENT_PORT", &plan::VariableEdit::name) !=
           asked.program.edits.end();
  };
  return std::ranges::find(call.values, "PARENT_ROOT_PORT_NAME", &plan::NamedValue::name) !=
             call.values.end() ||
         std::ranges::any_of(call.programs, names_port);
}

}  // namespace

JobGroup::JobGroup(os::Loop& loop, const cli::Request& request, Tree& tree, Outputs& outputs,
                   Instant launched_at, os::Task on_change)
    : loop_(loop),
      request_(request),
      tree_(tree),
      outputs_(outputs),
      launched_at_(launched_at),
      on_change_(std::move(on_change)),
      timer_(loop, [this] {
        for_each([](RunningJob& job) { job.supervisor().on_time(os::now()); });
        on_change_();
      }) {}

RunningJob& JobGroup::add(wire::JobKey key, Shared<plan::JobSpec> spec,
                          std::function<Result<>()> before_start) {
  const auto changed = [this] { loop_.defer(on_change_); };
  RunningJob& job =
      *(jobs_[key] = std::make_unique<RunningJob>(loop_, request_, key, std::move(spec), tree_, outputs_,
                                                  RunningJob::Callbacks{std::move(before_start), changed}));
  job.supervisor().begin(launched_at_, os::now());
  changed();
  return job;
}

void JobGroup::begin(Shared<plan::JobSpec> spec, std::function<Result<>()> before_start) {
  add(kFirstJob, std::move(spec), std::move(before_start));
}

void JobGroup::for_each(const std::function<void(RunningJob&)>& visit) const {
  for (const auto& [key, job] : jobs_) visit(*job);
}

bool JobGroup::any(bool (job::Supervisor::*test)() const) const {
  return std::ranges::any_of(jobs_, [&](const auto& entry) { return (entry.second->supervisor().*test)(); });
}

bool JobGroup::is_over() const {
  return has_begun() &&
         std::ranges::all_of(jobs_, [](const auto& entry) { return entry.second->supervisor().is_over(); });
}

void JobGroup::receive(wire::Envelope envelope) {
  if (envelope.job == wire::kTree) {
    for_each([&](RunningJob& job) { job.receive(envelope.message); });
    return;
  }
  const auto job = jobs_.find(envelope.job);
  if (job == jobs_.end()) return;
  if (const auto* call = std::get_if<plan::Call>(&envelope.message)) {
    spawn(envelope.job, *call);
    return;
  }
  if (std::holds_alternative<wire::Output>(envelope.message)) {
    for (const auto& [key, each] : jobs_) each->diagnosis().note_activity();
  }
  job->second->receive(std::move(envelope.message));
}

void JobGroup::spawn(wire::JobKey parent, const plan::Call& call) {
  const wire::JobKey key = ++last_key_;
  spawns_[key] = {parent, {call.from, call.request_id}, is_from_mpi(call)};
  auto spec = ended_all_ != nullptr ? fail("the job is ending")
                                    : spawned_job(jobs_.at(parent)->spec(), call, key - kFirstJob);
  if (!spec) {
    if (ended_all_ == nullptr) outputs_.say(located("cannot spawn", spec.error()));
    answer(key, spec.error().message);
    return;
  }
  spawns_[key].answer.job = spec->id;
  std::vector<std::string> hosts;
  hosts.reserve(call.programs.size());
  for (const plan::SpawnedProgram& program : call.programs) hosts.push_back(program.hosts);
  tree_.place_spawned(key, std::move(*spec), hosts, [this, key](const auto& placed) {
    if (placed && ended_all_ == nullptr && !is_over()) {
      add(key, *placed, {});
      return;
    }
    tree_.send({key, wire::Release{}});
    answer(key, placed ? "the job is ending" : placed.error().message);
  });
}

void JobGroup::answer(wire::JobKey key, std::optional<std::string> failure) {
  Spawn& spawn = spawns_.at(key);
  spawn.is_answered = true;
  spawn.answer.failure = std::move(failure);
  tree_.send({spawn.parent, spawn.answer});
  if (spawn.answer.failure) spawns_.erase(key);
}

// A spawn that no host could start is its caller's failure, not the launch's.
void JobGroup::follow_spawn(wire::JobKey key, RunningJob& job) {
  job::Supervisor& supervisor = job.supervisor();
  if (!supervisor.has_started()) {
    if (!supervisor.is_over()) return;
    outputs_.say(about_job(job.spec(), supervisor.verdict()));
    answer(key, supervisor.first_cause() ? supervisor.first_cause()->message : "");
    loop_.dispose(std::move(jobs_.extract(key).mapped()));
    return;
  }
  if (!spawns_.at(key).is_answered) answer(key, std::nullopt);
  if (!supervisor.is_over()) return;
  if (first_failed_ == nullptr && supervisor.first_cause() && !supervisor.is_ending()) first_failed_ = &job;
  Spawn& spawn = spawns_.at(key);
  // Under --keep-going too, since the parent would wait for ever.
  if (const auto parent = jobs_.find(spawn.parent);
      std::exchange(spawn.expects_init, false) && !supervisor.is_ending() &&
      !job.diagnosis().has_any_joined() && parent != jobs_.end() && !parent->second->supervisor().is_over()) {
    parent->second->supervisor().fail(
        {format("spawned job {} ended without calling MPI_Init, and MPI_Comm_spawn is waiting for it",
                job.spec().id),
         "", kStatusLeftEarly},
        os::now());
  }
  if (supervisor.first_cause()) return;
  spawns_.erase(key);
  loop_.dispose(std::move(jobs_.extract(key).mapped()));
}

void JobGroup::end_all_but(const RunningJob& origin) {
  const job::Cause cause = *ended_all_->supervisor().first_cause();
  tree_.cancel(cause);
  for_each([&](RunningJob& job) {
    if (&job != &origin) job.supervisor().join_ending(cause, cause.kind == "abort", os::now());
  });
}

void JobGroup::advance() {
  for (auto next = jobs_.upper_bound(kFirstJob); next != jobs_.end();) {
    const auto& [key, job] = *next++;
    follow_spawn(key, *job);
  }
  std::optional<Instant> deadline;
  for_each([&](RunningJob& job) {
    if (first_failed_ == nullptr && job.supervisor().first_cause()) first_failed_ = &job;
    if (ended_all_ != nullptr || !job.supervisor().is_ending()) return;
    ended_all_ = &job;
    end_all_but(job);
  });
  for_each([&](RunningJob& job) {
    job.give_credit();
    deadline = job::earlier(deadline, job.supervisor().deadline());
  });
  timer_.start_at(deadline);
}

Error JobGroup::verdict() const {
  if (first_failed_ == nullptr) return {"", "", 0};
  RunningJob& last = ended_all_ != nullptr ? *ended_all_ : *first_failed_;
  Error verdict = about_job(last.spec(), last.supervisor().verdict());
  verdict.status = first_failed_->supervisor().verdict().status;
  return verdict;
}

std::optional<job::Cause> JobGroup::first_cause() const {
  return first_failed_ != nullptr ? first_failed_->supervisor().first_cause() : std::nullopt;
}

}  // namespace rankrun::frontend
