// Judges a run by docs/exit-status.md, input-output.md, dynamic.md and pools.md, from what really happened on
// each host. Each launch of a pool is judged as if it were alone.
//
// News takes time to travel, so "first" has a margin: a cause may decide unless another one must have reached
// the front end before it happened.
#include <algorithm>
#include <csignal>
#include <set>

#include "simulation/scenario.h"

namespace rankrun::simulation {
namespace {

constexpr Instant kNever = Instant::max();
constexpr Duration kTimeToAnnounceWait{100};
// A window of credit, and the one message by which a sender may overdraw it.
constexpr int64_t kMaxQueuedPerLink = (256 << 10) + kLargestWrite + 256;
constexpr size_t kReaderBuffer = 1 << 20;

// Each job has its own credit.
int64_t job_count(const Scenario& scenario) {
  int64_t count = 1 + std::ssize(scenario.spawns);
  for (const Scenario& neighbour : scenario.neighbours) count += job_count(neighbour);
  return count;
}

class Oracle {
 public:
  Oracle(const Scenario& scenario, const Outcome& outcome)
      : scenario_(scenario),
        outcome_(outcome),
        trip_(scenario.most_delay * std::ssize(scenario.hosts) + Duration(1)) {}

  std::vector<std::string> judge() {
    expect(outcome_.agents_left == 0, "an agent or the front end never ended");
    expect(outcome_.wrong_fences == 0, "a fence completed without every rank");
    expect(outcome_.most_queued_per_link <= kMaxQueuedPerLink * job_count(scenario_),
           "an agent queued output beyond its credit");
    expect(outcome_.most_reader_backlog <= kReaderBuffer + kMaxQueuedPerLink * (1 + scenario_.spawns.size()),
           "the front end ran ahead of its reader");
    if (outcome_.status) {
      judge_status();
      judge_ranks();
    }
    return std::move(broken_);
  }

 private:
  using Fate = RankRecord::Fate;
  struct Cause {
    int status = 0;
    Instant at{};
    Instant known_by = kNever;
  };

  void expect(bool kept, std::string promise) {
    if (!kept) broken_.push_back(std::move(promise));
  }

  // When the path from `host` to the front end broke.
  Instant severed_at(std::optional<HostId> host) const {
    Instant at = kNever;
    for (; host; host = outcome_.hosts[*host].parent)
      at = std::min(at, outcome_.hosts[*host].lost_at.value_or(kNever));
    return at;
  }

  bool is_unfinished_at(Instant at, std::optional<HostId> host = {}) const {
    return std::ranges::any_of(outcome_.ranks, [&](const RankRecord& rank) {
      const bool was_orphaned = host && rank.fate == Fate::kEndedByLauncher;
      return rank.host == host.value_or(rank.host) &&
             (rank.ended_at > at || (rank.ended_at == at && was_orphaned)) && severed_at(rank.host) >= at;
    });
  }

  // News that is lost with its path decides nothing.
  void add_news(int status, Instant at, Instant known_by, Instant severed) {
    if (at <= severed) causes_.push_back({status, at, known_by < severed ? known_by : kNever});
  }

  std::optional<int> status_of(const RankRecord& rank) const {
    if (rank.fate == Fate::kCrashed) return 128 + rank.code;
    if (rank.fate == Fate::kAborted) return rank.code != 0 && rank.code % 256 == 0 ? 255 : rank.code & 255;
    if (rank.fate != Fate::kExited) return std::nullopt;
    if (rank.code != 0) return rank.code;
    return rank.is_between_init_and_finalize && outcome_.ranks.size() > 1 ? std::optional(1) : std::nullopt;
  }

  void add_rank_causes() {
    // One host sees its own ranks in their true order.
    std::vector<const RankRecord*> first_failure(outcome_.hosts.size());
    for (const RankRecord& rank : outcome_.ranks) {
      const RankRecord*& first = first_failure[rank.host];
      if (status_of(rank) && (first == nullptr || rank.end_order < first->end_order)) first = &rank;
      if (rank.fate == Fate::kExited && !status_of(rank)) add_strandings(rank);
    }
    for (const RankRecord* rank : first_failure) {
      if (rank == nullptr) continue;
      // An abort stands only once every other host has been asked for ranks that were already dying.
      const int trips = rank->fate == Fate::kAborted && rank->code != 0 ? 2 : 1;
      add_news(*status_of(*rank), rank->ended_at, rank->ended_at + trip_ * trips, severed_at(rank->host));
    }
  }

