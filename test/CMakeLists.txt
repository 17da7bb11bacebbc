find_package(GTest REQUIRED)

# A script skips itself by exiting with 77.
function(spillway_add_test name)
    add_test(NAME ${name} COMMAND ${ARGN})
    set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 900)
endfunction()

# These repeat what others check, at another size or in another build.
function(spillway_make_long)
    set_tests_properties(${ARGN} PROPERTIES LABELS long TIMEOUT 1800)
endfunction()

function(spillway_add_oclgrind_test name local_bytes program filter)
    spillway_add_test(oclgrind.${name} "${PROJECT_SOURCE_DIR}/test/under_oclgrind.sh" ${local_bytes}
                      $<TARGET_FILE:${program}> "--gtest_filter=${filter}")
endfunction()

function(spillway_add_cuda_test name)
    spillway_add_test(cuda.${name} "${PROJECT_SOURCE_DIR}/test/on_cuda.sh" "${PROJECT_BINARY_DIR}" ${ARGN})
endfunction()

find_program(SPILLWAY_TEST_PYTHON NAMES python3 python HINTS "${PROJECT_SOURCE_DIR}/.venv/bin" REQUIRED)

set(pytest -B -m pytest -q -rs -p no:cacheprovider)

# Further arguments set the test's environment.
function(spillway_add_python_test name path)
    spillway_add_test(${name} "${SPILLWAY_TEST_PYTHON}" ${pytest} "${CMAKE_CURRENT_SOURCE_DIR}/${path}")
    set_tests_properties(${name} PROPERTIES ENVIRONMENT "${ARGN}")
endfunction()

function(spillway_add_test_program target)
    add_executable(${target} ${ARGN})
    target_include_directories(${target} PRIVATE "${PROJECT_SOURCE_DIR}/test")
    target_link_libraries(${target} PRIVATE GTest::gmock_main)
    set_target_properties(${target} PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/test")
    target_compile_options(${target} PRIVATE -O0)
    spillway_compile_in_batches(12 ${target})
endfunction()

add_library(gpu_test STATIC support/cuda_spy.cpp support/gpu_log.cpp support/gpu_test.cpp support/opencl_spy.cpp)
target_include_directories(gpu_test PUBLIC . ../include ../src)
target_link_libraries(gpu_test PUBLIC GTest::gmock ${CMAKE_DL_LIBS})
target_link_options(gpu_test INTERFACE "LINKER:--export-dynamic-symbol=cu*,--export-dynamic-symbol=cl*")
target_compile_options(gpu_test PRIVATE -O0)

include(GoogleTest)
add_subdirectory(cuda)
add_subdirectory(lowering)
add_subdirectory(runtime)
if (SPILLWAY_SPARSE)
    add_subdirectory(docs)
    add_subdirectory(files)
    add_subdirectory(sparse)
    spillway_add_python_test(package.exports package/test_exports.py SPILLWAY_RUNTIME=$<TARGET_FILE:spillway_runtime>
                             SPILLWAY_SPARSE=$<TARGET_FILE:spillway_sparse> SPILLWAY_FILES=$<TARGET_FILE:spillway_files>)
endif ()

if (SPILLWAY_BUILD_PYTHON)
    add_subdirectory(python)
endif ()

if (TARGET spillway)
    spillway_add_test(command.demo "${CMAKE_CURRENT_SOURCE_DIR}/command/demo_test.sh" $<TARGET_FILE:spillway>)
    spillway_add_python_test(command.files command SPILLWAY=$<TARGET_FILE:spillway>)
    spillway_add_cuda_test(command "${SPILLWAY_TEST_PYTHON}" ${pytest} "${CMAKE_CURRENT_SOURCE_DIR}/command/test_flags.py")
    set_tests_properties(cuda.command PROPERTIES ENVIRONMENT SPILLWAY=$<TARGET_FILE:spillway>)
    spillway_add_test(example.train "${PROJECT_SOURCE_DIR}/scripts/train.sh" $<TARGET_FILE:train_digits>)
    foreach (way IN ITEMS installed fetched directive)
        spillway_add_test(package.${way} "${CMAKE_CURRENT_SOURCE_DIR}/package/package_test.sh" ${way} "${CMAKE_COMMAND}"
                          "${PROJECT_SOURCE_DIR}" "${PROJECT_BINARY_DIR}" "${Halide_DIR}")
    endforeach ()
    spillway_make_long(package.fetched package.directive)
endif ()
