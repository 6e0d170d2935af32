# rankrun_folder(NAME DEPENDENCY...): one library for each folder, depending only on those above it.
function(rankrun_folder name)
  file(GLOB sources CONFIGURE_DEPENDS ${name}/*.cc)
  add_library(rankrun_${name} STATIC ${sources})
  add_library(rankrun::${name} ALIAS rankrun_${name})
  target_include_directories(rankrun_${name} PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
  target_link_libraries(rankrun_${name} PUBLIC ${ARGN})
endfunction()

# Pure logic: no system calls, no clock.
rankrun_folder(base tl::expected nlohmann_json::nlohmann_json)
rankrun_folder(plan rankrun::base)
rankrun_folder(cli rankrun::plan)
rankrun_folder(pmi rankrun::plan)
rankrun_folder(wire rankrun::plan cereal::cereal dep::sodium)
rankrun_folder(job rankrun::wire)
rankrun_folder(views rankrun::job)

# With input and output.
rankrun_folder(os rankrun::base dep::uv dep::hwloc dep::dw)
rankrun_folder(policy rankrun::plan rankrun::os dep::lua dep::toml)
rankrun_folder(starters rankrun::plan rankrun::os)
rankrun_folder(pmix rankrun::job rankrun::os dep::pmix)
rankrun_folder(links rankrun::job rankrun::starters dep::gcrypt)
rankrun_folder(ranks rankrun::job rankrun::pmi rankrun::pmix rankrun::policy)
rankrun_folder(inspect rankrun::ranks)
rankrun_folder(agent rankrun::links rankrun::inspect rankrun::views)
rankrun_folder(frontend rankrun::agent rankrun::cli)
rankrun_folder(step rankrun::frontend)
rankrun_folder(pool rankrun::frontend)
rankrun_folder(sweep rankrun::pool)
rankrun_folder(ctl rankrun::sweep)

# These run once in a launch, or wait for system calls. Their size costs more, in memory and page faults.
# On x86, GCC would then copy memory with "rep movsb", which is several times slower than memcpy. Output would pass
# through that code, since the linker keeps one copy of std::string's.
include(CheckCXXCompilerFlag)
check_cxx_compiler_flag(-mstringop-strategy=libcall HAS_STRINGOP_STRATEGY)
set(small_code -Os $<$<BOOL:${HAS_STRINGOP_STRATEGY}>:-mstringop-strategy=libcall>)
foreach(name cli policy starters pmix links ranks inspect agent frontend step pool sweep ctl)
  target_compile_options(rankrun_${name} PRIVATE "$<$<CONFIG:Release>:${small_code}>")
endforeach()

# Runs only during the build.
rankrun_folder(manual rankrun::ctl)
set_target_properties(rankrun_manual PROPERTIES EXCLUDE_FROM_ALL ON)

# fmt's formatting code is compiled once, in base/format.cc; the rest sees only its light core header.
target_include_directories(rankrun_base SYSTEM PUBLIC
  $<TARGET_PROPERTY:fmt::fmt-header-only,INTERFACE_INCLUDE_DIRECTORIES>)
set_source_files_properties(base/format.cc base/json.cc policy/toml_tree.cc
  PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
target_compile_definitions(rankrun_base PRIVATE RANKRUN_VERSION="${PROJECT_VERSION}")

# Messages have no schema, so two programs may talk only if they were built from the same structures.
file(GLOB headers CONFIGURE_DEPENDS base/*.h plan/*.h wire/*.h)
foreach(header IN LISTS headers)
  file(READ ${header} text)
  if(text MATCHES "void serialize")
    string(APPEND structures "${text}")
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${header})
  endif()
endforeach()
string(SHA256 structures_hash "${structures}")
string(SUBSTRING ${structures_hash} 0 8 structures_hash)
set_source_files_properties(wire/protocol_version.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON
  COMPILE_DEFINITIONS RANKRUN_PROTOCOL_VERSION="${PROJECT_VERSION}+${structures_hash}")

# In every program that can serve PMIx, libpmix must call our accept(), which checks who is connecting.
target_link_options(rankrun_pmix INTERFACE LINKER:--export-dynamic-symbol=accept)

# Debuggers look these up by name, even in a stripped program, and need the type of one.
set_source_files_properties(frontend/mpir_symbols.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON COMPILE_OPTIONS "-g;-O0")
target_link_options(rankrun_frontend INTERFACE LINKER:--export-dynamic-symbol=MPIR_*)

add_executable(rankrun apps/rankrun.cc)
target_link_libraries(rankrun PRIVATE rankrun::pool rankrun::step)
add_executable(rankctl apps/rankctl.cc)
target_link_libraries(rankctl PRIVATE rankrun::ctl)
install(TARGETS rankrun rankctl)

if(TARGET dep::spank)
  # It has its own copy of the few files of os that it needs, so that the event loop stays out of slurmstepd.
  add_library(spank_rankrun MODULE apps/spank_rankrun.cc $<TARGET_OBJECTS:rankrun_policy> starters/counts.cc
    os/clock.cc os/fd.cc os/files.cc os/host.cc os/limits.cc os/own_variables.cc os/shared_library.cc os/users.cc)
  target_link_libraries(spank_rankrun PRIVATE rankrun::plan dep::spank ${CMAKE_DL_LIBS})
  # Its C++ runtime must not mix with that of another plugin.
  target_link_options(spank_rankrun PRIVATE LINKER:--exclude-libs,ALL LINKER:-Bsymbolic)
  set_target_properties(spank_rankrun PROPERTIES PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
  install(TARGETS spank_rankrun LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR}/rankrun COMPONENT spank)
endif()

if(CMAKE_BUILD_TYPE STREQUAL "Release")
  include(../cmake/FunctionOrder.cmake)
endif()
include(../cmake/Dialects.cmake)
if(RANKRUN_MANUAL)
  include(../cmake/Manual.cmake)
endif()
