# The GPU bundle's programs. scripts/gpu-bundle.sh builds them, and compiles the pipelines that run_pipeline finds.
find_package(ZLIB REQUIRED)
add_executable(bundle_compile EXCLUDE_FROM_ALL compile.cpp compiler.cpp)
target_link_libraries(bundle_compile PRIVATE spillway_suite ZLIB::ZLIB)
spillway_speed_up_build(bundle_compile)

add_executable(bundle_patterns EXCLUDE_FROM_ALL copy_patterns.cpp patterns.cpp)
target_link_libraries(bundle_patterns PRIVATE spillway_bench)

add_executable(run_all EXCLUDE_FROM_ALL agenda.cpp findings.cpp layer_times.cpp main.cpp patterns.cpp runner.cpp
               worker.cpp)
target_link_libraries(run_all PRIVATE spillway_bench CLI11::CLI11)
spillway_compile_in_batches(8 bundle_compile bundle_patterns run_all)

add_executable(run_layer EXCLUDE_FROM_ALL run_layer.cpp)
target_link_libraries(run_layer PRIVATE spillway_bench)

add_executable(run_pipeline EXCLUDE_FROM_ALL run_pipeline.cpp ../workloads/fill.cpp $<TARGET_OBJECTS:spillway_meter>
               $<TARGET_OBJECTS:spillway_output_file>)
target_link_libraries(run_pipeline PRIVATE Spillway::Runtime Halide::Runtime spillway_halide_runtime ZLIB::ZLIB
                      ${CMAKE_DL_LIBS})
# The pipelines are in libraries of their own, which call back into Halide's runtime and the meter here.
set_target_properties(run_pipeline PROPERTIES ENABLE_EXPORTS ON)

set(tools bundle_compile bundle_patterns)
set(programs run_all run_layer run_pipeline)
find_package(CUDAToolkit QUIET)
if (CUDAToolkit_FOUND)
    foreach (peer IN ITEMS cuSPARSE cuBLAS)
        string(TOLOWER ${peer} library)
        add_library(peer_${peer} MODULE EXCLUDE_FROM_ALL nvidia/${library}.cpp nvidia/device.cpp)
        target_link_libraries(peer_${peer} PRIVATE spillway_bench CUDA::cudart CUDA::${library})
        list(APPEND programs peer_${peer})
    endforeach ()
endif ()

foreach (target IN LISTS tools programs)
    target_include_directories(${target} PRIVATE .. "${PROJECT_SOURCE_DIR}/include" "${PROJECT_SOURCE_DIR}/src")
    target_link_libraries(${target} PRIVATE nlohmann_json::nlohmann_json)
    target_compile_options(${target} PRIVATE -O1)
    spillway_set_warnings(${target})
endforeach ()
# The run script sets the library path, so that nothing is found in this build by mistake.
set_target_properties(${programs} PROPERTIES SKIP_BUILD_RPATH ON)
add_custom_target(bundle_programs DEPENDS ${tools} ${programs})
