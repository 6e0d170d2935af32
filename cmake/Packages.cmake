# What is installed beside the programs, and the packages that cpack makes of it all (docs/install.md).
install(FILES README.md CHANGELOG.md CONTRIBUTING.md TYPE DOC)
install(DIRECTORY docs TYPE DOC)
install(DIRECTORY examples DESTINATION ${CMAKE_INSTALL_DATADIR}/rankrun USE_SOURCE_PERMISSIONS)

# Each module file finds the rest from its own place, so an installed tree can be moved.
foreach(module rankrun rankrun-compat)
  set(module_folder ${CMAKE_INSTALL_FULL_DATADIR}/modulefiles/${module})
  foreach(part BINDIR DATADIR LIBEXECDIR MANDIR)
    file(RELATIVE_PATH TO_${part} ${module_folder} ${CMAKE_INSTALL_FULL_${part}})
  endforeach()
  configure_file(packaging/modules/${module}.in to-install/${module}.module @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/to-install/${module}.module
    DESTINATION ${CMAKE_INSTALL_DATADIR}/modulefiles/${module} RENAME ${PROJECT_VERSION})
endforeach()

set(CPACK_GENERATOR TGZ)
if(EXISTS /etc/debian_version)
  list(APPEND CPACK_GENERATOR DEB)
endif()
set(CPACK_PACKAGE_CONTACT "Local build <root@localhost>" CACHE STRING "Who answers for the packages")
set(CPACK_PACKAGE_FILE_NAME rankrun-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_RANKRUN_STRIP ${CMAKE_STRIP}) # StagePackage.cmake strips
set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_PROJECT_CONFIG_FILE ${PROJECT_SOURCE_DIR}/cmake/PackageKind.cmake)
set(CPACK_PRE_BUILD_SCRIPTS ${PROJECT_SOURCE_DIR}/cmake/StagePackage.cmake)
set(CPACK_SOURCE_GENERATOR "")

# "Unspecified" is CMake's name for all that is not the plugin.
set(CPACK_ARCHIVE_COMPONENT_INSTALL ON)
set(CPACK_ARCHIVE_UNSPECIFIED_FILE_NAME ${CPACK_PACKAGE_FILE_NAME})
set(CPACK_ARCHIVE_SPANK_FILE_NAME rankrun-spank-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})

set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION admin)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)

# dpkg-shlibdeps cannot see the libraries that are loaded on first use.
set(CPACK_DEBIAN_UNSPECIFIED_PACKAGE_NAME rankrun)
set(CPACK_DEBIAN_UNSPECIFIED_PACKAGE_DEPENDS libhwloc15)
set(CPACK_DEBIAN_UNSPECIFIED_PACKAGE_RECOMMENDS "libpmix2 (>= 4), liblua5.4-0, libdw1, libgcrypt20, openssh-client")
set(CPACK_DEBIAN_UNSPECIFIED_DESCRIPTION
  "rankrun starts MPI, OpenSHMEM and plain programs on one machine, over ssh, or
inside a scheduler's allocation. rankctl looks at running jobs.

Open MPI programs need libpmix2, policies with Lua need liblua5.4-0, and
stack traces need libdw1.")

if(TARGET spank_rankrun)
  # Slurm's plugin interface holds only within a major release, such as 22.05.
  file(STRINGS ${spank_INCLUDE_DIR}/slurm/slurm_version.h slurm_version REGEX "^#define SLURM_VERSION_NUMBER ")
  string(REGEX MATCH "0x[0-9a-fA-F]+" slurm_version "${slurm_version}")
  math(EXPR year "${slurm_version} >> 16")
  math(EXPR month "(${slurm_version} >> 8) & 255")
  math(EXPR next_month "${month} + 1")
  set(CPACK_DEBIAN_SPANK_PACKAGE_BREAKS
    "slurm-wlm-basic-plugins (<< ${year}.${month}), slurm-wlm-basic-plugins (>= ${year}.${next_month})")
  set(CPACK_DEBIAN_SPANK_PACKAGE_NAME rankrun-spank)
  set(CPACK_DEBIAN_SPANK_PACKAGE_DEPENDS liblua5.4-0) # without it, one Lua rule would fail every step
  set(CPACK_DEBIAN_SPANK_PACKAGE_ENHANCES slurmd)
  set(CPACK_DEBIAN_SPANK_PACKAGE_SUGGESTS rankrun)
  set(CPACK_DEBIAN_SPANK_DESCRIPTION
    "This Slurm plugin applies rankrun's site policy to the steps that srun starts.
It does nothing until plugstack.conf names it.")
  install(FILES docs/policy-slurm.md DESTINATION ${CMAKE_INSTALL_DOCDIR}-spank COMPONENT spank)
endif()

include(CPack)