  void add_strandings(const RankRecord& leaver) {
    const size_t missed = leaver.fences_entered_at.size();
    if (missed == most_fences_) return;
    for (const RankRecord& waiter : outcome_.ranks) {
      if (waiter.job != leaver.job || waiter.fences_entered_at.size() <= missed) continue;
      const Instant at = std::max(leaver.ended_at, waiter.fences_entered_at[missed]);
      const Instant severed = std::min(severed_at(leaver.host), severed_at(waiter.host));
      // The wait is announced, the leaver's host answers, and the waiter's host reports.
      const Instant known_by = at + kTimeToAnnounceWait + trip_ * 5;
      causes_.push_back({1, at, known_by < severed ? known_by : kNever});
    }
  }

  // The news of it waits behind the children's output, and the parent may be gone by then.
  void add_spawns_without_init() {
    for (size_t job = 1; job <= scenario_.spawns.size(); ++job) {
      std::optional<Instant> ended_at;
      bool has_joined = false;
      for (const RankRecord& rank : outcome_.ranks) {
        if (rank.job != job) continue;
        ended_at = std::max(ended_at.value_or(rank.ended_at), rank.ended_at);
        has_joined |= rank.has_joined;
      }
      if (scenario_.spawns[job - 1].is_from_mpi && ended_at && !has_joined) causes_.push_back({1, *ended_at});
    }
  }

  void add_host_causes() {
    const Duration silence = scenario_.lost_timeout + trip_ * 2;
    for (HostId id = 0; id < outcome_.hosts.size(); ++id) {
      const HostRecord& host = outcome_.hosts[id];
      if (scenario_.hosts[id].reach >= Reach::kRefusesAll)
        causes_.push_back({125, Instant(0), scenario_.start_timeout});
      if (scenario_.hosts[id].lacks_program && host.prepared_at)
        add_news(127, *host.prepared_at, *host.prepared_at + silence, severed_at(id));
      if (!host.lost_at) continue;
      const Instant noticed_by = *host.lost_at + (host.was_cut ? silence : trip_);
      add_news(125, *host.lost_at, is_unfinished_at(*host.lost_at, id) ? noticed_by : kNever,
               severed_at(host.parent));
    }
  }

  void add_front_end_causes() {
    const auto add = [this](int status, Instant at) {
      if (at <= outcome_.exited_at) causes_.push_back({status, at, is_unfinished_at(at) ? at : kNever});
    };
    if (scenario_.timeout) add(124, *scenario_.timeout);
    if (scenario_.report_hangs || (scenario_.timeout && has_said("is dropped"))) spoilers_.insert(124);
    for (const Accident& accident : scenario_.accidents) {
      if (accident.kind == Accident::Kind::kSignal && accident.subject != SIGUSR1) {
        add(128 + accident.subject, accident.at);
        spoilers_.insert(128 + accident.subject);
      } else if (accident.kind == Accident::Kind::kClosePipe) {
        causes_.push_back({141, accident.at});  // found only by the next write
        spoilers_.insert(141);
      }
    }
  }

  void judge_status() {
    for (const RankRecord& rank : outcome_.ranks)
      most_fences_ = std::max(most_fences_, rank.fences_entered_at.size());
    add_rank_causes();
    add_spawns_without_init();
    add_host_causes();
    add_front_end_causes();
    Instant decided_by = kNever;
    for (const Cause& cause : causes_) decided_by = std::min(decided_by, cause.known_by);
    std::set<int> allowed;
    for (const Cause& cause : causes_) {
      if (cause.at <= decided_by) allowed.insert(cause.status);
    }
    // A host that never heard of a rank's failure may be why it failed.
    for (const HostRecord& host : outcome_.hosts) {
      if (host.lost_at && *host.lost_at - trip_ * 2 <= decided_by && has_said("Meanwhile rank"))
        allowed.insert(125);
    }
    const auto ended_well = [this](const RankRecord& rank) {
      return rank.fate == Fate::kExited && !status_of(rank);
    };
    if (decided_by == kNever && std::ranges::all_of(outcome_.ranks, ended_well)) allowed.insert(0);
    if (allowed.contains(0)) allowed.merge(spoilers_);
    if (scenario_.report_hangs) allowed.erase(0);

    std::string listed;
    for (const int status : allowed) listed += format(" {}", status);
    expect(allowed.contains(*outcome_.status),
           format("the status is {}, not one of{}", *outcome_.status, listed));
    expect(*outcome_.status == 0 || *outcome_.status == 141 || !outcome_.said.empty() || was_signalled(),
           "it failed without a word");
  }

  size_t signals_sent(int number, Instant from = {}, Instant to = kNever) const {
    return std::ranges::count_if(scenario_.accidents, [&](const Accident& accident) {
      return accident.kind == Accident::Kind::kSignal && accident.subject == number && accident.at >= from &&
             accident.at <= to;
    });
  }

  bool was_signalled() const {
    return signals_sent(SIGINT) + signals_sent(SIGTERM) + signals_sent(SIGHUP) > 0;
  }

