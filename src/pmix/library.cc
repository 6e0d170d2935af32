#include "pmix/library.h"

#include <unistd.h>

#include <cstdlib>
#include <memory>

#include "base/text.h"
#include "os/files.h"
#include "os/host.h"
#include "os/hwloc.h"
#include "pmix/hang_up.h"
#include "pmix/loading.h"
#include "pmix/log_upcall.h"
#include "pmix/names.h"

namespace rankrun::pmix {
namespace {

// libpmix reads its settings from the environment.
void prepare_environment() {
  const Environment inherited = os::own_environment();
  for (const std::string& entry : inherited.entries()) {
    const std::string name(Environment::name_of(entry));
    if (name.starts_with("PMIX_") && !name.starts_with("PMIX_MCA_")) unsetenv(name.c_str());
  }
  // The stores in shared memory cost milliseconds and files, and clients of other versions cannot read them.
  setenv("PMIX_MCA_gds", "hash", 1);
  setenv("PMIX_MCA_psec", "native", 1);
}

}  // namespace

Result<Library*> Library::load(os::Loop& loop) {
  static auto* const library = new Library(loop);  // libpmix's thread uses it until the process ends
  prepare_environment();
  RANKRUN_TRY(library->find_functions());
  return library;
}

Result<> Library::find_functions() {
  auto library = load_libpmix();
  if (!library) return fail("the program needs PMIx, and " + library.error().message, library.error().advice);
  library->find("PMIx_server_init", init_);
  library->find("PMIx_server_register_nspace", register_nspace_);
  library->find("PMIx_server_deregister_nspace", deregister_nspace_);
  library->find("PMIx_server_register_client", register_client_);
  library->find("PMIx_server_deregister_client", deregister_client_);
  library->find("PMIx_server_setup_fork", setup_fork_);
  library->find("PMIx_server_dmodex_request", dmodex_request_);
  library->find("PMIx_Get_version", get_version_);
  library->find("PMIx_Notify_event", notify_event_);
  library->find("PMIx_Error_string", error_string_);
  if (const auto complete = library->check(); !complete) {
    return fail("the program needs PMIx, and " + complete.error().message,
                "Install OpenPMIx 4 or later, or name such a library in RANKRUN_PMIX_LIBRARY.");
  }
  prepare_for_logging(*library, version_numbers());
  locator_.find_functions(*library);
  return {};
}

Result<> Library::check(pmix_status_t status, std::string_view attempt) const {
  if (status == PMIX_SUCCESS || status == PMIX_OPERATION_SUCCEEDED) return {};
  return fail(format("libpmix cannot {}: {}", attempt, error_string_(status)));
}

// Gives hwloc's handle, or null. Given none, libpmix discovers the topology itself, devices included.
void* Library::import_topology(const std::string& file) {
  constexpr size_t kLongestXml = size_t{256} << 20;
  if (file.empty()) return nullptr;
  topology_xml_ = os::read_private_file(file, kLongestXml).value_or("");
  if (topology_xml_.empty()) return nullptr;
  setenv("HWLOC_PLUGINS_PATH", "", 0);  // the plugins only find devices, and load slowly
  const auto hwloc = os::load_hwloc();
  hwloc_topology_t handle = nullptr;
  const bool is_imported = hwloc && hwloc->init(&handle) == 0 && hwloc->set_xml(handle, file.c_str()) == 0 &&
                           hwloc->set_io_filter(handle, HWLOC_TYPE_FILTER_KEEP_ALL) == 0 &&
                           hwloc->load(handle) == 0;
  return is_imported ? handle : nullptr;
}

Result<> Library::start(const AddJob& first) {
  if (is_started_) return {};
  InfoList info;
  info.add_text(PMIX_SERVER_NSPACE, std::string(kServerName));
  info.add_rank(PMIX_SERVER_RANK, first.host);
  info.add_text(PMIX_HOSTNAME, first.host_name);
  info.add_flag(PMIX_HOSTNAME_KEEP_FQDN, true);
  info.add_text(PMIX_SERVER_TMPDIR, first.directory);
  info.add_text(PMIX_SYSTEM_TMPDIR, first.directory);
  static std::string source = "hwloc";
  static pmix_topology_t topology{source.data(), import_topology(first.topology_file)};
  if (topology.topology != nullptr) info.add(PMIX_TOPOLOGY2, PMIX_TOPO).data.topo = &topology;
  RANKRUN_TRY(check(init_(upcalls_for(*this), info.data(), info.size()), "start"));
  is_started_ = true;
  return {};
}

// The request is to forget a client that does not exist, which changes nothing.
void Library::ping(os::Task done) {
  if (!is_started_) {
    done();
    return;
  }
  struct Pending {
    os::Loop& loop;
    os::Task done;
  };
  const auto on_done = [](pmix_status_t, void* context) {
    const std::unique_ptr<Pending> pending(static_cast<Pending*>(context));
    pending->loop.post(std::move(pending->done));
  };
  const pmix_proc_t nobody = make_proc(namespace_of("nobody"), 0);
  deregister_client_(&nobody, on_done, new Pending{loop_, std::move(done)});
}

// A client begins with a greeting, which libpmix's thread reads with a blocking call, and the greeting comes
// through this thread. So once there can be clients, nothing here may wait for libpmix. It takes requests in
// order, and ahead of any later connection.
Result<> Library::submit(const std::string& name_space, std::string_view attempt, InfoList info,
                         const Registration& request) {
  if (port_.port() == 0) return check(request(info, nullptr, nullptr), attempt);
  struct Pending {
    Library& library;
    std::string name_space;
    std::string_view attempt;
    InfoList info;
  };
  const auto on_done = [](pmix_status_t status, void* context) {
    const std::unique_ptr<Pending> pending(static_cast<Pending*>(context));
    const auto outcome = pending->library.check(status, pending->attempt);
    if (outcome) return;
    pending->library.post(pending->name_space.c_str(), [error = outcome.error()](Requests* job) {
      if (job != nullptr) job->cannot_serve(error);
    });
  };
  auto* pending = new Pending{*this, name_space, attempt, std::move(info)};
  const pmix_status_t status = request(pending->info, on_done, pending);
  if (status != PMIX_SUCCESS) delete pending;
  return check(status, attempt);
}

Result<> Library::add_name_space(const plan::JobSpec& spec, const IdSet& local_ranks, JobInfo info) {
  const std::string name_space = namespace_of(spec.id);
  hosts_[name_space] = std::move(info.hosts);
  const auto request = [&](InfoList& kept, pmix_op_cbfunc_t done, void* context) {
    return register_nspace_(make_proc(name_space, 0).nspace, static_cast<int>(local_ranks.size()),
                            kept.data(), kept.size(), done, context);
  };
  RANKRUN_TRY(submit(name_space, "register a job", std::move(info.job), request));
  const auto add_ranks = [&](InfoList ranks) {
    return submit(name_space, "describe a job's ranks", std::move(ranks), request);
  };
  if (!local_ranks.empty()) RANKRUN_TRY(add_ranks(std::move(info.local_ranks)));
  return describe_other_ranks(spec, local_ranks, add_ranks);
}

std::vector<pmix_proc_t> Library::local_procs() const {
  std::vector<pmix_proc_t> procs;
  for (const auto& [name_space, ranks] : local_ranks_) {
    for (const Rank rank : ranks.ids()) procs.push_back(make_proc(name_space, rank));
  }
  return procs;
}

Result<> Library::add_job(const plan::JobSpec& spec, const IdSet& local_ranks, JobInfo info,
                          Requests& requests) {
  const std::string name_space = namespace_of(spec.id);
  jobs_[name_space] = &requests;
  local_ranks_[name_space] = local_ranks;
  RANKRUN_TRY(add_name_space(spec, local_ranks, std::move(info)));
  for (const Rank rank : local_ranks.ids()) {
    const pmix_proc_t proc = make_proc(name_space, rank);
    RANKRUN_TRY(
        submit(name_space, "register a rank", {}, [&](InfoList&, pmix_op_cbfunc_t done, void* context) {
          return register_client_(&proc, geteuid(), getegid(), nullptr, done, context);
        }));
  }
  return port_.port() != 0 ? Result<>() : find_port(name_space, local_ranks.first());
}

// libpmix tells its port only as part of a client's environment.
Result<> Library::find_port(const std::string& name_space, Rank rank) {
  const pmix_proc_t proc = make_proc(name_space, rank);
  char** entries = nullptr;
  RANKRUN_TRY(check(setup_fork_(&proc, &entries), "describe its port"));
  for (char** entry = entries; entry != nullptr && *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    if (text.starts_with("PMIX_SERVER_URI")) port_ = os::Endpoint::from_text(base_name(text)).value_or(port_);
    std::free(*entry);
  }
  std::free(static_cast<void*>(entries));
  if (port_.port() == 0) return fail("libpmix is not listening on a TCP port");
  return {};
}

Version Library::version_numbers() const {
  const auto fields = words(version());  // "OpenPMIx 4.2.2rc2 (...)"
  Version numbers;
  for (const std::string_view part : split(fields.size() > 1 ? fields[1] : "", '.')) {
    numbers.push_back(parse_integer<int>(part.substr(0, part.find_first_not_of("0123456789"))).value_or(0));
  }
  return numbers;
}

std::vector<std::string> Library::known_name_spaces() const {
  std::vector<std::string> names;
  names.reserve(hosts_.size());
  for (const auto& [name_space, hosts] : hosts_) names.push_back(name_space);
  return names;
}

Result<> Library::add_peer(const plan::JobSpec& spec, JobInfo info) {
  peers_[namespace_of(spec.id)];
  return add_name_space(spec, {}, std::move(info));
}

void Library::hold_peer(const std::string& name_space, Requests& holder) {
  if (const auto peer = peers_.find(name_space); peer != peers_.end()) peer->second.insert(&holder);
}

void Library::remove_job(const std::string& name_space) {
  const auto job = jobs_.extract(name_space);
  if (!job) return;
  local_ranks_.erase(name_space);
  hosts_.erase(name_space);
  // Left to close them itself, libpmix 5.0 goes on watching a waiting rank's descriptor, and never hears the
  // next client that gets the same number.
  after_hang_ups(loop_, [this, name_space] { deregister(name_space); });
  for (auto peer = peers_.begin(); peer != peers_.end();) {
    peer->second.erase(job.mapped());
    if (peer->second.empty()) {
      deregister(peer->first);
      hosts_.erase(peer->first);
      peer = peers_.erase(peer);
    } else {
      ++peer;
    }
  }
}

Requests* Library::caller_for(const std::string& job, const plan::Call& call) const {
  if (const auto named = jobs_.find(namespace_of(job)); named != jobs_.end()) return named->second;
  for (const plan::Member& member : call.members) {
    if (const auto own = jobs_.find(namespace_of(member.job)); own != jobs_.end()) return own->second;
  }
  for (const plan::Member& member : call.members) {
    if (const auto peer = peers_.find(namespace_of(member.job));
        peer != peers_.end() && !peer->second.empty())
      return *peer->second.begin();
  }
  return nullptr;
}

void Library::post_call(std::string job, plan::Call call, plan::OnReturn done) {
  loop_.post([this, job = std::move(job), call = std::move(call), done = std::move(done)] {
    if (Requests* caller = caller_for(job, call)) {
      caller->call(call, done);
    } else {
      done({.failure = "the job is not known here"});
    }
  });
}

void Library::post_once_known(std::string name_space, os::Task task) {
  loop_.post([this, name_space = std::move(name_space), task = std::move(task)] {
    if (knows(name_space) || !name_space.starts_with(kNamespacePrefix) || jobs_.empty()) {
      task();
      return;
    }
    // libpmix does not say who is asking. Any job here can call, and registers the one that is described.
    Requests* caller = jobs_.begin()->second;
    caller->call({.kind = plan::Call::Kind::kDescribe, .members = {{job_in(name_space)}}},
                 [task](const plan::Return&) { task(); });
  });
}

void Library::deregister(const std::string& name_space) {
  // Without a function to call back, libpmix would make this thread wait.
  deregister_nspace_(make_proc(name_space, 0).nspace, [](pmix_status_t, void*) {}, nullptr);
}

void Library::announce_deaths(const std::string& name_space, const IdSet& ranks, int status) {
  IdSet fresh = ranks;
  fresh.remove(announced_deaths_[name_space]);
  announced_deaths_[name_space].add(fresh);
  // Open MPI takes every process that an event names for dead, so it names no other.
  const pmix_proc_t source = make_proc(kServerName, 0);
  for (const Rank rank : fresh.ids()) {
    auto* info = new InfoList;
    info->add_proc(PMIX_EVENT_AFFECTED_PROC, make_proc(name_space, rank));
    info->add(PMIX_EXIT_CODE, PMIX_INT).data.integer = status;
    const auto on_done = [](pmix_status_t, void* context) { delete static_cast<InfoList*>(context); };
    if (notify_event_(PMIX_ERR_PROC_ABORTED, &source, PMIX_RANGE_LOCAL, info->data(), info->size(), on_done,
                      info) != PMIX_SUCCESS)
      delete info;
  }
}

void Library::read_committed(const std::string& name_space, Rank rank, Completion done) {
  struct Pending {
    Library& library;
    std::string name_space;
    Completion done;
  };
  const auto answer = [](pmix_status_t status, char* data, size_t size, void* context) {
    const std::unique_ptr<Pending> pending(static_cast<Pending*>(context));
    pending->library.post(pending->name_space.c_str(),
                          [finish = std::move(pending->done), status,
                           bytes = data == nullptr ? std::string() : std::string(data, size)](Requests* job) {
                            if (job != nullptr) finish(status, bytes);
                          });
  };
  const pmix_proc_t proc = make_proc(name_space, rank);
  auto* pending = new Pending{*this, name_space, std::move(done)};
  if (const pmix_status_t status = dmodex_request_(&proc, answer, pending); status != PMIX_SUCCESS) {
    answer(status, nullptr, 0, pending);
  }
}

void Library::post(const char* name_space, std::function<void(Requests*)> task) {
  loop_.post([this, name = std::string(name_space), task = std::move(task)] {
    const auto job = jobs_.find(name);
    task(job == jobs_.end() ? nullptr : job->second);
  });
}

}  // namespace rankrun::pmix
