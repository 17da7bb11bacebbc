# The GPU bundle's programs. scripts/gpu-bundle.sh builds them, and compiles the pipelines that run_all loads.
find_package(ZLIB REQUIRED)
add_executable(bundle_compile EXCLUDE_FROM_ALL compile.cpp compiler.cpp)
target_link_libraries(bundle_compile PRIVATE spillway_suite ZLIB::ZLIB)
spillway_speed_up_build(bundle_compile)

add_executable(run_all EXCLUDE_FROM_ALL cases.cpp main.cpp pipeline_cases.cpp report.cpp ../../examples/pipelines/fill.cpp)
target_link_libraries(run_all PRIVATE spillway_bench CLI11::CLI11 Spillway::Runtime Halide::Runtime spillway_halide_runtime
                      ZLIB::ZLIB ${CMAKE_DL_LIBS})
# The pipelines are in libraries of their own, which call back into Halide's runtime and the meter here.
set_target_properties(run_all PROPERTIES ENABLE_EXPORTS ON)
spillway_compile_in_batches(8 bundle_compile run_all)

set(programs run_all)
find_package(CUDAToolkit QUIET)
if (CUDAToolkit_FOUND)
    foreach (peer IN ITEMS cuSPARSE cuBLAS)
        string(TOLOWER ${peer} library)
        add_library(peer_${peer} MODULE EXCLUDE_FROM_ALL nvidia/${library}.cpp nvidia/device.cpp)
        target_link_libraries(peer_${peer} PRIVATE spillway_bench CUDA::cudart CUDA::${library})
        list(APPEND programs peer_${peer})
    endforeach ()
endif ()

foreach (target IN ITEMS bundle_compile ${programs})
    target_link_libraries(${target} PRIVATE nlohmann_json::nlohmann_json)
    target_compile_options(${target} PRIVATE -O1)
    spillway_set_warnings(${target})
endforeach ()
# The run script sets the library path, so that nothing is found in this build by mistake.
set_target_properties(${programs} PROPERTIES SKIP_BUILD_RPATH ON)
add_custom_target(bundle_programs DEPENDS bundle_compile ${programs})