  void judge_ranks() {
    // Only someone's demand for an end may cost output, and then the user is told.
    const bool gave_up = (was_signalled() || scenario_.timeout) && has_said("is dropped");
    const bool is_refused = std::ranges::any_of(scenario_.hosts, [](const HostPlan& host) {
      return host.lacks_program || host.reach >= Reach::kRefusesAll;
    });
    for (Rank id = 0; id < outcome_.ranks.size(); ++id) {
      const RankRecord& rank = outcome_.ranks[id];
      if (!rank.started_at) continue;
      expect(!is_refused, "a rank started although a host could not run the job");
      const bool is_reported_lost =
          severed_at(rank.host) != kNever &&
          (outcome_.status != 0 || has_said("lost host") || has_said("unconfirmed"));
      if (rank.written != rank.delivered && !gave_up && !is_reported_lost) {
        broken_.push_back(
            format("rank {} wrote {} bytes, and {} arrived", id, rank.written.bytes, rank.delivered.bytes));
      }
      const auto warnings = static_cast<size_t>(rank.warnings);
      expect(warnings <= signals_sent(SIGUSR1) &&
                 warnings >= signals_sent(SIGUSR1, *rank.started_at + Duration(1),
                                          std::min(rank.ended_at, severed_at(rank.host)) - trip_),
             "SIGUSR1 did not reach a rank exactly once");
    }
  }

  bool has_said(std::string_view text) const { return outcome_.said.find(text) != std::string::npos; }

  const Scenario& scenario_;
  const Outcome& outcome_;
  Duration trip_;  // the longest way between a host and the front end
  size_t most_fences_ = 0;
  std::vector<Cause> causes_;
  std::set<int> spoilers_;  // statuses that replace a success whose output they cut short
  std::vector<std::string> broken_;
};

// By docs/resilience.md.
std::vector<std::string> broken_promises_of_restarts(const Scenario& scenario, const Outcome& outcome) {
  const plan::RestartRules& rules = scenario.restarts;
  const size_t losses = scenario.accidents.size();
  // A host that fails twice running may take a spare too.
  const bool has_enough =
      rules.restarts >= scenario.failing_attempts + losses &&
      (rules.spares >= losses + scenario.failing_attempts / 2 + scenario.failing_attempts / 3 ||
       (rules.least_hosts && scenario.hosts.size() >= *rules.least_hosts + losses + rules.spares));
  std::vector<std::string> broken;
  if (outcome.overlapping_attempts > 0) broken.emplace_back("two attempts ran at once");
  if (outcome.agents_left > 0) broken.emplace_back("an agent or the front end never ended");
  if (outcome.wrong_fences > 0) broken.emplace_back("a fence completed without every rank");
  if (outcome.attempts > rules.restarts + 1) broken.emplace_back("it was restarted too often");
  if (outcome.status == 0 && !outcome.has_last_attempt_succeeded)
    broken.emplace_back("a failure ended with 0");
  if (outcome.status != 0 && has_enough) broken.emplace_back("it failed with restarts and hosts to spare");
  return broken;
}

// Whether some host ever ran more ranks at once than it has slots.
bool has_overfilled_pool(uint32_t slots, const Outcome& outcome) {
  std::vector<RankRecord> ranks = outcome.ranks;
  for (const Outcome& neighbour : outcome.neighbours)
    ranks.insert(ranks.end(), neighbour.ranks.begin(), neighbour.ranks.end());
  std::erase_if(ranks, [](const RankRecord& rank) { return !rank.started_at; });
  return std::ranges::any_of(ranks, [&](const RankRecord& newcomer) {
    const auto runs_beside = [&](const RankRecord& other) {
      return other.host == newcomer.host && *other.started_at <= *newcomer.started_at &&
             other.ended_at > *newcomer.started_at;
    };
    return std::ranges::count_if(ranks, runs_beside) > slots;
  });
}

}  // namespace

std::vector<std::string> broken_promises(const Scenario& scenario, const Outcome& outcome) {
  if (scenario.restarts.restarts > 0) return broken_promises_of_restarts(scenario, outcome);
  std::vector<std::string> broken = Oracle(scenario, outcome).judge();
  for (size_t i = 0; i < scenario.neighbours.size(); ++i) {
    for (const std::string& promise : Oracle(scenario.neighbours[i], outcome.neighbours[i]).judge())
      broken.push_back(format("neighbour {}: {}\n{}", i, promise, outcome.neighbours[i].said));
  }
  if (scenario.pool_slots && has_overfilled_pool(*scenario.pool_slots, outcome))
    broken.emplace_back("the pool gave out a slot twice");
  return broken;
}

}  // namespace rankrun::simulation
