#include <gmock/gmock.h>

#include "base/text.h"
#include "pmi/server.h"

namespace rankrun::pmi {
namespace {

using testing::ElementsAre;
using CallKind = plan::Call::Kind;

// A host of a job with ranks 0 and 1 on host 0, and rank 2 on host 1. It keeps its server's calls.
class CallingHost final : public Server::Listener {
 public:
  explicit CallingHost(HostId host = 0) : server(spec, host, *this) {}

  // The replies, or the error.
  std::string tell(Rank rank, std::string_view bytes) {
    const auto served = server.receive(rank, bytes);
    return served ? std::exchange(replies, {}) : "error: " + served.error().message;
  }
  std::string answer(const plan::Return& result) {
    on_return(result);
    return std::exchange(replies, {});
  }

  void reply(Rank rank, std::string_view bytes) override { replies += format("{}<{}", rank, bytes); }
  void call(plan::Call call, plan::OnReturn done) override {
    calls.push_back(std::move(call));
    on_return = std::move(done);
  }
  void joined(Rank /*rank*/) override {}
  void entered_fence(Rank /*rank*/) override {}
  void finalized(Rank /*rank*/) override {}
  void aborted(Rank /*rank*/, std::optional<int> /*code*/, std::string_view /*message*/) override {}
  void fence_filled(std::string /*data*/) override { replies += "[fence]"; }
  void group_barrier_filled(const GroupBarrier& barrier, std::string data) override {
    filled.emplace_back(barrier, std::move(data));
  }
  void find_topology() override {}

