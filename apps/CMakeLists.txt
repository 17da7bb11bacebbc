# What the command, the benchmarks and the tests share. None of it is installed.
function(spillway_add_workload target)
    add_library(${target} STATIC ${ARGN})
    target_include_directories(${target} PUBLIC "${PROJECT_SOURCE_DIR}/apps" "${PROJECT_SOURCE_DIR}/examples"
                               "${PROJECT_SOURCE_DIR}/src")
    spillway_set_warnings(${target})
    spillway_compile_in_batches(8 ${target})
endfunction()

function(spillway_add_program target)
    add_executable(${target} ${ARGN})
    set_target_properties(${target} PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")
    spillway_set_warnings(${target})
endfunction()

if (NOT SPILLWAY_SPARSE)
    return()
endif ()

spillway_add_workload(spillway_patterns workloads/patterns.cpp workloads/reference.cpp)
target_link_libraries(spillway_patterns PUBLIC Spillway::Sparse)

if (SPILLWAY_BUILD_APPS)
    find_package(CLI11 2 REQUIRED)
    spillway_add_workload(spillway_bench bench/footprint.cpp bench/harness.cpp bench/layer_case.cpp
                          bench/layer_report.cpp bench/named_patterns.cpp bench/problem.cpp bench/race.cpp
                          $<TARGET_OBJECTS:spillway_meter> $<TARGET_OBJECTS:spillway_output_file>
                          $<TARGET_OBJECTS:spillway_report>)
    target_link_libraries(spillway_bench PUBLIC spillway_patterns nlohmann_json::nlohmann_json PRIVATE ${CMAKE_DL_LIBS})
    target_compile_options(spillway_bench PRIVATE $<$<CONFIG:Release>:-O1>)
    add_subdirectory(bundle)
    if (EXISTS "${SPILLWAY_PEERS}")
        add_subdirectory(bench/peers)
    endif ()

    spillway_add_program(spillway command/bench_schedules.cpp command/bench_sparse.cpp command/demo.cpp command/info.cpp
                         command/main.cpp command/passes.cpp)
    target_compile_definitions(spillway PRIVATE SPILLWAY_VERSION="${PROJECT_VERSION}")
    target_link_libraries(spillway PRIVATE spillway_bench spillway_suite CLI11::CLI11)
    spillway_speed_up_build(spillway)
    spillway_compile_in_batches(8 spillway)

    spillway_add_program(bench_compile bench_compile.cpp)
    target_link_libraries(bench_compile PRIVATE spillway_pipelines)
endif ()
