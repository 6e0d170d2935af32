#include "simulation/fake_launch.h"

#include <csignal>

#include "simulation/heap_meter.h"

namespace rankrun::simulation {
namespace {

constexpr size_t kMaxBacklog = size_t{1} << 20;
constexpr Duration kReaderTurn{100};
constexpr Duration kLongestInspection{50};

}  // namespace

std::string job_id(const std::string& launch_id, size_t job) {
  return job == 0 ? launch_id : format("{}-{}", launch_id, job);
}

FakeLaunch::FakeLaunch(World& world, std::string id, const Scenario& scenario, Outcome& outcome,
                       const job::HostNames& names, FakeTree& tree)
    : world_(world),
      id_(std::move(id)),
      scenario_(scenario),
      outcome_(outcome),
      names_(names),
      tree_(tree),
      logic_(make_launch_logic(scenario, names, *this)),
      timer_(world, tree.process(),
             [this] {
               logic_.on_time(world_.now());
               advance();
             }),
      reader_turn_(world, tree.process(), [this] { read_output(); }) {}

void FakeLaunch::start() {
  const auto on_message = [this](wire::Envelope envelope) {
    logic_.receive(std::move(envelope), world_.now());
    after(Duration(0), [] {});  // as in the real one, several messages may come before it advances
  };
  const auto on_placed = [this](wire::JobKey key, const job::Placement& placement) {
    logic_.jobs().placed(key, placement, world_.now());
    advance();
  };
  const auto on_down = [this] {
    logic_.tree_down();
    advance();
  };
  plan::JobSpec first = *make_spec(id_, "", scenario_.hosts, scenario_.keep_going, names_);
  first.restarts = scenario_.restarts.restarts;
  first.spares = IdSet::between(names_.size() - scenario_.restarts.spares, names_.size());
  if (first.restarts > 0) first.strict_timeout = scenario_.lost_timeout;
  const Shared<plan::JobSpec> spec(std::move(first));
  logic_.jobs().begin(spec);
  tree_.place_first(spec, {on_message, on_placed, [this](const Error& note) { say(note); }, on_down});
  advance();
}

// At once, since os::Loop::defer lets no other event come between.
void FakeLaunch::advance() {
  logic_.advance(world_.now());
  timer_.start_at(logic_.deadline());
}

void FakeLaunch::after(Duration delay, Task event) {
  world_.after(delay, tree_.process(), [this, event = std::move(event)] {
    event();
    advance();
  });
}

void FakeLaunch::on_signal(int number) {
  if (number == SIGUSR1) {
    logic_.jobs().forward_signal(number);
  } else {
    logic_.interrupt(number, world_.now());
  }
  advance();
}

void FakeLaunch::say(const Error& note) {
  if (!note.message.empty()) outcome_.said += render(note);
}

void FakeLaunch::waiting(const std::string& text) {
  if (!text.empty()) outcome_.last_wait = text;
}

// A fake rank names the plan of its spawn in the call's label.
void FakeLaunch::place_spawned(wire::JobKey key, const plan::JobSpec& parent, const plan::Call& call) {
  const size_t index = parse_integer<uint32_t>(call.label).value();
  tree_.place_spawned(key, make_spec(job_id(id_, index + 1), parent.id, scenario_.spawns.at(index).hosts,
                                     scenario_.keep_going, names_));
}

void FakeLaunch::open_outputs(wire::JobKey key) {
  if (key == job::kFirstJob) outcome_.front_end_heap_before_ranks = heap_meter().peak;
  file_call_ = {"out", ++progress_};
  after(scenario_.open_time, [this, key, call = file_call_] {
    if (file_call_ == call) file_call_.reset();
    logic_.jobs().outputs_opened(key, {}, world_.now());
  });
}

void FakeLaunch::inspect(wire::JobKey key) {
  after(world_.dice.up_to(kLongestInspection), [this, key] {
    if (jobs_.contains(key)) jobs_.at(key)->finish_inspection(world_.now());
  });
}

void FakeLaunch::write(wire::JobKey key, wire::Output output) {
  const JobScene& scene = world_.jobs.at(jobs_.at(key)->spec().id);
  outcome_.ranks[scene.first_record + output.rank].delivered.add(output.bytes);
  backlog_ += output.bytes.size();
  outcome_.most_reader_backlog = std::max(outcome_.most_reader_backlog, backlog_);
  if (!reader_turn_.is_running()) reader_turn_.start_at(scenario_.reader_starts_at);
}

bool FakeLaunch::has_room() { return backlog_ <= kMaxBacklog; }

void FakeLaunch::read_output() {
  const size_t taken = is_pipe_closed_ ? backlog_ : std::min(backlog_, scenario_.reader_bytes_per_turn);
  if (taken == 0) return;
  backlog_ -= taken;
  progress_ += taken;
  reader_turn_.start(kReaderTurn);
  if (is_pipe_closed_) logic_.fail({"", "", kStatusBrokenPipe}, world_.now());
  advance();
}

void FakeLaunch::close_files() {
  after(Duration(0), [this] { logic_.files_closed(world_.now()); });
}

void FakeLaunch::write_report() {
  if (scenario_.report_hangs) {
    file_call_ = {"report", ++progress_};
  } else {
    after(Duration(0), [this] { logic_.report_written(world_.now()); });
  }
}

void FakeLaunch::exit(int status) {
  outcome_.status = status;
  outcome_.exited_at = world_.now();
  tree_.die();
}

}  // namespace rankrun::simulation
