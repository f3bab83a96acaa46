include(CMakePackageConfigHelpers)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/gridwarp)
install(TARGETS gridwarp EXPORT gridwarp-targets)
install(DIRECTORY include/gridwarp TYPE INCLUDE)
install(EXPORT gridwarp-targets NAMESPACE gridwarp:: DESTINATION ${package_dir})

configure_package_config_file(cmake/gridwarp-config.cmake.in gridwarp-config.cmake
  INSTALL_DESTINATION ${package_dir})
write_basic_package_version_file(gridwarp-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES
  ${PROJECT_BINARY_DIR}/gridwarp-config.cmake ${PROJECT_BINARY_DIR}/gridwarp-config-version.cmake
  DESTINATION ${package_dir})
