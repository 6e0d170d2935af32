cmake_minimum_required(VERSION 3.22)
project(rankrun VERSION 0.2.0 DESCRIPTION "A parallel job launcher" LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)
if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()

option(BUILD_TESTING "Build the unit tests" ON)
option(CMAKE_UNITY_BUILD "Compile each folder as one unit, which is several times faster from scratch" ON)
option(RANKRUN_STATIC "Link libraries other than libc statically, which saves a millisecond a launch" ON)
option(RANKRUN_WERROR "Treat compiler warnings as errors" OFF)
option(RANKRUN_FUZZ "Build the fuzzer, as tools/fuzz does; needs clang" OFF)
set(RANKRUN_SPANK AUTO CACHE STRING "Build the Slurm plugin: ON, OFF, or AUTO if Slurm's headers are found")
set(RANKRUN_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")
set(RANKRUN_SANITIZE_EXCEPT "" CACHE STRING "Checks of those to leave out, such as null")

# The program that writes them must run here, and would only slow a build that is made for checking.
include(CMakeDependentOption)
cmake_dependent_option(RANKRUN_MANUAL "Write the man pages and the shells' completion" ON
  "NOT CMAKE_CROSSCOMPILING;NOT RANKRUN_SANITIZE" OFF)
cmake_dependent_option(RANKRUN_OLD_GLIBC "Link the tarballs' programs so that they run on glibc 2.28" ON
  "RANKRUN_STATIC;NOT RANKRUN_SANITIZE" OFF)

include(GNUInstallDirs)
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

include(cmake/CompilerOptions.cmake)
include(cmake/Dependencies.cmake)

add_subdirectory(src)
if(RANKRUN_OLD_GLIBC)
  include(cmake/OldGlibc.cmake)
endif()
include(cmake/Packages.cmake)
if(RANKRUN_FUZZ)
  add_subdirectory(tests/fuzz)
endif()

if(BUILD_TESTING)
  enable_testing()
  add_subdirectory(tests/unit)
  add_subdirectory(tests/launch_lines)
endif()
