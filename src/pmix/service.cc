#include "pmix/service.h"

#include <deque>
#include <map>

#include "pmix/client_proxy.h"
#include "pmix/job_info.h"
#include "pmix/library.h"
#include "pmix/names.h"

namespace rankrun::pmix {
namespace {

class LazyService final : public Service, private Requests {
 public:
  LazyService(os::Loop& loop, const plan::JobSpec& spec, const plan::HostFacts& host, Listener& listener)
      : loop_(loop), spec_(spec), host_(host), listener_(listener), name_space_(namespace_of(spec.id)) {
    // Where loopback is down, as in some containers, programs that do not need PMIx still run.
    auto socket = os::listen_on(*os::Endpoint::from_address("127.0.0.1"));
    port_ = socket ? os::Endpoint::local_end_of(socket->get())->port() : 0;
    if (!socket) return;
    proxy_ = std::make_unique<ClientProxy>(
        loop, std::move(*socket),
        FenceDetector(name_space_, spec.layout.size(),
                      [this](const ClientEvent& event) { listener_.pmix_observed(event); }),
        [this] { return registered().map([](Library* library) { return library->port(); }); },
        [this](const Error& error) { listener_.pmix_failed(error); });
    // libpmix must know of all ranks here before the first of them, or of their parents, asks to connect.
    if (spec.parent_id.empty() || !Library::is_started()) return;
    if (const auto library = registered(); !library) listener.pmix_failed(library.error());
  }

  ~LazyService() override {
    // libpmix keeps whatever is not answered.
    for (const auto& [ranks, queue] : fences_) {
      for (const WaitingFence& fence : queue) fence.done(PMIX_ERR_UNREACH, {});
    }
    for (const auto& [request_id, open] : fetches_) open.done(PMIX_ERR_NOT_FOUND, {});
    proxy_.reset();
    if (library_ != nullptr) library_->remove_job(name_space_);
  }

  void add_variables(Environment& environment, Rank rank) const override {
    const std::string uri = format("{}.{};tcp4://127.0.0.1:{}", kServerName, host_.id, port_);
    for (const char* version : {"41", "4", "3", "2", "21"})
      environment.set(format("PMIX_SERVER_URI{}", version), uri);
    environment.set("PMIX_NAMESPACE", name_space_);
    environment.set("PMIX_RANK", std::to_string(rank));
    environment.set("PMIX_HOSTNAME", host_.name);
    environment.set("PMIX_GDS_MODULE", "hash");
    environment.set("PMIX_SECURITY_MODE", "native");
  }

  void complete_fence(const IdSet& ranks, const std::string& data) override {
    const auto waiting = fences_.find(ranks);
    if (waiting == fences_.end()) return;
    waiting->second.front().done(PMIX_SUCCESS, data);
    waiting->second.pop_front();
    if (waiting->second.empty()) {
      fences_.erase(waiting);
    } else {
      listener_.pmix_fence(ranks, std::move(waiting->second.front().data));
    }
  }

  void complete_fetch(uint64_t request_id, int status, const std::string& data) override {
    auto open = fetches_.extract(request_id);
    if (!open) return;
    loop_.dispose(std::move(open.mapped().deadline));
    open.mapped().done(status, data);
  }

  void after_last_messages(os::Task task) override {
    proxy_ ? proxy_->after_last_messages(std::move(task)) : task();
  }

  void read_committed(Rank rank, Completion done) override {
    if (const auto library = registered()) {
      (*library)->read_committed(name_space_, rank, std::move(done));
    } else {
      listener_.pmix_failed(library.error());
    }
  }

 private:
  struct WaitingFence {
    std::string data;
    Completion done;
  };

  struct OpenFetch {
    Completion done;
    std::unique_ptr<os::Timer> deadline;
  };

