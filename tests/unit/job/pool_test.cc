// Slots, their CPUs, and a pool's dealings with its clients.
#include <gmock/gmock.h>
#include <rapidcheck/gtest.h>

#include <numeric>

#include "base/text.h"
#include "job/pool_scheduler.h"

namespace rankrun::job {
namespace {

plan::SlotClaim claim_for(uint32_t ranks, bool may_wait = true) {
  return {.requests = {{ranks}}, .may_wait = may_wait};
}

// "HOST:RANKS@SLOTS ..."
std::string shares_text(const std::optional<SlotBook::Shares>& shares) {
  if (!shares) return "none";
  std::string text;
  for (const plan::SlotShare& share : *shares)
    text += format("{}{}:{}@{}", text.empty() ? "" : " ", share.host, share.ranks, share.slots.text());
  return text;
}

TEST(SlotBook, KeepsAJobOnOneHostIfAnyHasRoom) {
  SlotBook book({2, 4, 4});
  EXPECT_EQ(shares_text(book.take(claim_for(3))), "1:3@0-2");
  EXPECT_EQ(shares_text(book.take(claim_for(6))), "0:2@0-1 1:1@3 2:3@0-2");
  EXPECT_EQ(shares_text(book.take(claim_for(2))), "none");
  EXPECT_EQ(book.free_count(), 1);
}

TEST(SlotBook, WholeWishesGetAHostEachOrNothingIsTaken) {
  SlotBook book({4, 1, 4});
  const plan::SlotRequest pair{2, {}, true};
  EXPECT_EQ(shares_text(book.take({.requests = {pair, pair, pair}})), "none");
  EXPECT_EQ(shares_text(book.take({.requests = {pair, pair}})), "0:2@0-1 2:2@0-1");
}

TEST(SlotBook, AnOversubscribedJobWaitsForItsWholeHost) {
  SlotBook book({2});
  const plan::SlotClaim large{.requests = {{3, {}, true}}, .may_oversubscribe = true};
  const auto small = book.take(claim_for(1));
  EXPECT_EQ(shares_text(book.take(large)), "none");
  book.give_back(small.value_or(SlotBook::Shares()));
  EXPECT_EQ(shares_text(book.take(large)), "0:3@0-1");
}

TEST(SlotBook, ALostHostsSlotsNeverComeBack) {
  SlotBook book({2, 2});
  const auto all = book.take(claim_for(4));
  book.remove_host(0);
  book.give_back(all.value_or(SlotBook::Shares()));
  EXPECT_FALSE(book.could_fit(claim_for(3)));
  EXPECT_EQ(shares_text(book.take(claim_for(2))), "1:2@0-1");
}

RC_GTEST_PROP(SlotBook, NoSlotIsHeldTwiceAndAClaimFailsOnlyForLackOfRoom, ()) {
  std::vector<uint32_t> slots(*rc::gen::inRange(1U, 5U));
  for (uint32_t& count : slots) count = *rc::gen::inRange(0U, 6U);
  SlotBook book(slots);
  std::vector<SlotBook::Shares> held;
  for (int step = 0; step < 20; ++step) {
    const uint32_t ranks = *rc::gen::inRange(0U, 7U);
    const size_t room = book.free_count();
    if (ranks > 0) {
      const auto shares = book.take(claim_for(ranks));
      RC_ASSERT(shares.has_value() == (ranks <= room));
      RC_ASSERT(book.free_count() == (shares ? room - ranks : room));
      if (shares) held.push_back(*shares);
    } else if (!held.empty()) {
      std::swap(held[*rc::gen::inRange<size_t>(0, held.size())], held.back());
      book.give_back(held.back());
      held.pop_back();
    }
    std::vector<IdSet> used(slots.size());
    size_t count = 0;
    for (const SlotBook::Shares& shares : held) {
      for (const plan::SlotShare& share : shares) {
        RC_ASSERT(share.slots.size() == share.ranks);
        RC_ASSERT(!used[share.host].overlaps(share.slots));
        used[share.host].add(share.slots);
        count += share.ranks;
      }
    }
    RC_ASSERT(count + book.free_count() == std::accumulate(slots.begin(), slots.end(), size_t{0}));
  }
}

std::string cpus_text(const plan::SlotShare& share, const IdSet& cpus) {
  std::string text;
  for (const IdSet& own : plan::cpus_of_shares({{7, 1, IdSet::of(0), 1}, share}, 0, cpus))
    text += "(" + own.text() + ")";
  return text;
}

TEST(CpusOfShares, SlotsDivideTheHostsCpusAndRanksTheirSlots) {
  const IdSet cpus = IdSet::between(8, 16);
  EXPECT_EQ(cpus_text({0, 2, IdSet::between(1, 3), 4}, cpus), "(10-11)(12-13)");
  EXPECT_EQ(cpus_text({0, 1, IdSet::between(2, 4), 4}, cpus), "(12-15)");
}

TEST(CpusOfShares, TooFewSlotsOrCpusAreSharedInTurn) {
  const IdSet cpus = IdSet::between(0, 2);
  EXPECT_EQ(cpus_text({0, 3, IdSet::between(0, 2), 2}, cpus), "(0)(1)(0)");
  EXPECT_EQ(cpus_text({0, 3, IdSet::between(1, 4), 4}, cpus), "(1)(0)(1)");
  EXPECT_EQ(cpus_text({0, 1, {}, 2}, cpus), "(0-1)");
}

RC_GTEST_PROP(CpusOfShares, JobsThatFillAHostUseEachCpuOnce, ()) {
  const uint32_t slots = *rc::gen::inRange(1U, 9U);
  const IdSet cpus = IdSet::between(3, 3 + slots + *rc::gen::inRange(0U, 20U));
  SlotBook book({slots});
  IdSet used;
  while (book.free_count() > 0) {
    const uint32_t ranks = *rc::gen::inRange(1U, static_cast<uint32_t>(book.free_count()) + 1);
    const auto by_rank =
        plan::cpus_of_shares(book.take(claim_for(ranks)).value_or(SlotBook::Shares()), 0, cpus);
    RC_ASSERT(by_rank.size() == ranks);
    for (const IdSet& own : by_rank) {
      RC_ASSERT(!own.empty() && !used.overlaps(own));
      used.add(own);
    }
  }
  RC_ASSERT(used.text() == cpus.text());
}

// Two hosts of two slots. Every client calls its job 1; on the tree, jobs are numbered as they are seated.
struct DeskScene {
  static std::string kind_of(const wire::Message& message) {
    if (const auto* granted = std::get_if<wire::ClaimAnswer>(&message))
      return granted->refusal ? "refused" : "granted";
    if (std::holds_alternative<wire::End>(message)) return "end";
    if (std::holds_alternative<wire::Release>(message)) return "release";
    if (std::holds_alternative<wire::HostLost>(message)) return "lost";
    return std::holds_alternative<wire::Start>(message) ? "start" : "other";
  }

