#include "simulation/fake_launch.h"

#include <csignal>

#include "job/exit_rule.h"
#include "simulation/heap_meter.h"

namespace rankrun::simulation {
namespace {

constexpr size_t kMaxBacklog = size_t{1} << 20;
constexpr Duration kReaderTurn{100};
constexpr Duration kLeastReaderPatience = std::chrono::seconds(1);

}  // namespace

FakeLaunch::FakeLaunch(World& world, Agents& agents)
    : world_(world),
      scenario_(world.scenario),
      names_(make_names(scenario_.hosts.size())),
      spec_(make_spec(scenario_, names_)),
      agent_(world, agents, scenario_.front_end_is_host ? std::optional<HostId>(0) : std::nullopt,
             IdSet::between(scenario_.front_end_is_host ? 1 : 0, names_.size()),
             {.receive = [this](wire::Envelope envelope) { receive(std::move(envelope)); },
              .finished =
                  [this] {
                    tree_down_ = true;
                    advance();
                  }}),
      tree_start_(make_tree_start(scenario_, names_, *this, [this] { return agent_.stalled(); })),
      supervisor_(make_supervisor(scenario_, spec_, names_, *this)),
      timer_(world, agent_.process(), [this] { on_time(); }),
      reader_timer_(world, agent_.process(), [this] { check_reader(); }),
      reader_turn_(world, agent_.process(), [this] { read_output(); }) {}

void FakeLaunch::start() {
  agent_.start();
  advance();
}

void FakeLaunch::send(wire::Envelope envelope) {
  world_.after(Duration(0), agent_.process(),
               [this, envelope = std::move(envelope)]() mutable { agent_.from_parent(std::move(envelope)); });
}

Result<> FakeLaunch::before_start() {
  world_.outcome.front_end_heap_before_ranks = heap_meter().peak;
  return {};
}

void FakeLaunch::say(const Error& note) {
  if (!note.message.empty()) world_.outcome.said += render(note);
}

void FakeLaunch::receive(wire::Envelope envelope) {
  if (const auto* output = std::get_if<wire::Output>(&envelope.message)) {
    owed_.add(job::cost_of(*output));
    world_.outcome.ranks[output->rank].delivered.add(output->bytes);
    backlog_ += output->bytes.size();
    world_.outcome.most_reader_backlog = std::max(world_.outcome.most_reader_backlog, backlog_);
    if (!reader_turn_.is_running()) reader_turn_.start_at(scenario_.reader_starts_at);
    give_credit();
    return;
  }
  if (job_begun_) {
    supervisor_.receive(envelope.message, world_.now());
  } else {
    tree_start_.receive(envelope.message, world_.now());
    // At once: a loss that arrives in the same turn must find the supervisor listening.
    job_begun_ = tree_start_.result() == 0;
    if (job_begun_) supervisor_.begin(Instant(0), world_.now());
  }
  world_.after(Duration(0), agent_.process(), [this] { advance(); });
}

void FakeLaunch::read_output() {
  const size_t taken = is_pipe_closed_ ? backlog_ : std::min(backlog_, scenario_.reader_bytes_per_turn);
  backlog_ -= taken;
  progress_ += taken;
  if (taken > 0) reader_turn_.start(kReaderTurn);
  if (is_pipe_closed_ && taken > 0) {
    if (!supervisor_.is_over()) {
      supervisor_.fail({"", "", kStatusBrokenPipe}, world_.now());
    } else if (!late_status_) {
      late_status_ = kStatusBrokenPipe;
    }
  }
  advance();
}

void FakeLaunch::give_credit() {
  if (backlog_ > kMaxBacklog) return;
  if (const auto credit = owed_.take_if_due()) send({kJob, *credit});
}

void FakeLaunch::on_signal(int number) {
  if (number == SIGUSR1) {
    supervisor_.forward_signal(number);
  } else {
    if (winding_up_ && end_requested_ && number == SIGINT) reader_given_up_ = true;
    if (winding_up_ && backlog_ > 0) late_status_ = kStatusSignalBase + number;
    end_requested_ = true;
    tree_start_.cancel(job::explain_interruption(number));
    if (job_begun_) supervisor_.interrupt(number, world_.now());
  }
  advance();
}

void FakeLaunch::on_time() {
  if (job_begun_) {
    supervisor_.on_time(world_.now());
  } else if (job::has_passed(scenario_.timeout, world_.now())) {
    tree_start_.cancel(job::explain_timeout(*scenario_.timeout));
  } else {
    tree_start_.on_time(world_.now());
  }
  advance();
}

void FakeLaunch::check_reader() {
  if (reader_given_up_ && tree_down_) return exit();
  const bool is_stuck = std::exchange(last_progress_, progress_) == progress_ && backlog_ > 0;
  if (is_stuck && !supervisor_.has_processes() && !std::exchange(reader_given_up_, true)) {
    supervisor_.abandon_output();
    say({"the reader of the output takes nothing, so the rest of it is dropped"});
  }
  advance();
}

void FakeLaunch::advance() {
  give_credit();
  if (!winding_up_ && (job_begun_ ? supervisor_.is_over() : tree_start_.result().has_value())) {
    winding_up_ = true;
    timer_.start_at(std::nullopt);
    say(supervisor_.verdict());
    send({wire::kTree, wire::Shutdown{}});
  }
  end_requested_ |= supervisor_.is_end_requested();
  if (end_requested_ && !reader_timer_.is_running()) {
    last_progress_ = progress_;
    reader_timer_.start(std::max(scenario_.grace, kLeastReaderPatience));
  }
  if (job_begun_) {
    timer_.start_at(supervisor_.deadline());
  } else if (!winding_up_) {
    timer_.start_at(job::earlier(tree_start_.deadline(), scenario_.timeout));
  }
  if (tree_down_ && backlog_ == 0) exit();
}

void FakeLaunch::exit() {
  const int first =
      job_begun_ ? supervisor_.verdict().status : tree_start_.result().value_or(kStatusOwnFailure);
  world_.outcome.status = first != 0 ? first : late_status_.value_or(0);
  world_.outcome.exited_at = world_.now();
  agent_.die();
}

}  // namespace rankrun::simulation
