find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND "${Python_EXECUTABLE}" -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

nanobind_add_module(_sparse NB_SUPPRESS_WARNINGS binding/arrays.cpp binding/layers.cpp binding/openmp.cpp
                    binding/place.cpp binding/sparse.cpp)
target_link_libraries(_sparse PRIVATE Spillway::Sparse ${CMAKE_DL_LIBS})
target_include_directories(_sparse PRIVATE "${PROJECT_SOURCE_DIR}/src")
# It uses no file formats, and the wheel has none.
target_link_options(_sparse PRIVATE LINKER:--as-needed)
spillway_compile_in_batches(5 _sparse)

# `import halide` has loaded libHalide by the time that this loads.
nanobind_add_module(_halide NB_SUPPRESS_WARNINGS binding/halide.cpp)
target_link_libraries(_halide PRIVATE Spillway::Schedule)

set_target_properties(_sparse _halide PROPERTIES INSTALL_RPATH "$ORIGIN")
spillway_set_warnings(_sparse)
spillway_set_warnings(_halide)
add_custom_target(spillway_python DEPENDS _sparse _halide)

set(CMAKE_INSTALL_MESSAGE NEVER)
set(in_the_wheel DESTINATION spillway COMPONENT python EXCLUDE_FROM_ALL)
install(TARGETS _sparse _halide spillway_sparse spillway_runtime LIBRARY ${in_the_wheel} NAMELINK_SKIP)
install(DIRECTORY spillway/ ${in_the_wheel} PATTERN __pycache__ EXCLUDE)

# What the wheel would install, for the tests and scripts of a checkout.
set(site "${PROJECT_BINARY_DIR}/site-packages")
add_custom_target(spillway_site_packages ALL
                  COMMAND "${CMAKE_COMMAND}" -E rm -rf "${site}"
                  COMMAND "${CMAKE_COMMAND}" --install "${CMAKE_CURRENT_BINARY_DIR}" --component python --prefix "${site}"
                  DEPENDS spillway_python VERBATIM)
