# The passes as Halide stages, and the table that names them, for the generators here and for Spillway::SparseFuncs.
file(GLOB schedules CONFIGURE_DEPENDS cpu/*.cpp gpu/*.cpp)
file(GLOB tables CONFIGURE_DEPENDS ../src/sparse/plan/*table.cpp)
add_library(spillway_stages OBJECT numbers.cpp operand.cpp product.cpp ${schedules} ${tables})
target_compile_definitions(spillway_stages PRIVATE SPILLWAY_WITH_STAGES)
add_executable(spillway_generators bitmap_generator.cpp compile_kernels.cpp csr_generators.cpp pass_generators.cpp
               pointwise_generators.cpp packets/dense.cpp packets/reader.cpp packets/rows.cpp packets/tile.cpp
               packets/tiles.cpp)
target_link_libraries(spillway_generators PRIVATE spillway_stages spillway_planning spillway_pattern)
foreach (target IN ITEMS spillway_stages spillway_generators)
    target_link_libraries(${target} PRIVATE Spillway::Schedule)
    target_include_directories(${target} PRIVATE . "${PROJECT_SOURCE_DIR}/src")
    spillway_set_warnings(${target})
    spillway_speed_up_build(${target})
endforeach ()

# It has its own copy of the planner, since Spillway::Sparse exports nothing private.
spillway_add_library(SparseFuncs STATIC layer_funcs.cpp packed_params.cpp $<TARGET_OBJECTS:spillway_stages>
                     $<TARGET_OBJECTS:spillway_planning>)
target_link_libraries(spillway_sparsefuncs PUBLIC Spillway::Schedule Spillway::Sparse)
spillway_speed_up_build(spillway_sparsefuncs)
spillway_hide_symbols(spillway_stages)

spillway_compile_in_batches(6 spillway_stages spillway_generators)

include(Kernels.cmake)
