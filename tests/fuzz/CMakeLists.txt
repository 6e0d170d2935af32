set(folders base plan cli pmi wire os policy starters)
list(TRANSFORM folders PREPEND rankrun_)
foreach(folder IN LISTS folders)
  target_compile_options(${folder} PRIVATE -fsanitize=fuzzer-no-link)
endforeach()

# These are compiled again, since they need little else of their folders.
set(others pmix/fence_detector.cc job/agent_offer.cc job/exit_rule.cc job/join_roll.cc
  sweep/job_list.cc sweep/result_line.cc)
list(TRANSFORM others PREPEND ${PROJECT_SOURCE_DIR}/src/)
file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_executable(fuzz ${sources} ${others})
target_compile_options(fuzz PRIVATE -fsanitize=fuzzer-no-link)
target_link_options(fuzz PRIVATE -fsanitize=fuzzer)
target_link_libraries(fuzz PRIVATE ${folders})
