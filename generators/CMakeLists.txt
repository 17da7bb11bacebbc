add_executable(spillway_generators forward_generator.cpp)
target_link_libraries(spillway_generators PRIVATE Spillway::Schedule Halide::Generator)
target_include_directories(spillway_generators PRIVATE "${PROJECT_SOURCE_DIR}/src")
spillway_set_warnings(spillway_generators)
spillway_speed_up_build(spillway_generators)

# The library picks among these when it runs. The last runs anywhere.
set(targets "${Halide_CMAKE_TARGET}")
if (Halide_CMAKE_TARGET MATCHES "^x86-64")
    set(avx2 "${Halide_CMAKE_TARGET}-sse41-avx-f16c-fma-avx2")
    list(PREPEND targets "${avx2}-avx512-avx512_skylake" "${avx2}")
endif ()

add_halide_library(spillway_forward FROM spillway_generators GENERATOR sparse_forward TARGETS ${targets})
