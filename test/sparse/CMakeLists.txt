add_library(layer_case STATIC layer_case.cpp)
target_include_directories(layer_case PUBLIC "${PROJECT_SOURCE_DIR}/test")
target_link_libraries(layer_case PUBLIC spillway_patterns gpu_test GTest::gmock)

spillway_add_test_program(layer_tests arguments_test.cpp direct_test.cpp numbers_test.cpp passes_test.cpp
                          planner_test.cpp training_test.cpp)
target_precompile_headers(layer_tests PRIVATE <gmock/gmock.h>)
spillway_add_test_program(large_layer_tests large_test.cpp)
spillway_add_test_program(layer_funcs_tests funcs_test.cpp)
target_link_libraries(layer_funcs_tests PRIVATE Spillway::SparseFuncs)
foreach (name IN ITEMS layer large_layer layer_funcs)
    target_link_libraries(${name}_tests PRIVATE layer_case)
    spillway_add_test(sparse.${name} ${name}_tests "--gtest_filter=-*/Cuda")
endforeach ()
foreach (name IN ITEMS layer layer_funcs)
    spillway_add_cuda_test(${name} $<TARGET_FILE:${name}_tests> "--gtest_filter=*/Cuda")
endforeach ()
# It takes the longest, so it starts first.
set_tests_properties(cuda.layer PROPERTIES ENVIRONMENT SPILLWAY_LARGEST=200 COST 1000)

spillway_add_oclgrind_test(layer 49152 layer_tests "Passes.*Random*/OpenCL:Passes.*EveryKernel/OpenCL:Training.*/OpenCL-*Largest*")
set_tests_properties(oclgrind.layer PROPERTIES ENVIRONMENT "SPILLWAY_SEEDS=40;SPILLWAY_LARGEST=80")

spillway_add_python_test(sparse.ptx test_ptx.py SPILLWAY_SPARSE=$<TARGET_FILE:spillway_sparse>
                         "SPILLWAY_KERNEL_TABLE=${PROJECT_BINARY_DIR}/generators/kernel_table.inc")

add_subdirectory(files)
