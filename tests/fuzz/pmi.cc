// What ranks send: PMI-1 and PMI-2 through the server, and PMIx through the detector.
#include "base/text.h"
#include "pmi/server.h"
#include "pmix/fence_detector.h"
#include "target.h"

namespace rankrun::fuzz {
namespace {

// A job of two ranks on one host, in which every fence and call completes. It logs what the server does.
class PmiJob final : public pmi::Server::Listener {
 public:
  // The ranks take turns to send a part of `input`, in pieces of this size.
  std::string run(std::string_view opening, std::string_view input, size_t piece) {
    for (const Rank rank : {0, 1}) require(server_.receive(rank, opening).has_value(), "a rank can begin");
    for (Rank rank = 0; !input.empty(); rank = 1 - rank) {
      const std::string_view part = take_part(input);
      for (size_t at = 0; at < part.size(); at += piece) {
        if (!server_.receive(rank, part.substr(at, piece))) return log_ + "refused";
      }
      if (const auto data = std::exchange(fence_, std::nullopt)) server_.complete_fence(*data);
      for (const auto& [barrier, data] : std::exchange(group_barriers_, {}))
        server_.complete_group_barrier(barrier, data);
      for (const plan::OnReturn& done : std::exchange(calls_, {})) done({});
    }
    return log_;
  }

  void reply(Rank rank, std::string_view bytes) override {
    log_ += format("{}<{}", rank, bytes);
    if (bytes.starts_with("cmd=")) {
      require(bytes.find('\n') == bytes.size() - 1, "a PMI-1 answer is one line");
    } else {
      const auto answer = pmi::take_pmi2_request(bytes);
      require(answer && *answer && (*answer)->find("rc") && bytes.empty(), "a PMI-2 answer is one message");
    }
  }
  void joined(Rank /*rank*/) override { log_ += "joined"; }
  void entered_fence(Rank /*rank*/) override { log_ += "fence"; }
  void finalized(Rank /*rank*/) override { log_ += "finalized"; }
  void aborted(Rank /*rank*/, std::optional<int> /*code*/, std::string_view text) override { log_ += text; }
  void fence_filled(std::string data) override { fence_ = std::move(data); }
  void group_barrier_filled(const pmi::GroupBarrier& barrier, std::string data) override {
    group_barriers_[barrier] = std::move(data);
  }
  void call(plan::Call /*call*/, plan::OnReturn done) override { calls_.push_back(std::move(done)); }
  void find_topology() override {}

 private:
  plan::JobSpec spec_{.id = "j", .programs = {{.rank_count = 2}}, .layout = plan::Layout::from_counts({2})};
  pmi::Server server_{spec_, 0, *this};
  std::string log_;
  std::optional<std::string> fence_;
  std::map<pmi::GroupBarrier, std::string> group_barriers_;
  std::vector<plan::OnReturn> calls_;
};

void fuzz_pmi(std::string_view opening, std::string_view input) {
  require(PmiJob().run(opening, input, input.size()) == PmiJob().run(opening, input, 3),
          "it makes no difference how the bytes arrive");
}

// A mutation seldom keeps a length right, so a command after a carriage return is given one.
void fuzz_pmi2(std::string_view input) {
  std::string stream;
  while (!input.empty()) {
    for (const std::string_view text : split(take_part(input), '\r'))
      stream += text.starts_with("cmd=") ? format("{:<6}{}", text.size(), text) : std::string(text);
    stream += '\f';
  }
  fuzz_pmi("cmd=init pmi_version=2 pmi_subversion=0\n", stream);
}

// The parts come from the client and the server in turn.
std::string spied(std::string_view input, size_t piece) {
  std::string log;
  pmix::FenceDetector detector("job", 1000, [&](const pmix::ClientEvent& event) {
    log += format("{}:{}:{} ", event.rank, static_cast<int>(event.kind), event.ranks.text());
  });
  for (bool is_client = true; !input.empty(); is_client = !is_client) {
    const std::string_view part = take_part(input);
    for (size_t at = 0; at < part.size(); at += piece)
      is_client ? detector.from_client(part.substr(at, piece)) : detector.from_server(part.substr(at, piece));
  }
  return log;
}

void fuzz_fence_detector(std::string_view input) {
  require(spied(input, input.size()) == spied(input, 1), "it makes no difference how the bytes arrive");
}

}  // namespace

std::vector<Target> pmi_targets() {
  using namespace std::string_literals;
  const std::string greeting = "\0\0\0\0\0\0\0\0\x08\0\0\0\0\0\0\0job\0\0\0\0\x05"s;
  const std::string fence = "\0\0\0\0\0\0\0\x09\0\0\0\x02\0\0\0\0\x02\x03"s;
  return {
      {"pmi1",
       [](std::string_view input) { fuzz_pmi("", input); },
       {("cmd=init pmi_version=1 pmi_subversion=2\ncmd=put key=a value=b c\ncmd=barrier_in\n\f"
         "cmd=barrier_in\n\fcmd=get key=a\ncmd=finalize\n"),
        "cmd=barrier_in group=0,1:t\n\fcmd=barrier_in group=NODE:t\ncmd=abort exitcode=3 message=a b\n",
        ("mcmd=spawn\nnprocs=2\nexecname=a\narg1=b\ntotspawns=1\nspawnssofar=1\npreput_key_0=k\n"
         "preput_val_0=v\ninfo_key_0=wdir\ninfo_val_0=/\nendcmd\n"),
        "cmd=publish_name service=s port=p\ncmd=lookup_name service=s\n"},
       "cmd= mcmd= endcmd get_maxes get_appnum get_my_kvsname get_universe_size unpublish_name WORLD: "
       "PMI_process_mapping PMI_hwloc_xmlfile pmi_version=2 error_msg="},
      {"pmi2",
       fuzz_pmi2,
       {("cmd=fullinit;thrid=1;\rcmd=kvs-put;key=a;value=b;;c;\rcmd=kvs-fence;\fcmd=kvs-fence;\f"
         "cmd=kvs-get;key=a;\rcmd=finalize;\rc\rmd=get key=a\n"),
        "cmd=info-getnodeattr;key=k;wait=TRUE;\fcmd=info-putnodeattr;key=k;value=v;\r14    cmd=job-getid;",
        "cmd=name-publish;name=n;\rcmd=abort;msg=m;"},
       "cmd= ;; thrid= info-getjobattr spawn ring job- exitcode= universeSize"},
      {"fence-spy", fuzz_fence_detector, {greeting + fence + '\f' + fence}, "job \x02\x03"},
  };
}

}  // namespace rankrun::fuzz
