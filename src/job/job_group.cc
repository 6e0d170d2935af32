#include "job/job_group.h"

#include <algorithm>

#include "job/moved_job.h"

namespace rankrun::job {
namespace {

constexpr std::string_view kTooLateToSpawn = "the job is ending";

// Both MPI families tell their children where the parent listens.
bool is_from_mpi(const plan::Call& call) {
  const auto is_mpich_port = [](const plan::NamedValue& key) { return key.name == "PARENT_ROOT_PORT_NAME"; };
  const auto is_open_mpi_port = [](const plan::VariableEdit& edit) {
    return edit.name == "OMPI_PARENT_PORT";
  };
  const auto has_open_mpi_port = [&](const plan::SpawnedProgram& asked) {
    return std::ranges::any_of(asked.program.edits, is_open_mpi_port);
  };
  return std::ranges::any_of(call.values, is_mpich_port) ||
         std::ranges::any_of(call.programs, has_open_mpi_port);
}

}  // namespace

// A spawned job that never starts is its caller's failure, and not the launch's.
bool JobGroup::counts_for_launch(const Supervisor& job) const {
  return job.key() == first_key_ || job.has_started();
}

JobGroup::Job& JobGroup::add(wire::JobKey key, const Shared<plan::JobSpec>& spec) {
  Job& job = jobs_.try_emplace(key, key, spec, *this).first->second;
  front_end_.job_added(job.supervisor);
  return job;
}

void JobGroup::remove(wire::JobKey key) {
  front_end_.job_removed(key);
  jobs_.erase(key);
}

void JobGroup::placed(wire::JobKey key, const Placement& placement, Instant now) {
  if (key == first_key_ && placement) {
    held_ = *placement;
    if (std::exchange(deadlines_.is_queued, false)) {
      deadlines_.launched_at = now;
      jobs_.at(key).supervisor.start_time_limit(deadlines_.time_limit());
    }
    if (first_key_ == kFirstJob && !first().is_over()) unchecked_spares_ = (*placement)->spares;
    check_next_spares();
    place_first(now);
  } else if (key == first_key_ || key == spare_check_) {
    jobs_.at(key).supervisor.placed(placement, now);
  } else if (!spawns_.contains(key)) {
    // It belongs to an earlier attempt.
    front_end_.send({key, wire::Release{}});
  } else if (placement && ended_all_ == nullptr && !is_over()) {
    spawns_.at(key).answer.job = (*placement)->id;
    add(key, *placement).supervisor.placed(placement, now);
  } else {
    front_end_.send({key, wire::Release{}});  // gives back its slots
    answer_spawn(key, placement ? std::string(kTooLateToSpawn) : placement.error().message);
  }
}

void JobGroup::outputs_opened(wire::JobKey key, const Result<>& opened, Instant now) {
  if (const auto job = jobs_.find(key); job != jobs_.end())
    job->second.supervisor.outputs_opened(opened, now);
}

// ---- Before the first job starts ----

// Each spare is checked in the place of one of the job's hosts.
void JobGroup::check_next_spares() {
  if (unchecked_spares_.empty()) return;
  plan::JobSpec check = **held_;
  plan::Layout layout = check.layout;
  for (const HostId host : check.layout.hosts().ids()) {
    if (unchecked_spares_.empty()) break;
    const HostId spare = unchecked_spares_.first();
    unchecked_spares_.remove(spare);
    if (names_.main_host(spare) == spare && !layout.hosts().contains(spare)) layout.replace_host(host, spare);
  }
  set_layout(check, std::move(layout), names_);
  check.id += "-spares";
  check.only_inspect = check.is_spare_check = true;
  check.streams.input_inherited = false;
  check.spares = {};
  check.shares.clear();
  spare_check_ = ++last_key_;
  const Shared<plan::JobSpec> spec(std::move(check));
  add(*spare_check_, spec);
  front_end_.place_again(*spare_check_, spec);
}

void JobGroup::follow_spare_check(Instant now) {
  if (!spare_check_ || !jobs_.at(*spare_check_).supervisor.is_over()) return;
  const Supervisor& check = jobs_.at(*spare_check_).supervisor;
  const std::optional<Cause> cause = check.first_cause();
  if (cause && cause->kind == Cause::Kind::kLostHost) {
    unchecked_spares_ = {};  // the job itself hears of the loss, once it is placed
  } else if (cause) {
    front_end_.say(check.verdict());
    jobs_.at(first_key_).supervisor.placed(tl::unexpected(*cause), now);
    if (check.is_placed()) held_.reset();
    unchecked_spares_ = {};
  }
  remove(*spare_check_);
  spare_check_.reset();
  check_next_spares();
}

void JobGroup::place_first(Instant now) {
  if (!held_ || spare_check_) return;
  Job& job = jobs_.at(first_key_);
  if (job.supervisor.is_over()) {
    // The tree says the cause only while it is still placing.
    front_end_.say_cause(*job.supervisor.first_cause());
  } else if (now >= not_before_) {
    job.supervisor.placed(*held_, now);
    for (const wire::HostLost& lost : std::exchange(early_losses_, {})) on(job, lost, now);
  } else {
    return;
  }
  held_.reset();
}

// ---- Messages ----

template <class T>
void JobGroup::on(Job& job, const T& message, Instant now)
  requires std::is_convertible_v<T, Supervisor::News> || std::is_convertible_v<T, Observation>
{
  if constexpr (std::is_convertible_v<T, Observation>) front_end_.observe(job.supervisor.key(), message);
  if constexpr (std::is_convertible_v<T, Supervisor::News>) {
    job.supervisor.receive(message, now);
    note_failure(job.supervisor);
  }
}

void JobGroup::receive(wire::Envelope envelope, Instant now) {
  const auto addressee = jobs_.find(envelope.job);
  std::visit(
      [&, this]<class T>(T& body) {
        if constexpr (std::is_same_v<T, wire::HostLost>) {
          if (!first().is_placed()) early_losses_.push_back(body);
          for (auto& [key, job] : jobs_) this->on(job, body, now);
        } else if constexpr (wire::kEndsAtFrontEnd<T>) {
          if (addressee != jobs_.end()) this->on(addressee->second, std::move(body), now);
        }
      },
      envelope.message);
}

void JobGroup::on(Job& job, wire::Output output, Instant /*now*/) {
  job.owed.add(cost_of(output));
  front_end_.write(job.supervisor.key(), std::move(output));
  give_credit(job);
}

// It is written as if the rank had written it, so that it gets the rank's label and file.
void JobGroup::on(Job& job, wire::LibraryMessage message, Instant /*now*/) {
  const RepeatedMessages::Novelty novelty = job.repeats.add(message.rank, message.topic);
  if (novelty != RepeatedMessages::Novelty::kNewMessage || message.text.empty()) return;
  const wire::Stream stream = job.supervisor.spec().streams.merged ? wire::Stream::kOutput : message.stream;
  front_end_.write(job.supervisor.key(), {message.rank, stream, std::move(message.text)});
}

void JobGroup::on(Job& job, wire::Joined joined, Instant /*now*/) {
  job.supervisor.note_joined();
  front_end_.observe(job.supervisor.key(), joined);
}

// Only spawns come this far. The Exchange at the root of the tree has answered every other call.
void JobGroup::on(Job& job, const plan::Call& call, Instant /*now*/) {
  const wire::JobKey key = ++last_key_;
  spawns_[key] = {job.supervisor.key(), {call.from, call.request_id}, is_from_mpi(call)};
  if (ended_all_ == nullptr) {
    front_end_.place_spawned(key, job.supervisor.spec(), call);
  } else {
    answer_spawn(key, std::string(kTooLateToSpawn));
  }
}

void JobGroup::give_credit(Job& job) {
  if (!front_end_.has_room()) return;
  const std::optional<wire::Credit> credit = job.owed.take_if_due();
  if (credit) front_end_.send({job.supervisor.key(), *credit});
}

// ---- Spawns ----

void JobGroup::answer_spawn(wire::JobKey key, std::optional<std::string> failure) {
  Spawn& spawn = spawns_.at(key);
  spawn.is_answered = true;
  spawn.answer.failure = std::move(failure);
  front_end_.send({spawn.parent, spawn.answer});
  if (spawn.answer.failure) spawns_.erase(key);
}

void JobGroup::follow_spawn(wire::JobKey key, Instant now) {
  const auto found = jobs_.find(key);
  if (found == jobs_.end()) return;  // it is still being placed
  const Supervisor& child = found->second.supervisor;
  if (child.has_started() && !spawns_.at(key).is_answered) answer_spawn(key, std::nullopt);
  if (!child.is_over()) return;

  if (!child.has_started()) {
    front_end_.say(child.about_job(child.verdict()));
    answer_spawn(key, child.first_cause() ? child.first_cause()->message : "");
    remove(key);
    return;
  }
  fail_waiting_parent(found->second, spawns_.at(key), now);
  spawns_.erase(key);
  if (!child.first_cause()) remove(key);
}

// This holds under --keep-going too, since the parent would wait for ever.
void JobGroup::fail_waiting_parent(const Job& child, const Spawn& spawn, Instant now) {
  if (!spawn.expects_init || child.supervisor.has_joined() || child.supervisor.is_ending()) return;
  const auto parent = jobs_.find(spawn.parent);
  if (parent == jobs_.end() || parent->second.supervisor.is_over()) return;
  const std::string text =
      format("spawned job {} ended without calling MPI_Init, and MPI_Comm_spawn is waiting for it",
             child.supervisor.spec().id);
  parent->second.supervisor.fail({text, "", kStatusLeftEarly}, now);
}

// ---- One ending for all ----

void JobGroup::note_failure(const Supervisor& job) {
  if (first_failed_ == nullptr && job.first_cause() && counts_for_launch(job)) first_failed_ = &job;
}

void JobGroup::end_all_with(const Supervisor& origin, Instant now) {
  ended_all_ = &origin;
  const Cause cause = *origin.first_cause();
  front_end_.cancel_placing(cause);
  for (auto& [key, job] : jobs_) {
    if (key != origin.key()) job.supervisor.join_ending(cause, cause.kind == Cause::Kind::kAbort, now);
  }
}

// A job may have joined with any other, so all are told.
void JobGroup::tell_deaths(Instant now) {
  for (auto& [key, job] : jobs_) {
    for (Death& death : job.supervisor.take_deaths(now)) {
      for (const auto& [other_key, other] : jobs_) {
        if (other.supervisor.is_running())
          front_end_.send({other_key, wire::RanksDied{death.job, death.ranks, death.cause.status}});
      }
      deaths_.push_back(std::move(death));
    }
  }
  if (deaths_.empty()) return;
  for (const auto& [key, job] : jobs_) {
    const Supervisor& each = job.supervisor;
    has_survivors_ |=
        each.is_over() && each.has_started() && each.dead_ranks().size() < each.spec().layout.size();
  }
  if (!is_over() || has_survivors_ || first_failed_ != nullptr || first().first_cause()) return;
  Cause cause = deaths_.front().cause;
  cause.message = "every rank has died; first " + cause.message;
  jobs_.at(first_key_).supervisor.fail_for_deaths(cause);
}

void JobGroup::advance(Instant now) {
  follow_spare_check(now);
  place_first(now);
  tell_deaths(now);
  for (auto& [key, job] : jobs_) {
    note_failure(job.supervisor);
    give_credit(job);
    if (!job.supervisor.is_over()) continue;
    for (const Error& line : job.repeats.take_summary()) front_end_.say(job.supervisor.about_job(line));
  }
  for (auto next = spawns_.begin(); next != spawns_.end();) {
    const wire::JobKey key = next->first;
    ++next;  // before the entry may be erased
    follow_spawn(key, now);
  }
  for (const auto& [key, job] : jobs_) {
    note_failure(job.supervisor);
    if (ended_all_ == nullptr && job.supervisor.is_ending()) end_all_with(job.supervisor, now);
  }
  // Again, since that may have ended either.
  follow_spare_check(now);
  place_first(now);
  note_failure(first());
}

Error JobGroup::verdict() const {
  if (first_failed_ == nullptr) return {"", "", 0};
  const Error first = first_failed_->verdict();
  if (ended_all_ == nullptr || ended_all_ == first_failed_ || first.status == 0)
    return first_failed_->about_job(first);
  // Under --keep-going the first failure has been said, and the news is what ended the launch.
  const plan::JobSpec& spec = ended_all_->spec();
  const bool tells_ending =
      (spec.keep_going || spec.conventions.forgives_plain_exits) && ended_all_->verdict().status != 0;
  Error verdict =
      tells_ending ? ended_all_->about_job(ended_all_->verdict()) : first_failed_->about_job(*first_cause());
  verdict.status = first.status;
  return verdict;
}

std::optional<Cause> JobGroup::first_cause() const {
  return first_failed_ != nullptr ? first_failed_->first_cause() : std::nullopt;
}

// ---- The same for each job ----

void JobGroup::on_time(Instant now) {
  for (auto& [key, job] : jobs_) job.supervisor.on_time(now);
}

std::optional<Instant> JobGroup::deadline() const {
  std::optional<Instant> first_due;
  if (held_ && !spare_check_) first_due = not_before_;
  for (const auto& [key, job] : jobs_) first_due = earlier(first_due, job.supervisor.deadline());
  return first_due;
}

void JobGroup::interrupt(int signal_number, Instant now, bool by_scheduler) {
  for (auto& [key, job] : jobs_) job.supervisor.interrupt(signal_number, now, by_scheduler);
}

void JobGroup::forward_signal(int signal_number) {
  for (auto& [key, job] : jobs_) job.supervisor.forward_signal(signal_number);
}

void JobGroup::abandon_output() {
  for (auto& [key, job] : jobs_) job.supervisor.abandon_output();
}

bool JobGroup::any(bool (Supervisor::*test)() const) const {
  return std::ranges::any_of(jobs_, [&](const auto& entry) { return (entry.second.supervisor.*test)(); });
}

bool JobGroup::is_over() const {
  return std::ranges::all_of(jobs_, [](const auto& entry) { return entry.second.supervisor.is_over(); });
}

Supervisor* JobGroup::unfinished_job() {
  for (auto& [key, job] : jobs_) {
    if (!job.supervisor.is_over() && counts_for_launch(job.supervisor)) return &job.supervisor;
  }
  return nullptr;
}

}  // namespace rankrun::job
