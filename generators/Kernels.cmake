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

# The kernels that need a shuffle that Halide lacks.
set(instruction_sets baseline)
if (Halide_CMAKE_TARGET MATCHES "^x86-64")
    list(APPEND instruction_sets avx2 avx512)
    # Whatever the compiler's default is, each of the three must have a namespace of its own.
    set(flags_baseline -mno-avx)
    set(flags_avx2 -mavx2 -mfma -mf16c -mpopcnt -mno-avx512f)
    set(flags_avx512 -mavx2 -mfma -mf16c -mpopcnt -mavx512f -mavx512vl -mavx512bw -mavx512dq)
endif ()
foreach (set IN LISTS instruction_sets)
    add_library(spillway_simd_${set} STATIC ../src/sparse/frozen/routines.cpp)
    if (NOT set STREQUAL baseline)
        target_sources(spillway_simd_${set} PRIVATE ../src/sparse/windows/kernel.cpp)
    endif ()
    target_compile_options(spillway_simd_${set} PRIVATE ${flags_${set}} -O2)
    spillway_set_up_objects(spillway_simd_${set})
    spillway_hide_symbols(spillway_simd_${set})
    target_link_libraries(spillway_kernels INTERFACE spillway_simd_${set})
endforeach ()
target_include_directories(spillway_kernels INTERFACE "${CMAKE_CURRENT_BINARY_DIR}")
