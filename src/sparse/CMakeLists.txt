# The generators and Spillway::SparseFuncs plan and pack with these too, but have their own copy of the table.
add_library(spillway_planning OBJECT
            data/checks.cpp
            pack/bands.cpp
            pack/banks.cpp
            pack/chunks.cpp
            pack/columns.cpp
            pack/compaction.cpp
            pack/format.cpp
            pack/patches.cpp
            pack/segments.cpp
            pack/shares.cpp
            pack/tiles.cpp
            plan/costs.cpp
            plan/gpu_costs.cpp
            plan/plan_bytes.cpp
            plan/planner.cpp
            plan/scratch.cpp)
# The public names that those need.
add_library(spillway_pattern OBJECT data/pattern.cpp plan/plan.cpp)
add_library(spillway_layer OBJECT
            data/argument.cpp
            data/device_array.cpp
            data/matrix.cpp
            data/pattern_change.cpp
            data/storage.cpp
            data/tensor.cpp
            formats/checks.cpp
            formats/from.cpp
            formats/grouping.cpp
            formats/to.cpp
            frozen/bitmap.cpp
            frozen/bitmap_plans.cpp
            frozen/form.cpp
            frozen/indexed.cpp
            frozen/packet_product.cpp
            frozen/packets.cpp
            frozen/product.cpp
            frozen/values.cpp
            pack/unpack.cpp
            plan/cpu_table.cpp
            plan/gpu_table.cpp
            plan/packet_table.cpp
            plan/table.cpp
            run/call.cpp
            run/compact_operand.cpp
            run/csr_layer.cpp
            run/cuda.cpp
            run/device_views.cpp
            run/dots.cpp
            run/frozen.cpp
            run/gpus.cpp
            run/graph_watch.cpp
            run/halide_call.cpp
            run/layer.cpp
            run/loan.cpp
            run/non_finite.cpp
            run/opencl.cpp
            run/operands.cpp
            run/packed_copies.cpp
            run/passes.cpp
            run/pointwise.cpp
            run/prebuilt.cpp
            run/product.cpp
            run/regrowth.cpp
            run/replay.cpp
            run/slices.cpp
            run/threads.cpp)
spillway_compile_in_batches(10 spillway_planning spillway_layer)
set(parts spillway_planning spillway_pattern spillway_layer)
foreach (target IN LISTS parts)
    spillway_set_up_objects(${target})
    spillway_hide_symbols(${target})
endforeach ()

# Shared, so that the prebuilt kernels and their Halide runtime travel inside it.
spillway_add_library(Sparse SHARED run/builds.cpp)
target_link_libraries(spillway_sparse PUBLIC Spillway::Runtime
                      PRIVATE ${parts} spillway_kernels Threads::Threads ${CMAKE_DL_LIBS})
if (TARGET Spillway::Files)
    target_link_libraries(spillway_sparse INTERFACE Spillway::Files)
endif ()
# Its threads never end, so it can't be unloaded.
target_link_options(spillway_sparse PRIVATE "LINKER:-z,nodelete")
