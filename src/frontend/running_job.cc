#include "frontend/running_job.h"

#include "os/files.h"

namespace rankrun::frontend {
namespace {

plan::BindingRequest binding_of_children(const plan::JobSpec& parent) {
  plan::BindingRequest binding = parent.binding;
  binding.may_share = true;         // whether a spawn may oversubscribe is decided by its slots
  binding.torch_variables = false;  // they describe the parent's job
  // CPUs that are named for the parent's ranks, or in its slots of a pool, are not the children's.
  const bool is_pooled = !parent.shares.empty();
  if (is_pooled || binding.listed_by_rank) binding.listed.clear();
  if (is_pooled) binding.only_cores = {};
  return binding;
}

}  // namespace

RunningJob::RunningJob(os::Loop& loop, const cli::Request& request, wire::JobKey key,
                       Shared<plan::JobSpec> spec, Tree& tree, Outputs& outputs, Callbacks callbacks)
    : key_(key),
      spec_(std::move(spec)),
      tree_(tree),
      outputs_(outputs),
      callbacks_(std::move(callbacks)),
      supervisor_(key, spec_, tree.names(), {request.tree.start_timeout, request.grace, request.timeout},
                  *this),
      diagnosis_(loop, request, spec_, tree.names(), supervisor_, outputs,
                 {[this](wire::Message message) { send(std::move(message)); }, callbacks_.changed}) {}

void RunningJob::receive(wire::Message message) {
  if (auto* output = std::get_if<wire::Output>(&message)) {
    owed_.add(job::cost_of(*output));
    output->rank += first_source_;
    outputs_.add(std::move(*output));
    give_credit();
  } else if (auto* logged = std::get_if<wire::LibraryMessage>(&message)) {
    print(std::move(*logged));
  } else if (!diagnosis_.receive(message)) {
    supervisor_.receive(message, os::now());
    if (supervisor_.is_over()) say_who_repeated();
    callbacks_.changed();
  }
}

// As if the rank had written it, so that it gets the rank's label and file.
void RunningJob::print(wire::LibraryMessage message) {
  const bool is_new =
      repeats_.add(message.rank, message.topic) == job::RepeatedMessages::Novelty::kNewMessage;
  if (!is_new || message.text.empty()) return;
  const wire::Stream stream = spec_->streams.merged ? wire::Stream::kOutput : message.stream;
  outputs_.add({first_source_ + message.rank, stream, std::move(message.text)});
}

void RunningJob::say_who_repeated() {
  for (const Error& line : repeats_.take_summary()) say(line);
}

void RunningJob::give_credit() {
  if (!outputs_.has_room()) return;
  if (const auto credit = owed_.take_if_due()) send(*credit);
}

Result<> RunningJob::before_start() {
  if (callbacks_.before_start) {
    RANKRUN_TRY(callbacks_.before_start());
  }
  RANKRUN_ASSIGN(first_source_, outputs_.add_job(spec_));
  diagnosis_.job_started();
  return {};
}

bool RunningJob::inspect() {
  diagnosis_.inspect_before_end();
  return true;
}

void RunningJob::say(const Error& note) { outputs_.say(about_job(*spec_, note)); }

void RunningJob::say_cause(const Error& cause) { outputs_.say_cause(about_job(*spec_, cause)); }

Error about_job(const plan::JobSpec& spec, Error note) {
  return spec.parent_id.empty() || note.message.empty() ? note
                                                        : located("spawned job " + spec.id, std::move(note));
}

Result<plan::JobSpec> spawned_job(const plan::JobSpec& parent, const plan::Call& call, uint32_t number) {
  plan::JobSpec spec = parent;
  spec.parent_id = parent.id;
  spec.id = format("{}-{}", parent.id.substr(0, parent.id.find('-')), number);
  spec.streams.input_ranks = {};
  spec.streams.input_inherited = false;
  spec.binding = binding_of_children(parent);
  spec.programs.clear();
  spec.preset_keys.clear();
  for (const plan::NamedValue& value : call.values) spec.preset_keys.push_back({value.name, value.value});

  const plan::Program& caller = parent.programs.at(parent.program_of(call.rank));
  uint64_t total = 0;
  for (const plan::SpawnedProgram& asked : call.programs) {
    plan::Program& program = spec.programs.emplace_back(caller);
    program.arguments = asked.program.arguments;
    program.rank_count = asked.program.rank_count;
    if (!asked.program.directory.empty())
      program.directory = os::resolve_path(caller.directory, asked.program.directory);
    program.edits.insert(program.edits.end(), asked.program.edits.begin(), asked.program.edits.end());
    program.edits.push_back({"PWD", program.directory});
    program.edits.push_back({"PMI_SPAWNED", "1"});
    if (!asked.path.empty())
      program.edits.push_back(
          {"PATH",
           format("{}:{}", asked.path, parent.inherited.environment.get("PATH").value_or("/usr/bin:/bin"))});
    total += program.rank_count;
    if (program.rank_count == 0 || total > plan::kMaxRanks)
      return fail(format("a spawn needs from 1 to {} ranks", plan::kMaxRanks));
  }
  if (spec.programs.empty()) return fail("no program is named");
  return spec;
}

}  // namespace rankrun::frontend
