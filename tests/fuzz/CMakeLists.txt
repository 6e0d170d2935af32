set(folders base plan cli pmi wire os policy starters)
list(TRANSFORM folders PREPEND rankrun_)
foreach(folder IN LISTS folders)
  target_compile_options(${folder} PRIVATE -fsanitize=fuzzer-no-link)
endforeach()

# The detector is compiled again, since it needs nothing else of its folder.
file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_executable(fuzz ${sources} ${PROJECT_SOURCE_DIR}/src/pmix/fence_detector.cc)
target_compile_options(fuzz PRIVATE -fsanitize=fuzzer-no-link)
target_link_options(fuzz PRIVATE -fsanitize=fuzzer)
target_link_libraries(fuzz PRIVATE ${folders})
