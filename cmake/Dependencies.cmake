find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
find_package(fmt REQUIRED)
find_package(tl-expected REQUIRED)
find_package(cereal REQUIRED)
find_package(nlohmann_json REQUIRED)

# rankrun_link_library(NAME MODULE ARCHIVE...): target dep::NAME, static where an archive exists.
function(rankrun_link_library name module)
  pkg_check_modules(${name} REQUIRED ${module})
  set(libraries ${${name}_LINK_LIBRARIES})
  if(RANKRUN_STATIC)
    find_library(${name}_ARCHIVE NAMES ${ARGN} HINTS ${${name}_LIBRARY_DIRS})
    if(${name}_ARCHIVE)
      set(libraries ${${name}_ARCHIVE})
    endif()
  endif()
  add_library(dep::${name} INTERFACE IMPORTED)
  target_include_directories(dep::${name} INTERFACE ${${name}_INCLUDE_DIRS})
  target_link_libraries(dep::${name} INTERFACE ${libraries} Threads::Threads ${CMAKE_DL_LIBS})
endfunction()

# rankrun_runtime_library(NAME MODULE): only the headers, for a library that is loaded on first use.
function(rankrun_runtime_library name module)
  pkg_check_modules(${name} REQUIRED ${module})
  set(directory ${${name}_LIBDIR})
  list(FILTER ${name}_INCLUDE_DIRS EXCLUDE REGEX "/include/pmix$") # listed by pmix.pc, but not installed
  string(TOUPPER ${name} upper)
  add_library(dep::${name} INTERFACE IMPORTED)
  target_include_directories(dep::${name} INTERFACE ${${name}_INCLUDE_DIRS})
  target_compile_definitions(dep::${name} INTERFACE RANKRUN_${upper}_LIBDIR="${directory}")
  target_link_libraries(dep::${name} INTERFACE ${CMAKE_DL_LIBS})
endfunction()

rankrun_link_library(uv libuv libuv_a.a libuv.a)
rankrun_link_library(sodium libsodium libsodium.a)
rankrun_runtime_library(hwloc hwloc>=2)
rankrun_runtime_library(pmix pmix>=4)
pkg_search_module(lua_module REQUIRED lua5.4 lua-5.4 lua54 lua>=5.4)
rankrun_runtime_library(lua ${lua_module_MODULE_NAME})

# rankrun_header_library(NAME HEADER): target dep::NAME, if the header is installed.
function(rankrun_header_library name header)
  find_path(${name}_INCLUDE_DIR ${header} ${ARGN})
  if(${name}_INCLUDE_DIR)
    add_library(dep::${name} INTERFACE IMPORTED)
    target_include_directories(dep::${name} INTERFACE ${${name}_INCLUDE_DIR})
  endif()
endfunction()

rankrun_header_library(toml toml++/toml.h REQUIRED)
rankrun_header_library(spank slurm/spank.h) # without it, the Slurm plugin is not built
