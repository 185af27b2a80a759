# libramet, shared and static, with its header, pkg-config file and CMake package.
add_library(ramet_shared SHARED $<TARGET_OBJECTS:ramet_objects>)
target_include_directories(ramet_shared INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                                                  $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_link_libraries(ramet_shared PRIVATE ramet_dependencies)
# Worker threads outlive every handle, so their code must never be unloaded.
target_link_options(ramet_shared PRIVATE LINKER:-z,nodelete)
set_target_properties(ramet_shared PROPERTIES OUTPUT_NAME ramet EXPORT_NAME ramet
                                              VERSION ${PROJECT_VERSION} SOVERSION 0)

# Visibility alone hides nothing in an archive, so the objects are first joined into one.
set(archive ${PROJECT_BINARY_DIR}/libramet.a)
add_custom_command(
  OUTPUT ${archive}
  COMMAND ${CMAKE_LINKER} -r --whole-archive $<TARGET_FILE:ramet_internal> -o ramet.o
  COMMAND ${CMAKE_OBJCOPY} --localize-hidden ramet.o
  COMMAND ${CMAKE_AR} rcs ${archive} ramet.o
  DEPENDS ramet_internal
  VERBATIM)
add_custom_target(ramet_static ALL DEPENDS ${archive})

include(CMakePackageConfigHelpers)
set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/ramet)
list(JOIN RAMET_PACKAGES " " RAMET_REQUIRES)
file(RELATIVE_PATH RAMET_PC_TO_PREFIX ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_PREFIX})
configure_file(cmake/ramet.pc.in ramet.pc @ONLY)
configure_package_config_file(cmake/rametConfig.cmake.in rametConfig.cmake
                              INSTALL_DESTINATION ${package_dir} PATH_VARS CMAKE_INSTALL_LIBDIR
                              CMAKE_INSTALL_INCLUDEDIR)
write_basic_package_version_file(rametConfigVersion.cmake COMPATIBILITY AnyNewerVersion)

install(TARGETS ramet_shared EXPORT rametTargets)
install(EXPORT rametTargets NAMESPACE ramet:: DESTINATION ${package_dir})
install(FILES ${archive} TYPE LIB)
install(FILES include/ramet.h TYPE INCLUDE)
install(FILES ${PROJECT_BINARY_DIR}/ramet.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
install(FILES ${PROJECT_BINARY_DIR}/rametConfig.cmake ${PROJECT_BINARY_DIR}/rametConfigVersion.cmake
        DESTINATION ${package_dir})
