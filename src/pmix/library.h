// libpmix as a server, inside the PMIx server process. There is one, and it serves all the jobs of a launch.
//
// load() finds the library and start() starts its thread. Each job is then added with its Requests. libpmix
// calls rankrun on its own thread (upcalls.cc). Each call is copied and posted to the loop, where the job's
// Requests get it.
#pragma once

#include <pmix.h>
#include <pmix_server.h>

#include <functional>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "base/id_set.h"
#include "os/loop.h"
#include "os/network.h"
#include "plan/calls.h"
#include "pmix/job_info.h"
#include "pmix/messages.h"

namespace rankrun::pmix {

using Version = std::vector<int>;  // {4, 2, 2}

// To be called once, with a PMIx status and the data.
using Completion = std::function<void(int status, std::string data)>;

// What libpmix asks about one job.
class Requests {
 public:
  virtual ~Requests() = default;
  virtual void connected(Rank rank) = 0;
  virtual void finalized(Rank rank) = 0;
  // Returns whether the rank is to be answered, upon which it exits.
  virtual bool aborted(Rank rank, int code, const std::string& message) = 0;
  // False if it is refused.
  virtual bool log(const wire::LibraryMessage& message) = 0;
  // No `ranks` means all.
  virtual void fence(const IdSet& ranks, std::string data, std::optional<Duration> timeout,
                     Completion done) = 0;
  virtual void fetch(Rank rank, std::optional<Duration> timeout, Completion done) = 0;
  virtual void call(plan::Call call, plan::OnReturn done) = 0;
  virtual void lacks_groups() = 0;
  virtual void cannot_serve(const Error& error) = 0;
};

class Library {
 public:
  static Result<Library*> load(os::Loop& loop);
  // Only the first call counts. It takes the host's name, topology and temporary directory from that job.
  Result<> start(const AddJob& first);
  // Calls `done` on the loop once libpmix's thread has dealt with a request.
  void ping(os::Task done);

  const std::string& topology_xml() const { return topology_xml_; }  // empty if there is none
  // An older libpmix answers a group's members in a form that Open MPI 5 cannot read.
  bool serves_groups() const { return version_numbers() >= Version{4, 2, 4}; }
  std::string_view version() const { return get_version_(); }
  const os::Endpoint& port() const { return port_; }
  Locator& locator() { return locator_; }
  Result<> add_job(const plan::JobSpec& spec, const IdSet& local_ranks, JobInfo info, Requests& requests);
  // The ranks of every job that has been added.
  std::vector<pmix_proc_t> local_procs() const;
  // A job is known if it has ranks here, or is a peer.
  bool knows(const std::string& name_space) const { return hosts_.contains(name_space); }
  std::vector<std::string> known_name_spaces() const;
  // Of a job that is known, with commas between them.
  const std::string& hosts_of(const std::string& name_space) const { return hosts_.at(name_space); }
  // Makes known a job with no rank here, for as long as one that has connected to it, or asked about it,
  // lasts.
  Result<> add_peer(const plan::JobSpec& spec, JobInfo info);
  void hold_peer(const std::string& name_space, Requests& holder);
  void remove_job(const std::string& name_space);
  // Gives every client here an event for each of these ranks, unless it has had one.
  void announce_deaths(const std::string& name_space, const IdSet& ranks, int status);
  // What a rank on this host has committed, once it has. `done` runs on the loop, if the job is still known.
  void read_committed(const std::string& name_space, Rank rank, Completion done);

  // From libpmix's thread: runs `task` on the loop with the job's handler, which is null if it is not known.
  void post(const char* name_space, std::function<void(Requests*)> task);
  // The same for a call, which `job` makes; if that is empty, any job here that is among its members or knows
  // them.
  void post_call(std::string job, plan::Call call, plan::OnReturn done);
  // From either thread: runs `task` on the loop. If the job is not known, the root is first asked to
  // describe it. It is still unknown to `task` if it has ended, or never existed.
  void post_once_known(std::string name_space, os::Task task);

 private:
  using Registration = std::function<pmix_status_t(InfoList& info, pmix_op_cbfunc_t done, void* context)>;

  explicit Library(os::Loop& loop) : loop_(loop), locator_(loop) {}
  Result<> submit(const std::string& name_space, std::string_view attempt, InfoList info,
                  const Registration& request);
  Result<> add_name_space(const plan::JobSpec& spec, const IdSet& local_ranks, JobInfo info);
  Version version_numbers() const;
  Requests* caller_for(const std::string& job, const plan::Call& call) const;
  void deregister(const std::string& name_space);
  Result<> find_functions();
  void* import_topology(const std::string& file);
  Result<> find_port(const std::string& name_space, Rank rank);
  Result<> check(pmix_status_t status, std::string_view attempt) const;

  os::Loop& loop_;
  Locator locator_;
  os::Endpoint port_;
  std::map<std::string, Requests*> jobs_;
  std::map<std::string, IdSet> local_ranks_;  // of each of jobs_
  std::map<std::string, std::set<Requests*>> peers_;
  std::map<std::string, std::string> hosts_;  // of each of jobs_ and peers_
  bool is_started_ = false;
  std::map<std::string, IdSet> announced_deaths_;
  std::string topology_xml_;

  decltype(PMIx_server_init)* init_ = nullptr;
  decltype(PMIx_server_register_nspace)* register_nspace_ = nullptr;
  decltype(PMIx_server_deregister_nspace)* deregister_nspace_ = nullptr;
  decltype(PMIx_server_register_client)* register_client_ = nullptr;
  decltype(PMIx_server_deregister_client)* deregister_client_ = nullptr;
  decltype(PMIx_server_setup_fork)* setup_fork_ = nullptr;
  decltype(PMIx_server_dmodex_request)* dmodex_request_ = nullptr;
  decltype(PMIx_Get_version)* get_version_ = nullptr;
  decltype(PMIx_Notify_event)* notify_event_ = nullptr;
  decltype(PMIx_Error_string)* error_string_ = nullptr;
};

// The functions that libpmix calls, which all end in `library`.post().
pmix_server_module_t* upcalls_for(Library& library);

}  // namespace rankrun::pmix
