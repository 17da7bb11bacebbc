# Settings that Spillway's own targets share.

function(spillway_set_warnings target)
    target_compile_options(${target} PRIVATE
                           -Wall -Wextra -Wpedantic -Wshadow -Wconversion -Wsign-conversion -Wold-style-cast
                           -Wnon-virtual-dtor -Wimplicit-fallthrough -Wformat=2
                           $<$<BOOL:${SPILLWAY_WARNINGS_AS_ERRORS}>:-Werror>)
endfunction()

# Declares Spillway::<name>, with the public headers, and with the private ones for its own sources.
function(spillway_add_library name type)
    string(TOLOWER "spillway_${name}" target)
    add_library(${target} ${type} ${ARGN})
    add_library(Spillway::${name} ALIAS ${target})
    set_target_properties(${target} PROPERTIES EXPORT_NAME ${name})
    target_compile_features(${target} PUBLIC cxx_std_17)
    target_include_directories(${target}
                               PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                               $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>
                               PRIVATE ${PROJECT_SOURCE_DIR}/src)
    spillway_set_warnings(${target})
endfunction()

# For code that includes Halide.h. Parsing it dominates the build, and such code only builds IR.
function(spillway_speed_up_build target)
    target_precompile_headers(${target} PRIVATE <Halide.h> ${ARGN})
    target_compile_options(${target} PRIVATE $<$<CONFIG:Release>:-O1>)
endfunction()