  Result<Library*> registered() {
    if (library_ != nullptr) return library_;
    RANKRUN_ASSIGN(const std::string directory, listener_.pmix_directory());
    RANKRUN_ASSIGN(library_,
                   Library::start(loop_, host_.id, host_.name, directory, spec_.inherited.environment));
    RANKRUN_ASSIGN(InfoList info, describe_job(spec_, host_, directory));
    RANKRUN_TRY(library_->add_job(name_space_, spec_.layout.ranks_on(host_.id), std::move(info), *this));
    return library_;
  }

  void connected(Rank rank) override { listener_.pmix_joined(rank); }
  void finalized(Rank rank) override { listener_.pmix_finalized(rank); }
  void aborted(Rank rank, int code, const std::string& message) override {
    listener_.pmix_aborted(rank, code, message);
  }
  bool log(const LogEntry& entry) override { return listener_.pmix_log(entry); }

  void fence(const IdSet& named, std::string data, Completion done) override {
    const IdSet everyone = IdSet::between(0, spec_.layout.size());
    const IdSet ranks = named.empty() ? everyone : named;
    if (ranks.common(everyone) != ranks) {
      done(PMIX_ERR_BAD_PARAM, {});
      return;
    }
    // The tree tells fences apart by their ranks, so those with the same ranks go one at a time.
    auto& queue = fences_[ranks];
    queue.push_back({std::move(data), std::move(done)});
    if (queue.size() == 1) listener_.pmix_fence(ranks, std::move(queue.front().data));
  }

  void call(plan::Call asked, plan::OnReturn done) override {
    listener_.pmix_call(std::move(asked), [this, done = std::move(done)](const plan::Return& result) {
      for (const plan::JobSpec& peer : result.jobs) {
        if (const auto met = get_to_know(peer); !met) listener_.pmix_failed(met.error());
      }
      done(result);
    });
  }

  Result<> get_to_know(const plan::JobSpec& peer) {
    const std::string name_space = namespace_of(peer.id);
    if (!library_->knows(name_space) && !peer.layout.hosts().contains(host_.id)) {
      RANKRUN_ASSIGN(const std::string directory, listener_.pmix_directory());
      RANKRUN_ASSIGN(InfoList info, describe_job(peer, host_, directory));
      RANKRUN_TRY(library_->add_peer(name_space, std::move(info)));
    }
    library_->hold_peer(name_space, *this);
    return {};
  }

  void cannot_serve(const Error& error) override { listener_.pmix_failed(error); }

  void lacks_groups() override {
    listener_.pmix_failed(
        {format("the program uses PMIx groups, as MPI Sessions do, and this host has only {}",
                trim(split(library_->version(), '(')[0])),
         "Install OpenPMIx 4.2.4 or later, or name such a library in RANKRUN_PMIX_LIBRARY."});
  }

  void fetch(Rank rank, std::optional<Duration> timeout, Completion done) override {
    if (rank >= spec_.layout.size()) {
      done(PMIX_ERR_NOT_FOUND, {});
      return;
    }
    const uint64_t request_id = ++last_request_id_;
    OpenFetch& open = fetches_[request_id] = {std::move(done)};
    if (timeout) {
      // libpmix times only the gets that it answers by itself.
      open.deadline = std::make_unique<os::Timer>(
          loop_, [this, request_id] { complete_fetch(request_id, PMIX_ERR_TIMEOUT, {}); });
      open.deadline->start(*timeout);
    }
    listener_.pmix_fetch(rank, request_id);
  }

  os::Loop& loop_;
  const plan::JobSpec& spec_;
  const plan::HostFacts& host_;
  Listener& listener_;
  std::string name_space_;
  uint16_t port_ = 0;
  std::unique_ptr<ClientProxy> proxy_;
  Library* library_ = nullptr;
  std::map<IdSet, std::deque<WaitingFence>> fences_;
  std::map<uint64_t, OpenFetch> fetches_;
  uint64_t last_request_id_ = 0;
};

}  // namespace

std::unique_ptr<Service> Service::create(os::Loop& loop, const plan::JobSpec& spec,
                                         const plan::HostFacts& host, Listener& listener) {
  return std::make_unique<LazyService>(loop, spec, host, listener);
}

}  // namespace rankrun::pmix
