# Settings that Spillway's own targets share.

# Of the shared libraries. Raise it when a program that was linked to the last release would have to be linked again:
# when an exported name goes, or a public struct or a function's arguments change.
set(SPILLWAY_SOVERSION 3)

function(spillway_set_warnings target)
    target_compile_options(${target} PRIVATE
                           -Wall -Wextra -Wpedantic -Wshadow -Wconversion -Wsign-conversion -Wold-style-cast
                           -Wnon-virtual-dtor -Wimplicit-fallthrough -Wformat=2
                           $<$<BOOL:${SPILLWAY_WARNINGS_AS_ERRORS}>:-Werror>)
endfunction()

function(spillway_hide_symbols target)
    set_target_properties(${target} PROPERTIES CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
    target_compile_options(${target} PRIVATE -fno-semantic-interposition)
endfunction()

# For sources that more than one library or program is made of.
function(spillway_set_up_objects target)
    target_include_directories(${target} PRIVATE "${PROJECT_SOURCE_DIR}/src" "${PROJECT_SOURCE_DIR}/include")
    target_link_libraries(${target} PRIVATE Halide::Runtime)
    spillway_set_warnings(${target})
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
    if (type STREQUAL SHARED)
        set(exports "${PROJECT_SOURCE_DIR}/cmake/exports.map")
        spillway_hide_symbols(${target})
        target_link_options(${target} PRIVATE "LINKER:--version-script,${exports}")
        set_target_properties(${target} PROPERTIES SOVERSION ${SPILLWAY_SOVERSION} INSTALL_RPATH "$ORIGIN"
                              LINK_DEPENDS "${exports}")
    endif ()
endfunction()

# A file spends most of its time on the headers that its neighbours include too.
function(spillway_compile_in_batches size)
    set_target_properties(${ARGN} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE ${size})
endfunction()

# For code that includes Halide.h. Parsing it dominates the build, and such code only builds IR.
function(spillway_speed_up_build target)
    target_precompile_headers(${target} PRIVATE <Halide.h> ${ARGN})
    target_compile_options(${target} PRIVATE $<$<CONFIG:Release>:-O1>)
endfunction()
