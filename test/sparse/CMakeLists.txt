add_library(layer_case OBJECT layer_case.cpp)
target_include_directories(layer_case PUBLIC "${PROJECT_SOURCE_DIR}/test")
target_link_libraries(layer_case PUBLIC spillway_patterns gpu_test GTest::gmock)

spillway_add_test_program(layer_tests arguments_test.cpp backward_test.cpp callers_gpu.cpp context_test.cpp
                          device_views_test.cpp direct_test.cpp footprint_test.cpp frozen_test.cpp
                          mostly_empty_test.cpp numbers_test.cpp passes_test.cpp planner_test.cpp slabs_test.cpp
                          tails_test.cpp training_test.cpp)
spillway_add_test_program(large_layer_tests large_test.cpp)
spillway_add_test_program(layer_funcs_tests funcs_test.cpp)
target_link_libraries(layer_funcs_tests PRIVATE Spillway::SparseFuncs)
spillway_add_test_program(kernel_table_tests table_test.cpp)
target_link_libraries(kernel_table_tests PRIVATE spillway_planning spillway_pattern spillway_layer spillway_kernels)
foreach (name IN ITEMS layer large_layer layer_funcs kernel_table)
    target_link_libraries(${name}_tests PRIVATE layer_case)
    spillway_add_test(sparse.${name} ${name}_tests "--gtest_filter=-*/Cuda")
endforeach ()
spillway_add_cuda_test(layer $<TARGET_FILE:layer_tests> "--gtest_filter=*/Cuda-*Popsparses*")
spillway_add_cuda_test(layer_shapes $<TARGET_FILE:layer_tests> "--gtest_filter=*Popsparses*/Cuda")
spillway_make_long(cuda.layer_shapes)
foreach (name IN ITEMS layer_funcs kernel_table)
    spillway_add_cuda_test(${name} $<TARGET_FILE:${name}_tests> "--gtest_filter=*/Cuda")
endforeach ()
set_tests_properties(cuda.layer PROPERTIES ENVIRONMENT SPILLWAY_LARGEST=200)

spillway_add_oclgrind_test(layer 49152 layer_tests "Passes.*Random*/OpenCL:Passes.*EveryKernel/OpenCL:Training.*/OpenCL-*Largest*")
set_tests_properties(oclgrind.layer PROPERTIES ENVIRONMENT "SPILLWAY_SEEDS=40;SPILLWAY_LARGEST=80")
# These are slow, so they start first.
set_tests_properties(cuda.layer oclgrind.layer sparse.layer PROPERTIES COST 100)

spillway_add_python_test(sparse.ptx test_ptx.py SPILLWAY_SPARSE=$<TARGET_FILE:spillway_sparse>
                         "SPILLWAY_KERNEL_TABLE=${PROJECT_BINARY_DIR}/generators/kernel_table.inc")

set(sources "${PROJECT_SOURCE_DIR}/src/sparse/run/builds.cpp")
foreach (part IN ITEMS runtime_objects sizing planning pattern layer patterns)
    get_target_property(folder spillway_${part} SOURCE_DIR)
    get_target_property(names spillway_${part} SOURCES)
    list(TRANSFORM names PREPEND "${folder}/")
    list(APPEND sources ${names})
endforeach ()
spillway_add_test_program(sharing_tests sharing_test.cpp ${sources})
target_include_directories(sharing_tests PRIVATE ../../apps ../../include ../../src)
target_link_libraries(sharing_tests PRIVATE spillway_kernels ${CMAKE_DL_LIBS})
target_compile_options(sharing_tests PRIVATE -g1 -fsanitize=thread)
target_link_options(sharing_tests PRIVATE -fsanitize=thread)
spillway_add_test(sparse.sharing sharing_tests)
