# Designated initializers leave fields at their defaults on purpose.
add_compile_options(-Wall -Wextra -Wshadow -Wno-missing-field-initializers -ffunction-sections -fdata-sections)
add_link_options(LINKER:--gc-sections LINKER:--as-needed)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)

# -O3 makes the program larger and slower to build, and its time goes to system calls.
string(REPLACE "-O3" "-O2" CMAKE_CXX_FLAGS_RELEASE "${CMAKE_CXX_FLAGS_RELEASE}")

if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
  # GCC 12 reports overlapping copies inside std::string's own operator+ (GCC bug 105329).
  add_compile_options(-Wno-restrict)
endif()

if(RANKRUN_WERROR)
  add_compile_options(-Werror)
  if(CMAKE_CXX_COMPILER_ID STREQUAL "Clang")
    # clang 19 can report a deprecated call inside libstdc++ 12's own std::stable_sort.
    add_compile_options(-Wno-error=deprecated-declarations)
  endif()
endif()

if(RANKRUN_SANITIZE)
  add_compile_options(-fsanitize=${RANKRUN_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  if(RANKRUN_SANITIZE_EXCEPT)
    add_compile_options(-fno-sanitize=${RANKRUN_SANITIZE_EXCEPT})
  endif()
  add_link_options(-fsanitize=${RANKRUN_SANITIZE})
  add_compile_definitions(_GLIBCXX_ASSERTIONS)
elseif(RANKRUN_STATIC)
  add_link_options(-static-libstdc++ -static-libgcc)
endif()
