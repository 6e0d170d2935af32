#include "pmix/client_records.h"

#include <pmix_version.h>

#if defined(RANKRUN_HAS_PMIX_INTERNALS) && PMIX_NUMERIC_VERSION < 0x00050002

#include <src/include/pmix_config.h>
// The configuration comes first.
#include <dlfcn.h>
#include <src/server/pmix_server_ops.h>
#include <string.h>

enum { kJobHasEnded = -2 };  // in place of a client's index

void rankrun_free_client_records(const char* library_version, const char* name_space) {
  static const char kOwnVersion[] = "OpenPMIx " PMIX_VERSION " ";
  if (strncmp(library_version, kOwnVersion, strlen(kOwnVersion)) != 0) return;
  pmix_server_globals_t* server = dlsym(RTLD_DEFAULT, "pmix_server_globals");
  const pmix_class_t* record_class = dlsym(RTLD_DEFAULT, "pmix_peer_t_class");
  __typeof__(pmix_pointer_array_set_item)* set_item = dlsym(RTLD_DEFAULT, "pmix_pointer_array_set_item");
  if (server == NULL || record_class == NULL || set_item == NULL) return;
  // The same version has other layouts if it was configured for debugging.
  if (record_class->cls_sizeof != sizeof(pmix_peer_t)) return;

  for (int index = 0; index < server->clients.size; index++) {
    pmix_peer_t* record = server->clients.addr[index];
    if (record == NULL || record->info == NULL) continue;
    if (strcmp(record->nptr->nspace, name_space) == 0) record->info->peerid = kJobHasEnded;
    // libpmix holds no reference while it deals with a connection's end, so one that is open is left for
    // later.
    if (record->info->peerid != kJobHasEnded || record->sd >= 0) continue;
    set_item(&server->clients, index, NULL);
    PMIX_RELEASE(record);
  }
}

#else

void rankrun_free_client_records(const char* library_version, const char* name_space) {
  (void)library_version;
  (void)name_space;
}

#endif
