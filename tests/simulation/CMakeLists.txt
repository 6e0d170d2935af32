add_library(simulation STATIC
  fake_agent.cc fake_launch.cc fake_ranks.cc fake_tree.cc heap_meter.cc oracle.cc run.cc scenarios.cc)
target_link_libraries(simulation PUBLIC rankrun::job)
target_include_directories(simulation PUBLIC ${PROJECT_SOURCE_DIR}/tests)
# Inlined into its callers, the replaced operator delete looks to GCC like a mismatched free().
set_source_files_properties(heap_meter.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
if(NOT CMAKE_BUILD_TYPE STREQUAL "Debug" AND NOT RANKRUN_SANITIZE)
  target_compile_options(simulation PRIVATE -O1)
endif()

add_executable(simulate simulate.cc)
target_link_libraries(simulate PRIVATE simulation)
