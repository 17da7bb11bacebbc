# Finds Halide 21: at Halide_DIR or on the usual search path, else in the makers' wheel, which is
# installed into the build tree if no virtual environment has it.

include_guard(GLOBAL)

# The wheel also has a config under share/, but that one needs Python's headers.
function(spillway_find_wheel environment)
    file(GLOB configs "${environment}/lib/python3*/site-packages/halide/lib*/cmake/Halide/HalideConfig.cmake")
    if (configs AND NOT Halide_DIR)
        list(GET configs 0 config)
        cmake_path(GET config PARENT_PATH directory)
        set(Halide_DIR "${directory}" CACHE PATH "The directory of HalideConfig.cmake" FORCE)
    endif ()
endfunction()

function(spillway_install_wheel environment)
    message(STATUS "Spillway: installing the halide wheel into ${environment}")
    find_program(SPILLWAY_PYTHON NAMES python3 python)
    execute_process(COMMAND "${SPILLWAY_PYTHON}" -m venv "${environment}" RESULT_VARIABLE failed)
    if (NOT failed)
        execute_process(COMMAND "${environment}/bin/python" -m pip install --quiet --no-deps halide==21.0.0
                        RESULT_VARIABLE failed)
    endif ()
    if (failed)
        message(FATAL_ERROR "Spillway could not install Halide. Set Halide_DIR to your own Halide 21.")
    endif ()
endfunction()

if (NOT TARGET Halide::Halide)
    if (SKBUILD)
        # pip has put the wheel in an environment of its own.
        execute_process(COMMAND "${Python_EXECUTABLE}" -c "import halide; print(halide.install_dir(), end='')"
                        OUTPUT_VARIABLE package COMMAND_ERROR_IS_FATAL ANY)
        cmake_path(SET environment NORMALIZE "${package}/../../../..")
        spillway_find_wheel("${environment}")
    endif ()
    spillway_find_wheel("${PROJECT_SOURCE_DIR}/.venv")
    spillway_find_wheel("${PROJECT_BINARY_DIR}/halide-wheel")
    if (NOT Halide_DIR)
        find_package(Halide 21 QUIET GLOBAL COMPONENTS Halide NO_SYSTEM_ENVIRONMENT_PATH)
    endif ()
    if (NOT Halide_DIR)
        spillway_install_wheel("${PROJECT_BINARY_DIR}/halide-wheel")
        spillway_find_wheel("${PROJECT_BINARY_DIR}/halide-wheel")
    endif ()
    if (NOT TARGET Halide::Halide)
        find_package(Halide REQUIRED GLOBAL COMPONENTS Halide)
    endif ()
endif ()

# The pass depends on the shape of Halide's IR, which changes between major versions.
get_target_property(definitions Halide::Halide INTERFACE_COMPILE_DEFINITIONS)
if (NOT "HALIDE_VERSION_MAJOR=21" IN_LIST definitions)
    message(FATAL_ERROR "Spillway needs Halide 21, but ${Halide_DIR} has another version. Set Halide_DIR.")
endif ()
