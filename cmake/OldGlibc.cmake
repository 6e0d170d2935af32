# Links the programs a second time, from the same objects, so that they run on glibc 2.28 (RHEL 8). Only the
# tarballs get these: they load two more libraries, which costs a start 0.1 ms.
#
# glibc 2.34 moved libpthread and libdl into libc, and gave their functions new versions. Linking against
# stand-ins for the two libraries asks for the old versions, which every later glibc has too.
# src/apps/old_glibc.cc has the functions that 2.28 lacks. tests/e2e/test_old_glibc.py names any that is missed.
include(CheckCXXSourceCompiles)
check_cxx_source_compiles([[
  #include <features.h>
  #if !defined(__x86_64__) || !defined(__LP64__) || !__GLIBC_PREREQ(2, 34)
  #error
  #endif
  int main() {}]] CAN_LINK_FOR_OLD_GLIBC)
if(NOT CAN_LINK_FOR_OLD_GLIBC)
  return()
endif()

set(CPACK_RANKRUN_OLD_GLIBC_DIR ${PROJECT_BINARY_DIR}/old-glibc)
set(old_glibc_stand_ins ${PROJECT_BINARY_DIR}/old-glibc-stand-ins)

# rankrun_stand_in(NAME SOVERSION VERSION FUNCTION... [VERSION FUNCTION...]...): a library of empty functions.
function(rankrun_stand_in name soversion)
  foreach(word IN LISTS ARGN)
    if(word MATCHES "^GLIBC_")
      string(APPEND script "${closing}${word} {\n")
      set(closing "};\n")
    else()
      string(APPEND script "  ${word};\n")
      string(APPEND source "extern \"C\" void ${word}() {}\n")
    endif()
  endforeach()
  set(base ${old_glibc_stand_ins}/${name})
  file(CONFIGURE OUTPUT ${base}.map CONTENT "${script}${closing}")
  file(CONFIGURE OUTPUT ${base}.cc CONTENT "${source}")
  add_library(old_${name} SHARED ${base}.cc)
  target_compile_options(old_${name} PRIVATE -fno-builtin -w)
  target_link_options(old_${name} PRIVATE LINKER:--version-script=${base}.map)
  set_target_properties(old_${name} PROPERTIES OUTPUT_NAME ${name} SOVERSION ${soversion} UNITY_BUILD OFF
    LIBRARY_OUTPUT_DIRECTORY ${old_glibc_stand_ins} CXX_VISIBILITY_PRESET default EXPORT_COMPILE_COMMANDS OFF
    LINK_DEPENDS ${base}.map)
endfunction()

rankrun_stand_in(dl 2 GLIBC_2.2.5 dladdr dlclose dlerror dlopen dlsym dlvsym GLIBC_2.3.3 dlinfo)
rankrun_stand_in(pthread 0
  GLIBC_2.2.5
  __pthread_key_create pthread_attr_getstacksize pthread_attr_setstacksize pthread_barrier_destroy
  pthread_barrier_init pthread_barrier_wait pthread_cancel pthread_create pthread_detach pthread_getspecific
  pthread_join pthread_key_create pthread_key_delete pthread_kill pthread_mutex_trylock pthread_mutexattr_destroy
  pthread_mutexattr_init pthread_mutexattr_settype pthread_once pthread_rwlock_destroy pthread_rwlock_init
  pthread_rwlock_rdlock pthread_rwlock_tryrdlock pthread_rwlock_trywrlock pthread_rwlock_unlock
  pthread_rwlock_wrlock pthread_setspecific pthread_sigmask sem_destroy sem_init sem_post sem_trywait sem_wait
  GLIBC_2.3.3 pthread_condattr_setclock
  GLIBC_2.12 pthread_setname_np
  GLIBC_2.18 pthread_getattr_default_np pthread_setattr_default_np)

add_library(old_glibc OBJECT src/apps/old_glibc.cc)
add_library(old_glibc_start OBJECT src/apps/old_glibc_start.cc)
target_link_options(old_glibc_start INTERFACE LINKER:--wrap=__libc_start_main)
# Given as options, the stand-ins come before libc, and their folder stays out of the search path.
target_link_options(old_glibc INTERFACE
  "LINKER:--push-state,--no-as-needed,$<TARGET_FILE:old_pthread>,$<TARGET_FILE:old_dl>,--pop-state")

# rankrun_link_like(COPY ORIGINAL): COPY is linked from what ORIGINAL is, and gets its file name.
function(rankrun_link_like copy original)
  foreach(property LINK_LIBRARIES LINK_OPTIONS LINK_DEPENDS PREFIX)
    get_property(is_set TARGET ${original} PROPERTY ${property} SET)
    if(is_set)
      get_property(value TARGET ${original} PROPERTY ${property})
      set_property(TARGET ${copy} PROPERTY ${property} "${value}")
    endif()
  endforeach()
  target_link_libraries(${copy} PRIVATE old_glibc)
  add_dependencies(${copy} ${original} old_pthread old_dl)
  set_property(TARGET ${copy} APPEND PROPERTY LINK_DEPENDS $<TARGET_FILE:old_pthread> $<TARGET_FILE:old_dl>)
  set_target_properties(${copy} PROPERTIES OUTPUT_NAME ${original} LINKER_LANGUAGE CXX BUILD_WITH_INSTALL_RPATH ON
    RUNTIME_OUTPUT_DIRECTORY ${CPACK_RANKRUN_OLD_GLIBC_DIR} LIBRARY_OUTPUT_DIRECTORY ${CPACK_RANKRUN_OLD_GLIBC_DIR})
endfunction()

foreach(program rankrun rankctl)
  add_executable(old_glibc_${program} $<TARGET_OBJECTS:${program}>)
  rankrun_link_like(old_glibc_${program} ${program})
  target_link_libraries(old_glibc_${program} PRIVATE old_glibc_start)
endforeach()
if(TARGET spank_rankrun)
  add_library(old_glibc_spank MODULE $<TARGET_OBJECTS:spank_rankrun> $<TARGET_OBJECTS:rankrun_policy>)
  rankrun_link_like(old_glibc_spank spank_rankrun)
endif()
