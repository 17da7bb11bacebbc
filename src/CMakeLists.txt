add_library(spillway_runtime_objects OBJECT
            runtime/call.cpp
            runtime/cuda.cpp
            runtime/cuda_driver.cpp
            runtime/cuda_kernels.cpp
            runtime/cuda_streams.cpp
            runtime/helpers.cpp
            runtime/host_driver.cpp
            runtime/lease.cpp
            runtime/lease_calls.cpp
            runtime/opencl_driver.cpp
            runtime/opencl_kernels.cpp
            runtime/pool_cache.cpp
            tuning/search.cpp
            tuning/tuner.cpp)
add_library(spillway_tuning_text OBJECT report/escape.cpp report/table.cpp tuning/text.cpp)
# The rules that size a launch, which `explain` applies too.
add_library(spillway_sizing OBJECT runtime/shared_memory.cpp runtime/slots.cpp runtime/threads.cpp)
add_library(spillway_report OBJECT report/comparison.cpp report/escape.cpp report/plot.cpp report/table.cpp)
add_library(spillway_output_file OBJECT support/output_file.cpp)
add_library(spillway_meter OBJECT compare/meter.cpp compare/process.cpp compare/values.cpp)
foreach (name IN ITEMS runtime_objects sizing tuning_text report output_file meter)
    spillway_set_up_objects(spillway_${name})
endforeach ()
foreach (name IN ITEMS runtime_objects sizing tuning_text output_file)
    spillway_hide_symbols(spillway_${name})
endforeach ()
foreach (name IN ITEMS report tuning_text meter)
    target_link_libraries(spillway_${name} PRIVATE nlohmann_json::nlohmann_json)
    target_compile_options(spillway_${name} PRIVATE $<$<CONFIG:Release>:-O1>)
endforeach ()
set(runtime_objects $<TARGET_OBJECTS:spillway_runtime_objects> $<TARGET_OBJECTS:spillway_sizing>
    $<TARGET_OBJECTS:spillway_tuning_text> $<TARGET_OBJECTS:spillway_output_file>)

# Shared, so that JIT code finds it with no linker flag and a process has one cache of pools.
spillway_add_library(Runtime SHARED ${runtime_objects})
target_link_libraries(spillway_runtime PRIVATE Threads::Threads ${CMAKE_DL_LIBS})

spillway_add_library(RuntimeStatic STATIC ${runtime_objects})
target_link_options(spillway_runtimestatic INTERFACE -pthread)
target_link_libraries(spillway_runtimestatic INTERFACE ${CMAKE_DL_LIBS})

spillway_add_library(Schedule STATIC
                     $<TARGET_OBJECTS:spillway_meter>
                     $<TARGET_OBJECTS:spillway_output_file>
                     $<TARGET_OBJECTS:spillway_report>
                     $<TARGET_OBJECTS:spillway_sizing>
                     compare/compare.cpp
                     compare/probes.cpp
                     explain/at_root.cpp
                     explain/device.cpp
                     explain/explain.cpp
                     explain/launch.cpp
                     explain/peak.cpp
                     explain/picture.cpp
                     explain/print.cpp
                     explain/reasons.cpp
                     explain/text.cpp
                     lowering/capture/atomics.cpp
                     lowering/capture/kernel.cpp
                     lowering/capture/launches.cpp
                     lowering/capture/stretches.cpp
                     lowering/capture/tasks.cpp
                     lowering/emit/claims.cpp
                     lowering/emit/emit_kernel.cpp
                     lowering/emit/emit_stock.cpp
                     lowering/emit/emit_tasks.cpp
                     lowering/emit/empty_buffers.cpp
                     lowering/emit/grid.cpp
                     lowering/emit/host_calls.cpp
                     lowering/emit/measure.cpp
                     lowering/emit/opencl_text.cpp
                     lowering/emit/pocl_faults.cpp
                     lowering/emit/profiler.cpp
                     lowering/emit/prologue.cpp
                     lowering/emit/ptx_faults.cpp
                     lowering/emit/query.cpp
                     lowering/emit/rebase.cpp
                     lowering/emit/runtime_calls.cpp
                     lowering/emit/stride_threads.cpp
                     lowering/emit/vectors.cpp
                     lowering/enable.cpp
                     lowering/ir/barriers.cpp
                     lowering/ir/context.cpp
                     lowering/ir/evaluate.cpp
                     lowering/ir/fingerprint.cpp
                     lowering/ir/ir.cpp
                     lowering/offload/graphs.cpp
                     lowering/offload/instructions.cpp
                     lowering/offload/offload.cpp
                     lowering/offload/ptx_text.cpp
                     lowering/offload/target.cpp
                     lowering/options.cpp
                     lowering/pass.cpp
                     lowering/plan/accumulators.cpp
                     lowering/plan/layout.cpp
                     lowering/plan/packing.cpp
                     lowering/plan/plan_kernel.cpp
                     lowering/plan/plan_tasks.cpp
                     lowering/plan/ranking.cpp
                     lowering/plan/threads.cpp
                     lowering/plan/versions.cpp
                     lowering/prepare/adjustments.cpp
                     lowering/prepare/carrier.cpp
                     lowering/prepare/footprint.cpp
                     lowering/prepare/loop_nest.cpp
                     lowering/prepare/prepare.cpp
                     lowering/prepare/serializable.cpp
                     lowering/prepare/trial.cpp
                     lowering/prepare/windows.cpp
                     lowering/ragged/lengths.cpp
                     lowering/ragged/markers.cpp
                     lowering/ragged/motion.cpp
                     lowering/ragged/obstacles.cpp
                     lowering/ragged/reach.cpp
                     lowering/ragged/reads.cpp
                     lowering/ragged/rewrite.cpp
                     lowering/ragged/rows.cpp
                     lowering/ragged/shorten.cpp
                     lowering/ragged/span.cpp
                     lowering/ragged/trim_loops.cpp
                     lowering/size/cancel.cpp
                     lowering/size/estimates.cpp
                     lowering/size/maximum.cpp
                     lowering/size/sizes.cpp)
target_link_libraries(spillway_schedule PUBLIC Spillway::Runtime Halide::Halide
                      PRIVATE ${CMAKE_DL_LIBS} $<BUILD_LOCAL_INTERFACE:nlohmann_json::nlohmann_json>)
spillway_speed_up_build(spillway_schedule)
spillway_compile_in_batches(16 spillway_schedule spillway_runtime_objects)

if (SPILLWAY_SPARSE)
    # The wheel leaves files to NumPy and SciPy, and so needs no libzip.
    if (NOT SKBUILD)
        add_subdirectory(files)
    endif ()
    add_subdirectory(sparse)
endif ()
