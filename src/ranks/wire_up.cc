#include "ranks/wire_up.h"

#include "os/files.h"
#include "ranks/rank_processes.h"

namespace rankrun::ranks {
namespace {

using WaitKind = job::WaitId::Kind;

// A client that aborts without a code gives it as its exit status, at once.
constexpr Duration kTimeToGiveAbortCode = std::chrono::seconds(1);

// Such a library takes no notice of a death, so its survivors would wait for ever.
Error lack_of_ulfm(std::string_view library) {
  return {format("its MPI library ({}) cannot go on without a dead rank, as --fault-tolerant asks",
                 printable(library)),
          "Build the program with Open MPI 5, or use --restarts in place of that option.",
          kStatusNotExecutable};
}

}  // namespace

WireUp::WireUp(os::Loop& loop, const plan::JobSpec& spec, const plan::HostFacts& host, job::HostJob& job,
               JobFiles& files, RankOutput& output, pmix::Servers& pmix_servers,
               pmix::ServerSettings pmix_settings, std::vector<IdSet> rank_cpus)
    : loop_(loop),
      spec_(spec),
      host_(host.id),
      job_(job),
      files_(files),
      output_(output),
      pmi_(spec, host.id, *this),
      sockets_(loop,
               [this](Rank rank, std::string_view bytes) {
                 const auto served = pmi_.receive(rank, bytes);
                 if (!served) job_.failed(rank, served.error());
                 return served.has_value();
               }),
      ports_(loop, spec, job, pmi_, sockets_),
      pmix_(loop, pmix_servers, spec, host, std::move(pmix_settings), std::move(rank_cpus), *this),
      abort_timer_(loop, [this] { job_.abort_overdue(); }),
      review_timer_(loop, [this] { review_waits(); }) {}

void WireUp::connect(Rank rank, os::Fd socket) {
  if (spec_.has_pmi_ports()) {
    ports_.add(rank, std::move(socket));
  } else {
    sockets_.add(rank, std::move(socket));
  }
}

void WireUp::disconnect(Rank rank) {
  ports_.close(rank);
  pmix_.before_exit(rank);
  sockets_.finish(rank);
}

// The pieces of one fence come one after another.
void WireUp::take_fence_piece(const wire::Fence& fence) {
  fence_data_ += *fence.data;
  if (fence.has_more) return;
  const std::string data = std::exchange(fence_data_, {});
  if (fence.protocol == wire::Protocol::kPmix) {
    pmix_.complete_fence(fence.ranks, data);
  } else if (fence.label.empty()) {
    pmi_.complete_fence(data);
  } else {
    pmi_.complete_group_barrier({fence.label, fence.ranks}, data);
  }
}

void WireUp::receive(const job::WireUpMessage& message) {
  if (const auto* fence = std::get_if<wire::Fence>(&message)) {
    take_fence_piece(*fence);
  } else if (const auto* request = std::get_if<wire::ModexRequest>(&message)) {
    pmix_.read_committed(request->rank, [this, to = request->from, request_id = request->request_id](
                                            int status, std::string data) {
      job_.report(wire::ModexReply{to, request_id, status, std::move(data)});
    });
  } else if (const auto* result = std::get_if<plan::Return>(&message)) {
    finish_call(*result);
  } else if (const auto* deaths = std::get_if<wire::RanksDied>(&message)) {
    if (deaths->job == spec_.id) pmi_.note_deaths(deaths->ranks);
    if (spec_.tolerance == plan::Tolerance::kUlfm) pmix_.note_deaths(*deaths);
  } else if (const auto* answer = std::get_if<wire::ModexReply>(&message)) {
    pmix_.complete_fetch(answer->request_id, answer->status, answer->data);
  }
}

void WireUp::call(plan::Call call, plan::OnReturn done) {
  constexpr size_t kMaxOpenCalls = 65536;
  if (calls_.size() >= kMaxOpenCalls) {
    job_.failed(std::nullopt,
                {format("the ranks have more than the limit of {} PMI requests unanswered", kMaxOpenCalls)});
    return;
  }
  call.from = host_;
  call.request_id = ++last_request_id_;
  OpenCall& open = calls_[call.request_id] = {std::move(done)};
  if (call.patience) {
    // The root decides, so that a name that can be read only once is never handed to one who has left.
    open.deadline = std::make_unique<os::Timer>(loop_, [this, request_id = call.request_id] {
      job_.report(plan::Call{.kind = plan::Call::Kind::kGiveUp, .from = host_, .request_id = request_id});
    });
    open.deadline->start(*call.patience);
  }
  job_.report(std::move(call));
}

void WireUp::finish_call(const plan::Return& result) {
  auto open = calls_.extract(result.request_id);
  if (!open) return;
  loop_.dispose(std::move(open.mapped().deadline));
  open.mapped().done(result);
}

void WireUp::joined(Rank rank) {
  job_.joined(rank, pmi_.protocol_of(rank));
  if (spec_.tolerance == plan::Tolerance::kUlfm) job_.failed(rank, lack_of_ulfm("of MPICH's family"));
}

void WireUp::finalized(Rank rank) {
  ports_.note_finalized(rank);
  job_.finalized(rank);
}

void WireUp::review_waits_soon() {
  if (!review_timer_.is_running()) review_timer_.start(job::kWaitReviewInterval);
}

void WireUp::review_waits() {
  const bool needs_another = job_.review_waits();
  if (needs_another) review_timer_.start(job::kWaitReviewInterval);
}

// While it is still there to be found. 0 in a step, or if the rank's pid is not known.
pid_t WireUp::find_program(Rank rank) {
  const pid_t rank_pid = job_.view_of(rank).pid;
  if (rank_pid == 0 || spec_.is_step()) return 0;
  return programs_[rank_pid] = working_process(rank_pid);
}

pid_t WireUp::program_of(pid_t rank_pid) const {
  const auto found = programs_.find(rank_pid);
  return found == programs_.end() ? rank_pid : found->second;
}

void WireUp::asked_for_layout(Rank rank) {
  find_program(rank);
  job_.needs_peers(rank);
  review_waits_soon();
}

void WireUp::entered_fence(Rank rank) {
  job_.entered_fence(rank);
  review_waits_soon();
}

void WireUp::entered_group_barrier(Rank rank, uint64_t number, const IdSet& ranks) {
  job_.entered_barrier({rank, WaitKind::kPmiGroup, number}, {wire::Barrier::Kind::kPmiGroup, ranks});
  review_waits_soon();
}

void WireUp::left_group_barrier(Rank rank, uint64_t number) {
  job_.wait_ended({rank, WaitKind::kPmiGroup, number});
}

void WireUp::awaits_attribute(Rank rank, bool is_waiting) {
  const job::WaitId id{rank, WaitKind::kPmiAttribute};
  if (!is_waiting) {
    job_.wait_ended(id);
    return;
  }
  IdSet neighbours = spec_.layout.ranks_on(host_);
  neighbours.remove(rank);
  job_.awaits_value(id, std::move(neighbours), std::nullopt);
  review_waits_soon();
}

void WireUp::aborted(Rank rank, std::optional<int> code, std::string_view message) {
  job_.aborted(rank, code, message);
  if (!code && !abort_timer_.is_running()) abort_timer_.start(kTimeToGiveAbortCode);
}

// While every rank here waits in a fence: later they might all crash at once.
void WireUp::record_segments() {
  const auto processes = [this] {
    std::vector<pid_t> found;
    for (const Rank rank : spec_.layout.ranks_on(host_).ids()) {
      if (const int pid = job_.view_of(rank).pid; pid != 0) found.push_back(working_process(pid));
    }
    return found;
  };
  files_.look_for_segments(processes);
}

void WireUp::pmix_observed(const pmix::ClientEvent& event) {
  using enum pmix::ClientEvent::Kind;
  const job::WaitId id{event.rank, WaitKind::kPmix, event.request_id};
  switch (event.kind) {
    case kFence:
      job_.entered_barrier(id, {wire::Barrier::Kind::kPmix, event.ranks});
      review_waits_soon();
      in_pmix_fence_.add(event.rank);
      if (in_pmix_fence_ == spec_.layout.ranks_on(host_)) record_segments();
      break;
    case kGet:
      job_.awaits_value(id, event.ranks, event.timeout);
      review_waits_soon();
      break;
    case kAnswered:
    case kRefused:
      job_.wait_ended(id, event.kind == kAnswered);
      if (job_.view_of(event.rank).stage != wire::RankStage::kInFence) in_pmix_fence_.remove(event.rank);
      break;
    case kCommitted:
      job_.committed(event.rank);
      break;
    case kUnreadable:  // It is taken to do what every MPI library does.
      job_.committed(event.rank);
      job_.needs_peers(event.rank);
      review_waits_soon();
      break;
  }
}

void WireUp::fence_filled(std::string data) {
  record_segments();
  job_.report(
      wire::Fence{wire::Protocol::kPmi, IdSet::between(0, spec_.layout.size()), Shared(std::move(data))});
}

void WireUp::group_barrier_filled(const pmi::GroupBarrier& barrier, std::string data) {
  job_.report(wire::Fence{wire::Protocol::kPmi, barrier.ranks, Shared(std::move(data)), barrier.label});
}

void WireUp::find_topology() {
  files_.request([this](const Result<plan::JobPaths>& paths) {
    pmi_.topology_found(paths ? paths->topology_file : "");
  });
}

void WireUp::pmix_joined(Rank rank) {
  const pid_t pid = find_program(rank);
  if (pid != 0) bring_out_whole_lines(pid);
  job_.joined(rank, "PMIx");
  if (pid == 0 || spec_.tolerance != plan::Tolerance::kUlfm) return;
  if (const auto library = mapped_library_without_ulfm(pid)) job_.failed(rank, lack_of_ulfm(*library));
}

void WireUp::pmix_fence(const IdSet& ranks, std::string data) {
  job_.report(wire::Fence{wire::Protocol::kPmix, ranks, Shared(std::move(data))});
}

void WireUp::pmix_fetch(Rank rank, uint64_t request_id) {
  job_.report(wire::ModexRequest{spec_.layout.host_of(rank), host_, request_id, rank});
}

}  // namespace rankrun::ranks
