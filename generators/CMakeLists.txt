# The passes as Halide stages, for the generators here and for Spillway::SparseFuncs.
add_library(spillway_stages OBJECT
            dots_cpu.cpp
            dots_gpu.cpp
            numbers.cpp
            operand.cpp
            product.cpp
            product_cpu.cpp
            product_direct.cpp
            product_gpu.cpp
            product_warps.cpp
            sums_cpu.cpp)
add_executable(spillway_generators pass_generators.cpp pointwise_generators.cpp)
target_link_libraries(spillway_generators PRIVATE spillway_stages Halide::Generator)
foreach (target IN ITEMS spillway_stages spillway_generators)
    target_link_libraries(${target} PRIVATE Spillway::Schedule)
    target_include_directories(${target} PRIVATE "${PROJECT_SOURCE_DIR}/src")
    spillway_set_warnings(${target})
    spillway_speed_up_build(${target})
endforeach ()

spillway_add_library(SparseFuncs STATIC layer_funcs.cpp $<TARGET_OBJECTS:spillway_stages>)
target_link_libraries(spillway_sparsefuncs PUBLIC Spillway::Schedule Spillway::Sparse)
spillway_speed_up_build(spillway_sparsefuncs)

include(Kernels.cmake)
