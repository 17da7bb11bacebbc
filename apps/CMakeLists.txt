# What the command, the benchmarks and the tests share. None of it is installed.
function(spillway_add_workload target)
    add_library(${target} STATIC ${ARGN})
    target_include_directories(${target} PUBLIC "${CMAKE_CURRENT_SOURCE_DIR}" "${PROJECT_SOURCE_DIR}/src")
    spillway_set_warnings(${target})
    spillway_compile_in_batches(8 ${target})
endfunction()

spillway_add_workload(spillway_pipelines workloads/buffers.cpp workloads/fault_schedules.cpp workloads/fft.cpp
                      workloads/fill.cpp workloads/large_tiles.cpp workloads/pipelines.cpp)
target_link_libraries(spillway_pipelines PUBLIC Spillway::Schedule)
spillway_speed_up_build(spillway_pipelines)

spillway_add_workload(spillway_opencl_spy workloads/gpu_log.cpp workloads/opencl_spy.cpp)
target_link_libraries(spillway_opencl_spy PRIVATE ${CMAKE_DL_LIBS})
target_link_options(spillway_opencl_spy INTERFACE "LINKER:--export-dynamic-symbol=cl*")

if (NOT SPILLWAY_SPARSE)
    return()
endif ()

spillway_add_workload(spillway_patterns workloads/passes.cpp workloads/patterns.cpp workloads/reference.cpp)
target_link_libraries(spillway_patterns PUBLIC Spillway::Sparse)

if (SPILLWAY_BUILD_APPS)
    spillway_add_workload(spillway_suite workloads/ragged_pipelines.cpp workloads/sparse_pipelines.cpp workloads/suite.cpp)
    target_link_libraries(spillway_suite PUBLIC spillway_pipelines PRIVATE Spillway::SparseFuncs spillway_patterns)
    spillway_speed_up_build(spillway_suite)

    find_package(CLI11 2 REQUIRED)
    spillway_add_workload(spillway_bench bench/footprint.cpp bench/problem.cpp bench/race.cpp bench/report.cpp
                          bench/sweep.cpp $<TARGET_OBJECTS:spillway_output_file> $<TARGET_OBJECTS:spillway_report>)
    target_link_libraries(spillway_bench PUBLIC spillway_patterns PRIVATE nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS})
    add_subdirectory(bundle)
    if (EXISTS "${SPILLWAY_PEERS}")
        add_subdirectory(bench/peers)
    endif ()

    add_executable(spillway command/bench_schedules.cpp command/bench_sparse.cpp command/child.cpp command/demo.cpp
                   command/info.cpp command/main.cpp command/passes.cpp)
    target_compile_definitions(spillway PRIVATE SPILLWAY_VERSION="${PROJECT_VERSION}")
    target_link_libraries(spillway PRIVATE spillway_bench spillway_suite spillway_opencl_spy CLI11::CLI11
                          nlohmann_json::nlohmann_json)
    set_target_properties(spillway PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")
    spillway_set_warnings(spillway)
    spillway_speed_up_build(spillway)
    spillway_compile_in_batches(8 spillway)

    add_executable(train_digits train_digits.cpp)
    target_link_libraries(train_digits PRIVATE spillway_patterns)
    set_target_properties(train_digits PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")
    spillway_set_warnings(train_digits)

    add_executable(explain_example explain_example.cpp)
    add_executable(bench_compile bench_compile.cpp)
    foreach (target IN ITEMS explain_example bench_compile)
        target_link_libraries(${target} PRIVATE spillway_pipelines)
        set_target_properties(${target} PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")
        spillway_set_warnings(${target})
    endforeach ()
endif ()
