// The calls by which libpmix asks for something beyond a job: each becomes a plan::Call.
#pragma once

#include <span>

#include "pmix/library.h"

namespace rankrun::pmix {

// Adds spawn, names, connect and groups to what libpmix may call.
void add_dynamic_upcalls(Library& library, pmix_server_module_t& table);

// By job, in order.
std::vector<plan::Member> members_of(std::span<const pmix_proc_t> procs);

// A request's PMIX_TIMEOUT, if it has one.
std::optional<Duration> timeout_in(std::span<const pmix_info_t> infos);

// What a client is told of a call. `on_failure` is for any failure but a timeout.
pmix_status_t status_of(const plan::Return& result, pmix_status_t on_failure);

// A copy of a list that ends with null. The list itself may be null.
std::vector<std::string> strings_of(char* const* list);

// Keeps `infos` until libpmix has read them.
void answer_with(InfoList infos, pmix_status_t status, pmix_info_cbfunc_t done, void* context);

}  // namespace rankrun::pmix
