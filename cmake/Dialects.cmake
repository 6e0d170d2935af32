# The other launchers' names, as links to rankrun. They are relative, so an installed tree can be moved.
set(compat_names mpirun oshrun mpiexec mpiexec.hydra srun sbatch)

# rankrun_compat_links(FOLDER TARGET): makes FOLDER, with a link of each name to TARGET.
function(rankrun_compat_links folder target)
  file(MAKE_DIRECTORY ${folder})
  foreach(name IN LISTS compat_names)
    file(CREATE_LINK ${target} ${folder}/${name} SYMBOLIC)
  endforeach()
endfunction()

rankrun_compat_links(${PROJECT_BINARY_DIR}/libexec/rankrun/compat ../../../bin/rankrun)

file(RELATIVE_PATH installed_rankrun
  ${CMAKE_INSTALL_FULL_LIBEXECDIR}/rankrun/compat ${CMAKE_INSTALL_FULL_BINDIR}/rankrun)
rankrun_compat_links(${CMAKE_CURRENT_BINARY_DIR}/to-install/compat ${installed_rankrun})
install(DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/to-install/compat DESTINATION ${CMAKE_INSTALL_LIBEXECDIR}/rankrun)
