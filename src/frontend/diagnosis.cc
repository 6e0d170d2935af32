#include "frontend/diagnosis.h"

#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "base/shell_words.h"
#include "frontend/tree.h"
#include "os/host.h"
#include "views/stack_tree.h"
#include "views/status_view.h"

namespace rankrun::frontend {
namespace {

constexpr Duration kLongStart = std::chrono::seconds(10);
constexpr Duration kTimeToAnswer = std::chrono::seconds(5);
constexpr Duration kTimeForAskedStacks = std::chrono::seconds(30);
constexpr Duration kTimeForOwnStacks = std::chrono::seconds(3);
constexpr size_t kRowsShown = 8;

job::Cause killed_by_rankctl() {
  return {{"the job was ended by rankctl kill", "", kStatusSignalBase + SIGTERM}, job::Cause::Kind::kKilled};
}

}  // namespace

Diagnosis::Diagnosis(os::Loop& loop, const cli::Request& request, job::Supervisor& supervisor,
                     Outputs& outputs, Callbacks callbacks)
    : loop_(loop),
      request_(request),
      supervisor_(supervisor),
      outputs_(outputs),
      callbacks_(std::move(callbacks)),
      start_timer_(loop, [this] { check_start(); }),
      silence_timer_(loop, [this] { check_silence(); }) {
  port_ = inspect::ControlPort::open(loop, spec().id, [this](const wire::Query& query) {
    serve(query, [this](const wire::Answer& answer) { port_->answer(answer); });
  });
}

void Diagnosis::job_started() {
  note_activity();
  if (request_.diagnosis.silence_limit) silence_timer_.start(*request_.diagnosis.silence_limit);
}

void Diagnosis::receive(const wire::Query& query) {
  serve(query, [this](wire::Answer answer) { callbacks_.send(std::move(answer)); });
}

void Diagnosis::receive(wire::Surveyed part) {
  const auto open = surveys_.find(part.request_id);
  if (open == surveys_.end()) return;
  wire::JobView& view = open->second.view;
  std::ranges::move(part.ranks, std::back_inserter(view.ranks));
  view.unanswered.remove(part.host);
  if (view.unanswered.empty()) close_survey(part.request_id);
}

void Diagnosis::receive(wire::Joined /*joined*/) {
  if (!any_joined_) start_timer_.start(kLongStart);
  any_joined_ = true;
}

void Diagnosis::receive(wire::Ended ended) {
  for (wire::RankView& rank : ended.ranks) final_ranks_[rank.rank] = std::move(rank);
  if (!ended.singleton_finding.empty()) singleton_finding_ = std::move(ended.singleton_finding);
}

void Diagnosis::receive(const wire::RankPids& pids) {
  if (!spec().parent_id.empty()) return;
  const bool is_whole = process_table_.add(pids, spec(), callbacks_.names());
  if (!is_whole || !spec().is_held || is_let_go_) return;
  if (!request_.diagnosis.hold) return let_go();  // it was held for MPIR
  outputs_.say({format("the ranks of job {} are held before main", spec().id),
                "Attach with 'rankctl gdb RANK', and let them run with 'rankctl release'."});
}

void Diagnosis::let_go() {
  is_let_go_ = true;
  note_activity();
  callbacks_.send(wire::LetGo{});
}

void Diagnosis::receive(wire::DebugReply reply) {
  if (const auto call = debug_calls_.extract(reply.request_id)) call.mapped()(std::move(reply));
}

void Diagnosis::pass_to_debug_session(const wire::Query& query, std::function<void(wire::Answer)> reply) {
  debugger_heard_at_ = os::now();
  debug_calls_[++last_request_id_] = [this, from = query.from, id = query.request_id,
                                      reply = std::move(reply)](wire::DebugReply outcome) {
    note_activity();
    if (outcome.error) debugger_heard_at_.reset();
    reply({from, id, std::move(outcome.error), {}, std::move(outcome.bytes)});
  };
  callbacks_.send(wire::DebugCall{spec().layout.host_of(query.debug.rank), last_request_id_, query.debug});
}

std::string_view Diagnosis::state_name() const {
  if (!supervisor_.is_placed() && !supervisor_.is_over() && callbacks_.is_queued()) return "waiting";
  return spec().is_held && !is_let_go_ && supervisor_.state_name() == "running" ? "held"
                                                                                : supervisor_.state_name();
}

wire::JobView Diagnosis::summary() const {
  const job::HostNames& names = callbacks_.names();
  return {.id = spec().id,
          .parent = spec().parent_id,
          .command = command_of(spec()),
          .launch_host = os::host_name(),
          .pid = getpid(),
          .state = std::string(state_name()),
          .size = spec().layout.size(),
          .elapsed = os::now() - added_at_,
          .host_names = names.fold(IdSet::between(0, static_cast<HostId>(names.size()))),
          .hosts = spec().layout.hosts(),
          .attempt = spec().attempt,
          .restarts = spec().restarts,
          .spares = supervisor_.spares(),
          .dead_ranks = supervisor_.dead_ranks(),
          .name = spec().parent_id.empty() ? request_.name : ""};
}

void Diagnosis::survey(wire::Survey request, Done done) {
  if (!supervisor_.is_placed()) {  // no host knows of the job
    done(summary());
    return;
  }
  const uint64_t request_id = ++last_request_id_;
  OpenSurvey& open = surveys_[request_id];
  open.view = summary();
  open.view.unanswered = spec().layout.hosts();
  if (spec().tolerance == plan::Tolerance::kUlfm) open.view.unanswered.remove(supervisor_.lost_hosts());
  if (spec().keeps_records) {
    open.view.unanswered.remove(supervisor_.departed_hosts());
    for (const auto& [rank, view] : final_ranks_) {
      if (supervisor_.departed_hosts().contains(view.host)) open.view.ranks.push_back(view);
    }
  }
  open.done = std::move(done);
  open.deadline = std::make_unique<os::Timer>(loop_, [this, request_id] { close_survey(request_id); });
  if (supervisor_.is_over()) {  // the hosts have forgotten it
    open.deadline->start(Duration(0));
    return;
  }
  open.deadline->start(kTimeToAnswer + request.stack_time.value_or(Duration(0)));
  request.request_id = request_id;
  callbacks_.send(request);
}

void Diagnosis::close_survey(uint64_t request_id) {
  auto entry = surveys_.extract(request_id);
  OpenSurvey& open = entry.mapped();
  open.deadline->stop();
  loop_.dispose(std::move(open.deadline));
  std::ranges::sort(open.view.ranks, {}, &wire::RankView::rank);
  open.done(std::move(open.view));
}

void Diagnosis::serve(const wire::Query& query, const std::function<void(wire::Answer)>& reply) {
  using enum wire::Query::Kind;
  const auto answer = [reply, query](wire::JobView view) {
    if (!query.ranks.empty())
      std::erase_if(view.ranks, [&](const wire::RankView& rank) { return !query.ranks.contains(rank.rank); });
    reply({query.from, query.request_id, std::nullopt, std::move(view)});
  };
  const Result<> acted = act_on(query);
  if (!acted) {
    reply({query.from, query.request_id, acted.error()});
  } else if (query.kind == kStatus) {
    survey({.with_usage = true}, answer);
  } else if (query.kind == kStacks) {
    survey(
        {.stack_time = kTimeForAskedStacks, .with_side_stacks = query.with_side_stacks, .ranks = query.ranks},
        answer);
  } else if (query.kind == kDebug) {
    pass_to_debug_session(query, reply);
  } else {
    answer(summary());
    callbacks_.supervisor_changed();
  }
}

Result<> Diagnosis::act_on(const wire::Query& query) {
  using enum wire::Query::Kind;
  IdSet unknown = query.kind == kDebug ? IdSet::of(std::min(query.debug.rank, plan::kMaxRanks)) : query.ranks;
  unknown.remove(IdSet::between(0, spec().layout.size()));
  if (!unknown.empty())
    return fail(
        format("it has {}, and so no rank {}", counted(spec().layout.size(), "rank"), unknown.text()));
  if (query.kind == kKill && query.ranks.empty()) {
    supervisor_.cancel(killed_by_rankctl(), os::now());
    return {};
  }
  if (query.kind == kSummary || query.kind == kStatus || query.kind == kStacks) return {};

  if (!supervisor_.has_processes())
    return fail("its ranks are not running",
                supervisor_.has_started() ? "" : "It is still starting: try again.");
  if (query.kind == kRelease) {
    if (!spec().is_held) return fail("it is not held", "rankrun --hold holds a job's ranks before main.");
    let_go();
  } else if (query.kind != kDebug) {
    callbacks_.send(wire::Signal{query.kind == kKill ? SIGKILL : query.signal_number, query.ranks});
  }
  return {};
}

void Diagnosis::check_start() {
  if (!supervisor_.is_running()) return;
  survey({}, [this](const wire::JobView& view) {
    if (const auto text = views::stalled_start_text(view); text && supervisor_.is_running())
      outputs_.say({*text});
  });
}

void Diagnosis::show(const std::string& heading, const wire::JobView& view) {
  const std::string text =
      views::status_text(view, kRowsShown) + "stacks:\n" + views::stacks_text(view, false);
  outputs_.say({heading, std::string(trim(text))});
}

void Diagnosis::check_silence() {
  if (!supervisor_.is_running()) return;
  const Duration limit = *request_.diagnosis.silence_limit;
  // Ranks that wait for the reader, the scheduler or the user are not silent.
  const bool is_debugged = debugger_heard_at_ && os::now() - *debugger_heard_at_ < kTimeToAnswer;
  if (!outputs_.has_room() || supervisor_.is_suspended() || is_debugged || (spec().is_held && !is_let_go_))
    note_activity();
  const Duration left = last_activity_ + limit - os::now();
  silence_timer_.start(left > Duration(0) ? left : limit);
  if (left > Duration(0)) return;

  const std::string text = format("no rank has written for {} (--silence-limit)", seconds_text(limit));
  if (!request_.diagnosis.silence_only_warns) {
    supervisor_.end_after_inspection({{text, "", kStatusTimeout}, job::Cause::Kind::kSilence}, os::now());
    callbacks_.supervisor_changed();
  } else if (warned_of_silence_since_ != last_activity_) {
    warned_of_silence_since_ = last_activity_;
    survey({.with_usage = true, .stack_time = kTimeForOwnStacks},
           [this, text](const wire::JobView& view) { show("warning: " + text, view); });
  }
}

void Diagnosis::show_other_ranks(wire::JobView view) {
  const job::Cause& cause = *supervisor_.first_cause();
  std::erase_if(view.ranks, [&](const wire::RankView& rank) {
    if (rank.rank == cause.rank && rank.stage == wire::RankStage::kExited &&
        cause.kind != job::Cause::Kind::kAbort)
      return true;  // the failure's message has its stack
    return rank.stack.empty() &&
           (rank.stage == wire::RankStage::kExited || rank.stack_problem == "it has exited");
  });
  for (wire::RankView& rank : view.ranks)
    rank.is_stopped = false;  // one that has aborted is stopped by rankrun
  if (!view.ranks.empty())
    outputs_.say(
        {"where the ranks were that still ran:", std::string(trim(views::stacks_text(view, false)))});
}

void Diagnosis::inspect_before_end() {
  const bool is_for_backtrace = spec().takes_backtrace && job::is_failure_of_rank(*supervisor_.first_cause());
  survey({.with_usage = !is_for_backtrace,
          .stack_time = kTimeForOwnStacks,
          .with_last_stacks = is_for_backtrace},
         [this, is_for_backtrace](const wire::JobView& view) {
           if (is_for_backtrace) {
             show_other_ranks(view);
           } else if (!supervisor_.is_over()) {
             show("the job's state before it is ended:", view);
           }
           supervisor_.finish_inspection(os::now());
           callbacks_.supervisor_changed();
         });
}

wire::JobView Diagnosis::final_view() const {
  wire::JobView view = summary();
  if (!supervisor_.is_placed()) return view;
  for (Rank rank = 0; rank < spec().layout.size(); ++rank) {
    const auto known = final_ranks_.find(rank);
    view.ranks.push_back(known != final_ranks_.end() ? known->second
                                                     : wire::RankView{rank, spec().layout.host_of(rank)});
  }
  return view;
}

std::optional<Error> Diagnosis::singleton_warning() const {
  if (any_joined_ || singleton_finding_.empty()) return std::nullopt;
  return Error{format("warning: no rank of this MPI program contacted rankrun: if it called MPI_Init, it ran "
                      "as {} separate one-rank jobs",
                      spec().layout.size()),
               singleton_finding_};
}

}  // namespace rankrun::frontend