  plan::JobSpec spec{.id = "j",
                     .programs = {{.rank_count = 3}},
                     .layout = plan::Layout::from_counts({2, 1}),
                     .preset_keys = {{"PORT", "p"}}};
  std::string replies;
  std::vector<plan::Call> calls;
  std::vector<std::pair<GroupBarrier, std::string>> filled;
  plan::OnReturn on_return;
  Server server;
};

TEST(PmiSpawn, BlocksMakeOneCallWithTheFirstBlocksKeys) {
  CallingHost host;
  EXPECT_EQ(host.tell(1,
                      "mcmd=spawn\nnprocs=2\nexecname=a\ntotspawns=2\nspawnssofar=1\narg1=x = y\narg2=\n"
                      "preput_key_0=K\npreput_val_0=V\ninfo_key_0=host\ninfo_val_0=n1\n"
                      "info_key_1=wdir\ninfo_val_1=/a b\ninfo_key_2=path\ninfo_val_2=/bin\nendcmd\n"),
            "");
  EXPECT_TRUE(host.calls.empty());
  host.tell(1, "mcmd=spawn\nnprocs=1\nexecname=b\ntotspawns=2\nspawnssofar=2\nendcmd\n");
  const plan::Call call = host.calls.at(0);
  EXPECT_EQ(call.kind, CallKind::kSpawn);
  EXPECT_EQ(call.rank, 1);
  EXPECT_EQ(call.values.at(0).value, "V");
  const plan::SpawnedProgram& first = call.programs.at(0);
  EXPECT_THAT(first.program.arguments, ElementsAre("a", "x = y", ""));
  EXPECT_EQ(first.program.rank_count, 2);
  EXPECT_THAT((std::vector{first.hosts, first.program.directory, first.path}),
              ElementsAre("n1", "/a b", "/bin"));
  EXPECT_THAT(call.programs.at(1).program.arguments, ElementsAre("b"));
  EXPECT_EQ(host.answer({.failure = "no room"}), "1<cmd=spawn_result rc=-1 msg=no_room\n");

  host.tell(1, "mcmd=spawn\nnprocs=1\nexecname=c\ntotspawns=1\nspawnssofar=1\nendcmd\n");
  EXPECT_EQ(host.calls.at(1).programs.size(), 1);
  EXPECT_TRUE(host.calls.at(1).values.empty());
  EXPECT_EQ(host.answer({}), "1<cmd=spawn_result rc=0 msg=success\n");
}

TEST(PmiSpawn, OnePmi2MessageNamesEveryProgram) {
  CallingHost host;
  host.tell(0, "cmd=init pmi_version=2 pmi_subversion=0\n");
  const std::string_view body =
      "cmd=spawn;thrid=9;ncmds=2;preputcount=1;ppkey0=K;ppval0=V;subcmd=a;maxprocs=2;argc=2;"
      "argv0=x;;subcmd=y;argv1=z;;;subcmd=b;maxprocs=1;argc=0;infokeycount=1;infokey0=host;infoval0=n1;";
  host.tell(0, format("{:<6}{}", body.size(), body));
  const plan::Call call = host.calls.at(0);
  ASSERT_EQ(call.programs.size(), 2);
  EXPECT_EQ(call.values.at(0).value, "V");
  EXPECT_THAT(call.programs[0].program.arguments, ElementsAre("a", "x;subcmd=y", "z;"));
  EXPECT_THAT(call.programs[1].program.arguments, ElementsAre("b"));
  EXPECT_THAT((std::vector{call.programs[0].hosts, call.programs[1].hosts}), ElementsAre("", "n1"));
  EXPECT_THAT(host.answer({.job = "j-1"}), testing::EndsWith("-response;thrid=9;rc=0;jobid=rankrun-j-1;"));
  EXPECT_THAT(host.answer({.failure = "no room"}), testing::EndsWith("rc=-1;errmsg=no room;"));
}

TEST(PmiSpawn, AChildFindsItsParentsKeys) {
  EXPECT_EQ(CallingHost().tell(0, "cmd=get key=PORT\n"), "0<cmd=get_result rc=0 msg=success value=p\n");
}

TEST(PmiSpawn, EndlessBlocksMeetALimit) {
  std::string blocks;
  for (int count = 0; count < 1025; ++count)
    blocks += "mcmd=spawn\nnprocs=1\nexecname=a\ntotspawns=2\nspawnssofar=1\nendcmd\n";
  EXPECT_THAT(CallingHost().tell(0, blocks), testing::HasSubstr("limit of 1024 programs"));
}

TEST(PmiNames, EachCommandBecomesItsCall) {
  CallingHost host;
  host.tell(0, "cmd=publish_name service=s port=p\n");
  EXPECT_EQ(host.answer({}), "0<cmd=publish_result rc=0 msg=success\n");
  host.tell(1, "cmd=lookup_name service=s\n");
  EXPECT_EQ(host.answer({.values = host.calls.at(0).values}),
            "1<cmd=lookup_result port=p rc=0 msg=success\n");
  host.tell(0, "cmd=unpublish_name service=s\n");
  EXPECT_EQ(host.answer({.failure = "not here"}), "0<cmd=unpublish_result rc=-1 msg=not_here\n");
  EXPECT_THAT(host.calls, ElementsAre(testing::Field(&plan::Call::kind, CallKind::kPublish),
                                      testing::Field(&plan::Call::kind, CallKind::kLookup),
                                      testing::Field(&plan::Call::kind, CallKind::kUnpublish)));
}

TEST(PmiDynamic, ANameWithANewlineCannotForgeAnAnswer) {
  CallingHost host;
  host.tell(0, "cmd=lookup_name service=s\n");
  EXPECT_THAT(host.answer({.values = {{"s", "p\ncmd=abort"}}}),
              testing::MatchesRegex("0<cmd=lookup_result rc=-1 [^\n]*\n"));
}

TEST(PmiGroups, VersionOnePointTwoIsOfferedOnlyToThoseWhoWantIt) {
  constexpr std::string_view kInit = "cmd=init pmi_version=1 pmi_subversion=1\n";
  CallingHost host;
  EXPECT_THAT(host.tell(0, kInit), testing::HasSubstr("pmi_subversion=1"));
  EXPECT_THAT(host.tell(0, "cmd=init pmi_version=1 pmi_subversion=2\n"),
              testing::HasSubstr("pmi_subversion=2"));
  host.spec.programs[0].edits.push_back({"MPIR_CVAR_PMI_DISABLE_GROUP", "0"});
  EXPECT_THAT(host.tell(0, kInit), testing::HasSubstr("pmi_subversion=2"));
}

TEST(PmiGroups, ABarrierCarriesValuesAndReleasesOnlyItsMembers) {
  CallingHost first(0);
  CallingHost second(1);
  first.tell(0, "cmd=put key=a value=x\ncmd=barrier_in group=2,0:7\n");
  second.tell(2, "cmd=barrier_in group=0,2:7\n");
  const auto& [barrier, data] = first.filled.at(0);
  EXPECT_EQ(barrier, second.filled.at(0).first);
  first.server.complete_group_barrier(barrier, data);
  EXPECT_EQ(first.replies, "0<cmd=barrier_out rc=0 tag=7\n");
  second.server.complete_group_barrier(barrier, data);
  EXPECT_THAT(second.tell(2, "cmd=get key=a\n"), testing::EndsWith("value=x\n"));
}

TEST(PmiGroups, TagsKeepBarriersApart) {
  CallingHost host;
  host.tell(0, "cmd=barrier_in group=NODE:1\n");
  host.tell(1, "cmd=barrier_in group=NODE:2\n");
  EXPECT_TRUE(host.filled.empty());
  host.tell(1, "cmd=barrier_in group=NODE:1\n");
  host.server.complete_group_barrier(host.filled.at(0).first, "");
  EXPECT_EQ(host.replies, "0<cmd=barrier_out rc=0 tag=1\n1<cmd=barrier_out rc=0 tag=1\n");
}

TEST(PmiGroups, TheWorldWithoutATagIsTheUsualFence) {
  EXPECT_EQ(CallingHost(1).tell(2, "cmd=barrier_in group=WORLD:0\n"), "[fence]");
}

TEST(PmiDynamic, MalformedCommandsAreErrors) {
  for (const char* bad :
       {"cmd=barrier_in group=1,2:5\n", "cmd=barrier_in group=0,3:5\n", "cmd=barrier_in group=some:5\n",
        "cmd=barrier_in group=NODE:5\ncmd=barrier_in group=NODE:5\n", "cmd=lookup_name\n",
        "mcmd=spawn\nnprocs=1\nendcmd\n"})
    EXPECT_THAT(CallingHost().tell(0, bad), testing::StartsWith("error: ")) << bad;
}

}  // namespace
}  // namespace rankrun::pmi
