// The functions that libpmix calls, on its own thread. Their arguments last only for the call.
#include <algorithm>
#include <cstdlib>

#include "pmix/dynamic_upcalls.h"
#include "pmix/log_upcall.h"
#include "pmix/query_upcall.h"

namespace rankrun::pmix {
namespace {

Library* served_library = nullptr;  // libpmix gives its callbacks no context

Completion completion_of(pmix_modex_cbfunc_t callback, void* context) {
  return [=](int status, std::string data) {
    auto* kept = new std::string(std::move(data));
    callback(
        status, kept->empty() ? nullptr : kept->data(), kept->size(), context,
        [](void* held) { delete static_cast<std::string*>(held); }, kept);
  };
}

pmix_status_t on_connected(const pmix_proc_t* proc, void*, pmix_op_cbfunc_t, void*) {
  served_library->post(proc->nspace, [rank = proc->rank](Requests* job) {
    if (job != nullptr) job->connected(rank);
  });
  return PMIX_OPERATION_SUCCEEDED;
}

pmix_status_t on_finalized(const pmix_proc_t* proc, void*, pmix_op_cbfunc_t, void*) {
  served_library->post(proc->nspace, [rank = proc->rank](Requests* job) {
    if (job != nullptr) job->finalized(rank);
  });
  return PMIX_OPERATION_SUCCEEDED;
}

pmix_status_t on_abort(const pmix_proc_t* proc, void*, int code, const char* message, pmix_proc_t*, size_t,
                       pmix_op_cbfunc_t done, void* context) {
  served_library->post(proc->nspace, [=, rank = proc->rank,
                                      text = std::string(message == nullptr ? "" : message)](Requests* job) {
    const bool is_answered = job == nullptr || job->aborted(rank, code, text);
    if (is_answered && done != nullptr) done(PMIX_SUCCESS, context);
  });
  return PMIX_SUCCESS;
}

plan::OnReturn returning_to(Completion done) {
  return [done = std::move(done)](const plan::Return& result) {
    done(status_of(result, PMIX_ERR_NOT_FOUND), result.data);
  };
}

pmix_status_t on_fence(const pmix_proc_t* procs, size_t count, const pmix_info_t* infos, size_t info_count,
                       char* data, size_t size, pmix_modex_cbfunc_t callback, void* context) {
  std::vector<plan::Member> members = members_of({procs, count});
  std::string bytes = data == nullptr ? std::string() : std::string(data, size);
  std::free(data);  // unlike every other argument, it is handed over
  Completion done = completion_of(callback, context);
  const std::optional<Duration> timeout = timeout_in({infos, info_count});
  if (members.size() > 1) {
    served_library->post_call("",
                              {.kind = plan::Call::Kind::kCollective,
                               .members = std::move(members),
                               .label = "fence",
                               .data = std::move(bytes),
                               .patience = timeout},
                              returning_to(std::move(done)));
    return PMIX_SUCCESS;
  }
  served_library->post(procs->nspace, [ranks = members.at(0).ranks, timeout, done = std::move(done),
                                       bytes = std::move(bytes)](Requests* job) {
    if (job != nullptr) {
      job->fence(ranks, bytes, timeout, done);
    } else {
      done(PMIX_ERR_NOT_FOUND, {});
    }
  });
  return PMIX_SUCCESS;
}

pmix_status_t on_direct_modex(const pmix_proc_t* proc, const pmix_info_t* infos, size_t count,
                              pmix_modex_cbfunc_t callback, void* context) {
  served_library->post(proc->nspace, [rank = proc->rank, members = members_of({proc, 1}),
                                      timeout = timeout_in({infos, count}),
                                      done = completion_of(callback, context)](Requests* job) {
    if (job != nullptr) {
      job->fetch(rank, timeout, done);
    } else {
      served_library->post_call("",
                                {.kind = plan::Call::Kind::kFetch, .members = members, .patience = timeout},
                                returning_to(done));
    }
  });
  return PMIX_SUCCESS;
}

// Such a directive tells what the program can bear or do, and asks for nothing.
bool is_declaration(const pmix_info_t& directive) {
  const std::string_view key = directive.key;
  return key == PMIX_JOB_CTRL_PREEMPTIBLE || key == PMIX_JOB_CTRL_CHECKPOINT_METHOD;
}

// Declarations are acknowledged, and requests to act on a job are refused. libpmix serves those to remove
// files at exit by itself, but only if this function exists.
pmix_status_t on_job_control(const pmix_proc_t*, const pmix_proc_t*, size_t, const pmix_info_t* directives,
                             size_t count, pmix_info_cbfunc_t done, void* context) {
  if (count == 0 || !std::ranges::all_of(Infos(directives, count), is_declaration))
    return PMIX_ERR_NOT_SUPPORTED;
  done(PMIX_SUCCESS, nullptr, 0, context, nullptr, nullptr);
  return PMIX_SUCCESS;
}

}  // namespace

pmix_server_module_t* upcalls_for(Library& library) {
  // Padded, because a newer libpmix copies a longer table.
  static struct {
    pmix_server_module_t known;
    void* later[32];
  } table{};
  served_library = &library;
  table.known.client_connected = on_connected;
  table.known.client_finalized = on_finalized;
  table.known.abort = on_abort;
  table.known.fence_nb = on_fence;
  table.known.direct_modex = on_direct_modex;
  table.known.job_control = on_job_control;
  add_dynamic_upcalls(library, table.known);
  add_log_upcall(library, table.known);
  add_query_upcall(library, table.known);
  return &table.known;
}

}  // namespace rankrun::pmix
