include(CMakePackageConfigHelpers)

set(package_dir "${CMAKE_INSTALL_LIBDIR}/cmake/Spillway")

# Two sets, so that the package loads on a machine with no Halide.
install(TARGETS spillway_runtime spillway_runtimestatic EXPORT SpillwayTargets)
install(TARGETS spillway_schedule EXPORT SpillwayScheduleTargets)
if (SPILLWAY_SPARSE)
    install(TARGETS spillway_sparse spillway_files EXPORT SpillwayTargets)
    install(TARGETS spillway_sparsefuncs EXPORT SpillwayScheduleTargets)
    install(DIRECTORY include/spillway/sparse DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}/spillway")
endif ()
install(EXPORT SpillwayTargets NAMESPACE Spillway:: DESTINATION "${package_dir}")
install(EXPORT SpillwayScheduleTargets NAMESPACE Spillway:: DESTINATION "${package_dir}")
install(DIRECTORY include/ TYPE INCLUDE PATTERN sparse EXCLUDE)
install(FILES LICENSE TYPE DOC)

if (TARGET spillway)
    set_target_properties(spillway PROPERTIES
                          INSTALL_RPATH "$ORIGIN/../${CMAKE_INSTALL_LIBDIR};$<TARGET_FILE_DIR:Halide::Halide>")
    install(TARGETS spillway)
endif ()

configure_package_config_file(cmake/SpillwayConfig.cmake.in SpillwayConfig.cmake INSTALL_DESTINATION "${package_dir}")
write_basic_package_version_file(SpillwayConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES "${PROJECT_BINARY_DIR}/SpillwayConfig.cmake" "${PROJECT_BINARY_DIR}/SpillwayConfigVersion.cmake"
        DESTINATION "${package_dir}")
