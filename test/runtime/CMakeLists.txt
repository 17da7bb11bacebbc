add_executable(test_generators blur_generator.cpp window_generator.cpp)
target_link_libraries(test_generators PRIVATE spillway_pipelines Halide::Generator)
target_compile_options(test_generators PRIVATE -O0)

add_halide_runtime(test_halide_runtime TARGETS cmake-opencl-cuda)
function(spillway_add_window name)
    add_halide_library(${name} FROM test_generators GENERATOR window TARGETS cmake USE_RUNTIME test_halide_runtime ${ARGN})
endfunction()
spillway_add_window(window_cpu)
spillway_add_window(window_cpu_budget PARAMS budget=5000)
add_halide_library(window_c FROM test_generators GENERATOR window C_BACKEND PARAMS budget=5000)
add_halide_library(window_opencl_c FROM test_generators GENERATOR window C_BACKEND FEATURES opencl PARAMS width=2048)
spillway_add_window(window_cuda FEATURES cuda)
spillway_add_window(window_cuda_budget FEATURES cuda PARAMS budget=5000)
spillway_add_window(window_cuda_wide FEATURES cuda PARAMS width=1024)
spillway_add_window(window_opencl FEATURES opencl PARAMS slots=8)

add_halide_library(blur FROM test_generators TARGETS cmake-opencl USE_RUNTIME test_halide_runtime
                   PARAMS spillway_explain=blur.plan)

spillway_add_test_program(opencl_aot_tests blur_test.cpp opencl_test.cpp)
target_compile_definitions(opencl_aot_tests PRIVATE SPILLWAY_BLUR_PLAN="${CMAKE_CURRENT_BINARY_DIR}/blur.plan")
foreach (kilobytes IN ITEMS 16 32 48)
    math(EXPR bytes "${kilobytes} * 1024")
    spillway_add_oclgrind_test(blur_${kilobytes}k ${bytes} opencl_aot_tests "AotBlur.IsRight*")
    set_tests_properties(oclgrind.blur_${kilobytes}k PROPERTIES ENVIRONMENT SPILLWAY_LOCAL_BYTES=${bytes})
endforeach ()
target_link_libraries(opencl_aot_tests PRIVATE blur window_opencl window_opencl_c Spillway::Runtime spillway_opencl_spy)
gtest_discover_tests(opencl_aot_tests DISCOVERY_MODE PRE_TEST)

# These programs compile the runtime's sources themselves, so that the sanitizers see inside it.
get_target_property(runtime_sources spillway_runtime_objects SOURCES)
list(TRANSFORM runtime_sources PREPEND "${PROJECT_SOURCE_DIR}/src/")
foreach (sanitizers IN ITEMS address,undefined thread)
    string(REPLACE "," "_" name "runtime_${sanitizers}")
    spillway_add_test_program(${name}_tests cuda_host_test.cpp cuda_stand_in.cpp host_test.cpp threads_test.cpp
                              ${runtime_sources})
    target_include_directories(${name}_tests PRIVATE "${PROJECT_SOURCE_DIR}/include" "${PROJECT_SOURCE_DIR}/src")
    target_link_libraries(${name}_tests PRIVATE window_c window_cpu window_cpu_budget window_cuda window_cuda_budget
                          window_cuda_wide)
    target_compile_options(${name}_tests PRIVATE -g1 -fsanitize=${sanitizers} -fno-sanitize-recover=all)
    target_link_options(${name}_tests PRIVATE -fsanitize=${sanitizers})
    spillway_add_test(${name} ${name}_tests)
endforeach ()
