// libpmix before 5.0.2 keeps its record of each client for ever, and with it the job's packed description.
// No public call frees them, so this does what later versions do. It uses the library's internal headers,
// which only C can read, and so works only with the very version that rankrun was built against.
#pragma once

#ifdef __cplusplus
extern "C" {
#endif

// On libpmix's own thread, once the namespace is deregistered. Clients that are still connected are freed by
// a later call. With any other library it does nothing.
void rankrun_free_client_records(const char* library_version, const char* name_space);

#ifdef __cplusplus
}
#endif
