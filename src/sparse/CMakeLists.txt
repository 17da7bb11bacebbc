# Shared, so that the prebuilt kernels and their Halide runtime travel inside it.
spillway_add_library(Sparse SHARED
                     checks.cpp
                     chunks.cpp
                     costs.cpp
                     kernels.cpp
                     layer.cpp
                     matrix.cpp
                     packed.cpp
                     passes.cpp
                     pattern.cpp
                     pattern_change.cpp
                     plan.cpp
                     planner.cpp
                     regrowth.cpp
                     residence.cpp
                     segments.cpp
                     tensor.cpp
                     tiles.cpp)
set_target_properties(spillway_sparse PROPERTIES SOVERSION ${PROJECT_VERSION_MAJOR} INSTALL_RPATH "$ORIGIN")
target_link_libraries(spillway_sparse PUBLIC Spillway::Runtime PRIVATE spillway_kernels ${CMAKE_DL_LIBS})
# That runtime stays hidden, so that its error handler and thread count are not the program's.
target_link_options(spillway_sparse PRIVATE "LINKER:--exclude-libs,ALL")

add_subdirectory(files)
add_subdirectory(formats)
