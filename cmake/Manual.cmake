# Man pages, completion and the options page: the templates of packaging/, filled in from the option tables.
add_executable(write_manual apps/write_manual.cc)
target_link_libraries(write_manual PRIVATE rankrun::manual)
set_target_properties(write_manual PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

# rankrun_manual_file(TEMPLATE FOLDER NAME): writes share/FOLDER/NAME in the build folder, and installs it.
function(rankrun_manual_file template folder name)
  set(source ${PROJECT_SOURCE_DIR}/packaging/${template})
  set(output ${PROJECT_BINARY_DIR}/share/${folder}/${name})
  add_custom_command(OUTPUT ${output} COMMAND write_manual ${source} ${output}
    DEPENDS write_manual ${source} VERBATIM)
  set(manual_files ${manual_files} ${output} PARENT_SCOPE)
  if(folder MATCHES "^man/(.*)")
    install(FILES ${output} DESTINATION ${CMAKE_INSTALL_MANDIR}/${CMAKE_MATCH_1})
  else()
    install(FILES ${output} DESTINATION ${CMAKE_INSTALL_DATADIR}/${folder})
  endif()
endfunction()

rankrun_manual_file(man/rankrun.1.in man/man1 rankrun.1)
rankrun_manual_file(man/rankctl.1.in man/man1 rankctl.1)
rankrun_manual_file(man/rankrun-policy.5.in man/man5 rankrun-policy.5)
# bash-completion looks for a file with the command's name.
rankrun_manual_file(completion/bash.in bash-completion/completions rankrun)
rankrun_manual_file(completion/bash.in bash-completion/completions rankctl)
rankrun_manual_file(completion/zsh.in zsh/site-functions _rankrun)

# docs/options.md is committed, so that it can be read without a build. A test compares it with this one.
set(options_template ${PROJECT_SOURCE_DIR}/packaging/options.md.in)
set(options_page ${PROJECT_BINARY_DIR}/options.md)
add_custom_command(OUTPUT ${options_page} COMMAND write_manual ${options_template} ${options_page}
  DEPENDS write_manual ${options_template} VERBATIM)
add_custom_target(manual ALL DEPENDS ${manual_files} ${options_page})
add_custom_target(update_options_page
  COMMAND ${CMAKE_COMMAND} -E copy ${options_page} ${PROJECT_SOURCE_DIR}/docs/options.md VERBATIM)
add_dependencies(update_options_page manual)
