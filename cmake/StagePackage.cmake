# cpack runs this on the files that it is about to pack.
set(stage ${CPACK_TEMPORARY_INSTALL_DIRECTORY})

if(CPACK_GENERATOR STREQUAL "DEB")
  set(share ${stage}/Unspecified/usr/share)
  file(REMOVE_RECURSE ${share}/modulefiles/rankrun) # it would only put /usr/bin first on PATH
  if(EXISTS ${share}/zsh/site-functions) # Debian's zsh reads that folder only under /usr/local
    file(RENAME ${share}/zsh/site-functions ${share}/zsh/vendor-completions)
  endif()
  file(GLOB pages ${share}/man/*/*)
  foreach(page IN LISTS pages)
    execute_process(COMMAND gzip --best --no-name ${page} COMMAND_ERROR_IS_FATAL ANY)
  endforeach()
endif()

# A release build has debug information only for MPIR's table, which debuggers need.
file(GLOB_RECURSE programs ${stage}/*/rankrun ${stage}/*/rankctl ${stage}/*/spank_rankrun.so)
list(FILTER programs INCLUDE REGEX "/bin/rank[a-z]+$|[.]so$")
if(CPACK_RANKRUN_OLD_GLIBC_DIR AND NOT CPACK_GENERATOR STREQUAL "DEB") # see OldGlibc.cmake
  foreach(program IN LISTS programs)
    cmake_path(GET program FILENAME name)
    file(COPY_FILE ${CPACK_RANKRUN_OLD_GLIBC_DIR}/${name} ${program})
  endforeach()
endif()
if(programs)
  execute_process(COMMAND ${CPACK_RANKRUN_STRIP} --keep-section=.debug_* ${programs} COMMAND_ERROR_IS_FATAL ANY)
endif()

# The packager's umask must not decide who can use the package.
execute_process(COMMAND chmod -R u=rwX,go=rX ${stage} COMMAND_ERROR_IS_FATAL ANY)
