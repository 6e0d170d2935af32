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

# With input and output.
rankrun_folder(os rankrun::base dep::uv dep::hwloc)
rankrun_folder(starters rankrun::plan rankrun::os)
rankrun_folder(pmix rankrun::plan rankrun::os dep::pmix)
rankrun_folder(agent rankrun::job rankrun::pmi rankrun::pmix rankrun::starters)
rankrun_folder(frontend rankrun::agent rankrun::cli)
rankrun_folder(ctl rankrun::frontend)

# fmt's formatting code is compiled once, in base/format.cc; the rest sees only its light core header.
target_include_directories(rankrun_base SYSTEM PUBLIC
  $<TARGET_PROPERTY:fmt::fmt-header-only,INTERFACE_INCLUDE_DIRECTORIES>)
set_source_files_properties(base/format.cc base/json.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
target_compile_definitions(rankrun_base PRIVATE RANKRUN_VERSION="${PROJECT_VERSION}")

add_executable(rankrun apps/rankrun.cc)
target_link_libraries(rankrun PRIVATE rankrun::frontend)
# libpmix must call our accept(), which checks who is connecting: see pmix/door.h.
target_link_options(rankrun PRIVATE LINKER:--export-dynamic-symbol=accept)
add_executable(rankctl apps/rankctl.cc)
target_link_libraries(rankctl PRIVATE rankrun::ctl)
install(TARGETS rankrun rankctl)

include(../cmake/Dialects.cmake)
