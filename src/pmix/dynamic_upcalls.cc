// Each of these runs on libpmix's thread, copies its arguments into a call, and answers from the loop.
#include "pmix/dynamic_upcalls.h"

#include <map>

#include "base/text.h"
#include "pmix/names.h"

namespace rankrun::pmix {
namespace {

using CallKind = plan::Call::Kind;

Library* calling_library = nullptr;  // libpmix gives its callbacks no context

std::vector<plan::NamedValue> names_of(char* const* keys) {
  std::vector<plan::NamedValue> names;
  for (std::string& key : strings_of(keys)) names.push_back({std::move(key)});
  return names;
}

bool is_plain_number(pmix_data_type_t type) {
  return type == PMIX_BOOL || type == PMIX_BYTE || (type >= PMIX_SIZE && type <= PMIX_DOUBLE);
}

std::optional<plan::NamedValue> stored(const pmix_info_t& info, const pmix_proc_t& publisher) {
  plan::NamedValue named{
      info.key, {}, info.value.type, {job_in(publisher.nspace), IdSet::of(publisher.rank)}};
  const auto& data = info.value.data;
  if (named.pmix_type == PMIX_STRING && data.string != nullptr) {
    named.pmix_type = 0;
    named.value = data.string;
  } else if (named.pmix_type == PMIX_BYTE_OBJECT) {
    named.value = std::string_view(data.bo.bytes, data.bo.size);
  } else if (is_plain_number(named.pmix_type)) {
    named.value.assign(reinterpret_cast<const char*>(&data.uint64), sizeof data.uint64);
  } else {
    return std::nullopt;
  }
  return named;
}

// It points into `named`.
pmix_pdata_t restored(plan::NamedValue& named) {
  pmix_pdata_t found{make_proc(namespace_of(named.publisher.job), named.publisher.ranks.first())};
  named.name.copy(found.key, PMIX_MAX_KEYLEN);
  found.value.type = named.pmix_type == 0 ? PMIX_STRING : named.pmix_type;
  if (named.pmix_type == 0) {
    found.value.data.string = named.value.data();
  } else if (named.pmix_type == PMIX_BYTE_OBJECT) {
    found.value.data.bo = {named.value.data(), named.value.size()};
  } else {
    named.value.copy(reinterpret_cast<char*>(&found.value.data.uint64), sizeof(uint64_t));
  }
  return found;
}

plan::OnReturn with_status(pmix_op_cbfunc_t done, void* context, pmix_status_t on_failure) {
  return [=](const plan::Return& result) {
    if (done != nullptr) done(status_of(result, on_failure), context);
  };
}

pmix_status_t on_publish(const pmix_proc_t* proc, const pmix_info_t* infos, size_t count,
                         pmix_op_cbfunc_t done, void* context) {
  plan::Call call{.kind = CallKind::kPublish, .rank = proc->rank};
  const pmix_value_t* persistence = value_in({infos, count}, PMIX_PERSISTENCE);
  call.read_once = persistence != nullptr && persistence->data.persist == PMIX_PERSIST_FIRST_READ;
  for (const pmix_info_t& info : Infos(infos, count)) {
    if (std::string_view(info.key).starts_with("pmix.")) continue;  // a directive
    auto value = stored(info, *proc);
    if (!value) return PMIX_ERR_NOT_SUPPORTED;
    call.values.push_back(std::move(*value));
  }
  calling_library->post_call(job_in(proc->nspace), std::move(call),
                             with_status(done, context, PMIX_ERR_DUPLICATE_KEY));
  return PMIX_SUCCESS;
}

pmix_status_t on_lookup(const pmix_proc_t* proc, char** keys, const pmix_info_t* infos, size_t count,
                        pmix_lookup_cbfunc_t done, void* context) {
  const pmix_value_t* wait = value_in({infos, count}, PMIX_WAIT);

  plan::Call call{.kind = CallKind::kLookup,
                  .rank = proc->rank,
                  .values = names_of(keys),
                  .waits = wait != nullptr && (wait->type != PMIX_BOOL || wait->data.flag)};
  if (call.waits) call.patience = timeout_in({infos, count});
  calling_library->post_call(job_in(proc->nspace), std::move(call), [=](plan::Return result) {
    std::vector<pmix_pdata_t> found;
    found.reserve(result.values.size());
    for (plan::NamedValue& value : result.values) found.push_back(restored(value));
    done(status_of(result, PMIX_ERR_NOT_FOUND), found.data(), found.size(), context);
  });
  return PMIX_SUCCESS;
}

pmix_status_t on_unpublish(const pmix_proc_t* proc, char** keys, const pmix_info_t*, size_t,
                           pmix_op_cbfunc_t done, void* context) {
  calling_library->post_call(job_in(proc->nspace),
                             {.kind = CallKind::kUnpublish, .rank = proc->rank, .values = names_of(keys)},
                             with_status(done, context, PMIX_ERR_NOT_FOUND));
  return PMIX_SUCCESS;
}

plan::SpawnedProgram program_of(const pmix_app_t& app, Infos job_infos) {
  const auto setting = [&](std::string_view key) {
    const std::string own = text_in({app.info, app.ninfo}, key);
    return own.empty() ? text_in(job_infos, key) : own;
  };
  plan::SpawnedProgram spawned{
      {strings_of(app.argv), setting(PMIX_WDIR), {}, static_cast<uint32_t>(std::max(app.maxprocs, 0))},
      setting(PMIX_HOST)};
  spawned.host_file = setting(PMIX_HOSTFILE);
  spawned.added_hosts = setting(PMIX_ADD_HOST);
  spawned.added_host_file = setting(PMIX_ADD_HOSTFILE);
  plan::Program& program = spawned.program;
  if (program.arguments.empty()) program.arguments.emplace_back();
  if (app.cmd != nullptr) program.arguments[0] = app.cmd;
  if (program.directory.empty() && app.cwd != nullptr) program.directory = app.cwd;
  for (const std::string& entry : strings_of(app.env)) {
    const std::string name(Environment::name_of(entry));
    if (name.size() < entry.size()) program.edits.push_back({name, entry.substr(name.size() + 1)});
  }
  return spawned;
}

pmix_status_t on_spawn(const pmix_proc_t* proc, const pmix_info_t* infos, size_t count,
                       const pmix_app_t* apps, size_t app_count, pmix_spawn_cbfunc_t done, void* context) {
  plan::Call call{.kind = CallKind::kSpawn, .rank = proc->rank};
  for (const pmix_app_t& app : std::span(apps, app_count))
    call.programs.push_back(program_of(app, {infos, count}));
  calling_library->post_call(job_in(proc->nspace), std::move(call), [=](const plan::Return& result) {
    const std::string children = namespace_of(result.job);
    const auto answer = [=](pmix_status_t status) { done(status, make_proc(children, 0).nspace, context); };
    if (result.failure) {
      answer(PMIX_ERR_JOB_FAILED_TO_LAUNCH);
    } else {
      // With the answer, libpmix gives the parent whatever it then knows of the children.
      calling_library->post_once_known(children, [answer] { answer(PMIX_SUCCESS); });
    }
  });
  return PMIX_SUCCESS;
}

pmix_status_t on_connect(const pmix_proc_t* procs, size_t count, const pmix_info_t* infos, size_t info_count,
                         pmix_op_cbfunc_t done, void* context) {
  calling_library->post_call("",
                             {.kind = CallKind::kCollective,
                              .members = members_of({procs, count}),
                              .label = "connect",
                              .patience = timeout_in({infos, info_count})},
                             with_status(done, context, PMIX_ERR_UNREACH));
  return PMIX_SUCCESS;
}

pmix_status_t on_disconnect(const pmix_proc_t* procs, size_t count, const pmix_info_t*, size_t,
                            pmix_op_cbfunc_t done, void* context) {
  // From a job that has ended, it has been done.
  calling_library->post_call(
      "", {.kind = CallKind::kCollective, .members = members_of({procs, count}), .label = "disconnect"},
      with_status(done, context, PMIX_SUCCESS));
  return PMIX_SUCCESS;
}

pmix_status_t on_group(pmix_group_operation_t operation, char* name, const pmix_proc_t* procs, size_t count,
                       const pmix_info_t* directives, size_t directive_count, pmix_info_cbfunc_t done,
                       void* context) {
  const bool constructs = operation == PMIX_GROUP_CONSTRUCT;
  // Promised a later answer to this, libpmix 5.0 asks a second time, and frees its record twice.
  if (!constructs && value_in({directives, directive_count}, PMIX_GROUP_LOCAL_ONLY) != nullptr)
    return PMIX_OPERATION_SUCCEEDED;
  if (!calling_library->serves_groups()) {
    calling_library->post(procs->nspace, [](Requests* job) {
      if (job != nullptr) job->lacks_groups();
    });
    return PMIX_SUCCESS;  // never answered: the job ends with the reason
  }
  const plan::Call call{.kind = CallKind::kCollective,
                        .members = members_of({procs, count}),
                        .label = format("{} {}", constructs ? "construct" : "destruct", name),
                        .patience = timeout_in({directives, directive_count})};
  calling_library->post_call(
      "", call, [=, members = std::vector(procs, procs + count)](const plan::Return& result) {
        InfoList infos;
        if (constructs && !result.failure) {
          infos.add(PMIX_GROUP_CONTEXT_ID, PMIX_SIZE).data.size = result.collective;
          infos.add_procs(PMIX_GROUP_MEMBERSHIP, members);
        }
        answer_with(std::move(infos), status_of(result, PMIX_ERR_UNREACH), done, context);
      });
  return PMIX_SUCCESS;
}

}  // namespace

std::vector<plan::Member> members_of(std::span<const pmix_proc_t> procs) {
  std::map<std::string, std::optional<IdSet>> ranks_by_job;  // none: all
  for (const pmix_proc_t& proc : procs) {
    auto& ranks = ranks_by_job.try_emplace(job_in(proc.nspace), IdSet()).first->second;
    if (proc.rank > PMIX_RANK_VALID) ranks.reset();
    if (ranks) ranks->add(proc.rank);
  }
  std::vector<plan::Member> members;
  members.reserve(ranks_by_job.size());
  for (const auto& [job, ranks] : ranks_by_job) members.push_back({job, ranks.value_or(IdSet())});
  return members;
}

std::optional<Duration> timeout_in(std::span<const pmix_info_t> infos) {
  const pmix_value_t* timeout = value_in(infos, PMIX_TIMEOUT);
  if (timeout == nullptr || timeout->data.integer <= 0) return std::nullopt;
  return std::chrono::seconds(timeout->data.integer);
}

pmix_status_t status_of(const plan::Return& result, pmix_status_t on_failure) {
  if (!result.failure) return PMIX_SUCCESS;
  return result.has_timed_out ? PMIX_ERR_TIMEOUT : on_failure;
}

std::vector<std::string> strings_of(char* const* list) {
  std::vector<std::string> strings;
  for (; list != nullptr && *list != nullptr; ++list) strings.emplace_back(*list);
  return strings;
}

void answer_with(InfoList infos, pmix_status_t status, pmix_info_cbfunc_t done, void* context) {
  auto* kept = new InfoList(std::move(infos));
  done(
      status, kept->data(), kept->size(), context, [](void* held) { delete static_cast<InfoList*>(held); },
      kept);
}

void add_dynamic_upcalls(Library& library, pmix_server_module_t& table) {
  calling_library = &library;
  table.publish = on_publish;
  table.lookup = on_lookup;
  table.unpublish = on_unpublish;
  table.spawn = on_spawn;
  table.connect = on_connect;
  table.disconnect = on_disconnect;
  table.group = on_group;
}

}  // namespace rankrun::pmix