  // What the desk has sent since the last call.
  std::string news() { return std::exchange(log, ""); }
  void ask(PoolScheduler::ClientId client, uint32_t ranks) {
    scheduler.from_client(client, {1, claim_for(ranks)});
  }
  void start(PoolScheduler::ClientId client, uint32_t ranks) {
    ask(client, ranks);
    scheduler.from_client(client, {1, wire::Start{}});
    log.clear();
  }

  std::string log;
  PoolScheduler scheduler{{2, 2},
                          {[this](PoolScheduler::ClientId client, const wire::Envelope& envelope) {
                             log +=
                                 format("client {}/{} {};", client, envelope.job, kind_of(envelope.message));
                           },
                           [this](const wire::Envelope& envelope) {
                             log += format("tree {} {};", envelope.job, kind_of(envelope.message));
                           }}};
};

TEST(PoolScheduler, CarriesEachJobsMessagesUnderItsOwnKey) {
  DeskScene scene;
  scene.start(10, 1);
  scene.start(20, 1);
  scene.scheduler.from_client(20, {1, wire::End{}});
  scene.scheduler.from_tree({2, wire::Ended{IdSet::of(0)}});
  scene.scheduler.from_client(20, {2, wire::End{}});
  scene.scheduler.from_client(30, {1, wire::End{}});
  EXPECT_EQ(scene.news(), "tree 2 end;client 20/1 other;");
}

TEST(PoolScheduler, AKilledClientsSlotsAreFreeOnlyOnceItsProcessesHaveGone) {
  DeskScene scene;
  scene.start(10, 4);
  scene.ask(20, 1);
  scene.scheduler.client_gone(10);
  scene.scheduler.from_tree({1, wire::Ended{IdSet::of(0)}});
  EXPECT_EQ(scene.news(), "tree 1 end;client 20/1 granted;");
  scene.ask(30, 2);
  EXPECT_EQ(scene.news(), "");
  scene.scheduler.from_tree({1, wire::Ended{IdSet::of(1)}});
  EXPECT_EQ(scene.news(), "client 30/1 granted;tree 1 release;");
}

TEST(PoolScheduler, OnlySoManyJobsPassOneThatWaits) {
  DeskScene scene;
  scene.start(10, 1);
  scene.ask(20, 4);
  size_t passed = 0;
  for (PoolScheduler::ClientId client = 100; client < 200; ++client) {
    scene.ask(client, 1);
    if (!scene.news().ends_with("granted;")) break;
    ++passed;
    scene.scheduler.client_gone(client);
  }
  EXPECT_EQ(passed, 32U);
  scene.scheduler.from_tree({1, wire::Ended{IdSet::of(0)}});
  EXPECT_EQ(scene.news(), "client 10/1 other;client 20/1 granted;");
}

// Four slots of two CPUs. The first GPU is near the last four CPUs, and the second near the first four.
plan::SlotHardware two_gpus() {
  plan::BindingFindings findings{.granted = IdSet::between(0, 8)};
  for (uint32_t cpu = 0; cpu < 8; ++cpu) findings.hardware.cores.push_back(IdSet::of(cpu));
  findings.gpus = {{.cpus = IdSet::between(4, 8), .gpus = {"a"}},
                   {.cpus = IdSet::between(0, 4), .gpus = {"b"}}};
  return plan::hardware_of_slots(4, findings);
}

TEST(SlotBook, GivesEachGpuOnceWithTheSlotsNearIt) {
  SlotBook book({4});
  book.describe(0, two_gpus());
  plan::SlotClaim claim = claim_for(1);
  claim.gpus_per_rank = 1;
  claim.cpus_per_rank = 2;
  const SlotBook::Shares first = book.take(claim).value();
  const SlotBook::Shares second = book.take(claim).value();
  EXPECT_EQ(join(first.at(0).gpus, ",") + first.at(0).slots.text(), "a2");
  EXPECT_EQ(join(second.at(0).gpus, ",") + second.at(0).slots.text(), "b0");
  EXPECT_FALSE(book.take(claim));
  book.give_back(first);
  claim.cpus_per_rank = 3;
  EXPECT_EQ(book.take(claim).value().at(0).slots.text(), "2-3");
}

TEST(PoolScheduler, AJobThatWaitsForGpusKeepsNoCpusIdle) {
  DeskScene scene;
  scene.scheduler.hardware_found({{0, two_gpus()}});
  plan::SlotClaim claim = claim_for(1);
  claim.gpus_per_rank = 2;
  for (const PoolScheduler::ClientId client : {10, 20}) scene.scheduler.from_client(client, {1, claim});
  EXPECT_EQ(scene.news(), "client 10/1 granted;");
  for (PoolScheduler::ClientId client = 100; client < 150; ++client) {
    scene.ask(client, 1);
    EXPECT_EQ(scene.news(), format("client {}/1 granted;", client));
    scene.scheduler.client_gone(client);
    scene.log.clear();
  }
}

TEST(PoolScheduler, SpawnsAndRefusalsDoNotWaitTheirTurn) {
  DeskScene scene;
  scene.start(10, 3);
  scene.ask(20, 4);
  scene.ask(30, 5);
  scene.scheduler.from_client(10, {2, claim_for(2, false)});
  scene.scheduler.from_client(10, {3, claim_for(1, false)});
  EXPECT_EQ(scene.news(), "client 30/1 refused;client 10/2 refused;client 10/3 granted;");
}

TEST(PoolScheduler, ALostHostEndsTheWaitForItAndRefusesWhatNoLongerFits) {
  DeskScene scene;
  scene.start(10, 4);
  scene.ask(20, 2);
  scene.ask(30, 3);
  scene.scheduler.from_tree({wire::kTree, wire::HostLost{0}});
  EXPECT_EQ(scene.news(), "client 10/0 lost;client 20/0 lost;client 30/0 lost;client 30/1 refused;");
  scene.scheduler.from_tree({1, wire::Ended{IdSet::of(1)}});
  scene.scheduler.from_client(10, {1, wire::Release{}});
  EXPECT_EQ(scene.news(), "client 10/1 other;client 20/1 granted;tree 1 release;");
}

RC_GTEST_PROP(PoolScheduler, SeatsEachThatFitsUnlessAnEarlierOneHasBeenPassedTooOften, ()) {
  DeskScene scene;
  std::map<PoolScheduler::ClientId, uint32_t> waiting;
  std::map<PoolScheduler::ClientId, uint32_t> seated;
  std::map<PoolScheduler::ClientId, uint32_t> passed_by;  // slots
  uint32_t room = 4;
  for (PoolScheduler::ClientId step = 1; step < 200; ++step) {
    if (*rc::gen::inRange(0, 3) == 0) {
      waiting[step] = *rc::gen::inRange(1U, 5U);
      scene.ask(step, waiting[step]);
    } else {
      const auto leaver = *rc::gen::inRange<PoolScheduler::ClientId>(0, 2) == 0 && !seated.empty()
                              ? seated.rbegin()->first
                              : *rc::gen::inRange<PoolScheduler::ClientId>(0, step);
      waiting.erase(leaver);
      if (const auto job = seated.extract(leaver)) room += job.mapped();
      scene.scheduler.client_gone(leaver);
    }
    std::string expected;
    for (const auto& [client, ranks] : std::map(waiting)) {
      const auto holds_back = [&, later = client](const auto& job) {
        return job.first < later && passed_by[job.first] >= 32;
      };
      if (ranks > room || std::ranges::any_of(waiting, holds_back)) continue;
      room -= ranks;
      expected += format("client {}/1 granted;", client);
      seated.insert(waiting.extract(client));
      for (auto earlier = waiting.begin(); earlier != waiting.lower_bound(client); ++earlier)
        passed_by[earlier->first] += ranks;
    }
    const std::string news = scene.news();
    RC_ASSERT(news.substr(std::min(news.find("client"), news.size())) == expected);
  }
}

}  // namespace
}  // namespace rankrun::job
