# The kernels that Spillway::Sparse carries. The table in src/sparse/plan says which they are.

set(SPILLWAY_TUNED_KERNELS "" CACHE STRING "More block kernels to prebuild, such as BFloat16:8x8;Float32:1x4")
foreach (tuned IN LISTS SPILLWAY_TUNED_KERNELS)
    if (NOT tuned MATCHES "^(Float32|Float16|BFloat16):[1-9][0-9]*x[1-9][0-9]*$")
        message(FATAL_ERROR "SPILLWAY_TUNED_KERNELS has ${tuned}, which is not like BFloat16:8x8")
    endif ()
endforeach ()
# The list has a first item, which the table has anyway, so that it is never an empty argument.
string(JOIN "," tuned Float32:4x4 ${SPILLWAY_TUNED_KERNELS})
set(compile spillway_generators "${Halide_CMAKE_TARGET}" "${tuned}" "${CMAKE_CURRENT_BINARY_DIR}")

add_custom_command(OUTPUT kernel_table.inc COMMAND ${compile} list DEPENDS spillway_generators VERBATIM)
# A prime, so that each part gets a share of every back end.
set(parts 7)
set(archives "")
foreach (number RANGE 1 ${parts})
    math(EXPR part "${number} - 1")
    list(APPEND archives "${CMAKE_CURRENT_BINARY_DIR}/kernels_${part}.a")
    add_custom_command(OUTPUT kernels_${part}.a COMMAND ${compile} ${part} ${parts} DEPENDS spillway_generators
                       COMMENT "Compiling the layer's kernels, part ${number} of ${parts}" VERBATIM)
endforeach ()
add_custom_target(spillway_kernel_list DEPENDS kernel_table.inc)
add_custom_target(spillway_kernel_archives DEPENDS ${archives})

add_halide_runtime(spillway_halide_runtime TARGETS cmake-opencl-cuda-large_buffers)
add_library(spillway_kernels INTERFACE)
add_dependencies(spillway_kernels spillway_kernel_list spillway_kernel_archives)
target_link_libraries(spillway_kernels INTERFACE ${archives} spillway_halide_runtime)

if (Halide_CMAKE_TARGET MATCHES "^x86-64")
    set(flags_avx2 -mavx2 -mfma -mf16c)
    set(flags_avx512 ${flags_avx2} -mavx512f -mavx512vl -mavx512bw -mavx512dq)
    foreach (way IN ITEMS avx2 avx512)
        add_library(spillway_windows_${way} STATIC ../src/sparse/windows/kernel.cpp)
        target_compile_options(spillway_windows_${way} PRIVATE ${flags_${way}} -O2)
        spillway_set_up_objects(spillway_windows_${way})
        spillway_hide_symbols(spillway_windows_${way})
        target_link_libraries(spillway_kernels INTERFACE spillway_windows_${way})
    endforeach ()
endif ()
target_include_directories(spillway_kernels INTERFACE "${CMAKE_CURRENT_BINARY_DIR}")
