find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)

add_subdirectory(../simulation simulation)

# rankrun_test(NAME FOLDER...): one program from the sources in these folders.
function(rankrun_test name)
  list(TRANSFORM ARGN APPEND /*.cc OUTPUT_VARIABLE patterns)
  file(GLOB sources CONFIGURE_DEPENDS ${patterns})
  if(NOT sources)
    return()
  endif()
  add_executable(${name}_test ${sources})
  target_link_libraries(${name}_test PRIVATE GTest::gmock GTest::gtest_main rapidcheck)
  target_include_directories(${name}_test PRIVATE ${CMAKE_CURRENT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/tests)
  target_compile_definitions(${name}_test PRIVATE RANKRUN_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
  # Optimising GoogleTest's macros takes far longer than running them.
  target_compile_options(${name}_test PRIVATE -O0)
  set_target_properties(${name}_test PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  add_test(NAME ${name} COMMAND ${name}_test --gtest_brief=1)
  set_tests_properties(${name} PROPERTIES ENVIRONMENT "RC_PARAMS=seed=1")
endfunction()

# Most of a program's compile time goes to GoogleTest's headers, so the small folders share one.
set(small_folders base os plan pmi wire)
rankrun_test(core ${small_folders})
target_link_libraries(core_test PRIVATE rankrun::os rankrun::pmi rankrun::wire)

rankrun_test(job job)
target_link_libraries(job_test PRIVATE simulation)

# One program for each other folder here.
file(GLOB folders CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *)
list(REMOVE_ITEM folders job ${small_folders})
foreach(folder IN LISTS folders)
  rankrun_test(${folder} ${folder})
  if(TARGET ${folder}_test)
    target_link_libraries(${folder}_test PRIVATE rankrun::ctl)
  endif()
endforeach()
