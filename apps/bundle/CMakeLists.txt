# The GPU bundle's programs. scripts/gpu-bundle.sh builds them, and compiles the pipelines that run_pipeline finds.
add_executable(bundle_compile EXCLUDE_FROM_ALL compile.cpp)
target_link_libraries(bundle_compile PRIVATE spillway_suite)
spillway_speed_up_build(bundle_compile)

set(report $<TARGET_OBJECTS:spillway_output_file> $<TARGET_OBJECTS:spillway_report>)
add_executable(run_all EXCLUDE_FROM_ALL main.cpp process.cpp ${report})
target_link_libraries(run_all PRIVATE CLI11::CLI11)

add_executable(run_layer EXCLUDE_FROM_ALL run_layer.cpp)
target_link_libraries(run_layer PRIVATE spillway_bench)

add_executable(run_pipeline EXCLUDE_FROM_ALL run_pipeline.cpp ../workloads/fill.cpp $<TARGET_OBJECTS:spillway_meter>
               ${report})
target_link_libraries(run_pipeline PRIVATE Spillway::Runtime Halide::Runtime spillway_halide_runtime ${CMAKE_DL_LIBS})
# The pipelines are in libraries of their own, which call back into Halide's runtime and the meter here.
set_target_properties(run_pipeline PROPERTIES ENABLE_EXPORTS ON)

set(programs bundle_compile run_all run_layer run_pipeline)
find_package(CUDAToolkit QUIET)
if (CUDAToolkit_FOUND)
    add_library(peer_nvidia MODULE EXCLUDE_FROM_ALL nvidia.cpp)
    target_link_libraries(peer_nvidia PRIVATE spillway_bench CUDA::cudart CUDA::cublas CUDA::cusparse)
    list(APPEND programs peer_nvidia)
endif ()

foreach (target IN LISTS programs)
    target_include_directories(${target} PRIVATE .. "${PROJECT_SOURCE_DIR}/include" "${PROJECT_SOURCE_DIR}/src")
    target_link_libraries(${target} PRIVATE nlohmann_json::nlohmann_json)
    target_compile_options(${target} PRIVATE -O1)
    spillway_set_warnings(${target})
endforeach ()
list(REMOVE_ITEM programs bundle_compile)
# The run script sets the library path, so that nothing is found in this build by mistake.
set_target_properties(${programs} PROPERTIES SKIP_BUILD_RPATH ON)
add_custom_target(bundle_programs DEPENDS bundle_compile ${programs})
